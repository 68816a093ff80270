"""The regression families."""

import numpy as np

import cigopt as cg
from tests.contract.core import COUNTS, HITS, REAL, X, x

SPREAD = np.round(COUNTS * np.tile([0.2, 2.5, 1], 8))
LEVELS, CAPPED = np.digitize(HITS, [1, 3]), REAL > 4


def problem(family, y, design=X, link=None):
    return lambda: cg.PenalizedMLE(cg.GLM(design, family, link), y)


MODELS = {
    "cloglog": problem(cg.Binomial(5), HITS, link="cloglog"),
    "negative binomial": problem(cg.NegativeBinomial(), SPREAD),
    "ordinal": problem(cg.Ordinal(), LEVELS, np.column_stack([X[:, 2], x])),
    "multinomial": problem(cg.Multinomial(), (SPREAD + HITS) % 3, X[:, :2]),
    "censored weibull": problem(cg.Censored(cg.Weibull(), right=CAPPED), REAL.clip(None, 4)),
    "lognormal": problem(cg.LogNormal(), REAL),
    "censored normal": problem(cg.Censored(cg.Normal(), left=REAL < 2), REAL.clip(2)),
}
