"""The plain logistic fit beside scikit-learn's, and the regression families beside statsmodels'."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel

import cigopt as cg
from tests.benchmarks.fitting import _design
from tests.benchmarks.harness import Job, NoPeer


def _errors(X, family, y, count):
    return cg.PenalizedMLE(cg.GLM(X, family), y).solve().standard_errors()[:count]


def _scikit_learn(X, y):
    """Its default solver, at a tolerance that gives the same digits. It has no errors of its own."""
    try:
        from sklearn.linear_model import LogisticRegression
    except ImportError as error:
        raise NoPeer("scikit-learn") from error
    fit = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-8, max_iter=1000).fit(X, y)
    mean = special.expit(X @ fit.coef_[0])
    return np.sqrt(np.linalg.inv((X.T * (mean * (1 - mean))) @ X).diagonal())


def _statsmodels(kind, X, y, count, **how):
    return np.ravel(kind(y, X).fit(disp=0, maxiter=500, **how).bse.T)[:count]


def jobs():
    rng = np.random.default_rng(2027)
    for size, width in ((200, 5), (10**4, 20), (5 * 10**5, 20)):
        X, eta = _design(rng, size, width)
        y = rng.binomial(1, special.expit(eta))
        ours, peer = partial(_errors, X, cg.Binomial(), y, width), partial(_scikit_learn, X, y)
        yield Job(f"logistic with errors, {size:,} x {width}", ours, peer, "scikit-learn", 2)
    X, eta = _design(rng, 10**4, 10)
    counts = rng.negative_binomial(2, 2 / (2 + np.exp(eta + 1)))
    grades = np.digitize(eta + rng.logistic(size=eta.size), [-1, 0, 1])
    for name, design, family, y, kind, how in (
        (
            "negative binomial",
            X,
            cg.NegativeBinomial(),
            counts,
            sm.NegativeBinomial,
            {"gtol": 1e-8},
        ),
        ("multinomial", X, cg.Multinomial(), grades, sm.MNLogit, {}),
        (
            "ordinal",
            X[:, 1:],
            cg.Ordinal(),
            grades,
            partial(OrderedModel, distr="logit"),
            {"method": "bfgs"},
        ),
    ):
        ours, peer = (
            partial(_errors, design, family, y, 9),
            partial(_statsmodels, kind, design, y, 9, **how),
        )
        yield Job(f"{name} with errors, 10,000 x 10", ours, peer, "statsmodels", 1)
