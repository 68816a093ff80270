"""From a table and a formula to estimates and their errors."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import sparse

import cigopt as cg
from tests.benchmarks.harness import Job, NoPeer


def jobs():
    rng = np.random.default_rng(2027)
    for size, levels in ((200, 4), (100_000, 10), (10_000, 300)):
        yield _counts(rng, size, levels)
    for size, width in ((200, 5), (10_000, 20), (500_000, 20)):
        yield _sum_of_columns(rng, size, width)
    for levels in (3_000, 20_000):
        for empty in (0, 0.1):
            yield from _large_factor(rng, levels, empty)


def _counts(rng, size, levels):
    data = pd.DataFrame({"x": rng.normal(size=size), "g": rng.integers(levels, size=size)})
    data["y"], formula = rng.poisson(np.exp(1 + 0.3 * data.x)), "y ~ C(g) + x"
    return Job(
        f"Poisson formula with standard errors, {size:,} rows, a factor of {levels} levels",
        lambda: cg.glm(formula, data, "poisson").solve().standard_errors(),
        lambda: smf.glm(formula, data, family=sm.families.Poisson()).fit().bse.to_numpy(),
        "statsmodels",
    )


def _sum_of_columns(rng, size, width):
    X = np.column_stack([np.ones(size), rng.normal(size=(size, width - 1))])
    y = 1.0 * (rng.logistic(size=size) < X @ rng.normal(0, width**-0.5, width))
    data = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y)
    formula = "y ~ " + " + ".join(data.columns[:-1])
    return Job(
        f"Logistic formula with standard errors, {size:,} x {width}",
        lambda: cg.glm(formula, data, "binomial").solve().standard_errors(),
        lambda: cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y).solve().standard_errors(),
        "cigopt's matrix interface",
    )


def _large_factor(rng, levels, empty, size=100_000):
    """An empty level has only zero counts, or is a category with no rows."""
    g, x = rng.integers(levels, size=size), rng.normal(size=(size, 3))
    rates = rng.lognormal(1, 0.5, levels) * (rng.random(levels) >= empty)
    rates[0] = np.e
    data = pd.DataFrame(x, columns=["a", "b", "c"])
    data["y"] = rng.poisson(rates[g] * np.exp(x @ [0.3, -0.2, 0.1]))
    data["g"] = pd.Categorical(g, range(round(levels * (1 + empty))))
    X = sparse.csr_matrix(cg.glm("y ~ a + b + c + g", data, "poisson").model.X, copy=True)
    y = data.y.to_numpy()

    def slopes(problem):
        fit = problem.solve()
        return fit.alpha[1:4], fit.standard_errors()[1:4]

    def peer():
        try:
            import pyfixest
        except ImportError as error:
            raise NoPeer("pyfixest") from error
        plain = pyfixest.ssc(k_adj=False, G_adj=False)
        fit = pyfixest.fepois("y ~ a + b + c | g", data, vcov="iid", ssc=plain)
        return fit.coef(), fit.se()

    doors = {
        "formula": lambda: slopes(cg.glm("y ~ a + b + c + g", data, "poisson")),
        "sparse matrix": lambda: slopes(cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y)),
    }
    for door, ours in doors.items():
        name = f"Poisson with errors, {size:,} rows, {levels:,} levels, {empty:.0%} empty, {door}"
        yield Job(name, ours, peer, "pyfixest", 2)
