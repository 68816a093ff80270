"""Curved models whose estimate does not exist, against the same models as GLMs and closed forms."""

import autograd.numpy as anp
import numpy as np
import pytest
from autograd.scipy.special import gammaln
from scipy import optimize, stats

import cigopt as cg
from tests.support import assert_digits, with_intercept

pytestmark = pytest.mark.usefixtures("first_order")

GROUP = np.array([0, 0, 0, 1, 1.0])
DOSE = np.arange(1.0, 9.0)


def limit(problem, solver=None):
    with pytest.warns(cg.BoundaryWarning, match="keeps rising"):
        fit = problem.solve(solver)
    assert not fit.exists
    return fit


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_rate_of_zero_is_not_reported_as_a_large_coefficient(unit, solver):
    model = cg.CurvedFamily(
        cg.Poisson(), natural=lambda a: a[0] + a[1] * unit * GROUP, start=[0, 0]
    )
    problem = cg.PenalizedMLE(model, [2, 3, 4, 0, 0])
    assert limit(problem, solver).alpha == pytest.approx([np.log(3), -np.inf], abs=1e-3)
    interval = problem.interval(1)
    assert interval.low == -np.inf
    assert_digits(np.exp(interval.high * unit), "0.356846")


def test_separated_responses_leave_the_intercept_undetermined():
    x, y = np.array([-2, -1, 1, 2.0]), [0, 0, 1, 1]
    curved = cg.CurvedFamily(cg.Binomial(), natural=lambda a: a[0] + a[1] * x, start=[0, 0])
    problem, linear = (
        cg.PenalizedMLE(m, y) for m in (curved, cg.GLM(with_intercept(x), cg.Binomial()))
    )
    np.testing.assert_equal(limit(problem).alpha, [np.nan, np.inf])
    assert problem.interval(1).low == pytest.approx(linear.interval(1).low)


@pytest.mark.parametrize("last", [[-1, 0], [0, 0]])
def test_a_normal_mean_that_a_log_link_cannot_reach(last):
    problem = cg.PenalizedMLE(cg.GLM(with_intercept(GROUP), cg.Normal(1), "log"), [2, 3, 4, *last])
    fit = limit(problem)
    assert fit.alpha == pytest.approx([np.log(3), -np.inf])
    assert "-inf" in repr(fit)
    with pytest.raises(cg.InputError, match="does not exist"):
        fit.covariance()
    assert problem.subject_to(lambda v: v.alpha[1] >= -3).solve().exists


def test_two_parameters_that_run_off_together():
    y = DOSE + 0.02 * DOSE**2
    model = cg.CurvedFamily(
        cg.Normal(0.3), mean=lambda a: a[0] * DOSE / (a[1] + DOSE), start=[10, 5]
    )
    problem = cg.PenalizedMLE(model, y)
    assert limit(problem).alpha.tolist() == [np.inf, np.inf]

    def squares(shape):
        return (y @ y - (shape @ y) ** 2 / (shape @ shape)) / 0.3**2

    low = optimize.brentq(lambda k: squares(DOSE / (k + DOSE)) - squares(DOSE) - 3.841459, 1, 1e4)
    assert problem.interval(1).low == pytest.approx(low)


def test_near_separation_and_a_null_estimate_are_no_false_alarm():
    x = np.array([-1, -1e-6, 1e-6, 1])
    model = cg.CurvedFamily(cg.Binomial(), natural=lambda a: a[0] + a[1] * x, start=[0, 0])
    fit = cg.PenalizedMLE(model, [0, 1, 0, 1]).solve()
    assert fit.exists
    assert_digits(fit.alpha[1], "14.50865")
    flat = cg.CurvedFamily(cg.Normal(1), mean=lambda a: anp.exp(a[0] * GROUP), start=[0])
    assert cg.PenalizedMLE(flat, np.ones(5)).solve().alpha == pytest.approx([0])


def test_a_mean_that_rounds_to_one_holds_nothing():
    x = np.array([0, 1, 2, 3, 4, 5, 30.0])
    model = cg.CurvedFamily(
        cg.Binomial(10), mean=lambda a: 1 / (1 + anp.exp(-a[0] - a[1] * x)), start=[0, 0.1]
    )
    problem = cg.PenalizedMLE(model, [0, 1, 3, 6, 9, 10, 10])
    for fit in (problem.solve(), problem.subject_to(lambda v: v.mean <= 1).solve()):
        assert_digits(fit.standard_errors(), "1.0848 0.38809")
        assert not fit.caveats


@pytest.mark.parametrize(("size", "start"), [(lambda a: a, 5), (anp.exp, 1)])
def test_a_size_that_runs_off_into_rounding_error(size, start):
    k, counts = np.arange(40.0), np.r_[10, 30, 30, 15, 5, np.zeros(35)]

    def negative_binomial(a):
        mean, s = a[0], size(a[1])
        return gammaln(k + s) - gammaln(s) - gammaln(k + 1) + k * anp.log(mean / (mean + s))

    model = cg.CurvedFamily(cg.Multinomial(), natural=negative_binomial, start=[2, start])
    problem = cg.PenalizedMLE(model, counts)
    fit, interval = limit(problem), problem.interval(1)
    assert fit.alpha == pytest.approx([155 / 90, np.inf])
    assert fit.loglik == pytest.approx(counts @ stats.poisson.logpmf(k, 155 / 90), abs=1e-6)
    assert_digits([size(interval.low), interval.high], "15.1031 inf")


def test_a_fit_that_runs_off_has_no_accuracy():
    model = cg.CurvedFamily(cg.Poisson(), natural=lambda a: a[0] + a[1] * GROUP, start=[0, 0])
    fit = limit(cg.PenalizedMLE(model, [2, 3, 4, 0, 0]))
    for ask in (fit.covariance, fit.standard_errors, lambda: fit.influence):
        with pytest.raises(cg.InputError, match="estimate does not exist"):
            ask()
