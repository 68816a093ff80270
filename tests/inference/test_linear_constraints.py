"""Fits under linear constraints by the direct route, against the cone programs."""

from unittest.mock import patch

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import cigopt as cg
from cigopt.core.affine import linear_rows
from cigopt.core.solution import flatten
from cigopt.inference.target import Linear
from cigopt.smooth.linear import LinearConstraints
from cigopt.solvers.records import Options
from tests.support import with_intercept

RNG = np.random.default_rng(3)
X, ROWS = with_intercept(*RNG.normal(size=(3, 60))), RNG.normal(size=(3, 4))
COUNTS = RNG.poisson(np.exp(X @ [0.5, 0.4, -0.3, 0.2]))
FREE = cg.PenalizedMLE(cg.GLM(X, cg.Poisson(), names=["one", "x", "w", "z"]), COUNTS)
WAYS = {
    "bounds": lambda a: [a >= 0, a <= [np.inf, 0.3, np.inf, 5]],
    "turned round": lambda a: cp.Constant(0.3) >= a[1],
    "equation": lambda a: cp.Constant(0.0) == cp.sum(a[1:]) / 3,
    "both sides vary": lambda a: cp.diff(a[1:]) >= a[0] - 0.6,
    "reversed": lambda a: a[::-2] + a[0] <= np.array([0.5, 0.8]),
    "sparse": lambda a: sparse.csr_array(ROWS) @ a == 0.1,
    "on the right": lambda a: a @ ROWS.T + cp.multiply(2, a[[1, 1, 3]]) <= 0,
    "matrix": lambda a: cp.reshape(a, (2, 2), "F") >= np.array([[0, 0], [0.6, 0]]),
    "stacked": lambda a: cp.hstack([cp.cumsum(a), 0.1]) <= 0.6,
    "cones": lambda a: [cp.NonNeg(a[2:]), cp.Zero(a[:1] - cp.Parameter(value=0.4))],
    "nothing": lambda a: [],
}


def same_fit(direct, conic):
    assert_allclose(direct.alpha, conic.alpha, atol=1e-5)
    assert direct.value == pytest.approx(conic.value, abs=1e-7)
    assert direct.binding == conic.binding
    for name, dual in conic.duals.items():
        assert_allclose(flatten(direct.duals[name]), flatten(dual), 1e-3, 1e-3)
    assert direct.face.basis().shape == conic.face.basis().shape


@pytest.mark.parametrize("way", WAYS)
def test_every_way_to_write_them(way):
    problem = FREE.subject_to(rule=lambda v: WAYS[way](v.alpha))
    direct, conic = problem.solve(), problem.solve("CLARABEL", 1e-8)
    assert [one.route for one in direct.attempts] == ["direct"]
    same_fit(direct, conic)
    ours, theirs = direct.duals["rule"], conic.duals["rule"]
    assert type(ours) is type(theirs)
    assert isinstance(ours, tuple) or np.shape(ours) == np.shape(theirs)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: cp.abs(x) <= 1,
        lambda x: x <= cp.Variable(),
        lambda x: x <= cp.Parameter(),
        lambda x: cp.SOC(x[0], x[1:]),
        lambda x: x[0] * 1j == 0,
    ],
)
def test_what_is_not_read_as_linear(write):
    x = cp.Variable(3)
    assert linear_rows(write(x), x) is None


@settings(max_examples=6, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.booleans())
def test_the_two_routes_agree(seed, with_equation):
    rng = np.random.default_rng(seed)
    X, rows = with_intercept(*rng.normal(size=(4, 40))), rng.normal(size=(6, 5))
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), rng.poisson(3, 40))
    problem = problem.subject_to(lambda v: [rows @ v.alpha <= rows[:, 0] + 0.05, v.eta <= 1.5])
    problem = problem.subject_to(lambda v: cp.sum(v.alpha[3:]) == 0) if with_equation else problem
    fit = problem.solve("DIRECT")
    direct = fit.interval(1)
    with patch.object(LinearConstraints, "read", return_value=None):
        same_fit(fit, conic_fit := problem.solve())
        conic = conic_fit.interval(1)
    assert [direct.low, direct.high] == pytest.approx([conic.low, conic.high], abs=1e-6)
    held = fit.curve(Linear(np.eye(5)[1]), Options()).evaluate((direct.low + direct.high) / 2)
    assert held.answer.attempts[-1].route == "direct"
    by_name = fit.test(1, held.value, solver="CLARABEL", calibration="chi-square")
    assert held.statistic == pytest.approx(by_name.statistic, abs=1e-5)


def test_bounds_are_met_exactly_in_any_units():
    units = np.array([1, 1e-7, 1e8, 1])
    scaled = cg.PenalizedMLE(cg.GLM(X * units, cg.Poisson()), COUNTS)
    fit = scaled.subject_to(lambda v: [v.alpha >= 0, v.alpha[1] <= 3e6]).solve("DIRECT")
    assert fit.alpha[1:3].tolist() == [3e6, 0]
    plain = FREE.subject_to(lambda v: [v.alpha >= 0, v.alpha["x"] <= 0.3]).solve()
    assert_allclose(fit.alpha * units, plain.alpha, 1e-10)


def test_many_rows_are_approached_from_a_sample():
    rng = np.random.default_rng(5)
    X = with_intercept(*rng.normal(size=(3, 5000)))
    y = rng.random(5000) < 1 / (1 + np.exp(-X @ [0.5, 0.4, -0.3, 0.0]))
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y).subject_to(lambda v: v.alpha >= 0)
    same_fit(problem.solve(), problem.solve("CLARABEL", 1e-8))


@pytest.mark.parametrize(
    ("bound", "exists"), [(lambda b: b <= 40, True), (lambda b: b >= 1, False)]
)
@pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning")
def test_only_a_bound_in_its_way_stops_a_separated_fit(bound, exists):
    model = cg.GLM(with_intercept([-2, -1, -0.1, 0.1, 1, 2]), cg.Binomial())
    fit = cg.PenalizedMLE(model, [0, 0, 0, 1, 1, 1]).subject_to(lambda v: bound(v.alpha[1])).solve()
    assert (fit.exists, fit.alpha[1]) == (exists, 40 if exists else np.inf)


def test_constraints_that_repeat_one_another_all_bind():
    fit = FREE.subject_to(every=lambda v: v.alpha >= 0, w=lambda v: v.alpha["w"] >= 0).solve()
    assert fit.binding == ("every", "w")


@pytest.mark.parametrize(
    ("second", "error", "message"),
    [
        (lambda v: cp.sum(v.alpha) <= -1, cg.Infeasible, "'first' and 'second' together"),
        (lambda v: 0 * v.alpha[0] >= 1, cg.Infeasible, "the constraint 'second'"),
        (lambda v: v.alpha <= np.nan, cg.InputError, "'second'"),
        (lambda v: v.alpha >= np.inf, cg.InputError, "'second'"),
        (lambda v: v.alpha["age"] >= 0, cg.InputError, "age"),
    ],
)
def test_errors_name_the_constraint(second, error, message):
    with pytest.raises(error, match=message):
        FREE.subject_to(first=lambda v: v.alpha >= 0, second=second).solve()


def test_a_value_that_the_constraints_rule_out():
    fit = FREE.subject_to(lambda v: [v.alpha >= 0, cp.sum(v.alpha) <= 1]).solve()
    assert fit.test("x", 1.001).statistic == np.inf
    assert fit.test("x", 1.0).statistic == pytest.approx(2 * (fit.value - loglik([0, 1, 0, 0])))


def loglik(alpha):
    return FREE.likelihood.loglik(np.array(alpha, dtype=float))


def test_each_solve_reads_the_constraints_again():
    cap = cp.Parameter(value=0.3)
    problem = FREE.subject_to(lambda v: v.alpha["x"] <= cap)
    assert problem.solve().alpha[1] == 0.3
    cap.value = 0.2
    assert problem.solve().alpha[1] == 0.2


def test_an_equality_between_nearly_equal_columns_gives_the_smaller_models_interval():
    near = X[:, 1] + 1e-3 * X[:, 2]
    tied = cg.PenalizedMLE(cg.GLM(np.column_stack([X[:, :2], near]), cg.Poisson()), COUNTS)
    found = tied.subject_to(lambda v: v.alpha[1] == v.alpha[2]).interval(1, calibration="r*")
    smaller = cg.PenalizedMLE(cg.GLM(with_intercept(X[:, 1] + near), cg.Poisson()), COUNTS)
    expected = smaller.interval(1, calibration="r*")
    assert [found.low, found.high] == pytest.approx([expected.low, expected.high], rel=1e-5)
