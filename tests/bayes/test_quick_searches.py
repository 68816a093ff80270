"""A g-model's quick search and its stack of refits, each held to the general route."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cigopt as cg
from cigopt.solvers.records import Options
from tests.inference.test_batches import OneByOne, settled_share
from tests.mixtures import DTI, DTI_MODEL, spike_and_slab

RNG = np.random.default_rng(3)
SIZES, RATES, GRID = RNG.integers(1, 9, 200), RNG.beta(0.5, 2, 200), np.linspace(0.02, 0.98, 15)
BINNED = cg.Mixture(cg.Normal(SIZES / 4), np.arange(-2, 6), np.arange(-4, 8))
PROBLEMS = {
    "table": cg.PenalizedMLE(DTI_MODEL, DTI),
    "binomial": cg.PenalizedMLE(
        cg.GModel(cg.Mixture(cg.Binomial(SIZES), GRID)), RNG.binomial(SIZES, RATES)
    ),
    "poisson": cg.PenalizedMLE(
        cg.GModel(cg.Mixture(cg.Poisson(9), GRID), cg.Polynomial(2)),
        cg.Counts.from_samples(RNG.poisson(9 * RATES)),
        cg.Norm(0.5, [1, 3]),
    ),
    "binned, unequal errors": cg.PenalizedMLE(cg.GModel(BINNED, spike=0), spike_and_slab(200)),
    "near the kink": cg.PenalizedMLE(DTI_MODEL, DTI, cg.Norm(20)),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_quick_search_ends_where_newtons_method_does(name):
    problem = PROBLEMS[name]
    plain = problem.replace(start=problem.likelihood.start()).solve()
    assert_allclose(problem.likelihood.shortcut(0.0, problem.penalty), plain.alpha, atol=1e-6)


@pytest.mark.parametrize("method", ["parametric", "case"])
@pytest.mark.parametrize("name", PROBLEMS)
def test_the_replicates_are_those_of_single_refits(name, method):
    problem = PROBLEMS[name]
    together, alone = (cg.bootstrap(one, 8, method=method) for one in (problem, OneByOne(problem)))
    assert_allclose(together.replicates, alone.replicates, 1e-6, 1e-10)
    batch = problem.batch(problem.solve(), method, None, Options())
    assert settled_share(batch, 8) > (0 if name == "near the kink" else 0.7)
