import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import cigopt as cg
from tests.support import CONIC, TOY, TOY_X, TOY_Y, assert_digits, with_intercept

links = sm.families.links
PEER_LINKS = {
    "identity": links.Identity,
    "log": links.Log,
    "sqrt": links.Sqrt,
    "logit": links.Logit,
    "probit": links.Probit,
    "cloglog": links.CLogLog,
    "inverse": links.InversePower,
}
FAMILIES = {
    "poisson": (cg.Poisson(), sm.families.Poisson, 6.0, lambda rng, m: rng.poisson(m)),
    "binomial": (cg.Binomial(), sm.families.Binomial, 0.4, lambda rng, m: rng.binomial(1, m)),
    "normal": (cg.Normal(), sm.families.Gaussian, 6.0, lambda rng, m: rng.normal(m)),
    "gamma": (cg.Gamma(), sm.families.Gamma, 6.0, lambda rng, m: rng.gamma(5, m / 5)),
}
PAIRS = [(name, link) for name, entry in FAMILIES.items() for link in entry[0].links]


def simulate(name, link, seed=0, size=60):
    rng, peer_link = np.random.default_rng(seed), PEER_LINKS[link]()
    centre = peer_link(FAMILIES[name][2])
    X, offset = with_intercept(*rng.uniform(-1, 1, (2, size))), centre * rng.uniform(0, 0.05, size)
    y = FAMILIES[name][3](rng, peer_link.inverse(X @ (centre * np.array([1, 0.1, -0.1])) + offset))
    return X, y, offset, rng.integers(1, 4, size), np.array([centre, 0, 0])


@pytest.mark.parametrize(
    ("penalty", "digits"), [(None, "7.8571429 2.3789018"), (cg.Norm(1), "6.8371241 2.0579629")]
)
def test_efrons_toy_model(penalty, digits):
    problem = cg.PenalizedMLE(TOY, TOY_Y, penalty)
    fit = problem.solve()
    assert_digits(fit.alpha, digits)
    assert fit.loglik == pytest.approx(stats.poisson.logpmf(TOY_Y, fit.fitted).sum(), abs=1e-12)
    for solver in [*CONIC, "DIRECT"]:
        assert problem.solve(solver).value == pytest.approx(fit.value, abs=1e-6)


@pytest.mark.filterwarnings("ignore:The .* link function does not respect")
@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_each_family_and_link_agrees_with_statsmodels(name, link):
    X, y, offset, weights, start = simulate(name, link)
    family = FAMILIES[name][1](PEER_LINKS[link](), check_link=False)
    peer = sm.GLM(y, X, family, offset=offset, freq_weights=weights).fit(
        start, tol=1e-14, maxiter=500
    )
    problem = cg.PenalizedMLE(cg.GLM(X, FAMILIES[name][0], link, offset, weights), y)
    fit = problem.solve()
    assert fit.alpha == pytest.approx(peer.params, rel=1e-6, abs=1e-7)

    def loglik(scale):
        return family.loglike(y, peer.mu, freq_weights=weights, scale=scale)

    assert fit.value == pytest.approx(loglik(peer.scale), abs=1e-5)
    best = loglik(1.0)
    if fit.dispersion is not None:
        assert fit.dispersion == pytest.approx(peer.scale, rel=1e-6)
        best = -optimize.minimize_scalar(lambda log: -loglik(np.exp(log)), (-2, 0)).fun
    assert fit.loglik == pytest.approx(best, abs=1e-5)
    assert (fit.deviance, fit.df) == pytest.approx((peer.deviance, peer.df_resid))
    for solver in CONIC:
        assert problem.solve(solver).value == pytest.approx(fit.value, abs=1e-6)


@pytest.mark.parametrize(("name", "link"), PAIRS)
def test_an_equality_is_the_same_as_an_offset(name, link):
    X, y, offset, weights, start = simulate(name, link, seed=1)
    family, held = FAMILIES[name][0], 0.02 * start[0]
    problem = cg.PenalizedMLE(cg.GLM(X, family, link, offset, weights), y)
    reduced = cg.PenalizedMLE(cg.GLM(X[:, :2], family, link, offset + held * X[:, 2], weights), y)
    fit = problem.subject_to(lambda v: v.alpha[2] == held).solve()
    assert fit.alpha == pytest.approx([*reduced.solve().alpha, held], abs=1e-8)


@given(st.sampled_from(PAIRS), st.integers(-9, 9), st.integers(0, 99))
def test_a_fit_ignores_the_order_of_rows_and_the_units_of_columns(pair, power, seed):
    X, y, offset, weights, _ = simulate(*pair)
    family, order = FAMILIES[pair[0]][0], np.random.default_rng(seed).permutation(y.size)
    units = np.array([1, 10.0**power, 10.0**-power])
    plain = cg.PenalizedMLE(cg.GLM(X, family, pair[1], offset, weights), y).solve()
    model = cg.GLM(X[order] * units, family, pair[1], offset[order], weights[order])
    assert cg.PenalizedMLE(model, y[order]).solve().alpha * units == pytest.approx(
        plain.alpha, abs=1e-9
    )


@given(st.sampled_from(PAIRS), st.integers(0, 99))
def test_derivatives_match_differences_of_the_loss(pair, seed):
    X, y, offset, weights, alpha = simulate(*pair, seed)
    likelihood = cg.GLM(X, FAMILIES[pair[0]][0], pair[1], offset, weights).likelihood(y)
    model, nudges = likelihood.derivatives(alpha), 1e-5 * alpha[0] * np.eye(3)
    for exact, function in (
        (model.gradient, likelihood.loss),
        (model.hessian, lambda at: likelihood.derivatives(at).gradient),
    ):
        change = [(function(alpha + h) - function(alpha - h)) / (2 * h.sum()) for h in nudges]
        assert exact == pytest.approx(np.array(change), abs=1e-6 * np.abs(exact).max())


def test_weights_are_frequencies():
    X, y, _, weights, _ = simulate("gamma", "log")
    weights[:5] = 0
    weighted = cg.PenalizedMLE(cg.GLM(X, cg.Gamma(), "log", weights=weights), y).solve()
    model = cg.GLM(np.repeat(X, weights, axis=0), cg.Gamma(), "log")
    repeated = cg.PenalizedMLE(model, np.repeat(y, weights)).solve()
    assert weighted.alpha == pytest.approx(repeated.alpha)
    assert weighted.loglik == pytest.approx(repeated.loglik)
    assert weighted.fitted.size == y.size


def test_a_truncated_poisson_agrees_with_brute_force():
    y = np.array([1, 1, 2, 1, 3, 4, 6])

    def loss(alpha):
        mean = np.exp(TOY_X @ alpha)
        return -np.sum(stats.poisson.logpmf(y, mean) - stats.poisson.logsf(0, mean))

    fit = cg.PenalizedMLE(cg.GLM(TOY_X, cg.Poisson(truncated=True)), y).solve()
    assert fit.loglik == pytest.approx(-optimize.minimize(loss, [0, 0]).fun, abs=1e-9)


def test_ridge_has_its_closed_form():
    weights = np.array([0, 2.0])
    model = cg.GLM(TOY_X, cg.Normal(sd=2))
    exact = np.linalg.solve(TOY_X.T @ TOY_X / 4 + 2 * 3 * np.diag(weights**2), TOY_X.T @ TOY_Y / 4)
    assert cg.PenalizedMLE(model, TOY_Y, cg.Ridge(3, weights)).solve().alpha == pytest.approx(exact)


def test_the_lasso_soft_thresholds_and_the_norm_shrinks():
    y, model = np.array([3, -0.5, -4, 0.9]), cg.GLM(np.eye(4), cg.Normal(sd=1))
    assert cg.PenalizedMLE(model, y, cg.Lasso(1)).solve().alpha.tolist() == pytest.approx(
        [2, 0, -3, 0], abs=0
    )
    shrunk = y * (1 - 2 / np.linalg.norm(y))
    assert cg.PenalizedMLE(model, y, cg.Norm(2)).solve().alpha == pytest.approx(shrunk)
    assert not cg.PenalizedMLE(model, y, cg.Norm(6)).solve().alpha.any()


@given(st.sampled_from([cg.Norm, cg.Ridge, cg.Lasso]), st.floats(0.01, 50), st.integers(0, 99))
def test_the_direct_and_conic_routes_agree_on_penalties(kind, c, seed):
    X, y, *_ = simulate("poisson", "log", seed)
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y, kind(c, [0, 1, 2]))
    assert problem.solve("DIRECT").value == pytest.approx(problem.solve("CLARABEL").value, abs=1e-6)


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_a_users_penalty_needs_only_an_expression(solver):
    class Huber:
        def expression(self, alpha):
            return cp.sum(cp.huber(alpha, 1)) / 2

    fit = cg.PenalizedMLE(cg.GLM(np.eye(2), cg.Normal(sd=1)), [1, 5], Huber()).solve(solver)
    assert fit.alpha == pytest.approx([0.5, 4], abs=1e-3 if solver else 1e-10)


def test_a_penalty_that_is_not_convex_is_named():
    class Root:
        def expression(self, alpha):
            return cp.sum(cp.sqrt(alpha))

    with pytest.raises(cg.NotConvex, match="Root"):
        cg.PenalizedMLE(TOY, TOY_Y, Root()).solve()


def test_pandas_lists_and_arrays_agree_and_labels_reach_the_table():
    frame = pd.DataFrame(TOY_X, columns=["one", "dose"], index=list("abcdefg"))
    y = pd.Series(TOY_Y, frame.index, dtype="Int64")
    labelled = cg.PenalizedMLE(cg.GLM(frame, cg.Poisson(), "identity"), y).solve()
    listed = cg.PenalizedMLE(cg.GLM(TOY_X.tolist(), cg.Poisson(), "identity"), list(TOY_Y)).solve()
    assert labelled.alpha == pytest.approx(listed.alpha, abs=1e-12)
    assert list(labelled.to_frame().index) == ["one", "dose"]
    turned = cg.PenalizedMLE(cg.GLM(frame, cg.Poisson(), "identity"), y[::-1]).solve()
    assert turned.alpha == pytest.approx(listed.alpha, abs=1e-12)
    with pytest.raises(cg.InputError, match="different pandas indexes"):
        cg.PenalizedMLE(cg.GLM(frame, cg.Poisson()), y.reset_index(drop=True))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cg.PenalizedMLE(TOY, [1, 2, np.nan, 4, 5, 6, 7]), "data must have no missing"),
        (lambda: cg.PenalizedMLE(TOY, [1, 2, np.inf, 4, 5, 6, 7]), "data must be finite"),
        (lambda: cg.PenalizedMLE(TOY, [1, 2, -3, 4, 5, 6, 7]), "data must not be negative"),
        (lambda: cg.PenalizedMLE(TOY, []), "data is empty"),
        (lambda: cg.PenalizedMLE(TOY, [1, 2]), "data must have length 7"),
        (lambda: cg.PenalizedMLE(TOY, list("abcdefg")), "data must hold real numbers"),
        (lambda: cg.PenalizedMLE(TOY, TOY_Y, 1.0), "penalty must be"),
        (lambda: cg.PenalizedMLE(TOY, TOY_Y, cg.Norm(1, [1, 1, 1])).solve(), "3 weights"),
        (lambda: cg.PenalizedMLE(cg.GLM(TOY_X, cg.Binomial(3)), TOY_Y), "not exceed trials"),
        (lambda: cg.PenalizedMLE(cg.GLM(TOY_X, cg.Gamma()), TOY_Y - 1), "be positive"),
        (lambda: cg.PenalizedMLE(cg.GLM(np.eye(2), cg.Normal()), [2, 3]).solve(), "sd cannot be"),
        (
            lambda: cg.PenalizedMLE(cg.GLM(TOY_X[:, 1], cg.Poisson(), "identity"), TOY_Y).solve(),
            "intercept",
        ),
        (lambda: cg.GLM(TOY_X, cg.Poisson), "got the class Poisson"),
        (lambda: cg.GLM(TOY_X, cg.Poisson(), "probit"), "link must be one of"),
        (lambda: cg.GLM(TOY_X, cg.Poisson(), weights=-1), "weights must not be negative"),
        (lambda: cg.GLM(np.ones((2, 2, 2)), cg.Poisson()), "X must be two-dimensional"),
        (lambda: cg.Norm(-1), "c must be at least 0"),
    ],
)
def test_bad_input_is_named(make, cause):
    with pytest.raises(cg.InputError, match=cause):
        make()
