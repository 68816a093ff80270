"""The routes for many units and for shapes, each held to the plain sums or to cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import special, stats

import cigopt as cg
from cigopt.bayes.mixture import likelihoods
from tests.mixtures import spike_and_slab

GRID = np.linspace(-4, 8, 49)
RNG = np.random.default_rng(5)
Z = spike_and_slab(6_000)
SPREAD = RNG.choice([0.05, 0.3, 1, 1.02], Z.size)
SIZES = RNG.integers(200, 6_000, Z.size)
UNEQUAL = {
    "normal": (cg.Normal(SPREAD), Z, GRID),
    "poisson": (cg.Poisson(SIZES), RNG.poisson(SIZES * Z**2 / 30), np.linspace(0, 1.5, 49) ** 2),
    "binomial": (cg.Binomial(SIZES), RNG.binomial(SIZES, special.expit(Z)), np.arange(49) / 48),
}


@pytest.mark.parametrize(
    ("x", "shift", "unit"),
    [(Z, 0, 1), (Z.round(1) + 1e-15 * np.arange(Z.size), 0, 1e-9), (Z, 1e4, 1e7), (Z, 1e11, 1)],
    ids=["smooth", "clumped", "far", "few digits"],
)
def test_condensed_rows_have_the_likelihood_of_every_prior(x, shift, unit):
    x, grid = unit * (x + shift), unit * (GRID + shift)
    sample = cg.NPMLE(cg.Mixture(cg.Normal(unit), grid), x).sample
    assert sample.x.size < x.size / 3 or shift > 1e10
    log = stats.norm.logpdf(x, grid[:, None], unit)
    # Mass at the two ends alone puts the sharpest possible kink in the marginal.
    for g in (np.full(49, 1 / 49), np.r_[0.5, np.zeros(47), 0.5], np.r_[1e-9, np.zeros(47), 1]):
        marginal = special.logsumexp(log, 0, g[:, None])
        assert sample.loglik(g) == pytest.approx(marginal.sum(), abs=1e-8)
        sums = np.exp(log - marginal).sum(axis=1)
        np.testing.assert_allclose(sample.grid_sums(sample.mixed(g)), sums, 1e-10)


@pytest.mark.parametrize("kind", UNEQUAL)
def test_a_matrix_that_is_not_stored_gives_the_same_priors(kind, monkeypatch):
    kernel, x, grid = UNEQUAL[kind]

    def priors():
        fit = cg.NPMLE(cg.Mixture(kernel, grid), x).solve()
        return fit, cg.posterior(fit, null=grid[24]).null_prior

    stored = priors()
    monkeypatch.setattr(likelihoods, "STORED_ENTRIES", 0)
    monkeypatch.setattr(likelihoods, "SKETCHED_ROWS", 0)
    for one, other in zip(stored, priors(), strict=True):
        assert "matrix" not in vars(other.sample)
        assert other.value == pytest.approx(one.value, abs=1e-6)
        np.testing.assert_allclose(other.g, one.g, atol=1e-5)


def test_a_sketch_changes_only_the_start(monkeypatch):
    problem = cg.NPMLE(cg.Mixture(cg.Normal(np.where(SPREAD < 1, 0.7, 1.0))), Z)
    plain = problem.solve()
    monkeypatch.setattr(likelihoods, "SKETCHED_ROWS", 0)
    assert plain.sample.sketch().x.size < 1_000
    assert problem.solve().loglik == pytest.approx(plain.loglik, abs=1e-6)


@pytest.mark.parametrize(
    "shape",
    [
        cg.Unimodal(0),
        cg.Unimodal(8),
        cg.Monotone("decreasing"),
        lambda v: 3 * cp.diff(v.g) <= 0,
        lambda v: v.g[1:] >= 1.1 * v.g[:-1],
    ],
)
def test_a_shape_solved_directly_is_the_cone_programs(shape):
    grid = np.array([-1.5, -1, -0.2, 0, 0.1, 1, 2, 2.5, 4, 8])
    problem = cg.NPMLE(cg.Mixture(cg.Normal(1), grid), Z[:150]).subject_to(shape=shape)
    direct, conic = problem.solve(), problem.solve("CLARABEL")
    assert (direct.solver, direct.binding) == ("DIRECT", conic.binding)
    assert direct.loglik == pytest.approx(conic.loglik, abs=1e-6)
    # Where the prior has no mass, the multipliers are not unique.
    held = np.maximum(direct.g[1:], direct.g[:-1]) > 0
    np.testing.assert_allclose(direct.duals["shape"][held], conic.duals["shape"][held], 1e-3, 1e-3)


@pytest.mark.parametrize(
    "other",
    [
        lambda v: cp.diff(v.g) <= 0.01,
        lambda v: cp.diff(v.g) <= 0.1 * v.g[0],
        lambda v: cp.multiply(np.sign(v.grid[1:] - 1), cp.diff(v.g)) >= 0,
    ],
)
def test_a_constraint_that_only_looks_like_a_shape_goes_to_a_solver(other):
    problem = cg.NPMLE(cg.Mixture(cg.Normal(1), GRID[::6]), Z[:50]).subject_to(other)
    assert problem.solve().solver == "CLARABEL"


def test_the_floor_is_on_the_cells_when_a_support_is_far_from_some_data():
    x, grid = np.append(Z[:300], -7.0), np.linspace(-8, 6, 15)

    def interval(problem):
        found = problem.solve().interval(lambda t: t)
        return found.low, found.high

    whole = cg.NPMLE(cg.Mixture(cg.Normal(1), grid), x).subject_to(cg.Support(low=0))
    cut = cg.NPMLE(cg.Mixture(cg.Normal(1), grid[grid >= 0]), x)
    assert interval(whole) == pytest.approx(interval(cut), abs=1e-4)
