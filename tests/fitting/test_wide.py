"""The working-set route, against the cone program, the optimality conditions and closed forms."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse, special

import cigopt as cg
from cigopt.fitting.scarce import effective_parameters
from cigopt.smooth import wide
from cigopt.solvers.newton.curvature import Curvature

FIRST = ["alpha[0]"]


def sample(size, width, family="normal", seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((size, width)) + 0.5 * rng.standard_normal((size, 1))
    X[:, 0] = 1
    eta = X[:, :4] @ [0.3, 1, -1, 0.5]
    draws = {
        "normal": rng.normal(eta),
        "binomial": rng.binomial(1, special.expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
        "gamma": rng.gamma(3, np.exp(eta) / 3),
    }
    return X, draws[family]


@pytest.mark.parametrize("penalty", [cg.Lasso(2), cg.Lasso(1) + cg.Ridge(2), cg.Ridge(3)], ids=repr)
@pytest.mark.parametrize(
    ("name", "family", "link"),
    [
        ("normal", cg.Normal(2), None),
        ("binomial", cg.Binomial(), None),
        ("poisson", cg.Poisson(), None),
        ("gamma", cg.Gamma(3), "log"),
    ],
)
def test_it_agrees_with_the_cone_program(name, family, link, penalty):
    X, y = sample(20, 45, name)
    model = cg.GLM(X, family, link, offset=X[:, 5] / 3, weights=np.arange(20) % 3)
    problem = cg.PenalizedMLE(model, y, penalty, unpenalized=FIRST)
    fit, program = problem.solve("DIRECT"), problem.to_cvxpy()
    assert fit.value == pytest.approx(program.solve("CLARABEL"), abs=1e-5)
    assert fit.loglik - problem.penalty.value(fit.alpha) == pytest.approx(fit.value)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(-3, 1), st.booleans())
def test_every_column_meets_its_condition_in_any_units(seed, power, is_sparse):
    X, y = sample(25, 70, "binomial", seed)
    X[:, 9], X[:, 10], X[:, 11] = X[:, 1], 0, X[:, 1] + X[:, 2]
    units = 10.0 ** np.random.default_rng(seed).uniform(-5, 5, 70)
    weights, X = 10**power * units * (np.arange(70) > 0), X * units
    model = cg.GLM(sparse.csr_array(X) if is_sparse else X, cg.Binomial())
    alpha = cg.PenalizedMLE(model, y, cg.Lasso(1, weights)).solve("DIRECT").alpha
    score = (y - special.expit(X @ alpha)) @ X
    assert (np.abs(score) <= weights + 1e-9 * units).all()
    assert_allclose(
        (score / units)[alpha != 0], (weights * np.sign(alpha) / units)[alpha != 0], 0, 1e-8
    )


def test_a_ridge_on_far_more_columns_than_rows_has_its_closed_form():
    X, y = sample(15, 400)
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Normal(1)), y, cg.Ridge(2), unpenalized=FIRST).solve(
        "DIRECT"
    )
    assert_allclose(
        fit.alpha, np.linalg.solve(X.T @ X + 4 * np.diag(np.arange(400) > 0), y @ X), 0, 1e-10
    )


def test_its_errors_are_those_of_the_dense_route(monkeypatch):
    X, y = sample(40, 30, "poisson")
    model, found = cg.GLM(X, cg.Poisson()), []
    for narrow in (0, 100):
        monkeypatch.setattr(wide, "NARROW", narrow)
        fit = cg.PenalizedMLE(model, y, cg.Lasso(4) + cg.Ridge(1), unpenalized=FIRST).solve()
        fit = pickle.loads(pickle.dumps(fit))
        found.append(
            [*fit.alpha, *fit.fitted, *fit.standard_errors(), *fit.bias, fit.df, fit.loglik]
        )
    assert np.isnan(found[0]).any()
    assert_allclose(*found, atol=1e-8)


def test_a_large_offset_does_not_defeat_it(monkeypatch):
    X, y = sample(20, 60, "poisson")
    monkeypatch.setattr(wide.SmoothProblem, "direct", None)
    model = cg.GLM(X, cg.Poisson(), offset=-300 * X[:, 1])
    shifted = cg.PenalizedMLE(model, y, cg.Lasso(1), unpenalized=[*FIRST, "alpha[1]"]).solve()
    plain = shifted.problem.replace(model=cg.GLM(X, cg.Poisson())).solve()
    assert_allclose(shifted.alpha - 300 * np.eye(60)[1], plain.alpha, atol=1e-8)
    far = cg.PenalizedMLE(model, y, cg.Lasso(1)).solve("DIRECT")
    score, used = (y - np.exp(X @ far.alpha + model.offset)) @ X, far.alpha != 0
    assert np.abs(score).max() <= 1 + 1e-8
    assert_allclose(score[used], np.sign(far.alpha[used]), atol=1e-8)


def test_nothing_of_order_p_is_factored(monkeypatch):
    from scipy.linalg import lapack

    def guarded(factor):
        def run(matrix, *args, **kwargs):
            assert matrix.shape[1] < 100
            return factor(matrix, *args, **kwargs)

        return run

    for name in ("dpotrf", "dgeqrf"):
        monkeypatch.setattr(lapack, name, guarded(getattr(lapack, name)))
    X, y = sample(50, 1000)
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Normal()), y, cg.Lasso(20), unpenalized=FIRST).solve()
    assert (fit.solver, fit.existence.evidence) == ("DIRECT", "certificate")


def test_an_unpenalized_column_that_separates_is_found():
    X, y = sample(20, 25, "binomial")
    X[:, 1] = y * (np.arange(20) < 8)
    problem = cg.PenalizedMLE(
        cg.GLM(X, cg.Binomial()), y, cg.Lasso(1), unpenalized=[*FIRST, "alpha[1]"]
    )
    with pytest.warns(cg.BoundaryWarning):
        assert problem.solve().alpha[1] == np.inf


def test_unpenalized_columns_that_repeat_are_refused():
    X, y = sample(20, 25)
    X[:, 1] = 2
    with pytest.raises(cg.InputError, match="combinations"):
        cg.PenalizedMLE(
            cg.GLM(X, cg.Normal(1)), y, cg.Lasso(1), unpenalized=[*FIRST, "alpha[1]"]
        ).solve()


@pytest.mark.parametrize("sd", [1e-3, 1, 1e3])
def test_an_unknown_sd_is_found_with_more_columns_than_rows(sd):
    X, y = sample(150, 300)
    fits = [
        cg.PenalizedMLE(cg.GLM(X, cg.Normal()), sd * y, cg.Lasso(c / sd), unpenalized=FIRST).solve()
        for c in (10, 40)
    ]
    noise = y - X[:, :4] @ [0.3, 1, -1, 0.5]
    assert fits[0].dispersion == pytest.approx(noise.var() * sd**2, rel=0.25)
    assert fits[0].dispersion == pytest.approx(fits[1].dispersion)


@pytest.mark.parametrize("width", [8, 30, 70])
def test_effective_parameters_are_the_trace_of_the_hat_matrix(width):
    X, y = sample(20, width)
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Normal(1)), y, cg.Ridge(2), unpenalized=FIRST).solve()
    hat = X @ np.linalg.solve(X.T @ X + 4 * np.diag(np.arange(width) > 0), X.T)
    assert effective_parameters(fit.existence) == pytest.approx(hat.trace())


def test_a_smoother_with_a_parameter_for_each_response_finds_its_sd():
    x = np.linspace(0, 6, 80)
    noise = np.random.default_rng(0).normal(0, 0.2, 80)
    fit = cg.PenalizedMLE(
        cg.GLM(np.eye(80), cg.Normal()), np.sin(x) + noise, cg.Roughness(1e3)
    ).solve()
    assert fit.dispersion == pytest.approx(noise.var(), rel=0.2)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("penalty", [cg.Lasso(1), cg.Lasso(1) + cg.Ridge(2)], ids=repr)
def test_a_path_from_cross_products_agrees_with_the_cone_program(form, penalty):
    X, y = sample(90, 24)
    model = cg.GLM(form(X), cg.Normal(np.linspace(1, 2, 90)), None, X[:, 5], np.arange(90) % 3)
    for fit in cg.PenalizedMLE(model, y, penalty, unpenalized=FIRST).path([20, 5, 0.5]).fits[1:]:
        assert "linear" not in fit.existence.answer.point
        assert fit.value == pytest.approx(fit.problem.to_cvxpy().solve("CLARABEL"), abs=1e-5)
        assert_allclose(fit.fitted, X @ fit.alpha + X[:, 5])


def test_a_path_goes_back_to_the_rows_where_cross_products_lose_the_digits():
    X, y = sample(90, 24)
    y = y + 1e7 * X[:, 1]
    last = cg.PenalizedMLE(cg.GLM(X, cg.Normal(1)), y, cg.Lasso(1)).path([1e8, 1e4, 1]).fits[-1]
    squares = np.square(y - X @ last.alpha).sum()
    assert last.loglik == pytest.approx(-squares / 2 - 45 * np.log(2 * np.pi), abs=1e-6)


@pytest.mark.parametrize("penalty", [cg.Ridge(1), cg.Lasso(0.05)], ids=repr)
def test_a_factor_with_too_many_levels_for_a_dense_matrix(penalty):
    rng, size, width = np.random.default_rng(0), 18_000, 6_000
    levels = sparse.csr_array((np.ones(size), (np.arange(size), np.arange(size) % width)))
    X = sparse.hstack([np.ones((size, 1)), rng.standard_normal((size, 1)), levels], "csr")
    y = rng.poisson(2, size)
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y, penalty, unpenalized=FIRST).solve()
    score, used = (y - np.exp(X @ fit.alpha)) @ X, fit.alpha != 0
    assert used.sum() > 5_000
    assert_allclose(score[used], fit.problem.penalty.gradient(fit.alpha)[used], atol=1e-7)
    assert np.abs(score[~used]).max(initial=0) <= 0.05 + 1e-7


@pytest.mark.parametrize("width", [35, 120])
def test_copies_of_rows_do_not_pass_for_a_small_sd(width):
    rng = np.random.default_rng(0)
    X, copies = rng.normal(size=(50, width)), np.arange(50) % 3
    y = rng.normal(2 * X[:, 0])
    weighted, repeated = (
        cg.PenalizedMLE(model, data, cg.Lasso(4)).solve(time_limit=20)
        for model, data in [
            (cg.GLM(X, cg.Normal(), weights=copies), y),
            (cg.GLM(X.repeat(copies, axis=0), cg.Normal()), y.repeat(copies)),
        ]
    )
    assert 0.5 < weighted.dispersion < 2
    assert repeated.dispersion == pytest.approx(weighted.dispersion)


def test_a_factor_that_is_kept_serves_columns_that_join_and_leave():
    rng = np.random.default_rng(0)
    columns, weights, ridge = rng.normal(size=(170, 200)), rng.uniform(1, 2, 200), rng.random(170)
    curvature, hessian = Curvature(columns, weights), (columns * weights) @ columns.T
    for chosen in map(np.arange, (0, 3, 5), (160, 164, 163)):
        right, block = rng.normal(size=chosen.size), (hessian + np.diag(ridge))[chosen][:, chosen]
        assert_allclose(block @ curvature.solver(chosen, ridge)(right), right, atol=1e-10)
    assert curvature._factor.columns.size == 164
