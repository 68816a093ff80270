"""False discovery rates of a prior with no spike, and the program behind them."""

import numpy as np
import pytest
from scipy import optimize, stats

import cigopt as cg
from cigopt.bayes.most_null import MostNullPrior
from tests.mixtures import spike_and_slab
from tests.support import CONIC, shared_data

NORMAL = cg.Mixture(cg.Normal(1))


def simulation(seed):
    rng = np.random.default_rng(seed)
    theta = np.where(rng.random(3000) < 0.8, 0, rng.normal(2.5, 1, 3000))
    return theta, theta + rng.normal(size=3000)


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_without_noise_it_is_the_end_of_the_binomial_likelihood_interval(solver):
    fit = cg.NPMLE(cg.Mixture.from_matrix(np.eye(3)), cg.Counts([60, 25, 15])).solve()
    floor = stats.binom.logpmf(60, 100, 0.6) - stats.chi2.ppf(0.95, 1) / 2
    end = optimize.brentq(lambda p: stats.binom.logpmf(60, 100, p) - floor, 0.6, 0.99)
    assert MostNullPrior(fit).solve(solver).value == pytest.approx(end, abs=2e-6)


@pytest.mark.parametrize("constraints", [[], [cg.Unimodal(0)], [lambda v: v.g[3] <= 0.5]])
def test_the_newton_routes_agree_with_the_formulation(constraints):
    mixture = cg.Mixture(cg.Normal(1), np.arange(-3.0, 7))
    fit = cg.NPMLE(mixture, spike_and_slab(300)).subject_to(*constraints).solve()
    problem = MostNullPrior(fit)
    found = problem.solve()
    assert found.value == pytest.approx(problem.to_cvxpy().solve("CLARABEL"), abs=1e-5)
    assert found.loglik >= fit.loglik - 1.92073


def test_the_npmle_gives_about_the_true_rates():
    fit = cg.NPMLE(NORMAL, simulation(0)[1]).solve()
    assert cg.posterior(fit, [0, 1]).lfdr == pytest.approx([0.964, 0.858], abs=0.04)


def test_pure_noise_has_no_discoveries():
    fit = cg.NPMLE(NORMAL, stats.norm.ppf((np.arange(500) + 0.5) / 500) + 0.03).solve()
    assert cg.posterior(fit).lfdr.min() == 1


def test_the_rates_are_free_of_the_grid():
    z, rates = shared_data("prostate_z").z, []
    for grid in [
        *(np.arange(-3.5, 3.51, step) for step in (0.5, 0.1, 0.02)),
        np.linspace(-4, 4, 60),
    ]:
        fit = cg.PenalizedMLE(cg.GModel(cg.Mixture(cg.Normal(1), grid)), z).solve()
        rates.append(cg.posterior(fit, 0).lfdr[0])
    assert min(rates) > 0.95
    assert np.ptp(rates) < 0.005


def test_selecting_by_lfdr_holds_its_target():
    problems = [
        lambda z: cg.PenalizedMLE(cg.GModel(NORMAL, spike=0), z),
        lambda z: cg.PenalizedMLE(cg.GModel(NORMAL), z),
        lambda z: cg.NPMLE(NORMAL, z),
    ]
    shares, found = np.zeros((2, 5, 3))
    for seed in range(5):
        theta, z = simulation(seed)
        for kind, problem in enumerate(problems):
            lfdr = cg.posterior(problem(z).solve()).lfdr
            order = np.argsort(lfdr)
            chosen = theta[order[lfdr[order].cumsum() <= 0.1 * np.arange(1, 3001)]]
            shares[seed, kind], found[seed, kind] = (chosen == 0).mean(), np.count_nonzero(chosen)
    assert shares.mean(axis=0).max() <= 0.12
    assert found.sum(axis=0).min() >= 0.8 * found[:, 0].sum()


def test_a_null_away_from_the_spike_is_not_read_off_the_grid():
    fit = cg.PenalizedMLE(cg.GModel(NORMAL, spike=3), spike_and_slab(1000)).solve()
    assert cg.posterior(fit, 0, null=0).lfdr > 0.85


def test_constraints_over_a_grid_without_the_null_give_no_rates():
    mixture = cg.Mixture(cg.Normal(1), np.arange(-2.5, 6))
    fit = cg.NPMLE(mixture, spike_and_slab(40)).subject_to(lambda v: v.g[3] <= 0.2).solve()
    found = cg.posterior(fit)
    assert found.to_frame().lfdr.isna().all()
    with pytest.raises(cg.InputError, match="add it to the mixture's grid"):
        _ = found.lfsr
