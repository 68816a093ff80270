"""Monotone terms in untidy tables. The oracle pools adjacent violators among the doses' means,
which maximises the likelihood in any exponential family (Robertson, Wright and Dykstra 1988)."""

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.optimize import isotonic_regression

import cigopt as cg
from tests.stress.case import Case

# Each family, and the law of a response at a mean.
LAWS = [
    (cg.Poisson(), stats.poisson, np.exp, 1),
    (cg.Binomial(4), lambda mean: stats.binom(4, mean / 4), lambda eta: 4 * special.expit(eta), 4),
    (cg.Normal(1), stats.norm, lambda eta: eta, 1),
]


def monotone_formula(rng):
    family, law, inverse, trials = LAWS[rng.integers(len(LAWS))]
    levels, rising = rng.integers(2, 12), bool(rng.integers(2))
    dose = rng.permutation(
        np.append(np.arange(levels), rng.integers(levels, size=rng.integers(60)))
    )
    y = law(inverse(rng.normal(0, 1, levels).cumsum().clip(-4, 4)[dose])).rvs(random_state=rng)
    cells = pd.Series(y).groupby(dose)
    means = isotonic_regression(cells.mean(), weights=cells.size(), increasing=rising).x[dose]
    table = pd.DataFrame({"y": y, "dose": dose * 10.0 ** rng.integers(-3, 4), "constant": 2.0})
    table.loc[len(table)] = [1, np.nan, 2]
    terms = f"{'increasing' if rising else 'decreasing'}(C(dose))"
    fitted = law(means)

    def check(fit):
        assert fit.dropped == [dose.size]
        np.testing.assert_allclose(trials * fit.fitted, means, 1e-2, 1e-2)

    return Case(
        cg.glm(f"y ~ {terms}" + " + constant" * int(rng.random() < 0.3), table, family),
        (fitted.logpmf(y) if family.is_discrete else fitted.logpdf(y)).sum(),
        check=check,
    )


GENERATORS = {"monotone formula": monotone_formula}
