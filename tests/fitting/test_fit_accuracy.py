"""Information, influence and standard errors."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import cigopt as cg
from tests.support import CONIC, TOY, TOY_X, TOY_Y, assert_digits, shared_data, with_intercept

LINE = cg.GLM(with_intercept(np.arange(5.0)), cg.Poisson(), "identity")


def test_toy_information():
    fit = cg.PenalizedMLE(TOY, TOY_Y).solve()
    assert_digits(fit.expected_information, "2.264167 -4.535658 -4.535658 14.980574")
    assert_digits(fit.observed_information, "2.630386 -5.745222 -5.745222 18.975574")
    assert not fit.bias.any()
    assert fit.caveats == ()


def test_both_standard_errors_are_shown_and_labelled():
    table = cg.PenalizedMLE(LINE, [3, 0, 1, 6, 12]).solve().to_frame()
    assert_digits(table["se (expected)"], "1.05653 0.59862")
    assert_digits(table["se (observed)"], "0.80777 0.49235")


@pytest.mark.parametrize(
    ("family", "link", "peer"),
    [
        (cg.Gamma(), "log", sm.families.Gamma(sm.families.links.Log())),
        (cg.Normal(), "log", sm.families.Gaussian(sm.families.links.Log())),
        (cg.Poisson(), None, sm.families.Poisson()),
    ],
)
def test_covariances_agree_with_statsmodels(family, link, peer):
    weights = np.array([1, 2, 0, 1, 3, 1, 1])
    fit = cg.PenalizedMLE(cg.GLM(TOY_X, family, link, weights=weights), TOY_Y).solve()
    model = sm.GLM(TOY_Y.repeat(weights), TOY_X.repeat(weights, axis=0), peer)
    theirs = model.fit(tol=1e-14)
    assert_allclose(fit.covariance(), theirs.cov_params(), 1e-5)
    assert_allclose(fit.observed_information, -model.hessian(theirs.params, theirs.scale), 1e-5)


def test_penalized_formulas():
    fit = cg.PenalizedMLE(TOY, TOY_Y, cg.Norm(1)).solve()
    alpha, length = fit.alpha, np.linalg.norm(fit.alpha)
    bend = (np.eye(2) - np.outer(alpha, alpha) / length**2) / length
    expected = (TOY_X.T / fit.fitted) @ TOY_X
    bread = np.linalg.inv(expected + bend)
    observed = (TOY_X.T * TOY_Y / fit.fitted**2) @ TOY_X + bend
    assert_allclose(fit.penalized_information, observed)
    assert_allclose(fit.covariance("observed"), np.linalg.inv(observed))
    assert_allclose(fit.covariance("expected"), bread @ expected @ bread)
    assert_allclose(fit.bias, -bread @ alpha / length)


@pytest.mark.parametrize("penalty", [None, cg.Norm(1), cg.Lasso(12, [0, 1])])
@pytest.mark.parametrize("rules", [[], [lambda v: v.alpha[0] + 2 * v.alpha[1] <= 7]])
def test_influence_is_the_slope_of_a_refit(penalty, rules):
    model = cg.GLM(TOY_X, cg.Poisson(), "identity", weights=[1, 2, 0, 1, 1, 1, 1])

    def solve(y):
        return cg.PenalizedMLE(model, y, penalty).subject_to(*rules).solve()

    slopes = [(solve(TOY_Y + h).alpha - solve(TOY_Y - h).alpha) / 2e-3 for h in 1e-3 * np.eye(7)]
    if len(solve(TOY_Y).face.restrictions) < 2:
        assert_allclose(solve(TOY_Y).influence, np.transpose(slopes), atol=1e-6)
    else:
        assert_allclose(slopes, 0, atol=1e-6)


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_an_equality_gives_the_smaller_models_errors_with_no_caveat(solver):
    fit = (
        cg.PenalizedMLE(TOY, TOY_Y).subject_to(lambda v: v.alpha[0] == 4 * v.alpha[1]).solve(solver)
    )
    small = cg.PenalizedMLE(cg.GLM(TOY_X @ [4, 1], cg.Poisson(), "identity"), TOY_Y).solve()
    assert_allclose(fit.standard_errors(), small.standard_errors() * [4, 1], 1e-3)
    assert fit.caveats == ()


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_no_wald_interval_goes_unflagged(solver):
    toy = cg.PenalizedMLE(TOY, TOY_Y)
    risks = cg.GLM(with_intercept(np.arange(3.0)), cg.Binomial(10), "log")
    for problem, words, missing in (
        (cg.PenalizedMLE(risks, [2, 7, 10]), "edge of the model's domain", [False, False]),
        (cg.PenalizedMLE(LINE, [0, 0, 1, 4, 10]), "edge of the model's domain", [True, False]),
        (cg.PenalizedMLE(TOY, TOY_Y, cg.Lasso(12, [0, 1])), "kink", [False, True]),
        (toy.subject_to(cap=lambda v: v.alpha[1] <= 2), "'cap' binds", [False, True]),
        (toy.subject_to(ball=lambda v: cp.norm(v.alpha) <= 5), "not linear", [True, True]),
    ):
        fit = problem.solve(solver)
        assert words in repr(fit)
        assert fit.to_frame()["se (expected)"].isna().tolist() == missing
    slack = toy.subject_to(lambda v: v.alpha[1] <= 3, lambda v: cp.norm(v.alpha) <= 50)
    assert slack.solve(solver).caveats == ()


def test_the_norms_kink_has_no_standard_errors():
    mixture = cg.Mixture.from_matrix([[0.8, 0.2], [0.2, 0.8]], [0, 1])
    fit = cg.PenalizedMLE(cg.GModel(mixture, [[0], [1]]), cg.Counts([11, 9])).solve()
    with pytest.raises(cg.InputError, match="kink"):
        fit.covariance()
    with pytest.raises(cg.InputError, match="no region of stability.*kink"):
        cg.stability(fit)


def test_a_penalty_without_derivatives_says_so():
    class Quartic:
        def expression(self, alpha):
            return cp.sum(alpha**4) / 1e3

    assert "Quartic has no gradient" in repr(cg.PenalizedMLE(TOY, TOY_Y, Quartic()).solve())


def test_more_parameters_than_rows():
    X = np.random.default_rng(0).standard_normal((4, 9))
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Normal(1)), TOY_Y[:4], cg.Ridge(0.5)).solve()
    hat = np.linalg.solve(X.T @ X + np.eye(9), X.T)
    assert_allclose(fit.covariance(), hat @ hat.T, atol=1e-12)


def test_a_users_penalty_has_its_kink_found():
    class Fused:
        def expression(self, alpha):
            return 5 * cp.abs(alpha[0] - alpha[1])

        def gradient(self, alpha):
            return 5 * np.sign(alpha[0] - alpha[1]) * np.array([1, -1])

        def hessian(self, alpha):
            return np.zeros((2, 2))

    fit = cg.PenalizedMLE(cg.GLM(np.eye(2), cg.Normal(1)), [1, 2], Fused()).solve()
    assert_allclose(fit.covariance(), np.full((2, 2), 0.5))
    assert "kink" in repr(fit)


def test_heart_attack_risks():
    heart = shared_data("heart")
    factors = heart[["AgeGroup", "Severity", "Delay", "Region"]].astype(str)
    X = pd.get_dummies(factors, drop_first=True, dtype=float).assign(intercept=1.0)
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Binomial(heart.Patients), "log"), heart.Deaths).solve()
    assert_digits(fit.loglik, "-179.9016")
    found = fit.problem.interval("Severity_2")
    assert (found.high - found.low) / 3.92 == pytest.approx(
        fit.standard_errors("observed")[2], 0.02
    )


def test_the_log_likelihood_of_many_rows_keeps_its_digits():
    size = 500_000
    fit = cg.PenalizedMLE(cg.GLM(np.ones(size), cg.Normal(4)), np.zeros(size)).solve()
    assert fit.loglik == pytest.approx(-size * np.log(4 * np.sqrt(2 * np.pi)), rel=1e-14)
