"""Ends and held fits that are found together, against the search over cone programs."""

import numpy as np
import pytest
from scipy import sparse

import cigopt as cg
from cigopt.inference.target import Linear
from cigopt.solvers.records import Options
from tests.support import with_intercept

RNG = np.random.default_rng(4)
X = with_intercept(*RNG.normal(size=(2, 60)))
HITS, AMOUNTS = RNG.binomial(2, 0.3 + 0.3 * (X[:, 1] > 0)), RNG.gamma(4, 1 / (2 + X[:, 1] / 3))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (cg.GLM(X, cg.Binomial(2)), HITS),
        (cg.GLM(sparse.csr_array(X), cg.Binomial(2), "probit"), HITS),
        (cg.GLM(X, cg.Gamma(), precision=np.linspace(1, 2, 60)), AMOUNTS),
    ],
)
def test_the_direct_route_is_taken_and_agrees_with_a_named_solver(model, y):
    fit = cg.PenalizedMLE(model, y).solve()
    curve = fit.curve(Linear(np.eye(3)[1]), Options())
    for calibration in ("r*", "chi-square"):
        found = fit.interval(1, calibration=calibration)
        assert curve.direct_end(1, 3.0, calibration == "r*") is not None
        named = fit.profile(1, [found.low, 0, found.high], "CLARABEL", calibration=calibration)
        pvalue = fit.test(1, calibration=calibration).pvalue
        assert named.pvalue == pytest.approx([0.05, pvalue, 0.05], rel=2e-3)
    assert not curve.evaluate(0.0).answer.attempts


def test_a_coefficient_has_the_same_ends_alone_as_among_the_others():
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Binomial(2), "cloglog"), HITS).solve()
    for j, row in enumerate(np.eye(3)):
        among, alone = fit.interval(j), fit.interval(-row)
        assert [among.low, among.high] == pytest.approx([-alone.high, -alone.low], abs=1e-9)
        assert fit.test(j).pvalue == pytest.approx(fit.test(-row).pvalue, rel=1e-7)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_a_held_fit_stays_where_every_mean_is_positive(kind):
    """Under the inverse link, the loss's derivatives also vanish where some means are negative."""
    rng = np.random.default_rng(1)
    design = with_intercept(rng.normal(size=15))
    y = rng.gamma(3, np.exp(1 + design[:, 1]) / 3)
    fit = cg.PenalizedMLE(cg.GLM(kind(design), cg.Gamma(3)), y).solve()
    grid = [-1.5, -1, -0.5, 0.5, 1]
    found, named = (
        fit.profile(1, grid, one, calibration="chi-square") for one in (None, "CLARABEL")
    )
    assert found.statistic == pytest.approx(named.statistic, rel=1e-5)
    assert fit.test(0).pvalue == 0
