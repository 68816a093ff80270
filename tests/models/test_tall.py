"""A GLM with many rows starts from a sample of them, which must not change its fit."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special

import cigopt as cg
from tests.support import with_intercept

RNG = np.random.default_rng(5)
x, SIZE = RNG.normal(size=8000), 8000
RARE = np.isin(np.arange(SIZE), [1, 2, 3])


@pytest.mark.parametrize(
    ("column", "has_pilot"),
    [
        (RNG.normal(size=SIZE), True),
        (RARE, False),
        (np.where(RARE, 1e4, RNG.normal(size=SIZE)), None),
    ],
    ids=["plain", "a rare level", "outliers"],
)
@pytest.mark.parametrize("name", ["Binomial", "Poisson"])
def test_the_fit_is_that_of_statsmodels(name, column, has_pilot):
    X, y = with_intercept(x, column), np.random.default_rng(0).binomial(1, special.expit(x - 1))
    y[RARE] = 0, 1, 1
    fit = cg.PenalizedMLE(cg.GLM(X, getattr(cg, name)()), y).solve()
    peer = sm.GLM(y, X, getattr(sm.families, name)()).fit(tol=1e-13)
    assert [*fit.alpha, *fit.standard_errors()] == pytest.approx([*peer.params, *peer.bse], 1e-6)
    if has_pilot is not None:
        assert (fit.likelihood.shortcut(1e-12) is not None) == has_pilot
    if has_pilot:
        assert fit.likelihood.start() == pytest.approx(fit.alpha, abs=2e-3)


def test_a_separated_sample_gives_no_start():
    y = (x > 0) ^ RARE
    problem = cg.PenalizedMLE(cg.GLM(with_intercept(x), cg.Binomial()), y)
    assert problem.likelihood.shortcut(1e-12) is None
    fit = problem.solve()
    assert (y - fit.fitted) @ problem.model.X == pytest.approx(0, abs=1e-8)
