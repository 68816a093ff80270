"""Tests, intervals and profiles of a fit."""

from concurrent.futures import ThreadPoolExecutor

import autograd.numpy as anp
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats

import cigopt as cg
from tests.curved_models import LINKAGE, PARABOLA, PUROMYCIN, RATE
from tests.support import CONIC, TOY, TOY_X, TOY_Y, assert_digits, with_intercept

pytestmark = pytest.mark.usefixtures("first_order")

PLAIN = cg.PenalizedMLE(TOY, TOY_Y)
CUT = stats.chi2.ppf(0.95, 1)


def ends(interval):
    return [interval.low, interval.high]


@pytest.mark.parametrize("solver", [None, "DIRECT", *CONIC])
def test_toy_interval(solver):
    found = PLAIN.interval(1, solver=solver)
    assert_allclose(ends(found), [1.575719, 3.179248], atol=5e-7 if solver is None else 2e-6)
    assert found.calibration == "chi-square"


def test_the_three_verbs_agree():
    found = PLAIN.interval(1, 0.9)
    assert PLAIN.test(1, found.low).pvalue == pytest.approx(0.1)
    curve = PLAIN.profile(1, [found.high, found.estimate, found.low])
    assert_allclose(curve.statistic, stats.chi2.ppf([0.9, 0, 0.9], 1), atol=1e-7)
    assert_allclose(PLAIN.profile(1).statistic[[0, -1]], stats.chi2.ppf(0.999, 1), 1e-6)


def test_on_the_edge_of_the_domain():
    model = cg.GLM(with_intercept(np.arange(5.0)), cg.Poisson(), "identity")
    problem = cg.PenalizedMLE(model, [0, 0, 1, 4, 10])
    slope = problem.interval(1)
    assert_digits(ends(slope), "0.863168 2.392188")
    assert "approximate (the estimate is on the edge" in slope.calibration
    assert problem.interval(0).low == 0
    assert problem.test(0, -1).statistic == np.inf


def test_log_binomial_risk_ratio():
    x, y = np.arange(3.0), np.array([2, 7, 10])
    found = cg.PenalizedMLE(cg.GLM(with_intercept(x), cg.Binomial(10), "log"), y).interval(1)

    def best(slope):
        tops = -np.append(0, np.geomspace(1e-6, 1, 3000))[:, None]
        return stats.binom.logpmf(y, 10, np.exp(tops + slope * (x - 2))).sum(axis=1).max()

    assert_digits(np.exp(found.estimate), "1.793430")
    assert_allclose([2 * (best(found.estimate) - best(end)) for end in ends(found)], CUT, 1e-5)
    assert "approximate" in found.calibration


def test_an_estimated_sd_gives_students_interval():
    problem = cg.PenalizedMLE(cg.GLM(TOY_X, cg.Normal()), TOY_Y)
    theirs, found = sm.OLS(TOY_Y, TOY_X).fit(), problem.interval(1)
    assert_allclose(ends(found), theirs.conf_int()[1])
    assert problem.test(1).pvalue == pytest.approx(theirs.pvalues[1])
    assert problem.profile(1, [0]).to_frame().pvalue[0] == pytest.approx(theirs.pvalues[1])
    assert found.calibration == "F(1, 5)"


def test_nonlinear_interval_against_a_direct_search():
    fit = cg.PenalizedMLE(PUROMYCIN, RATE).solve()
    for end in ends(fit.problem.interval("K")):
        shape = PUROMYCIN.function([1, end])
        squares = np.square(RATE - shape * (shape @ RATE) / (shape @ shape)).sum()
        assert squares / fit.likelihood.family.sd**2 - 10 == pytest.approx(stats.f.ppf(0.95, 1, 10))


def test_ways_to_name_a_contrast():
    design = pd.DataFrame(TOY_X, columns=["level", "slope"])
    problem = cg.PenalizedMLE(cg.GLM(design, cg.Poisson(), "identity"), TOY_Y)
    moved = cg.PenalizedMLE(
        cg.GLM(TOY_X + np.array([0, 2]), cg.Poisson(), "identity"), TOY_Y
    ).interval(0)
    for contrast in ([1, -2], {"slope": -2, "level": 1}, pd.Series({"slope": -2, "level": 1})):
        found = problem.interval(contrast)
        assert_allclose(ends(found), ends(moved))
        assert found.name == "level - 2 slope"
    assert problem.test("slope", 2).statistic == problem.test(-1, 2).statistic
    for bad, message in (
        ("x", "one of 'level'"),
        (2, "below 2"),
        ([0, 0], "zero"),
        ([1], "length"),
    ):
        with pytest.raises(cg.InputError, match=message):
            problem.interval(bad)


@pytest.mark.parametrize("penalty", [cg.Norm(1), cg.Ridge(0.1), cg.Lasso(3), cg.Lasso(12, [0, 1])])
def test_a_penalty_holds_along_the_profile(penalty):
    problem = cg.PenalizedMLE(TOY, TOY_Y, penalty)
    found = problem.interval(1)

    def cost(level, slope):
        alpha = np.array([level, slope])
        return penalty.value(alpha) - stats.poisson.logpmf(TOY_Y, TOY_X @ alpha).sum()

    for end in ends(found):
        best = optimize.minimize_scalar(cost, bounds=(3 * abs(end), 20), args=(end,))
        assert 2 * (best.fun + problem.solve().value) == pytest.approx(CUT, abs=1e-6)
    assert "penalized" in found.calibration


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_a_constraint_limits_the_interval(solver):
    capped = PLAIN.subject_to(cap=lambda v: v.alpha[1] <= 3)
    found = capped.interval(1, solver=solver)
    assert_allclose(ends(found), [1.575719, 3], atol=1e-5)
    assert "set by the constraints" in found.calibration
    assert capped.test(1, 3.1, solver).pvalue == 0


def test_a_constraint_on_a_nuisance_parameter_is_flagged_only_where_it_binds():
    found = PLAIN.subject_to(level=lambda v: v.alpha[0] <= 8.5).interval(1)
    assert found.high < 3.17
    assert "'level' binds" in found.calibration
    loose = PLAIN.subject_to(lambda v: cp.norm(v.alpha) <= 30).interval(1)
    assert loose.calibration == "chi-square"
    assert_digits(ends(loose), "1.575719 3.179248")


def test_a_parameter_that_is_fixed_has_a_point_for_its_interval():
    assert_allclose(ends(PLAIN.subject_to(lambda v: v.alpha[1] == 2).interval(1)), 2)


def test_an_unbounded_end_is_infinite():
    x = np.array([1.0, 2, 3, 4])
    model = cg.CurvedFamily(cg.Normal(0.3), lambda a: a[0] * x / (a[1] + x), start=[10, 10])
    found = cg.PenalizedMLE(model, [1, 1.8, 2.6, 3.2]).interval(1)
    assert found.high == np.inf
    assert 0 < found.low < found.estimate
    decay = cg.CurvedFamily(cg.Normal(1), lambda a: anp.exp(-a[0] * x), start=1)
    faint = cg.PenalizedMLE(decay, [0.5, 0.2, 0.1, 0.1])
    assert faint.interval(0).high == np.inf
    assert faint.subject_to(lambda v: v.alpha <= 5000).interval(0).high == pytest.approx(5000)


def test_an_end_at_the_edge_of_a_users_domain():
    assert cg.PenalizedMLE(LINKAGE, [125, 0, 0, 34]).interval(0).high == pytest.approx(1, abs=1e-12)
    assert cg.PenalizedMLE(LINKAGE, [3, 1, 0, 0]).interval(0).low == 0
    assert cg.PenalizedMLE(LINKAGE, [3, 1, 0, 1]).test(0, 1.5).statistic == np.inf


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_guess_past_where_the_likelihood_vanishes(form):
    model = cg.GLM(form(np.eye(2)), cg.Binomial(6), "identity")
    problem = cg.PenalizedMLE(model, [1, 0])
    for end in ends(problem.interval(0)):
        assert 2 * np.diff(stats.binom.logpmf(1, 6, [end, 1 / 6])) == pytest.approx(CUT)
    assert_allclose(ends(problem.interval(1)), [0, 1 - np.exp(-CUT / 12)], atol=1e-9)
    assert "edge" in repr(problem.solve())


def test_a_better_mode_is_reported():
    with pytest.raises(cg.SolverFailure, match="only a local optimum"):
        cg.PenalizedMLE(PARABOLA, [0.5, 3], start=-2).test(0, 1.6)


@given(st.integers(-9, 9))
def test_units_do_not_matter(power):
    model = cg.GLM(TOY_X * [1, 10.0**power], cg.Poisson(), "identity")
    found = cg.PenalizedMLE(model, TOY_Y).interval(1)
    assert_digits(np.multiply(ends(found), 10.0**power), "1.575719 3.179248")


def test_the_bootstrap_finds_the_half_chi_square_at_a_bound():
    problem = cg.PenalizedMLE(cg.GLM([1.0], cg.Normal(1)), [1.0]).subject_to(lambda v: v.alpha >= 0)
    found = problem.test(0, 0, bootstrap=99)
    assert found.statistic == pytest.approx(1)
    # Only draws above the bound can beat the data, which halves the chi-square tail.
    draws = np.array([np.random.default_rng([0, i]).normal() for i in range(99)])
    assert found.pvalue == (1 + np.sum(draws >= 1)) / 100
    assert found.calibration == "bootstrap (99 replicates)"


def test_a_calibrated_interval_allows_for_the_estimated_sd():
    problem = cg.PenalizedMLE(cg.GLM(np.ones(4), cg.Normal()), [1, 2, 4, 7])
    student, drawn = problem.interval(0, 0.9), problem.interval(0, 0.9, bootstrap=999)
    assert drawn.high - drawn.low == pytest.approx(student.high - student.low, rel=0.12)
    with pytest.raises(cg.InputError, match="at least 19"):
        problem.interval(0, bootstrap=10)


def test_time_limit():
    with pytest.raises(cg.SolverFailure, match="time_limit"):
        PLAIN.interval(1, time_limit=1e-9)


def test_one_problem_serves_several_threads():
    problem = cg.PenalizedMLE(PUROMYCIN, RATE).subject_to(lambda v: v.alpha[0] <= 220)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda _: ends(problem.interval("K")), range(3)))
    assert found == [ends(problem.interval("K"))] * 3


def test_a_value_of_zero_likelihood_is_recognised_where_many_rows_tie():
    rng = np.random.default_rng(0)
    treated = rng.integers(0, 2, 1000)
    model = cg.GLM(np.column_stack([np.ones(1000), treated]), cg.Poisson(), "identity")
    fit = cg.PenalizedMLE(model, rng.poisson(2 + treated)).solve()
    assert fit.test(0, time_limit=20).statistic == np.inf
