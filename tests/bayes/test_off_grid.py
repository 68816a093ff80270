"""A default grid does not hold the NPMLE back."""

import numpy as np
import pytest
from scipy import optimize, stats

import cigopt as cg
from tests.mixtures import spike_and_slab

RNG = np.random.default_rng(1)
SD, EXPOSURE, TRIALS = RNG.lognormal(0, 1, 300), RNG.uniform(1, 9, 300), RNG.integers(1, 30, 300)
RATES = RNG.gamma(0.5, 2, 300)
KERNELS = {
    "normal": (
        cg.Normal(SD),
        RNG.standard_t(2, 300) + RNG.normal(0, SD),
        lambda x, t: stats.norm.pdf(x, t, SD),
    ),
    "poisson": (
        cg.Poisson(EXPOSURE),
        RNG.poisson(RATES * EXPOSURE),
        lambda x, t: stats.poisson.pmf(x, t * EXPOSURE),
    ),
    "binomial": (
        cg.Binomial(TRIALS),
        RNG.binomial(TRIALS, RNG.beta(0.5, 1, 300)),
        lambda x, t: stats.binom.pmf(x, TRIALS, t),
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_no_point_off_the_grid_improves_the_fit(name):
    kernel, x, density = KERNELS[name]
    fit = cg.NPMLE(cg.Mixture(kernel), x).solve()
    probes = np.interp(np.arange(0, fit.grid.size, 0.07), np.arange(fit.grid.size), fit.grid)
    marginal = fit.g @ density(x, fit.grid[:, None])
    assert (density(x, probes[:, None]) @ (1 / marginal)).max() - x.size <= 1e-6
    assert fit.off_grid_gap <= 1e-6


def test_data_with_no_spare_spread_give_one_atom_at_their_mean():
    x = 0.1234 + 0.5 * stats.norm.ppf((np.arange(50) + 0.5) / 50)
    fit = cg.NPMLE(cg.Mixture(cg.Normal(1)), x).solve()
    assert fit.grid[fit.g > 0] == pytest.approx([0.1234], abs=1e-7)


def test_a_unimodal_prior_far_from_its_mode_is_the_best_uniform():
    z, sd = np.array([7.9, 9.1, 9.3, 10.2, 9.5]), np.array([0.6, 0.4, 0.3, 0.4, 0.55])
    fit = cg.NPMLE(cg.Mixture(cg.Normal(sd)), z).subject_to(cg.Unimodal(0)).solve()
    uniform = optimize.minimize_scalar(
        lambda end: -np.log(stats.norm.cdf(end, z, sd) / end).sum(), bounds=(9, 13)
    )
    assert fit.loglik == pytest.approx(-uniform.fun, abs=1e-3)
    assert fit.loglik == pytest.approx(-11.974, abs=1e-3)
    first = cg.posterior(fit)
    assert (first.mean[0], first.sd[0]) == pytest.approx((7.9, 0.6), abs=2e-3)


def test_a_unimodal_fit_matches_a_fine_mixture_of_uniforms():
    x, ends = spike_and_slab(400), np.arange(-4.005, 12, 0.01)
    uniforms = (stats.norm.cdf(x[:, None]) - stats.norm.cdf(x[:, None] - ends)) / ends
    exact = cg.NPMLE(cg.Mixture.from_matrix(np.c_[uniforms, stats.norm.pdf(x)])).solve()
    fit = cg.NPMLE(cg.Mixture(cg.Normal(1)), x).subject_to(cg.Unimodal(0)).solve()
    assert fit.loglik == pytest.approx(exact.loglik, abs=0.01)


def test_an_idle_constraint_changes_nothing():
    problem = cg.NPMLE(cg.Mixture(cg.Normal(1)), spike_and_slab(100))
    free, idle = problem.solve(), problem.subject_to(lambda v: v.grid @ v.g <= 50).solve()
    assert idle.loglik == pytest.approx(free.loglik, abs=1e-6)
    assert idle.goodness_of_fit().pvalue == pytest.approx(free.goodness_of_fit().pvalue, abs=1e-3)


def test_a_constraint_tied_to_the_first_grid_keeps_it_and_says_so():
    problem = cg.NPMLE(cg.Mixture(cg.Normal(1)), spike_and_slab(40))
    fit = problem.subject_to(lambda v: problem.grid @ v.g <= 0).solve()
    np.testing.assert_array_equal(fit.grid, problem.grid)
    assert "holds only on it" in str(fit)


def test_a_support_that_cuts_the_grid_is_refined_and_leaves_no_null_mass():
    x, support = spike_and_slab(100), cg.Support(low=0.55)
    fit = cg.NPMLE(cg.Mixture(cg.Normal(1)), x).subject_to(support).solve()
    fine = cg.NPMLE(cg.Mixture(cg.Normal(1), np.arange(0.55, 8, 0.005)), x).solve()
    assert fit.loglik == pytest.approx(fine.loglik, abs=1e-3)
    assert cg.posterior(fit, 0).lfdr == pytest.approx(0, abs=1e-15)
