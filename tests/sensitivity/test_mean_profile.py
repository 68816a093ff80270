from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from scipy import special, stats

import cigopt as cg
from cigopt.sensitivity.mixed_fit import MixedLikelihood
from tests import finite_oracles as oracle
from tests.support import CONIC, SAXONY, assert_digits

binomial = cg.FiniteFamily.binomial
ALTHAM = cg.ProfileLikelihood(binomial(12, "altham"), SAXONY)
SMALL = cg.Counts(np.bincount(np.random.default_rng(0).binomial(40, 0.45, 30), minlength=41))
CUT = stats.chi2.ppf(0.95, 1)


def scanned(model, data, mean, points=301):
    best = -cg.ProfileLikelihood(model, data).solve().value
    best += special.xlogy(data.counts, data.frequencies).sum()
    return 2 * (
        oracle.scanned_loss(model.log_base, model.statistics, data.counts, mean, points) - best
    )


@pytest.mark.parametrize(
    ("model", "ends"),
    [
        (binomial(12), "6.187193 6.273952"),
        (binomial(12, "zero_inflated"), "6.187101 6.274035"),
        (binomial(12, "altham"), "6.183746 6.277394"),
        (binomial(12, "double"), "6.183732 6.277410"),
        (binomial(12, "altham").extend(lambda x: x**3), "6.183758 6.277406"),
    ],
)
@pytest.mark.parametrize("solver", [None, *CONIC])
def test_saxony_intervals(model, ends, solver):
    interval = cg.ProfileLikelihood(model, SAXONY).interval(solver=solver)
    assert_digits([interval.low, interval.high], ends)
    assert interval.calibration == "chi-square"


def test_saxony_deviance_with_a_cubic():
    fit = cg.ProfileLikelihood(binomial(12, "altham").extend(lambda x: x**3), SAXONY).solve()
    assert_digits(2 * (SAXONY.counts @ np.log(SAXONY.frequencies) - fit.loglik), "13.0881")


def test_the_verbs_agree_and_the_multiplier_is_the_slope():
    fit = cg.ProfileLikelihood(ALTHAM.model, SAXONY, 6.2).solve()
    curve = ALTHAM.profile([6.2 + 1e-5, 6.2, 6.2 - 1e-5]).statistic
    assert fit.status == "optimal"
    assert fit.statistic == pytest.approx(curve[1]) == ALTHAM.test(6.2).statistic
    assert fit.duals["mean"] == pytest.approx((curve[2] - curve[0]) / 4e-5, rel=1e-5)
    assert fit.pi == pytest.approx(ALTHAM.model.probabilities(fit.alpha))


@pytest.mark.parametrize(
    "added",
    [SMALL.values == 40, SMALL.values == 36, SMALL.values == 0, SMALL.values**2, SMALL.values > 30],
    ids=["last cell", "far cell", "first cell", "square", "tail"],
)
def test_the_curve_is_that_of_a_brute_force_scan(added):
    model, means = binomial(40).extend(added), [15.0, 17.5, 19.0, 21.0, 26.0]
    curve = cg.ProfileLikelihood(model, SMALL).profile(means).statistic
    assert curve == pytest.approx([scanned(model, SMALL, mean) for mean in means], abs=1e-6)


def test_two_nuisance_directions_against_a_scan():
    model = binomial(40).free_cell(40).extend(lambda x: np.abs(x - 18))
    high = cg.ProfileLikelihood(model, SMALL).interval().high
    assert scanned(model, SMALL, high, 31) == pytest.approx(CUT, abs=1e-5)


def test_an_empty_extreme_cell_is_a_limit_until_it_carries_the_mean():
    model = binomial(40).free_cell(40)
    near, far = (cg.ProfileLikelihood(model, SMALL, mean).solve() for mean in (18.3, 21.0))
    assert (near.exists, near.alpha[1], near.pi[40]) == (False, -np.inf, 0)
    assert far.exists
    assert far.pi[40] > 0.05
    assert far.statistic < cg.ProfileLikelihood(binomial(40), SMALL).test(21.0).statistic - 10
    assert "limit" in cg.ProfileLikelihood(model, SMALL).interval().calibration


def test_a_branch_on_a_face_does_not_cut_the_interval_short():
    model, data = (
        cg.FiniteFamily.poisson(10).extend(lambda x: x**2),
        cg.Counts([0, 0, 0, 1, 3] + [0] * 6),
    )
    interval = cg.ProfileLikelihood(model, data).interval()
    assert scanned(model, data, interval.low) == pytest.approx(CUT, abs=1e-5)
    assert scanned(model, data, interval.high) == pytest.approx(CUT, abs=1e-5)


def test_an_optimum_that_no_bound_proves_is_called_local():
    assert cg.ProfileLikelihood(binomial(40, "altham"), SMALL, 21.0).solve().status == "local"


def test_a_saturated_family_is_empirical_likelihood_on_the_declared_cells():
    model = cg.FiniteFamily.least_informative([1, 1, 1], [0, 1, 10]).free_cell(10)
    test = cg.ProfileLikelihood(model, cg.Counts([5, 5, 0], [0, 1, 10])).test(0.9)
    assert_digits(test.statistic, "0.832608")


def test_data_at_an_end_give_a_one_sided_interval():
    problem = cg.ProfileLikelihood(binomial(5), [0, 0, 0])
    interval = problem.interval()
    assert interval.low == interval.estimate == 0
    assert interval.high == pytest.approx(5 * (1 - np.exp(-CUT / 30)))
    assert problem.profile([0, -1, 5]).statistic.tolist() == [0, np.inf, np.inf]
    assert cg.ProfileLikelihood(binomial(5), [0, 0, 0], 7).solve().status == "outside_hull"


@pytest.mark.parametrize(
    ("unit", "shift", "times"), [(1e-9, 0, 1), (1e9, 0, 1), (1, 1e6, 1), (1, 0, 1e5)]
)
def test_units_and_large_counts(unit, shift, times):
    values = unit * SAXONY.values + shift
    model = cg.FiniteFamily(np.exp(ALTHAM.model.log_base), values, values).extend(SAXONY.values**2)
    test = cg.ProfileLikelihood(model, cg.Counts(times * SAXONY.counts, values)).test(
        unit * 6.2 + shift
    )
    assert test.statistic == pytest.approx(times * ALTHAM.test(6.2).statistic, rel=1e-7)


def test_a_constraint_that_removes_the_direction_gives_the_binomials_interval():
    interval = ALTHAM.subject_to(under=lambda v: v.alpha[1] <= 0).interval()
    assert_digits([interval.low, interval.high], "6.187193 6.273952")
    assert "'under' binds" in interval.calibration


def test_a_constraint_on_a_probability_against_a_scan():
    model, nuisance = ALTHAM.model, np.linspace(0, 0.03, 30_001)[:, None]
    log_pi = oracle.with_mean(model.log_base + nuisance * model.statistics[:, 1], model.values, 6.2)
    allowed = log_pi[log_pi[:, -1] <= np.log(6e-4)]
    fit = cg.ProfileLikelihood(model, SAXONY, 6.2).subject_to(lambda v: v.pi[-1] <= 6e-4).solve()
    assert fit.pi[-1] == pytest.approx(6e-4)
    assert 0 <= fit.loglik - (allowed @ SAXONY.counts).max() < 5e-3


def test_a_constraint_that_only_an_empty_cell_can_meet():
    """The plain fit is a limit, where no small step changes any probability."""
    model = binomial(40).free_cell(40)
    cap = 0.95 * cg.ProfileLikelihood(model, SMALL).solve().pi[18]
    problem = cg.ProfileLikelihood(model, SMALL).subject_to(lambda v: v.pi[18] <= cap)
    tilts = np.linspace(20, 30, 4001)[:, None] * model.statistics[:, 1]
    log_pi = oracle.with_mean(model.log_base + tilts, model.values, 18.6)
    best = (log_pi[log_pi[:, 18] <= np.log(cap)] @ SMALL.counts).max()
    assert 0 <= problem._replace(mean=18.6).solve().loglik - best < 5e-3


def test_an_interval_stops_where_a_constraint_does():
    problem = cg.ProfileLikelihood(binomial(12), SAXONY).subject_to(
        cap=lambda v: v.alpha[0] <= 0.085
    )
    interval = problem.interval()
    assert interval.high == pytest.approx(12 * special.expit(0.085), abs=1e-6)
    assert "'cap' binds" in interval.calibration
    assert problem.test(6.27).statistic == np.inf
    with pytest.raises(cg.Infeasible, match="cap"):
        problem._replace(mean=6.27).solve()


def test_derivatives_in_the_mixed_parameters():
    likelihood = MixedLikelihood(binomial(12, "double").free_cell(3).likelihood(SAXONY))
    x, steps = np.array([0.4, 0.2, -0.3]), 1e-6 * np.eye(3)
    model = likelihood.derivatives(x)
    slopes = [likelihood.loss(x + h) - likelihood.loss(x - h) for h in steps]
    bends = [
        likelihood.derivatives(x + h).gradient - likelihood.derivatives(x - h).gradient
        for h in steps
    ]
    assert model.gradient == pytest.approx(np.array(slopes) / 2e-6, rel=1e-6)
    assert model.hessian[1:, 1:] == pytest.approx(np.array(bends)[1:, 1:] / 2e-6, rel=1e-5)


def test_threads_pickling_and_time_limit():
    problem, means = cloudpickle.loads(cloudpickle.dumps(ALTHAM)), np.linspace(6.1, 6.4, 8)
    with ThreadPoolExecutor(4) as pool:
        together = [test.statistic for test in pool.map(problem.test, means)]
    assert together == pytest.approx(ALTHAM.profile(means).statistic)
    with pytest.raises(cg.SolverFailure, match="time_limit"):
        problem.interval(time_limit=1e-9)


def test_the_bootstrap_has_the_models_standard_error():
    drawn = cg.bootstrap(ALTHAM, 150)
    assert drawn.standard_errors[0] == pytest.approx(
        np.sqrt(SAXONY.variance / SAXONY.total), rel=0.2
    )
