"""Skovgaard's covariances and the sandwich where the usual formula gives way to another."""

import autograd.numpy as anp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import cigopt as cg
from tests.regression.tables import DATA
from tests.support import with_intercept

X, TIMES = with_intercept(DATA.x.to_numpy()), np.arange(4.0)


def decay(a):
    return a[0] * anp.exp(-a[1] * TIMES)


def curved(family, data, **mean):
    return cg.PenalizedMLE(cg.CurvedFamily(family, start=[3, 0.5], **mean), data)


@pytest.mark.parametrize(
    "problem",
    [
        lambda: cg.PenalizedMLE(cg.GLM(X, cg.Normal(2), "log"), DATA["size"]),
        lambda: cg.PenalizedMLE(cg.GLM(X, cg.Binomial(DATA.t), "probit"), DATA.hits),
        lambda: cg.PenalizedMLE(cg.GLM(X, cg.Gamma(5), "log", weights=DATA.t), DATA["size"]),
        lambda: curved(cg.MultivariateNormal(np.eye(4) / 9 + 0.05), [3, 2, 1, 0.8], mean=decay),
        lambda: curved(cg.Multinomial(), [40, 15, 6, 4], natural=decay),
    ],
)
def test_covariances_from_the_geometry_alone_are_those_from_the_responses(problem):
    fit = problem().solve()
    form, other = fit.likelihood.exponential, 1.1 * fit.alpha
    general = cg.ExponentialForm.score_covariances(form, fit.alpha, other)
    for one, own in zip(general, form.score_covariances(fit.alpha, other), strict=True):
        assert_allclose(one, own, 1e-9)


def test_a_case_that_fits_itself_leaves_only_its_own_coefficient_without_a_robust_error():
    marked = cg.glm("real ~ x + first", DATA.assign(first=np.eye(len(DATA))[0])).solve()
    rest = cg.glm("real ~ x", DATA[1:]).solve()
    assert_allclose(marked.standard_errors("HC3"), [*rest.standard_errors("HC3"), np.nan])
    assert marked.interval("first", calibration="robust").high == np.inf


def test_a_robust_interval_leaves_the_penalty_out():
    one, other = (
        cg.glm("count ~ x + z", DATA, "poisson", penalty=penalty).interval(
            "x", calibration="robust"
        )
        for penalty in (cg.Ridge(3), None)
    )
    assert (one.low, one.high) == pytest.approx((other.low, other.high))


def test_a_far_bound_changes_no_interval_from_fewer_clusters_than_parameters():
    problem = cg.glm("real ~ x + z + t", DATA)
    free, bounded = (
        one.interval("x", cluster="group")
        for one in (problem, problem.subject_to(lambda v: v.alpha["z"] <= 1e3))
    )
    assert (bounded.low, bounded.high) == pytest.approx((free.low, free.high), 1e-5)


def test_a_mean_on_the_edge_of_its_range_has_infinite_information():
    fit = cg.PenalizedMLE(cg.GLM(np.eye(2), cg.Poisson(), "identity"), [0, 4]).solve()
    assert_allclose(fit.expected_information, [[np.inf, 0], [0, 1 / 4]], 1e-6)
