"""Penalized and constrained GLMs. The oracle picks the optimum first, computes the score there in
extended precision, and builds the penalty or constraint that exactly balances it."""

import cvxpy as cp
import mpmath
import numpy as np
from scipy import special

import cigopt as cg
from tests.stress.case import Case

LONG = np.longdouble
PAIRS = [
    *(("poisson", link) for link in ("log", "identity", "sqrt")),
    *(("binomial", link) for link in ("logit", "probit", "log", "identity")),
    ("normal", "identity"),
    ("gamma", "log"),
    ("gamma", "inverse"),
]
# Each link's function, its inverse, and the inverse's slope.
LINKS = {
    "identity": (lambda m: m, lambda e: e, np.ones_like),
    "log": (np.log, np.exp, np.exp),
    "sqrt": (np.sqrt, np.square, lambda e: 2 * e),
    "inverse": (lambda m: 1 / m, lambda e: 1 / e, lambda e: -(e**-2)),
    "logit": (special.logit, special.expit, lambda e: special.expit(e) * special.expit(-e)),
    "probit": (
        special.ndtri,
        lambda e: special.ndtr(e.astype(float)).astype(LONG),
        lambda e: np.exp(-(e**2) / 2) / np.sqrt(2 * LONG(np.pi)),
    ),
}


def _design(rng):
    width = rng.integers(1, 7)
    size = width + int(10 ** rng.uniform(0.4, rng.choice([2, 3.3, 6], p=[0.8, 0.195, 0.005])))
    draws = (rng.normal(size=(size, width)), rng.standard_t(2, (size, width)))
    X = draws[rng.integers(2)]
    X[:, 0] = 1
    if width > 1 and rng.random() < 0.3:
        X[:, -1] = np.arange(size) % 2
    if width > 2 and rng.random() < 0.3:
        X[:, 1] = X[:, 2] + 10 ** rng.uniform(-6, -1) * X[:, 1]
    return X


def _responses(rng, name, link, X):
    """The linear predictor, a family, its argument, and data drawn there."""
    size = len(X)
    big = 10 ** rng.uniform(0, 9 if size < 300 and rng.random() < 0.4 else 1.5)
    centre = {"binomial": rng.uniform(0.05, 0.6), "poisson": big}.get(
        name, 10 ** rng.uniform(-9, 9)
    )
    spread = X @ rng.normal(size=X.shape[1])
    ends = LINKS[link][0](centre * np.array([rng.uniform(0.02, 0.9), 1.6]))
    eta = np.interp(spread, [spread.min(), spread.max() + 1e-9], ends)
    mean = LINKS[link][1](eta).astype(float)
    if name == "poisson":
        return eta, cg.Poisson(), 1.0, rng.poisson(mean)
    if name == "binomial":
        trials = int(big) if rng.random() < 0.6 else 1
        return eta, cg.Binomial(trials), trials, rng.binomial(trials, mean)
    if name == "normal":
        sd = centre * 10 ** rng.uniform(-4, 1)
        return eta, cg.Normal(sd), sd, mean + sd * rng.standard_t(3, size)
    shape = 10 ** rng.uniform(-0.3, 3)
    return eta, cg.Gamma(shape), shape, rng.gamma(shape, mean / shape)


def _slope(name, k, y, mean):
    """d log density / d mean."""
    ratio = np.where(y > 0, y / np.where(y > 0, mean, 1), 0)
    if name == "poisson":
        return ratio - 1
    if name == "binomial":
        return ratio - (k - y) / (1 - mean)
    return (y - mean) / k**2 if name == "normal" else k * (ratio - 1) / mean


def _loglik(name, k, y, mean):
    log, lgamma, total = np.log, special.gammaln, np.sum
    if len(y) < 300:
        log, lgamma = np.frompyfunc(mpmath.log, 1, 1), np.frompyfunc(mpmath.loggamma, 1, 1)
        exact = np.frompyfunc(lambda x: mpmath.mpf(float(x)) + float(x - float(x)), 1, 1)
        y, mean, k, total = exact(y.astype(float)), exact(mean), exact(k), mpmath.fsum
    hits = y * log(mean + (y == 0)) if name in ("poisson", "binomial") else None
    if name == "poisson":
        return float(total(hits - mean - lgamma(y + 1)))
    if name == "binomial":
        ways = -lgamma(y + 1) - lgamma(-y + k + 1) + lgamma(k + 1)
        return float(total(ways + hits + (-y + k) * log(1 - mean)))
    if name == "normal":
        return float(total(-(((y - mean) / k) ** 2) / 2 - log(k * (2 * np.pi) ** 0.5)))
    return float(total(log(y * k / mean) * k - y * k / mean - log(y) - lgamma(k)))


def _balance(rng, score, alpha):
    """A penalty, its value, and constraints, whose pull at `alpha` is `score`."""
    weights = np.sqrt(np.divide(score, alpha, out=np.zeros(alpha.size), where=alpha != 0))
    length, side = np.linalg.norm(weights * alpha), np.sign(score)
    if not alpha.all():
        slack = np.where(alpha == 0, rng.uniform(1.1, 3, alpha.size), 1)
        return cg.Lasso(1, np.abs(score) * slack), score @ alpha, []
    return [
        (cg.Ridge(0.5, weights), length**2 / 2, []),
        (cg.Norm(length, weights), length**2, []),
        (cg.Lasso(1, np.abs(score)), score @ alpha, []),
        (None, 0, [lambda v: score @ v.alpha <= score @ alpha]),
        (None, 0, [lambda v: cp.multiply(side, v.alpha) <= side * alpha]),
        (None, 0, [lambda v: cp.norm(cp.multiply(weights, v.alpha)) <= length]),
        (cg.Ridge(0.25, weights), length**2 / 4, [lambda v: score @ v.alpha == score @ alpha]),
    ][rng.integers(7)]


def regression(rng):
    name, link = PAIRS[rng.integers(len(PAIRS))]
    X = _design(rng)
    eta, family, k, y = _responses(rng, name, link, X)
    X *= 10.0 ** rng.integers(-9, 10, X.shape[1]) if rng.random() < 0.5 else 1
    size = np.ptp(eta) + np.abs(eta).min() / 10
    on_wall = link == "identity" and name != "normal" and y.min() == 0 and rng.random() < 0.5
    wall = (np.arange(y.size) == y.argmin()) & on_wall
    eta[wall] = 0

    def score_at(eta):
        slope = _slope(name, k, y, LINKS[link][1](eta)) + wall * push
        return ((slope * LINKS[link][2](eta)) @ X).astype(float)

    push = rng.uniform(0, 3)
    alpha = np.sign(score_at(eta.astype(LONG))) * size * rng.uniform(0.1, 1, X.shape[1])
    alpha *= (rng.random(alpha.size) > 0.05) / np.abs(X).max(axis=0)
    offset = eta - X @ alpha
    exact = np.where(wall, 0, X.astype(LONG) @ alpha + offset)
    penalty, cost, constraints = _balance(rng, score_at(exact), alpha)
    problem = cg.PenalizedMLE(cg.GLM(X, family, link, offset), y, penalty).subject_to(*constraints)
    with mpmath.workdps(40):
        return Case(problem, _loglik(name, k, y, LINKS[link][1](exact)) - cost)


GENERATORS = {"GLM, penalized or constrained": regression}
