"""A regression's sensitive direction, against water-filling; and nonlinear estimating equations,
with the counts chosen to make a given distribution optimal."""

import numpy as np
from scipy import optimize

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


GENERATORS = {"sensitive direction of a regression": direction, "nonlinear equations": equations}
