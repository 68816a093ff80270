"""Firth's penalty."""

import numpy as np
import pytest
from scipy import sparse, special

import cigopt as cg
from cigopt.models.differences import differences
from tests.support import assert_digits, shared_data, with_intercept

SEPARATED = cg.PenalizedMLE(
    cg.GLM(with_intercept([-2, -1, 1, 2]), cg.Binomial()), [0, 0, 1, 1], cg.Firth()
)


def test_the_endometrial_fit_is_that_of_other_programs():
    """The estimates and the interval are firthmodels'; the errors are from the expected information."""
    data = shared_data("endometrial").assign(one=1)
    model = cg.GLM(data[["one", "NV", "PI", "EH"]], cg.Binomial())
    fit = cg.PenalizedMLE(model, data["HG"], cg.Firth()).solve()
    assert (fit.exists, fit.existence.evidence) == (True, "certificate")
    assert_digits(fit.alpha, "3.77456 2.92927 -0.03475 -2.60416")
    assert_digits(fit.standard_errors(), "1.48869 1.55076 0.03958 0.77602")
    assert_digits([fit.interval("NV").low, fit.interval("NV").high], "0.6097 7.8546")


@pytest.mark.parametrize(
    ("family", "link", "shape"),
    [
        (cg.Binomial(4), "logit", (30, 3)),
        (cg.Binomial(4), "probit", (8, 4)),
        (cg.Binomial(4), "cloglog", (30, 3)),
        (cg.Poisson(2), "log", (8, 4)),
    ],
)
def test_the_loss_is_jeffreys_posterior_and_its_derivatives_are_exact(family, link, shape):
    rng = np.random.default_rng(0)
    X, y, weights = rng.normal(size=shape), rng.integers(5, size=shape[0]), np.arange(shape[0]) % 4
    model = cg.GLM(sparse.csr_array(X), family, link, X[:, 0] ** 2 / 9, weights)
    bound, plain = (cg.PenalizedMLE(model, y, one).likelihood for one in (cg.Firth(), None))
    point = rng.normal(size=shape[1]) / 4
    velocity = plain.geometry(point).velocity
    prior = np.linalg.slogdet(velocity.T @ velocity)[1] / 2
    assert bound.loss(point) == pytest.approx(plain.loss(point) - prior)
    found, (gradient, hessian) = bound.derivatives(point), differences(bound.loss, point)
    assert found.gradient == pytest.approx(gradient, 1e-6)
    assert found.hessian == pytest.approx(hessian, 1e-5)


def test_a_poisson_count_gains_a_half():
    fit = cg.PenalizedMLE(cg.GLM(np.eye(2), cg.Poisson()), [0, 4], cg.Firth()).solve()
    assert fit.fitted == pytest.approx([0.5, 4.5])
    assert fit.loglik == pytest.approx(4 * np.log(4.5) - 5 - special.gammaln(5))


def test_it_takes_constraints_other_penalties_and_the_bootstrap():
    slope = SEPARATED.solve().alpha[1]
    assert SEPARATED.subject_to(lambda v: v.alpha[1] >= 2).solve().alpha[1] == pytest.approx(2)
    assert 0 < SEPARATED.replace(penalty=cg.Firth() + cg.Ridge(1)).solve().alpha[1] < slope
    assert np.abs(cg.bootstrap(SEPARATED, 20).replicates).max() < 3


@pytest.mark.parametrize("family", [cg.Normal(), cg.Poisson(truncated=True), cg.NegativeBinomial()])
def test_other_families_are_refused(family):
    with pytest.raises(cg.InputError, match="Firth.* needs a GLM that is Binomial"):
        cg.PenalizedMLE(cg.GLM(np.ones(3), family), [1, 2, 9], cg.Firth())


def test_a_start_by_scoring_leads_to_the_same_fit(monkeypatch):
    X = np.random.default_rng(0).standard_normal((40, 6))
    model, separated = cg.GLM(X, cg.Binomial()), X[:, 0] > 0
    plain = cg.PenalizedMLE(model, separated, cg.Firth()).solve()
    monkeypatch.setattr("cigopt.terms.firth.DEAR", 0)
    scored = cg.PenalizedMLE(model, separated, cg.Firth()).solve()
    assert scored.attempts[0].iterations < plain.attempts[0].iterations
    assert scored.alpha == pytest.approx(plain.alpha, abs=1e-9)
