"""The verbs on a prior, over the likelihood floor; and penalties on a prior's masses."""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import optimize, special, stats

import cigopt as cg
from tests.coverage import priors

Z = np.random.default_rng(0).normal(np.arange(600) % 4 // 3 * 2.5)
FIT = cg.PenalizedMLE(cg.GModel(cg.Mixture(cg.Normal(1))), Z).solve()
NOISELESS, TABLE = cg.Mixture.from_matrix(np.eye(3)), cg.Counts([60, 25, 15])


def binomial_interval(hits, trials):
    def excess(p):
        return 2 * np.diff(stats.binom.logpmf(hits, trials, [p, hits / trials]))[0] - 3.841458821

    return [optimize.brentq(excess, hits / trials, end) for end in (1e-9, 1 - 1e-9)]


@pytest.mark.parametrize("rows", [TABLE, None])
def test_without_noise_it_is_the_binomial_likelihood_interval(rows):
    mixture = NOISELESS if rows else cg.Mixture.from_matrix(np.eye(3).repeat([60, 25, 15], axis=0))
    fit = cg.NPMLE(mixture, rows).solve()
    for target, counts in (
        (lambda t: t == 0, (60, 100)),
        (cg.Ratio([0, 1, 0], [0, 1, 1]), (25, 40)),
    ):
        found = fit.interval(target)
        assert [found.low, found.high] == pytest.approx(binomial_interval(*counts), abs=1e-5)


def test_the_test_the_interval_and_the_band_agree():
    target = cg.PosteriorMean(2)
    found, band = FIT.interval(target, 0.9), FIT.band(cg.PosteriorMean([1, 2]), 0.9)
    assert found.estimate == pytest.approx(cg.posterior(FIT, [2]).mean[0])
    assert "likelihood floor" in found.calibration
    assert [band.low[1], band.high[1]] == pytest.approx([found.low, found.high], abs=2e-3)
    for end in (found.low, found.high):
        assert FIT.test(target, end).pvalue == pytest.approx(0.1, abs=1e-4)
    assert FIT.test(target, -1e3).pvalue == 0


def test_a_constraint_moves_the_floor_and_holds_in_the_bounds():
    fit = cg.NPMLE(NOISELESS, TABLE).subject_to(lambda v: v.g[0] <= 0.3).solve()
    found = fit.interval(lambda t: t == 0)
    fall = np.diff(stats.binom.logpmf(60, 100, [found.low, 0.3]))[0]
    assert (2 * fall, found.high) == pytest.approx((3.841459, 0.3), abs=1e-4)


def test_the_floor_holds_a_truth_that_the_delta_method_misses():
    true = priors.truth(*map(np.array, priors.PRIORS["two humps"]))
    floor, delta = ((low <= true) & (true <= high) for low, high in priors.one("two humps", 0))
    assert floor.all()
    assert not delta.all()


def test_a_poisson_density_has_no_needle_at_zero():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(2, 2, 1_000))
    fit = cg.PenalizedMLE(cg.GModel(cg.Mixture(cg.Poisson())), counts).solve()
    theta, density = cg.plot(fit, confidence_level=None).lines[0].get_data()
    plt.close("all")
    assert np.abs(density - stats.gamma.pdf(theta, 2, scale=2)).max() < 0.06


class Dirichlet:
    def expression(self, g):
        return -10 * cp.sum(cp.log(g))


class Entropy:
    def expression(self, g):
        return -5 * cp.sum(cp.entr(g))


@pytest.mark.parametrize("solver", [None, "ECOS"])
def test_a_dirichlet_penalty_adds_to_the_counts(solver):
    fit = cg.NPMLE(NOISELESS, TABLE, Dirichlet()).solve(solver)
    assert fit.g == pytest.approx(np.array([70, 35, 25]) / 130, abs=1e-4)
    assert fit.loglik == pytest.approx(TABLE.counts @ np.log(fit.g))
    assert fit.value == pytest.approx(fit.loglik + 10 * np.log(fit.g).sum())


def test_penalized_newton_steps_reach_the_optimum():
    grid = np.linspace(-2, 4, 9)
    matrix = stats.norm.pdf(Z[:, None], grid)

    def loss(log):
        g = special.softmax(log)
        return -np.log(matrix @ g).sum() - 5 * special.entr(g).sum()

    fit = cg.NPMLE(cg.Mixture(cg.Normal(1), grid), Z, Entropy()).solve()
    assert fit.attempts[-1].route == "sequential"
    assert fit.value == pytest.approx(-optimize.minimize(loss, np.zeros(9)).fun, abs=1e-3)


def test_a_path_scales_a_penalty_of_ones_own():
    class Squares:
        def expression(self, alpha):
            return cp.sum_squares(alpha)

    own, built_in = (FIT.problem.replace(penalty=one).solve() for one in (Squares(), cg.Ridge(2)))
    factor = 1 / cg.Ridge(1).value(np.ones(1))
    path = own.path([0.1, 3])
    np.testing.assert_allclose(path.g, built_in.path(factor * path.c).g, atol=1e-6)
    assert path.to_frame()["loglik"].is_monotonic_decreasing
