"""Bounds on functionals, over a table and over a mixture."""

import cloudpickle
import numpy as np
import pytest
from scipy import stats

import cigopt as cg
from tests.mixtures import DTI, DTI_EDGES, DTI_GRID, DTI_MIXTURE
from tests.stress.mixtures import bounds_mixture, bounds_table
from tests.support import CONIC, SAXONY, assert_digits, shared_data

BAND = cg.CDFBand(0.95)
OPEN = cg.Mixture(cg.Normal(1), edges=DTI_EDGES)
EPSILON = np.sqrt(np.log(40) / (2 * 477))


def over_dti(functional, mixture=DTI_MIXTURE, *constraints, solver=None):
    return cg.Bounds(DTI, functional, mixture).subject_to(BAND, *constraints).solve(solver)


@pytest.mark.parametrize("solver", [None, "HIGHS", *CONIC])
def test_both_papers_at_once(solver):
    tail = over_dti(lambda theta: theta >= 2, solver=solver)
    assert_digits([tail.low, tail.high], "0.000000 0.221467")
    mean = over_dti(cg.PosteriorMean(2), solver=solver)
    assert_digits([mean.low, mean.high], "-0.062313 1.897015")


def test_the_extreme_priors_attain_the_bounds_inside_the_band():
    weights = stats.norm.pdf(2 - DTI_GRID)
    found = over_dti(cg.Ratio(DTI_GRID * weights, weights))
    cdf = stats.norm.cdf(DTI_EDGES[1:-1, None] - DTI_GRID)
    for end in (found.least, found.greatest):
        assert np.average(DTI_GRID, weights=weights * end.pi) == pytest.approx(end.value)
        assert np.abs(cdf @ end.pi - DTI.frequencies.cumsum()[:-1]).max() == pytest.approx(EPSILON)


def test_a_given_grid_is_a_condition_and_the_default_is_not():
    given, default = (over_dti(cg.PosteriorMean(4), mixture) for mixture in (DTI_MIXTURE, OPEN))
    assert_digits([given.high, default.high], "3.60 6.30")
    assert given.conditional
    assert "Conditional on the 31 grid points" in repr(given)
    assert not default.conditional


@pytest.mark.parametrize(
    "functional",
    [cg.PosteriorMean(1), cg.PosteriorMean(2.5, lambda t: t > 1.03), lambda t: t >= 2.07],
)
def test_the_default_grid_agrees_with_a_wide_and_fine_one(functional):
    grid = np.concatenate([np.arange(-6, 8, 0.02), [-30, -9, 1.03, 1.03001, 2.06999, 2.07, 10, 30]])
    found, fine = (
        over_dti(functional, m) for m in (OPEN, cg.Mixture(cg.Normal(1), grid, DTI_EDGES))
    )
    assert [found.low, found.high] == pytest.approx([fine.low, fine.high], abs=1e-3 * fine.value)


def test_unbounded_ends_are_infinite_and_bounded_ones_are_not():
    mean, square = over_dti(lambda t: t, OPEN), over_dti(lambda t: t**2, OPEN)
    assert (mean.low, mean.high, square.high) == (-np.inf, np.inf, np.inf)
    assert 0 <= square.low < 0.01
    assert over_dti(np.exp, OPEN).high == np.inf
    # The band lets this much mass lie beyond the data, less the little that the rest spills there.
    stray = EPSILON + 1 / 477
    assert over_dti(lambda t: (t > 30) & (t < 31), OPEN).high == pytest.approx(stray, rel=1e-3)
    assert over_dti(lambda t: np.minimum(t, 1e5), OPEN).high == pytest.approx(1e5 * stray, rel=1e-3)
    assert over_dti(lambda t: t, OPEN, cg.Moment(2, high=1)).high < 1


def test_a_curve_is_its_points():
    band = over_dti(cg.PosteriorMean([2, -1, 2]))
    for x, low, high in zip(band.x, band.low, band.high, strict=True):
        point = over_dti(cg.PosteriorMean(x))
        assert (low, high) == pytest.approx((point.low, point.high), abs=1e-6)
    assert list(band.to_frame().index) == [2, -1, 2]


@pytest.mark.parametrize("per_unit", [False, True])
def test_the_band_covers_the_whole_curve(per_unit):
    grid, x, size = np.linspace(-3, 3, 7), [-2, 1], 1500
    g, rng = np.array([0.02, 0.08, 0.1, 0.55, 0.1, 0.1, 0.05]), np.random.default_rng(0)
    truth = cg.Posterior(cg.Mixture(cg.Normal(1), grid), g, x).mean
    sd = np.resize([0.8, 1.3], size) if per_unit else 1.0
    mixture, covered, widths = cg.Mixture(cg.Normal(sd), grid, np.linspace(-4, 4, 11)), 0, []
    for _ in range(30):
        data = rng.choice(grid, size, p=g) + sd * rng.normal(size=size)
        problem = cg.Bounds(data, cg.PosteriorMean(x, kernel=cg.Normal(1)), mixture)
        band = problem.subject_to(cg.CDFBand(0.9)).solve("CLARABEL")
        covered += bool(((band.low <= truth) & (truth <= band.high)).all())
        widths.append(band.value)
    assert covered >= 27
    assert np.mean(widths) < 2


def test_a_likelihood_floor_over_a_table_is_empirical_likelihood():
    found = cg.Bounds(SAXONY, lambda t: t).subject_to(cg.LikelihoodFloor(deviance=3.841459)).solve()
    assert_digits([found.low, found.high], "6.183757 6.277406")


def test_a_likelihood_floor_over_a_mixture_is_measured_from_the_npmle():
    floor, tail = cg.LikelihoodFloor(deviance=3.84), DTI_GRID >= 2
    high = cg.Bounds(DTI, tail, DTI_MIXTURE).subject_to(floor).solve().high
    npmle = cg.NPMLE(DTI_MIXTURE, DTI)
    held = npmle.subject_to(lambda v: tail @ v.g == high).solve()
    assert 2 * (npmle.solve().loglik - held.loglik) == pytest.approx(3.84, abs=1e-4)


def test_the_other_regions_hold_the_marginal():
    claims, mixture = cg.Counts([70, 20, 8, 0, 2]), cg.Mixture(cg.Poisson(), np.arange(25) / 3)
    problem = cg.Bounds(claims, lambda t: t, mixture).subject_to(cg.SubsetBounds())
    loose, tight = problem.solve(), problem.subject_to(cg.UnseenMass(0.03)).solve()
    assert loose.low < claims.mean < tight.high < loose.high
    marginal = stats.poisson.pmf(np.array([[0], [1], [2], [4]]), mixture.grid) @ tight.greatest.pi
    assert marginal.sum() == pytest.approx(0.97)


@pytest.mark.parametrize("generate", [bounds_table, bounds_mixture])
@pytest.mark.parametrize("seed", range(10))
def test_agrees_with_charnes_and_cooper(generate, seed):
    case = generate(np.random.default_rng(seed))
    case.check(case.problem.solve())


def test_ratios_whose_denominator_can_vanish():
    data = cg.Counts([50, 1, 1])
    given = cg.Bounds(data, cg.Ratio([0, 1, 2], [0, 1, 1]))
    assert (given.solve().low, given.solve().high) == (1, 2)
    found = given.subject_to(BAND, lambda v: v.pi[2] <= v.pi[1]).solve()
    assert (found.low, found.high) == pytest.approx((1, 1.5))
    odds = cg.Bounds(data, cg.Ratio([1, 0, 0], [0, 1, 0]))
    assert odds.solve().high == odds.subject_to(BAND).solve().high == np.inf


def test_the_optimum_is_found_where_the_denominator_is_tiny():
    ratio = cg.Ratio([1, 5e-20, 2e-20, 9], [1, 1e-20, 1e-20, 1])
    found = cg.Bounds(cg.Counts([1, 1, 1, 1]), ratio).subject_to(lambda v: v.pi[3] == 0).solve()
    assert (found.low, found.high) == pytest.approx((1, 5))


def test_a_denominator_of_both_signs():
    problem = cg.Bounds(cg.Counts([1, 1], [-1, 3]), cg.Ratio(1, lambda t: t))
    found = problem.subject_to(lambda v: v.pi[0] <= 0.5).solve()
    assert (found.low, found.high) == pytest.approx((1 / 3, 1))
    with pytest.raises(cg.InputError, match="denominator must be positive"):
        problem.solve()


def test_multipliers_are_slopes_of_each_end():
    def solved(limit):
        ratio = cg.Ratio([1, 2, 6], [1, 1, 2])
        return (
            cg.Bounds(cg.Counts([1, 1, 1]), ratio).subject_to(cap=lambda v: v.pi <= limit).solve()
        )

    low, here, high = (solved(limit) for limit in (0.5999, 0.6, 0.6001))
    assert here.least.duals["cap"].sum() == pytest.approx((high.low - low.low) / 2e-4, rel=1e-4)
    assert here.greatest.duals["cap"].sum() == pytest.approx(
        (high.high - low.high) / 2e-4, rel=1e-4
    )
    assert here.duals["cap"].sum() == pytest.approx((high.value - low.value) / 2e-4, rel=1e-4)


def test_data_narrower_than_the_kernel_fit_no_prior():
    x = 0.4 * np.random.default_rng(0).normal(size=2000)
    with pytest.raises(cg.Infeasible, match="CDFBand"):
        cg.Bounds(x, lambda t: t > 0, cg.Mixture(cg.Normal(1))).subject_to(BAND).solve()


def test_the_cvxpy_problem_is_that_of_the_upper_end():
    problem = cg.Bounds(DTI, lambda t: t >= 2, DTI_MIXTURE).subject_to(BAND)
    assert_digits(cloudpickle.loads(cloudpickle.dumps(problem)).to_cvxpy().solve(), "0.221467")
    with pytest.raises(cg.SolverFailure, match="time_limit"):
        problem.solve(time_limit=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([3, 1, 2], [30, 10, 20]), "data are not sorted"),
        ((SAXONY, [1, 2]), "functional must have length 13"),
        ((SAXONY, np.log), "functional must be finite"),
        ((SAXONY, "mean"), "functional must hold real numbers"),
        ((SAXONY, cg.Ratio(1, 0)), "denominator is zero"),
        ((SAXONY, cg.PosteriorMean(1)), "needs a mixture"),
        ((DTI, DTI_GRID, OPEN), "only if the mixture is given its grid"),
        (([1, 2], cg.PosteriorMean(1), cg.Mixture(cg.Normal([1, 2]))), "pass kernel="),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(cg.InputError, match=message):
        cg.Bounds(*arguments).solve()


def test_unimodal_bounds_settle_on_a_small_grid():
    z, region = shared_data("prostate_z").z, (cg.CDFBand(0.95), cg.Unimodal(0))
    curve, kernel = cg.PosteriorMean([2, 3, 4]), cg.Normal(1)
    band = cg.Bounds(z, curve, cg.Mixture(kernel)).subject_to(*region).solve()
    assert max(end.values.size for end in band.least) < 300
    assert max(end.values[-1] for end in band.least) < 200
    # Any given grid holds fewer priors, so its bounds lie inside; at the top it loses little.
    given = cg.Mixture(kernel, np.arange(-100, 101) / 10)
    inner = cg.Bounds(z, curve, given).subject_to(*region).solve()
    assert (band.low <= inner.low).all()
    np.testing.assert_allclose(band.high, inner.high, atol=0.02)


def test_a_mode_far_from_the_data_loses_nothing_to_a_fine_grid():
    x, kernel = [27.9, 29.1, 29.3, 30.2, 29.5], cg.Normal(1)
    default, given = (
        cg.Bounds(x, lambda t: t > 15, cg.Mixture(kernel, grid))
        .subject_to(cg.CDFBand(), cg.Unimodal(0))
        .solve()
        for grid in (None, np.arange(-5, 1000) / 10)
    )
    assert default.high == pytest.approx(given.high, abs=2e-3)
