"""Existence, limit fits, distances and projections.

The oracles work on a small integer design. The problem gets the same design in other units, with
shifted columns and repeated rows, none of which changes the answer.
"""

from fractions import Fraction

import numpy as np
from scipy import sparse

import cigopt as cg
from tests import closure_oracles as oracle
from tests.stress.case import Case


def _units(rng, width):
    return 10.0 ** rng.uniform(-9, 9, width) if rng.random() < 0.6 else np.ones(width)


def _copies(rng):
    return int(rng.choice([1, 10, 1000, 50_000], p=[0.8, 0.15, 0.045, 0.005]))


def _signs(rng, width):
    """Bounds that keep some coefficients on one side of zero, or None."""
    if rng.random() < 0.6:
        return None
    return [[(None, None), (0, None), (None, 0)][k] for k in rng.integers(3, size=width)]


def _constrain(problem, bounds, units):
    for j, (low, high) in enumerate(bounds or []):
        if (sign := (low == 0) - (high == 0)) != 0:
            problem = problem.subject_to(lambda v, j=j, s=sign: s * units[j] * v.alpha[j] >= 0)
    return problem


def _model(rng, X, trials, link=None, weights=None):
    family = cg.Poisson() if trials is None else cg.Binomial(trials)
    return cg.GLM(sparse.csr_array(X) if rng.random() < 0.2 else X, family, link, weights=weights)


def recession_tied(rng):
    X, y, trials = oracle.small_regression(rng)
    width, copies = X.shape[1], _copies(rng)
    bounds, units = _signs(rng, width), _units(rng, width)
    fixed = oracle.fixed_rows(*oracle.rays(X, y, trials), bounds)
    if bounds is None and rng.random() < 0.4:  # Years, or timestamps: nearly the intercept.
        X[:, 1:] += np.round(10 ** rng.uniform(0, 6, width - 1))
    rows = rng.permutation(np.tile(np.arange(len(X)), copies))
    if trials is None:
        y = y * rng.choice([1, 1e9])
    model = _model(rng, X[rows] * units, None if trials is None else trials[rows])

    def check(solution):
        assert np.array_equal(solution.fixed, fixed[rows])
        assert solution.certificate.check()

    problem = _constrain(cg.Recession(model, y[rows]), bounds, units)
    return Case(problem, copies * fixed.sum(), check=check)


def recession_planted(rng):
    """Heavy-tailed rows on either side of a plane; pairs on it, or just across it, decide."""
    width, size = rng.integers(2, 12), int(10 ** rng.uniform(0.5, 3.5))
    X = rng.standard_t(rng.choice([1, 3, 30]), (size, width))
    X[:, 0], y = 1, 1.0 * (X[:, 1] > 0)
    kind = rng.choice(["complete", "quasi", "near"])
    expected = 0 if kind == "near" else size
    if kind != "complete":
        pairs = rng.normal(size=(width + 2, width))
        pairs[:, 0], pairs[:, 1] = 1, (kind == "near") * 10 ** rng.uniform(-9, -2)
        mirror = pairs * np.where(np.arange(width) == 1, -1, 1)
        X, y = np.vstack([X, pairs, mirror]), np.concatenate([y, np.repeat([0, 1], width + 2)])
        if kind == "near":  # Without a row on the right side, the pairs alone could be separated.
            X = np.vstack([X, pairs + np.eye(width)[1], mirror - np.eye(width)[1]])
            y = np.concatenate([y, np.repeat([1, 0], width + 2)])
    return Case(cg.Recession(_model(rng, X * _units(rng, width), 1), y), expected)


def limit_fit(rng):
    X, y, trials = oracle.small_regression(rng)
    bounds, units = _signs(rng, X.shape[1]), _units(rng, X.shape[1])
    V, tight = oracle.rays(X, y, trials)
    fixed = oracle.fixed_rows(V, tight, bounds)
    limits = oracle.coefficient_limits(V, tight, fixed, bounds)
    free = ~fixed
    value = oracle.best_loglik(X[free], y[free], None if trials is None else trials[free], bounds)
    weight = float(_copies(rng))
    model = _model(rng, X * units, trials, weights=weight)

    def check(fit):
        assert fit.exists == (not fixed.any())
        np.testing.assert_array_equal(oracle.kinds(fit.alpha), limits)
        np.testing.assert_array_equal(fit.fitted[fixed], (y > 0)[fixed])

    problem = _constrain(cg.PenalizedMLE(model, y), bounds, units)
    return Case(problem, weight * value, max(1.0, weight * 1e-5), check)


def finite_limit(rng):
    if rng.random() < 0.4:
        model = cg.GraphFamily(
            rng.integers(4, 8), ["edges", rng.choice(["triangles", "two_stars"])]
        )
        statistics, log_base = model.statistics, model.log_base
    else:
        statistics = oracle.small_design(rng)[:, 1:]
        log_base = rng.normal(0, 2, len(statistics))
        model = cg.FiniteFamily(np.exp(log_base), statistics * _units(rng, statistics.shape[1]))
    counts = np.bincount(rng.integers(len(log_base), size=rng.integers(1, 4)), None, len(log_base))
    V = statistics - statistics[counts.argmax()]
    fixed = oracle.fixed_rows(V, counts > 0)
    limits = oracle.coefficient_limits(V, counts > 0, fixed)
    value = oracle.best_finite_loglik(log_base[~fixed], V[~fixed], counts[~fixed])
    scale = rng.choice([1, 1e3, 1e9])

    def check(fit):
        np.testing.assert_array_equal(oracle.kinds(fit.alpha), limits)
        assert not fit.fitted[fixed].any()

    problem = cg.PenalizedMLE(model, cg.Counts(scale * counts))
    return Case(problem, scale * value, max(1.0, scale * 1e-5), check)


def distance(rng):
    """With a cap on one cell that binds, the rest stay in proportion, which is a closed form."""
    size = int(10 ** rng.uniform(0.6, 3))
    pi = np.exp(rng.normal(0, rng.choice([0.5, 2, 5]), size))
    pi /= pi.sum()
    cells = 2 + rng.choice(size - 2, rng.integers(1, size - 1), replace=False)
    exact = [Fraction(p) for p in pi]
    mass = sum(exact[i] for i in cells)
    kept, problem = sum(exact) - mass, cg.BoundaryDistance(pi, cells)
    value = float(mass / kept)
    unit = max(1.0, value)
    if rng.random() < 0.5:
        cap = float(exact[0] / kept) * rng.uniform(0.3, 0.9)
        rest = float(kept - exact[0])
        value = float(mass) + (cap - pi[0]) ** 2 / pi[0] + (1 - cap - rest) ** 2 / rest
        problem = problem.subject_to(lambda v: v.pi[0] <= cap)
    return Case(problem, value, max(unit, value))


def projection(rng):
    """Planted by Moreau's theorem: the polar part is normal to the generators that are used."""
    width, count = rng.integers(2, 15), int(10 ** rng.uniform(0.3, 2.7))
    generators = rng.standard_t(3, (count, width))
    if rng.random() < 0.3:
        generators = generators[:1] + 1e-4 * generators
    used = rng.random(count) < rng.uniform(0, min(1, 2 * width / count))
    generators[:, 0] = np.where(used, 0.0, -np.abs(generators[:, 0]))
    polar = np.eye(width)[0] * rng.choice([0, 1e-4, 1])
    point = (rng.exponential(size=count) * used) @ generators + polar
    turn, scale = np.linalg.qr(rng.normal(size=(width, width)))[0], 10 ** rng.uniform(-9, 9)
    lengths = _units(rng, count)[:, None]
    problem = cg.ConeProjection(generators @ turn * lengths, point @ turn * scale)
    if rng.random() < 0.4:
        problem = problem.subject_to(lambda v: turn[0] @ v.projection <= 0.1 * scale)
    return Case(problem, scale**2 * (polar @ polar), scale**2 * (point @ point) or 1.0)


GENERATORS = {
    "recession, tied": recession_tied,
    "recession, planted": recession_planted,
    "limit fit, GLM": limit_fit,
    "limit fit, finite or graph": finite_limit,
    "boundary distance": distance,
    "cone projection": projection,
}
