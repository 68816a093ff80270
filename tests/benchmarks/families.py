"""The regression families beside statsmodels'."""

from functools import partial

import numpy as np
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

import cigopt as cg
from tests.benchmarks.fitting import _design
from tests.benchmarks.harness import Job


def _errors(X, family, y, count):
    return cg.PenalizedMLE(cg.GLM(X, family), y).solve().standard_errors()[:count]


def _statsmodels(kind, X, y, count, **how):
    return np.ravel(kind(y, X).fit(disp=0, maxiter=500, **how).bse.T)[:count]


def jobs():
    rng = np.random.default_rng(2027)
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
