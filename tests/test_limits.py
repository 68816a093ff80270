"""Each stated limit of size refuses before it has done, or stored, much."""

import tracemalloc

import autograd.numpy as anp
import networkx as nx
import numpy as np
import pytest

import cigopt as cg
from tests.support import SAXONY


def wide_probit():
    rng = np.random.default_rng(0)
    model = cg.GLM(rng.normal(size=(400, 81)), cg.Binomial(10), "probit")
    return cg.stability(cg.PenalizedMLE(model, rng.binomial(10, 0.5, 400)).solve())


def greatest_variance(cells, constraint):
    return cg.MaxVariance(cg.Counts(np.ones(cells))).subject_to(constraint).solve()


def regression(formula, size, family, penalty=None):
    k = np.arange(size)
    return cg.glm(formula, {"k": k, "x": np.sin(k), "y": k % 5 + 1}, family, penalty=penalty)


TOO_LARGE = {
    "columns": (lambda: cg.GLM(np.ones((2, 5_001)), cg.Poisson()), "5,000"),
    "parameters": (lambda: cg.CurvedFamily(cg.Normal(), anp.sin, start=np.ones(501)), "500"),
    "stability": (wide_probit, "80"),
    "family": (lambda: cg.FiniteFamily.binomial(10**10), r"10,?000,?000|1e\+07"),
    "cone program": (lambda: greatest_variance(200_001, lambda v: v.pi[0] <= 0.1), "200,000"),
    "every run": (lambda: greatest_variance(1_501, cg.SubsetBounds(subsets="contiguous")), "1,500"),
    "sparse runs": (lambda: greatest_variance(30_001, cg.SubsetBounds()), "30,000"),
    "equations": (lambda: cg.EmpiricalLikelihood(np.ones((2, 1_001))), "1,000"),
    "grid": (lambda: cg.Mixture(cg.Normal(1), np.arange(5_001)), "5,000"),
    "likelihoods": (
        lambda: cg.NPMLE(
            cg.Mixture(cg.Normal(1), np.arange(5_000)), np.arange(80_001) / 20
        ).solve(),
        "400,000,000",
    ),
    "number": (lambda: cg.GLM([[1e76]], cg.Poisson()), r"1e\+?75"),
    "surplus columns": (lambda: regression("y ~ x * C(k)", 201, "normal").solve(), "200"),
    "shape": (lambda: regression("y ~ increasing(x, df=201)", 400, "normal"), "200"),
    "levels": (lambda: regression("k ~ x", 201, "multinomial"), "200"),
    "Firth": (
        lambda: regression("y ~ C(k)", 4_700, "poisson", cg.Firth()).solve(),
        "1e\\+11|100,000,000,000",
    ),
    "folds": (
        lambda: regression("y ~ x", 10_001, "normal", cg.Ridge(1)).cross_validate(folds=10_001),
        "100,000,000",
    ),
    "covariates": (lambda: cg.shrink(np.arange(200), 1, np.eye(200, 51)), "50"),
    "exact law": (
        lambda: cg.PenalizedMLE(cg.GLM([[1, 0], [1, 1]], cg.Binomial(10**12)), [4e11, 4e11]).test(
            1, calibration="exact"
        ),
        "200,000",
    ),
    "basis": (lambda: cg.Spline(201), "200"),
    "nodes": (lambda: cg.GraphFamily(10, ["edges", "triangles"]), "9"),
    "own statistic": (lambda: cg.GraphFamily(8, {"parts": nx.number_connected_components}), "7"),
    "replicates": (
        lambda: cg.bootstrap(cg.MaxVariance(SAXONY), 10**8),
        "and 10000000; got 100000000",
    ),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_size_past_its_limit_is_refused_in_little_memory(name):
    make, limit = TOO_LARGE[name]
    tracemalloc.start()
    try:
        with pytest.raises(cg.InputError, match=limit):
            make()
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
