"""The shortcut to a plain GLM's optimum, and its sample of the rows, must not change a fit."""

import warnings

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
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


@pytest.mark.parametrize(
    ("family", "link", "y"),
    [
        (cg.Binomial(), None, x[:60] + x[60:120] > 0),
        (cg.Binomial(4), None, np.digitize(x[:60] + x[60:120], [-1, 0, 1, 2])),
        (cg.Poisson(1 + np.arange(60) % 3), None, np.floor(np.exp(x[:60] + x[60:120]))),
        (cg.Gamma(2), "log", np.exp(x[:60] + x[60:120])),
        (cg.Normal(0.5), None, x[:60] + x[60:120]),
    ],
)
def test_it_leads_where_the_cone_program_does(family, link, y):
    model = cg.GLM(with_intercept(x[:60]), family, link, x[120:180] / 4, np.arange(60) % 3)
    problem = cg.PenalizedMLE(model, y)
    conic = problem.solve("CLARABEL", tolerance=1e-9)
    assert conic.attempts[0].route == "conic"
    assert problem.likelihood.shortcut(1e-16) == pytest.approx(conic.alpha, abs=1e-5)
    assert problem.solve().value == pytest.approx(conic.value, abs=1e-8)


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 1e-9, 1e-4]), st.sampled_from([1, 1e8]))
def test_existence_is_that_of_the_overlap(seed, overlap, shift):
    """One covariate separates the responses exactly when their ranges do not overlap."""
    rng = np.random.default_rng(seed)
    z = np.append(np.sort(rng.normal(size=rng.integers(4, 40))), [0.0, overlap])
    y = np.append(z[:-2] > 0, [True, False])
    offset = np.log(shift) * (2 * y - 1)
    problem = cg.PenalizedMLE(cg.GLM(with_intercept(z), cg.Binomial(), offset=offset), y)
    with warnings.catch_warnings(action="ignore", category=cg.BoundaryWarning):
        assert problem.solve().exists == (z[y].min() < z[~y].max() and z[~y].min() < z[y].max())
