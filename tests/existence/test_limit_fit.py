"""The fit in the closure, against closed forms, exact arithmetic in R, and linear programs."""

import itertools
import warnings

import cloudpickle
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse, special, stats

import cigopt as cg
from tests import closure_oracles as oracle
from tests.support import CONIC, assert_digits, shared_data, shared_reference, with_intercept

pytestmark = pytest.mark.usefixtures("first_order")

CUT = stats.chi2.ppf(0.95, 1)


def logistic(x, y, penalty=None):
    return cg.PenalizedMLE(cg.GLM(with_intercept(x), cg.Binomial()), y, penalty)


def limit_of(problem, solver=None):
    with pytest.warns(cg.BoundaryWarning, match="No maximum likelihood estimate"):
        fit = problem.solve(solver)
    assert not fit.exists
    return fit


COMPLETE = ([-2, -1, 1, 2], [0, 0, 1, 1])
QUASI = ([-1, 0, 0, 0, 1], [0, 0, 1, 1, 1])
EMPTY_GROUP = cg.PenalizedMLE(
    cg.GLM(with_intercept([0, 0, 0, 1, 1]), cg.Poisson()), [2, 3, 4, 0, 0]
)


@pytest.mark.parametrize("solver", [None, "DIRECT", *CONIC])
def test_complete_and_quasi_complete_separation(solver):
    fit = limit_of(logistic(*COMPLETE), solver)
    np.testing.assert_array_equal(fit.alpha, [np.nan, np.inf])
    assert (fit.fitted.tolist(), fit.loglik, fit.df) == ([0, 0, 1, 1], 0, 0)
    fit = limit_of(logistic(*QUASI), solver)
    np.testing.assert_allclose(fit.alpha, [np.log(2), np.inf], rtol=1e-3 if solver else 1e-14)
    assert fit.solver == (solver or "DIRECT")


def test_what_is_estimable_has_standard_errors():
    fit = limit_of(logistic(*QUASI))
    assert_digits(fit.standard_errors()[0], "1.224745")
    assert np.isnan(fit.covariance("observed")).tolist() == [[False, True], [True, True]]
    for information in (fit.expected_information, fit.observed_information):
        np.testing.assert_allclose(information, [[2 / 3, 0], [0, 0]])
    assert "+inf: 'alpha[1]'" in repr(cloudpickle.loads(cloudpickle.dumps(fit)))


def test_the_warning_points_at_the_caller():
    with pytest.warns(cg.BoundaryWarning) as caught:
        EMPTY_GROUP.solve()
    assert [one.filename for one in caught] == [__file__]


def test_near_separation_is_no_alarm():
    fit = logistic([-1, -1e-6, 1e-6, 1], [0, 1, 0, 1]).solve()
    assert fit.exists
    assert_digits(fit.alpha[1], "14.50865")


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_an_empty_group_has_a_one_sided_interval(solver):
    interval = EMPTY_GROUP.interval(1, solver=solver)
    assert (interval.estimate, interval.low) == (-np.inf, -np.inf)
    assert_digits(np.exp(interval.high), "0.356846")
    assert "does not exist" in interval.calibration


def test_tests_and_profiles_are_measured_from_the_supremum():
    grid = np.array([-30.0, -3, 0, 2])
    expected = 18 * np.log1p(2 * np.exp(grid) / 3)
    np.testing.assert_allclose(EMPTY_GROUP.profile(1, grid).statistic, expected, atol=1e-9)
    assert EMPTY_GROUP.test(1, 0).statistic == pytest.approx(expected[2])
    assert EMPTY_GROUP.test(0, 0).statistic == pytest.approx(2 * (9 * np.log(3) - 6))
    assert np.ptp(EMPTY_GROUP.profile(1).statistic) > 10
    assert EMPTY_GROUP.test(1, 0, bootstrap=99).pvalue < 0.05


def test_an_undetermined_coefficient_has_the_whole_line():
    problem = logistic(*COMPLETE)
    interval = problem.interval(0)
    assert (interval.low, interval.high, problem.test(0, 7).pvalue) == (-np.inf, np.inf, 1)
    assert not problem.profile(0).statistic.any()
    # By symmetry the best intercept is 0 at every slope.
    low = optimize.brentq(lambda b: 4 * np.logaddexp(0, [-b, -2 * b]).sum() - CUT, 0, 9)
    assert problem.interval(1).low == pytest.approx(low, abs=1e-6)
    held = problem.subject_to(lambda v: v.alpha[0] >= 1).interval(0)
    assert (held.low, held.high) == (pytest.approx(1), np.inf)


def test_contrasts_and_unused_rows_have_limits():
    x, y = [*COMPLETE[0], -1.5, 0, 1], [*COMPLETE[1], 0, 0, 0]
    model = cg.GLM(with_intercept(x), cg.Binomial(), weights=[1, 1, 1, 1, 0, 0, 0])
    fit = limit_of(cg.PenalizedMLE(model, y))
    np.testing.assert_array_equal(fit.fitted, [0, 0, 1, 1, 0, np.nan, 1])
    np.testing.assert_array_equal(
        [fit.limit([1, t]) for t in (-1, 0.99, 1)], [-np.inf, np.nan, np.inf]
    )


def test_a_table_with_positive_margins_can_have_no_estimate():
    a, b, c = np.array(list(itertools.product([0, 1], repeat=3))).T
    y = [0, 3, 5, 2, 4, 6, 1, 0]
    model = cg.GLM(with_intercept(a, b, c, a * b, a * c, b * c), cg.Poisson())
    fit = limit_of(cg.PenalizedMLE(model, y))
    np.testing.assert_allclose(fit.fitted, y)
    assert (fit.df, fit.deviance) == (0, pytest.approx(0, abs=1e-12))


class Huber:
    """A user's penalty on one coefficient."""

    def __init__(self, position):
        self.position = position

    def expression(self, alpha):
        return cp.huber(alpha[self.position])


def test_a_penalty_gives_an_estimate_only_if_it_bears_on_the_direction():
    problem = cg.PenalizedMLE(cg.GLM(COMPLETE[0], cg.Binomial()), COMPLETE[1], cg.Norm(1))
    assert_digits(problem.solve().alpha, "1.012001")
    for penalty in (cg.Ridge(1, [0, 1]), cg.Lasso(0.1, [0, 1]), Huber(1)):
        assert logistic(*QUASI, penalty).solve().exists
    best = optimize.brentq(lambda a: 2 - 3 * special.expit(a) - 2 * a, 0, 1)
    for penalty in (cg.Ridge(1, [1, 0]), Huber(0)):
        fit = limit_of(logistic(*QUASI, penalty))
        np.testing.assert_allclose(fit.alpha, [best, np.inf], rtol=1e-6)
    assert limit_of(logistic([1, 2], [1, 1], cg.Ridge(1, [0, 1]))).alpha.tolist() == [np.inf, 0]


def test_constraints_hold_in_the_limit():
    assert logistic(*QUASI).subject_to(lambda v: v.alpha[1] <= 5).solve().exists
    problem = logistic(*QUASI).subject_to(cap=lambda v: v.alpha[0] <= 0.3)
    fit = limit_of(problem)
    np.testing.assert_allclose(fit.alpha, [0.3, np.inf])
    assert fit.duals["cap"] == pytest.approx(2 - 3 * special.expit(0.3))
    assert problem.interval(0).high == pytest.approx(0.3)
    with pytest.raises(cg.Infeasible):
        problem.subject_to(lambda v: v.alpha[0] >= 1).solve()


def test_a_constraint_that_the_direction_leaves_behind_does_not_bind():
    fit = limit_of(logistic(*QUASI).subject_to(lambda v: v.alpha[1] >= v.alpha[0] + 4))
    assert_digits(fit.standard_errors()[0], "1.224745")


def test_a_constraint_on_the_mean_picks_the_face():
    problem = cg.PenalizedMLE(cg.FiniteFamily.binomial(4, "altham"), [1, 2, 2])
    loose = limit_of(problem.subject_to(lambda v: v.mean <= 3))
    np.testing.assert_allclose(loose.fitted, [0, 1 / 3, 2 / 3, 0, 0], atol=1e-7)
    tight = limit_of(problem.subject_to(lambda v: v.mean == 1.5))
    np.testing.assert_allclose(tight.fitted, [0, 0.5, 0.5, 0, 0], atol=1e-7)
    vertex = cg.PenalizedMLE(cg.FiniteFamily.binomial(5, "altham"), [1, 1, 1, 1])
    wider = limit_of(vertex.subject_to(lambda v: v.pi[2] >= 0.1))
    np.testing.assert_allclose(wider.fitted, [0, 0.9, 0.1, 0, 0, 0], atol=1e-7)
    assert problem.subject_to(lambda v: v.mean == 2.5).solve().exists


def test_other_links_and_a_truncated_count():
    X = with_intercept([0, 0, 1])
    for link, expected in (("probit", special.ndtri(0.25)), ("log", np.log(0.25))):
        fit = limit_of(cg.PenalizedMLE(cg.GLM(X, cg.Binomial(4), link), [1, 1, 0]))
        np.testing.assert_allclose(fit.alpha, [expected, -np.inf])
    fit = limit_of(cg.PenalizedMLE(cg.GLM(X, cg.Poisson(truncated=True)), [3, 3, 1]))
    np.testing.assert_allclose(fit.fitted, [3, 3, 1])
    assert fit.deviance == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    "storage", [pd.DataFrame, lambda X: pd.DataFrame(X).astype("Sparse[float]")]
)
def test_aliased_columns_are_named_unless_something_tells_them_apart(storage):
    X = storage({"one": [1, 1, 1, 1], "a": [1, 1, 0, 0], "b": [0, 0, 1, 1]})
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), [1, 3, 4, 4])
    for unidentified in (problem, problem.subject_to(lambda v: v.alpha[1] <= 9)):
        with pytest.raises(cg.InputError, match="'b' are combinations"):
            unidentified.solve()
    fit = problem.subject_to(lambda v: v.alpha[1] + v.alpha[2] == 0).solve()
    np.testing.assert_allclose(fit.alpha, np.log([8, 0.5, 2]) / 2, atol=1e-7)


@given(st.integers(0, 2**32 - 1))
def test_agrees_with_linear_programs_on_small_integer_designs(seed):
    X, y, trials = oracle.small_regression(np.random.default_rng(seed))
    V, tight = oracle.rays(X, y, trials)
    fixed = oracle.fixed_rows(V, tight)
    family = cg.Poisson() if trials is None else cg.Binomial(trials)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = cg.PenalizedMLE(cg.GLM(X, family), y).solve()
    assert len(caught) == fixed.any() == (not fit.exists)
    np.testing.assert_array_equal(
        oracle.kinds(fit.alpha), oracle.coefficient_limits(V, tight, fixed)
    )
    best = oracle.best_loglik(X[~fixed], y[~fixed], None if trials is None else trials[~fixed])
    assert fit.loglik == pytest.approx(best, abs=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_each_finite_end_of_an_interval_is_where_a_direct_search_puts_it(seed):
    rng = np.random.default_rng(seed)
    while True:
        X, y = oracle.small_design(rng, 9, 3), rng.integers(2, size=9) * 1.0
        if (fixed := oracle.fixed_rows(*oracle.rays(X, y, 1))).any():
            break
    problem, ones = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y), np.ones(9)
    best = oracle.best_loglik(X[~fixed], y[~fixed], ones[~fixed])
    for j, estimate in enumerate(limit_of(problem).alpha):
        interval = problem.interval(j)
        for end in (interval.low, interval.high):
            assert np.isinf(end) == (np.isnan(estimate) or end == estimate)
            held = np.clip(end, -5, 5) if np.isinf(end) else end
            bounds = [(held, held) if k == j else (None, None) for k in range(3)]
            statistic = 2 * (best - oracle.best_loglik(X, y, ones, bounds))
            assert problem.test(j, held).statistic == pytest.approx(statistic, abs=1e-5)
            assert np.isinf(end) or statistic == pytest.approx(CUT, abs=1e-5)


@pytest.mark.parametrize("name", ["complete", "quasi", "endometrial", "bigcategorical"])
def test_fixed_rows_and_deviances_are_those_of_glmdr_and_rcdd(name):
    reference = shared_reference(f"recession_{name}")
    table = shared_data(reference["data"].removesuffix(".csv"))
    y, factors = table.iloc[:, -1].to_numpy(), table.iloc[:, :-1]
    if name == "bigcategorical":
        model = cg.GLM(sparse.csr_array(oracle.interactions(factors.to_numpy(), 4)), cg.Poisson())
    else:
        model = cg.GLM(with_intercept(*factors.T.to_numpy()), cg.Binomial())
    fit, glmdr = limit_of(cg.PenalizedMLE(model, y)), reference["glmdr"]
    for peer in ("glmdr", "rcdd"):
        rows = reference.get(peer, glmdr).get("fixed_rows_1based", glmdr["fixed_rows_1based"])
        assert (1 + np.flatnonzero(fit.fixed)).tolist() == rows
    assert np.array_equal(cg.Recession(model, y).solve().fixed, fit.fixed)
    assert fit.deviance == pytest.approx(glmdr.get("lcm_deviance", 0), abs=1e-6)
    assert fit.df == (~fit.fixed).sum() - glmdr.get("lcm_rank", 0)
    assert not fit.close_call


def test_a_one_sided_interval_under_a_constraint_that_the_limit_escapes():
    problem = cg.PenalizedMLE(cg.GLM(np.eye(3), cg.Poisson()), [4, 0, 0])
    interval = problem.subject_to(lambda v: v.alpha[1] + v.alpha[2] <= v.alpha[0]).interval(1)
    assert (interval.low, interval.high) == (-np.inf, pytest.approx(np.log(CUT / 2)))
