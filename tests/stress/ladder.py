"""A regression's sensitive direction, against water-filling; nonlinear estimating equations, with
the counts chosen to make a given distribution optimal; and their profiles, against brute force."""

from functools import cache

import numpy as np
from scipy import optimize, special, stats

import cigopt as cg
from tests.stress.case import Case


def direction(rng):
    size, width = int(rng.integers(12, 80)), int(rng.integers(2, 5))
    X = np.column_stack([np.ones(size), rng.standard_t(5, (size, width - 1))])
    mean, shape = np.exp(1.5 + 0.2 * X[:, 1]), rng.uniform(1, 20)
    # With each family and its data, the variance function and its second derivative.
    family, y, variance, bend = [
        (cg.Poisson(), rng.poisson(mean), lambda m: m, 0),
        (cg.Gamma(shape), rng.gamma(shape, mean / shape), lambda m: m**2 / shape, 2 / shape),
    ][rng.integers(2)]
    X, contrast = X * 10.0 ** rng.integers(-4, 5, width), rng.normal(size=width)
    fit, epsilon = cg.PenalizedMLE(cg.GLM(X, family, "log"), y).solve(), 10 ** rng.uniform(-2, 1)
    rows = X * (fit.fitted / np.sqrt(variance(fit.fitted)))[:, None]
    squares = (contrast / np.abs(X).max(0) @ np.linalg.pinv(rows / np.abs(X).max(0))) ** 2
    length, problem = epsilon * np.sqrt(2 + bend), cg.RegressionDirection(fit, contrast, epsilon)
    growth = length * squares / np.linalg.norm(squares)
    if rng.random() < 0.6:
        cap, shares = rng.uniform(0.3, 1) * growth.max(), growth / growth.max()
        problem = problem.subject_to(lambda v: v.variance <= (1 + cap) * v.fitted_variance)

        def filled(log_level):
            return np.minimum(np.exp(log_level) * shares, cap)

        def excess(log_level):
            return np.linalg.norm(filled(log_level)) - length

        growth = filled(optimize.brentq(excess, -50, 50, xtol=1e-14) if excess(50) > 0 else 50)
    return Case(problem, squares @ growth, epsilon * np.linalg.norm(squares))


def _moments(x, theta):
    return np.column_stack([x - theta[0], (x - theta[0]) ** 2 - theta[1]])


def equations(rng):
    size = int(10 ** rng.uniform(0.8, 2.5))
    x = rng.lognormal(0, rng.uniform(0.1, 1.5), size) * 10.0 ** rng.integers(-6, 7)
    pi = rng.dirichlet(np.full(size, 3.0))
    theta = [pi @ x, pi @ (x - pi @ x) ** 2]
    terms = _moments(x, theta)
    tilt = terms @ (rng.normal(size=2) / terms.std(axis=0))
    counts = size * pi * (1 + tilt * rng.uniform(0.05, 0.99) / -tilt.min())
    made = cg.EstimatingEquations
    given = made.variance(x) if rng.random() < 0.5 else made.from_function(_moments, x, [0, 1])
    return Case(cg.EmpiricalLikelihood(given, theta, weights=counts), counts @ np.log(pi))


def _statistic(terms):
    """-2 log R by scipy's trust region on the dual, with Owen's (2001) extension of the logarithm."""
    terms, floor = np.linalg.qr(terms)[0], 1 / len(terms)

    def dual(lam):
        held = np.maximum(at := 1 + terms @ lam, floor)
        under = at / held - 1
        return -np.sum(np.log(held) + under - under**2 / 2), -((1 - under) / held) @ terms

    def hessian(lam):
        return (terms.T / np.maximum(1 + terms @ lam, floor) ** 2) @ terms

    start = np.zeros(terms.shape[1])
    return -2 * optimize.minimize(dual, start, (), "trust-exact", True, hessian, tol=1e-7).fun


def _scores(rng, size):
    """A fit, and its scores written out by hand."""
    X = np.column_stack([np.ones(size), rng.normal(size=size) * 10.0 ** rng.integers(-3, 4)])
    mean = np.exp(1 + 0.4 * X[:, 1] / X[:, 1].std()) * rng.gamma(4, 0.25, size)
    counts, times, shape = rng.poisson(mean), mean * rng.weibull(2, size), rng.uniform(1, 5)

    def size_known(theta):
        fitted = np.exp(X @ theta)
        return X * ((counts - fitted) / (shape + fitted))[:, None]

    def weibull(theta):
        z = (np.log(times) - X @ theta[:2]) * np.exp(-theta[2])
        return np.column_stack([X * np.expm1(z)[:, None], z * np.expm1(z) - 1])

    family, y, terms = [
        (cg.Poisson(), counts, lambda theta: X * (counts - np.exp(X @ theta))[:, None]),
        (cg.NegativeBinomial(shape), counts, size_known),
        (cg.Weibull(), times, weibull),
    ][rng.integers(3)]
    return cg.PenalizedMLE(cg.GLM(X, family), y).solve(), terms


def rung(rng):
    """Past 1,000 observations the ladder's top rung has the chi-square cut-off; below, no less."""
    size = int(10 ** rng.uniform(1.8, 3.2))
    fit, terms = _scores(rng, size)
    basis = np.linalg.cholesky(
        fit.covariance()[np.ix_(*[np.roll(np.arange(fit.alpha.size), -1)] * 2)]
    )
    basis = np.roll(basis, 1, axis=0)  # Only its first column moves the slope.
    theta = fit.alpha + basis @ rng.uniform(-1, 1, fit.alpha.size)
    problem = cg.EmpiricalLikelihood(cg.EstimatingEquations.glm(fit), theta)

    def profile(slope):
        start = fit.alpha + basis[:, 0] * (slope - fit.alpha[1]) / basis[1, 0]
        rest, zeros = basis[:, 1:], np.zeros(fit.alpha.size - 1)
        return optimize.minimize(lambda x: _statistic(terms(start + rest @ x)), zeros, tol=1e-3).fun

    @cache
    def check():  # It does not depend on the solver under test.
        side = rng.choice(["low", "high"])
        end = getattr(problem.interval(parameter=1), side)
        assert abs(profile(end) - stats.chi2.ppf(0.95, 1)) < 1e-4, f"{side} end {end}"
        ladder = cg.sensitivity(fit, target=1)
        beyond = (
            (getattr(ladder.empirical, side) - end) / basis[1, 0] * (1 if side == "high" else -1)
        )
        assert -1e-5 < beyond < (np.inf if size <= 1000 else 1e-5), f"the rung is {beyond} beyond"

    return Case(
        problem, -size * np.log(size) - _statistic(terms(theta)) / 2, check=lambda _: check()
    )


def quantile(rng):
    """Its ratio is a binomial's, in the count below the value."""
    size, level = int(10 ** rng.uniform(1, 3)), rng.uniform(0.1, 0.9)
    x = np.sort(rng.standard_cauchy(size)) * 10.0 ** rng.integers(-6, 7)
    below = np.arange(1, size)
    losses = special.rel_entr(below, size * level) + special.rel_entr(
        size - below, size * (1 - level)
    )
    gap, inside = rng.integers(size - 1), below[2 * losses < stats.chi2.ppf(0.95, 1)]
    equations = cg.EstimatingEquations.quantile(rng.permutation(x), level)
    problem = cg.EmpiricalLikelihood(equations, x[gap : gap + 2].mean())

    def check(solution):
        interval = problem.interval()
        assert (interval.low, interval.high) == (x[inside[0] - 1], x[inside[-1]]), str(interval)

    return Case(problem, -size * np.log(size) - losses[gap], check=check)


GENERATORS = {
    "sensitive direction of a regression": direction,
    "nonlinear equations": equations,
    "score equations and the ladder": rung,
    "quantile": quantile,
}
