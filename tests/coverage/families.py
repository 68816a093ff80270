"""95% intervals for a coefficient in the regression families.

Each sample has 40 rows, an intercept or thresholds, and four normal predictors. The target is the
first coefficient, 0.7; the others are 0.3, -0.3 and 0. Fits with no estimate are counted too.
"""

import warnings

import numpy as np
from joblib import Parallel, delayed

import cigopt as cg

SAMPLES, ROWS, TRUTH = 1000, 40, np.array([0.7, 0.3, -0.3, 0])


def _weibull(rng, eta):
    life, end = np.exp(eta) * rng.weibull(1.5, ROWS), rng.exponential(2, ROWS)
    return cg.Censored(cg.Weibull(), life > end), np.minimum(life, end)


def _tobit(rng, eta):
    y = rng.normal(eta + 0.3)
    return cg.Censored(cg.Normal(), left=y < 0), y.clip(0)


def _choices(rng, eta):
    return cg.Multinomial(range(3)), (
        np.outer(eta, [0, 1, -0.5]) + rng.gumbel(size=(ROWS, 3))
    ).argmax(axis=1)


DESIGNS = {
    "negative binomial, size 2": lambda rng, eta: (
        cg.NegativeBinomial(),
        rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1))),
    ),
    "negative binomial, Poisson counts": lambda rng, eta: (
        cg.NegativeBinomial(),
        rng.poisson(np.exp(eta + 1)),
    ),
    "ordinal, 4 levels": lambda rng, eta: (
        cg.Ordinal(),
        np.digitize(rng.logistic(eta), [-1, 0, 1]),
    ),
    "multinomial, 3 levels": _choices,
    "Weibull, censored at random": _weibull,
    "normal, censored at 0": _tobit,
}


def sample(name, seed):
    """Whether the chi-square interval, and the default one, hold the truth."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, TRUTH.size))
    family, y = DESIGNS[name](rng, X @ TRUTH)
    X = X if family.replaces_intercept else np.column_stack([X, np.ones(ROWS)])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cg.BoundaryWarning)
        fit = cg.PenalizedMLE(cg.GLM(X, family), y).solve()
    return [fit.test(0, TRUTH[0], calibration=one).pvalue > 0.05 for one in ("chi-square", "auto")]


def study(share, jobs):
    count = max(round(share * SAMPLES), 2)
    print("| family | samples | chi-square | default |\n|---|---|---|---|")
    for name in DESIGNS:
        found = Parallel(jobs)(delayed(sample)(name, seed) for seed in range(count))
        first_order, default = 100 * np.mean(found, axis=0)
        print(f"| {name} | {count} | {first_order:.1f} | {default:.1f} |", flush=True)
