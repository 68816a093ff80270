"""From a table and a formula to estimates and their errors."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf

import cigopt as cg
from tests.benchmarks.harness import Job, largest_difference


def jobs():
    rng = np.random.default_rng(2027)
    for size, levels in ((200, 4), (100_000, 10), (10_000, 300)):
        yield _counts(rng, size, levels)


def _counts(rng, size, levels):
    data = pd.DataFrame({"x": rng.normal(size=size), "g": rng.integers(levels, size=size)})
    data["y"], formula = rng.poisson(np.exp(1 + 0.3 * data.x)), "y ~ C(g) + x"
    return Job(
        f"Poisson formula with standard errors, {size:,} rows, a factor of {levels} levels",
        lambda: cg.glm(formula, data, "poisson").solve().standard_errors(),
        lambda: smf.glm(formula, data, family=sm.families.Poisson()).fit().bse.to_numpy(),
        "statsmodels",
        error=largest_difference,
    )
