"""Small regressions on the families with several predictors, many of them separated.

The oracle climbs a log-likelihood written from the textbook, on a tame design, by scipy's BFGS. The
problem gets the same design with its columns mixed and in wild units.
"""

from operator import itemgetter

import numpy as np
from scipy import optimize, special

import cigopt as cg
from tests.stress.case import Case


def _design(rng):
    size = int(rng.integers(12, 60))
    group = np.arange(size) < rng.integers(2, size // 2)
    X = np.column_stack([np.ones(size), group, rng.normal(size=(size, rng.integers(3)))])
    eta = X @ (rng.normal(size=X.shape[1]) * 0.6) + group * rng.choice(
        [0, -4, 4], p=[0.6, 0.2, 0.2]
    )
    return X, eta, rng.integers(1, 4, size) if rng.random() < 0.3 else np.ones(size)


def _case(rng, X, family, y, weights, logliks, starts, link=None, offset=None):
    def loss(theta):
        total = -weights @ logliks(theta)
        return total if np.isfinite(total) else 1e10

    settings = {"jac": "3-point", "options": {"gtol": 1e-8, "maxiter": 2000}}
    with np.errstate(all="ignore"):
        found = min((optimize.minimize(loss, x, **settings) for x in starts), key=itemgetter("fun"))
        # Under separation the climb flattens out and stops early, so go on from further out.
        while (further := optimize.minimize(loss, 2 * found.x, **settings)).fun < found.fun - 1e-9:
            found = further
    width = X.shape[1]
    mixing = np.triu(rng.normal(size=(width, width)) * (rng.random() < 0.3), 1) + np.eye(width)
    wild = X @ mixing * 10 ** rng.uniform(-6, 6, width)
    return Case(cg.PenalizedMLE(cg.GLM(wild, family, link, offset, weights), y), -found.fun)


def negative_binomial(rng):
    X, eta, weights = _design(rng)
    size = 10 ** rng.uniform(-0.5, 2.5)
    y = rng.negative_binomial(size, size / (size + np.exp(np.minimum(eta + 1, 4))))
    y[-1] += not y.any()
    below = np.arange(y.max())

    def logliks(theta):
        eta, excess = X @ theta[:-1], theta[-1] ** 2 + 1e-14
        ways = np.append(0, np.log1p(below * excess).cumsum())[y] - special.gammaln(y + 1)
        return ways + y * eta - (y + 1 / excess) * np.log1p(np.exp(eta) * excess)

    starts = [np.append(np.zeros(X.shape[1]), root) for root in (0.0, 1.0)]
    return _case(rng, X, cg.NegativeBinomial(), y, weights, logliks, starts)


def ordinal(rng):
    X, eta, weights = _design(rng)
    X, link = X[:, 1:], rng.choice(["logit", "probit", "cloglog"])
    cdf = {"logit": special.expit, "probit": special.ndtr}.get(
        link, lambda z: -np.expm1(-np.exp(z))
    )
    latent = eta + rng.logistic(size=eta.size)
    cuts = np.quantile(latent, np.sort(rng.uniform(0.1, 0.9, rng.integers(1, 5))))
    y = np.unique(np.digitize(latent, cuts), return_inverse=True)[1]

    def logliks(theta):
        eta, (first, *gaps) = X @ theta[: X.shape[1]], theta[X.shape[1] :]
        cuts = np.array([-np.inf, *np.cumsum([first, *np.square(gaps)]), np.inf])
        return np.log(cdf(cuts[y + 1] - eta) - cdf(cuts[y] - eta))

    start = np.concatenate([np.zeros(X.shape[1]), [-1], np.full(y.max() - 1, 0.7)])
    return _case(rng, X, cg.Ordinal(), y, weights, logliks, [start], str(link))


def multinomial(rng):
    X, eta, weights = _design(rng)
    X, levels = X[:, :3], rng.integers(3, 5)
    y = (np.outer(eta, rng.normal(size=levels)) + rng.gumbel(size=(eta.size, levels))).argmax(
        axis=1
    )

    def logliks(theta):
        eta = np.column_stack([np.zeros(len(X)), X @ theta.reshape(X.shape[1], -1)])
        return eta[np.arange(y.size), y] - np.logaddexp.reduce(eta, axis=1)

    start = np.zeros(X.shape[1] * (levels - 1))
    return _case(rng, X, cg.Multinomial(range(levels)), y, weights, logliks, [start])


def censored(rng):
    X, eta, weights = _design(rng)
    kind, scale = rng.integers(3), 10 ** rng.uniform(-0.7, 0.3)
    true = eta + scale * (rng.normal(size=eta.size) if kind else -rng.gumbel(size=eta.size))
    low, high = np.quantile(true, [rng.choice([0, 0.15]), rng.choice([0.65, 1])])
    z, right, left = true.clip(low, high), true > high, true < low

    def logliks(theta):
        u = (z - X @ theta[:-1]) / np.exp(theta[-1])
        if kind:
            each = special.log_ndtr(-u), special.log_ndtr(u), -(u * u + np.log(2 * np.pi)) / 2
        else:
            each = -np.exp(u), np.log(-np.expm1(-np.exp(u))), u - np.exp(u)
        return np.select([right, left], each[:2], each[2] - theta[-1] - z * (kind < 2))

    family = cg.Censored((cg.Weibull, cg.LogNormal, cg.Normal)[kind](), right, left)
    start = np.append(np.zeros(X.shape[1]), 1.0)
    return _case(rng, X, family, np.exp(z) if kind < 2 else z, weights, logliks, [start])


GENERATORS = {
    "negative binomial": negative_binomial,
    "ordinal": ordinal,
    "multinomial": multinomial,
    "censored": censored,
}
