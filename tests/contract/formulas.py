"""Models from a formula, and what follows a fit."""

import numpy as np

import cigopt as cg
from tests.contract.core import COUNTS, x

TABLE = {"x": x, "count": COUNTS, "dose": np.arange(x.size) % 3}
TABLE["gappy"] = np.where(np.arange(x.size) == 5, np.nan, np.sin(5 * x))

MODELS = {"formula": lambda: cg.glm("count ~ x + gappy + C(dose)", TABLE, "poisson")}
MODELS["sum of columns"] = lambda: cg.glm("count ~ x + dose", TABLE, "poisson")
VERBS = {
    "aic": lambda problem, fit, value: fit.aic,
    "residuals": lambda problem, fit, value: [*fit.residuals(), *fit.leverage],
    "predict": lambda problem, fit, value: fit.predict(confidence_level=None),
}
MAY_REFUSE = {"residuals", "predict"}
