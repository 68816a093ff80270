"""The NPMLE, alone and with constraints."""

from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cigopt as cg
from cigopt.bayes.npmle.steps import WorkingSetLoss
from tests.mixtures import DTI, DTI_MIXTURE, spike_and_slab
from tests.support import CONIC, shared_data, shared_reference


@pytest.mark.parametrize("name", ["prostate_m100", "sim_n10000_m300", "sim_n100000_m300"])
def test_reaches_the_known_optimum(name):
    reference = shared_reference(f"npmle_{name}")
    size, points = name.split("_")[-2], int(name.split("_m")[-1])
    x = shared_data("prostate_z").z if size == "prostate" else spike_and_slab(int(size[1:]))
    fit = cg.NPMLE(cg.Mixture(cg.Normal(1), np.linspace(x.min(), x.max(), points)), x).solve()
    best = reference["optimum"]
    assert fit.loglik == pytest.approx(best["loglik"], abs=1e-6)
    assert fit.loglik > reference["mixsqp_default"]["loglik"]
    assert np.flatnonzero(fit.g).tolist() == best["support_0based"]
    np.testing.assert_allclose(fit.g[fit.g > 0], best["weights"], atol=1e-6)


def test_the_certificate_bounds_the_loss_of_a_spoiled_answer():
    fit = cg.NPMLE(DTI_MIXTURE, DTI).solve()
    spoiled = 0.999 * fit.g + 0.001 / fit.g.size
    lost = fit.loglik - fit.sample.loglik(spoiled)
    assert 1e-6 < lost <= WorkingSetLoss(fit.sample).gap(spoiled)


@pytest.mark.parametrize("solver", CONIC)
@pytest.mark.parametrize("size", [40, 600], ids=["conic", "sequential"])
def test_every_solver_agrees(size, solver):
    problem = cg.NPMLE(cg.Mixture(cg.Normal(1), np.linspace(-3, 6, 25)), spike_and_slab(size))
    for one in (problem, problem.subject_to(cg.Moment(1, 0.1))):
        assert one.solve(solver).loglik == pytest.approx(one.solve().loglik, abs=2e-6)


def test_the_cvxpy_problem_is_the_same_problem():
    problem = cg.NPMLE(DTI_MIXTURE, DTI).subject_to(cg.Unimodal(0))
    assert problem.to_cvxpy().solve("CLARABEL") == pytest.approx(problem.solve().loglik, abs=1e-4)


@pytest.mark.parametrize("total", [20, 10**9])
def test_two_cells_in_closed_form(total):
    problem = cg.NPMLE(
        cg.Mixture.from_matrix([[0.8, 0.2], [0.2, 0.8]]), cg.Counts([0.65 * total, 0.35 * total])
    )
    assert problem.solve().g == pytest.approx([0.75, 0.25], abs=1e-12)


@given(st.integers(0, 1000))
def test_the_order_of_the_units_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    sd, order = rng.uniform(0.3, 3, 40), rng.permutation(40)
    x = rng.standard_t(2, 40) + rng.normal(0, sd)
    plain = cg.NPMLE(cg.Mixture(cg.Normal(sd)), x).solve()
    shuffled = cg.NPMLE(cg.Mixture(cg.Normal(sd[order])), x[order]).solve()
    np.testing.assert_allclose(shuffled.fitted, plain.fitted[order], rtol=1e-9)
    density = stats.norm.pdf(x[:, None], plain.grid, sd[:, None])
    np.testing.assert_allclose(plain.fitted, density @ plain.g, rtol=1e-9)
    assert (density.T @ (1 / plain.fitted)).max() <= 40 + 1e-6


def test_a_unimodal_prior_is_a_mixture_of_uniforms():
    x, grid = spike_and_slab(500), np.arange(-6, 13) / 2
    runs = np.array([(grid >= a) & (grid <= b) for a in grid[grid <= 0] for b in grid[grid >= 0]])
    uniforms = stats.norm.pdf(x[:, None] - grid) @ (runs.T / runs.sum(axis=1))
    expected = cg.NPMLE(cg.Mixture.from_matrix(uniforms)).solve().loglik
    fit = cg.NPMLE(cg.Mixture(cg.Normal(1), grid), x).subject_to(cg.Unimodal(0)).solve()
    assert fit.loglik == pytest.approx(expected, abs=1e-6)
    assert fit.binding == ("Unimodal",)


def test_a_symmetric_prior_on_a_default_grid_reaches_both_sides():
    x = spike_and_slab(60) + 0.27
    fit = cg.NPMLE(cg.Mixture(cg.Normal(1)), x).subject_to(cg.Symmetric(0.25)).solve()
    np.testing.assert_allclose(fit.grid - 0.25, 0.25 - fit.grid[::-1], atol=1e-12)
    folded = stats.norm.pdf(x[:, None] - fit.grid) + stats.norm.pdf(x[:, None] - fit.grid[::-1])
    expected = cg.NPMLE(cg.Mixture.from_matrix(folded / 2)).solve().loglik
    assert fit.loglik == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("size", [50, 500])
def test_a_multiplier_is_the_slope_of_the_likelihood(size):
    problem = cg.NPMLE(cg.Mixture(cg.Normal(1), np.linspace(-3, 6, 25)), spike_and_slab(size))
    low, here, high = (
        problem.subject_to(mean=cg.Moment(1, m)).solve() for m in (0.099, 0.1, 0.101)
    )
    assert here.duals["mean"] == pytest.approx((high.loglik - low.loglik) / 0.002, rel=1e-3)


def test_conflicts_are_named():
    problem = cg.NPMLE(cg.Mixture(cg.Poisson(), [0, 1, 2]), [0, 1, 3])
    with pytest.raises(cg.Infeasible, match="'Monotone' and 'mean'"):
        problem.subject_to(cg.Monotone(), mean=cg.Moment(1, low=1.5)).solve()
    with pytest.raises(cg.Infeasible, match="zero likelihood"):
        problem.subject_to(lambda v: v.g[0] == 1).solve()


@pytest.mark.parametrize("method", ["case", "parametric"])
def test_the_bootstrap_keeps_the_constraints(method):
    problem = cg.NPMLE(
        cg.Mixture(cg.Poisson(), np.arange(1, 9) / 2), cg.Counts([30, 20, 9, 4, 0, 1])
    )
    refits = cg.bootstrap(
        problem.subject_to(cg.Moment(1, 1.0)),
        5,
        method=method,
        statistic=lambda s: [s.g @ s.grid, s.loglik],
    )
    np.testing.assert_allclose(refits.replicates[:, 0], 1.0, atol=1e-8)
    assert refits.replicates[:, 1].std() > 0


def test_threads_pickling_and_the_time_limit():
    problem = cg.NPMLE(cg.Mixture(cg.Normal(1)), spike_and_slab(1000))
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: problem.solve(), range(4)))
    assert {cloudpickle.loads(cloudpickle.dumps(fit)).loglik for fit in fits} == {
        problem.solve().loglik
    }
    with pytest.raises(cg.SolverFailure, match="time_limit"):
        problem.solve(time_limit=1e-9)


@pytest.mark.parametrize("outlier", [-3, -12, -40])
@pytest.mark.parametrize("constraint", [cg.Support(low=0), lambda v: (v.grid < 0) @ v.g <= 0])
def test_ruling_out_the_points_near_an_outlier_is_the_same_as_dropping_them(outlier, constraint):
    x, grid = np.append(spike_and_slab(30), outlier), np.append(outlier, np.arange(-2.0, 6))
    fit = cg.NPMLE(cg.Mixture(cg.Normal(1), grid), x).subject_to(shut=constraint).solve()
    trimmed = cg.NPMLE(cg.Mixture(cg.Normal(1), grid[grid >= 0]), x).solve()
    assert fit.loglik == pytest.approx(trimmed.loglik, abs=1e-8)
    assert not fit.g[fit.grid < 0].any()
    assert np.isnan(fit.duals["shut"]).any() == (outlier < -3)
