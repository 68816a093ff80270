"""Lassos, ridges and their sums. The oracle picks the optimum, and then the penalty's weights
that balance the score there: exactly on its support, and with room to spare elsewhere.

That for Firth's penalty is the closed form of a saturated model.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse, special, stats

import cigopt as cg
from tests.stress.case import Case
from tests.stress.runner import agrees

LAWS = {
    "normal": (cg.Normal(1), lambda eta: eta, lambda mean: stats.norm(mean)),
    "binomial": (cg.Binomial(3), special.expit, lambda mean: stats.binom(3, mean)),
    "poisson": (cg.Poisson(), np.exp, stats.poisson),
}


def _columns(rng, size, width):
    X = rng.standard_t(rng.choice([3, 100]), (size, width))
    X += rng.choice([0, 1, 30]) * rng.standard_normal((size, 1))
    X *= rng.random(X.shape) < rng.choice([0.3, 1])
    X += rng.choice([0, 100], p=[0.8, 0.2])
    if rng.random() < 0.3:
        X[:, 2] = X[:, 1] + rng.choice([0, 1e-7, 1e-3]) * X[:, 2]
    return X * 10 ** (rng.choice([0, 4]) * rng.uniform(-1, 1, width))


def _planted(rng, size, width):
    family, inverse, law = LAWS[rng.choice(list(LAWS))]
    X, kind = _columns(rng, size, width), rng.choice(["lasso", "net", "ridge"])
    lengths = np.linalg.norm(X, axis=0) + (~X.any(axis=0))
    support = rng.random(width) < {"lasso": size / width, "net": 1, "ridge": 2}[kind] * rng.uniform(
        0.5, 1
    )
    direction = support * rng.exponential(size=width) / lengths
    # The offset puts the predictor where it is wanted, so the score does not depend on the optimum.
    fitted = law(inverse(eta := rng.normal(size=size)))
    y = fitted.rvs(random_state=rng)
    score = (y - fitted.mean()) @ X
    alpha = direction * np.sign(score) * 10 ** rng.uniform(-1, 1)
    support, pull = alpha != 0, np.abs(score)
    share = {"lasso": 1.0, "net": rng.uniform(0.05, 0.95), "ridge": 0.0}[kind]
    spare = pull * (1 + 10 ** rng.uniform(-6, 0, width)) + 1e-9 * lengths
    absolute = np.where(support, share * pull, spare)
    squared = np.where(support, (1 - share) * pull / np.where(support, np.abs(alpha), 1), 0)
    penalty = cg.Lasso(1, absolute) + cg.Ridge(0.5, np.sqrt(squared))
    model = cg.GLM(sparse.csr_array(X) if rng.random() < 0.2 else X, family, offset=eta - X @ alpha)
    loglik = fitted.logpmf(y) if family.is_discrete else fitted.logpdf(y)
    value = loglik.sum() - absolute @ np.abs(alpha) - squared @ alpha**2 / 2
    return Case(cg.PenalizedMLE(model, y, penalty), value)


def wide(rng):
    return _planted(rng, int(10 ** rng.uniform(0.8, 2.1)), int(10 ** rng.uniform(1.35, 2.6)))


def narrow(rng):
    return _planted(rng, int(10 ** rng.uniform(0.8, 2.1)), rng.integers(3, 21))


def path(rng):
    """The planted optimum is met on the way down from stronger penalties."""
    width = rng.integers(21, 50)
    case = _planted(rng, int(width * 10 ** rng.uniform(-0.3, 1)), width)

    def check(fit):
        last = case.problem.path(np.geomspace(rng.choice([1.1, 30]), 1, 6)).fits[-1]
        assert agrees(case, last.value), (last.value, case.value)

    return replace(case, check=check)


def firth(rng):
    """In a saturated model the penalty adds a half to each count, in any basis."""
    size = rng.integers(1, 12)
    X = np.linalg.qr(rng.standard_normal((size, size)))[0] * 10 ** rng.uniform(-3, 3, size)
    trials = rng.integers(1, rng.choice([3, 1000]), size)
    y = rng.binomial(trials, special.expit(rng.normal(0, 3, size)))
    family, mean = cg.Binomial(trials), (y + 0.5) / (trials + 1)
    if rng.random() < 0.5:
        family, mean = cg.Poisson(), y + 0.5

    def check(fit):
        np.testing.assert_allclose(fit.fitted, mean, 2e-3)

    return Case(cg.PenalizedMLE(cg.GLM(X, family), y, cg.Firth()), check=check)


GENERATORS = {
    "wide penalized GLM": wide,
    "narrow penalized GLM": narrow,
    "penalized path": path,
    "Firth": firth,
}
