import numpy as np
import pytest
from scipy import optimize, special, stats

import cigopt as cg
from cigopt.terms.subsets import clopper_pearson, sparse_runs
from tests import finite_oracles as oracle
from tests.support import CONIC, SAXONY

TRUTH = stats.betabinom.pmf(np.arange(41), 40, 22.5, 27.5)


def coverage(region, draws=200, size=200):
    rng = np.random.default_rng(0)
    tables = (cg.Counts(counts) for counts in rng.multinomial(size, TRUTH, draws))
    return np.mean([region.runs(table).excess(TRUTH).max() <= 1e-12 for table in tables])


@pytest.mark.parametrize("subsets", [None, "sparse"])
@pytest.mark.parametrize(("level", "size"), [(0.95, 200), (0.5, 20), (0.8, 5000)])
def test_the_default_region_holds_the_truth_as_often_as_it_says(subsets, level, size):
    assert coverage(cg.SubsetBounds(level, subsets=subsets), size=size) >= level


def test_a_level_for_each_subset_does_not():
    assert coverage(cg.SubsetBounds(0.95, simultaneous=False)) < 0.5


def test_on_raw_data_the_region_holds_the_cdf_and_claims_only_that():
    rng, region, held = np.random.default_rng(0), cg.SubsetBounds(0.8), []
    for _ in range(200):
        data = cg.Counts.from_samples(rng.standard_cauchy(30))
        steps = np.diff(stats.cauchy.cdf(data.values[:-1]), prepend=0, append=1)
        held.append(region.runs(data).excess(steps).max() <= 0)
    assert np.mean(held) >= 0.8
    assert "CDF at the observed values" in cg.MaxVariance(data).subject_to(region).solve().region[0]


def test_thousands_of_cells_take_the_sparse_system_and_say_so():
    data = cg.Counts(np.random.default_rng(0).poisson(5, 1300))
    found = cg.MaxVariance(data).subject_to(cg.SubsetBounds()).solve()
    start, stop = sparse_runs(1300)
    assert f"sparse system of {start.size:,} runs" in repr(found)
    assert start.size < 8 * 1300
    below, cdf = np.append(0, data.counts.cumsum()), np.append(0, found.pi.cumsum())
    hits, mass = below[stop] - below[start], np.clip(cdf[stop] - cdf[start], 0, 1)
    tails = np.minimum(
        stats.binom.cdf(hits, data.total, mass), stats.binom.sf(hits - 1, data.total, mass)
    )
    assert tails.min() == pytest.approx(0.025 / start.size, rel=1e-4)


@pytest.mark.parametrize("trials", [50, 2_000, 10**9])
@pytest.mark.parametrize("count", [7, 5_000])
def test_limits_leave_the_stated_tails(trials, count):
    hits = np.append(np.geomspace(1, trials - 1, count).round(), min(1000, trials - 1))
    low, high = clopper_pearson(hits, trials, 1e-4)
    assert stats.binom.sf(hits - 1, trials, low) == pytest.approx(5e-5, rel=1e-4)
    apart = hits < trials - 1000 if trials > 10**6 else slice(None)  # 1 - high has few digits.
    assert stats.binom.cdf(hits, trials, high)[apart] == pytest.approx(5e-5, rel=1e-4)


def test_given_subsets_share_the_level():
    region = cg.SubsetBounds(0.9, subsets=[[0, 12], lambda x: x > 9, SAXONY.values == 6])
    bounds = cg.Bounds(SAXONY, SAXONY.values > 9).subject_to(region).solve()
    exact = stats.binomtest(233, 6115).proportion_ci(1 - 0.1 / 3)
    assert (bounds.low, bounds.high) == pytest.approx((exact.low, exact.high))


def test_own_limits_as_numbers_and_as_functions():
    given = cg.SubsetBounds(subsets=[[0, 12], [1, 11]], high=[0.01, 0.02])
    found = cg.MaxVariance(cg.Counts(np.ones(13))).subject_to(given).solve()
    assert found.value == pytest.approx(0.01 * 36 + 0.02 * 25 + 0.97 * 16)
    assert given.binding(found)[["subset", "rate"]].to_numpy() == pytest.approx(
        np.array([[0, 20], [1, 9]])
    )
    doubled = cg.SubsetBounds(high=lambda count, total: 2 * count / total)
    assert cg.Bounds(SAXONY, SAXONY.values == 12).subject_to(doubled).solve().high == pytest.approx(
        14 / 6115
    )


def test_the_binding_runs_are_the_central_ones_at_their_lower_limits():
    region = cg.SubsetBounds()
    table = region.binding(cg.MaxVariance(SAXONY).subject_to(region).solve())
    assert set(table["limit"]) == {"low"}
    assert set(table["first"] + table["last"]) == {12}


@pytest.mark.parametrize("times", [1, 100, 10**5])
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_the_floor_keeps_its_digits_at_any_count(times, solver):
    data = cg.Counts(times * SAXONY.counts)
    found = cg.MaxVariance(data).subject_to(cg.LikelihoodFloor(deviance=3.84)).solve(solver)
    moments = np.column_stack([data.centred, data.centred**2])

    def deviance(variance):
        return cg.EmpiricalLikelihood(moments, weights=data.counts).test([0, variance]).statistic

    step = 1e-3 * (found.value - data.variance)
    rate = 2 * step / (deviance(found.value + step) - deviance(found.value - step))
    assert 2 * oracle.half_deviance(data.counts, np.log(found.pi)) == pytest.approx(3.84, rel=1e-3)
    assert abs(deviance(found.value) - 3.84) * rate < (1e-6 if solver else 1e-9)
    assert found.duals["LikelihoodFloor"] == pytest.approx(rate, rel=1e-2)


def test_the_floor_as_a_log_likelihood():
    floor = SAXONY.counts @ np.log(SAXONY.frequencies) - 3.841459 / 2
    found = cg.MaxVariance(SAXONY).subject_to(cg.LikelihoodFloor(loglik=floor)).solve()
    assert found.value == pytest.approx(3.609778, abs=1e-6)


@pytest.mark.parametrize("radius", [1e-8, 1e-4, 0.05])
@pytest.mark.parametrize("solver", [None, *CONIC])
def test_the_kl_ball_gives_an_exponential_tilt(radius, solver):
    def tilted(theta):
        return special.softmax(np.log(SAXONY.counts) + theta * SAXONY.values)

    theta = optimize.brentq(
        lambda t: special.kl_div(tilted(t), SAXONY.frequencies).sum() - radius, 0, 1
    )
    bounds = cg.Bounds(SAXONY, SAXONY.values).subject_to(cg.KLBall(radius)).solve(solver)
    assert bounds.high == pytest.approx(tilted(theta) @ SAXONY.values, abs=1e-5 if solver else 1e-9)


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_the_chi_square_ball_gives_the_curvature_of_appendix_3(solver):
    found = cg.MaxVariance(SAXONY).subject_to(cg.ChiSquareBall(1e-4)).solve(solver)
    z = SAXONY.centred / np.sqrt(SAXONY.variance)
    gain = np.sqrt(SAXONY.frequencies @ z**4 - (SAXONY.frequencies @ z**3) ** 2 - 1)
    assert found.value == pytest.approx(SAXONY.variance * (1 + 0.01 * gain), abs=4e-6)
    assert found.duals["ChiSquareBall"] == pytest.approx(SAXONY.variance * gain * 50, rel=1e-3)


def test_only_total_variation_reaches_empty_cells():
    data, last = cg.Counts([5, 5, 0]), [0, 0, 1]
    balls = cg.TotalVariationBall(0.1), cg.KLBall(0.1), cg.ChiSquareBall(0.1)
    highs = [cg.Bounds(data, last).subject_to(ball).solve().high for ball in balls]
    assert highs == pytest.approx([0.1, 0, 0], abs=1e-9)
    moved = cg.TotalVariationBall(0.1, centre=[0.2, 0.3, 0.5])
    assert cg.Bounds(data, last).subject_to(moved).solve().low == pytest.approx(0.4)


@pytest.mark.parametrize(
    "support",
    [
        cg.Support(low=1, high=3),
        cg.Support([1, 2, 3]),
        cg.Support("observed"),
        cg.Support(lambda x: x % 4 > 0),
    ],
)
def test_support(support):
    assert cg.MaxVariance(cg.Counts([0, 1, 1, 1, 0])).subject_to(
        support
    ).solve().value == pytest.approx(1)


def test_support_by_label_and_over_a_mixture():
    data = cg.Counts({"a": 1, "b": 1, "c": 1})
    assert cg.Bounds(data, [1, 2, 3]).subject_to(
        cg.Support(["a", "b"])
    ).solve().high == pytest.approx(2)
    mixture = cg.Mixture(cg.Normal(1), np.linspace(-2, 2, 9))
    prior = cg.NPMLE(mixture, [-1.5, -1.0, -2.0]).subject_to(cg.Support(low=0)).solve()
    assert prior.g[4] == pytest.approx(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cg.SubsetBounds(95), "confidence_level"),
        (lambda: cg.SubsetBounds(subsets="dyadic"), "subsets must be one of"),
        (lambda: cg.SubsetBounds(subsets=[]), "subsets is empty"),
        (lambda: cg.SubsetBounds(subsets=[[13]]), "subsets has the value 13"),
        (lambda: cg.SubsetBounds(subsets=[[1]], low=[0.1, 0.2]), "low must have length 1"),
        (lambda: cg.LikelihoodFloor(), "exactly one"),
        (lambda: cg.UnseenMass(2), "limit must be between"),
        (lambda: cg.Support(), "at least one"),
        (lambda: cg.Support("seen"), "must name cells"),
        (lambda: cg.KLBall(0), "radius must be positive"),
        (lambda: cg.ChiSquareBall(1, [0.5, 0.5]), "centre must have length 13"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(cg.InputError, match=message):
        cg.MaxVariance(SAXONY).subject_to(make()).solve()


@pytest.mark.parametrize(("subsets", "cells"), [("contiguous", 1_501), (None, 30_001)])
def test_size_limits(subsets, cells):
    with pytest.raises(cg.InputError, match="the limit is"):
        cg.MaxVariance(cg.Counts(np.ones(cells))).subject_to(
            cg.SubsetBounds(subsets=subsets)
        ).solve()
