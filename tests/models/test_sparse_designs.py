"""A sparse design gives what a dense one does, and a GLM draws data with the right moments."""

import numpy as np
import pytest
from scipy import sparse

import cigopt as cg
from tests.support import with_intercept

X = with_intercept(np.arange(5.0))


@pytest.mark.parametrize("penalty", [None, cg.Lasso(0.5)])
@pytest.mark.parametrize(
    ("family", "link", "y"),
    [
        (cg.Poisson(), "identity", [0, 0, 1, 4, 10]),
        (cg.Binomial(10), "log", [1, 2, 4, 7, 10]),
        (cg.Binomial(10), "probit", [0, 3, 4, 10, 10]),
        (cg.Gamma(), "inverse", [1, 2, 4, 7, 10]),
        (cg.Normal(), "log", [1, 2, 4, 7, 10]),
    ],
)
def test_sparse_and_dense_agree(family, link, y, penalty):
    found = []
    for design in (X, sparse.coo_matrix(X.astype(int))):
        problem = cg.PenalizedMLE(cg.GLM(design, family, link), y, penalty)
        fit, held = problem.solve(), problem.subject_to(lambda v: v.eta[4] <= v.eta[0]).solve()
        found.append([*fit.to_frame().to_numpy().ravel(), problem.interval(1).low, held.value])
    np.testing.assert_allclose(*found, atol=1e-6)


def test_a_sparse_design_is_copied():
    design = sparse.csr_array(X)
    model = cg.GLM(design, cg.Poisson())
    design.data[:] = 0
    np.testing.assert_array_equal(model.X.toarray(), X)


def test_a_rare_separated_level_is_found_in_large_data():
    rng = np.random.default_rng(0)
    x, rare = rng.normal(size=20_000), np.arange(20_000) == 12_345
    y = (x > rng.logistic(size=x.size)) | rare
    with pytest.warns(cg.BoundaryWarning):
        fit = cg.PenalizedMLE(cg.GLM(with_intercept(x, rare), cg.Binomial()), y).solve()
    assert np.array_equal(fit.fixed, rare)


def test_a_row_of_weight_w_draws_the_average_of_w_responses():
    model = cg.GLM(np.ones(3), cg.Poisson([1, 1, 2]), weights=[4, 0, 1])
    draws = model.likelihood([1, 1, 1]).draw(np.log([3.0]), np.random.default_rng(0), 20_000)
    np.testing.assert_allclose([draws.mean(0), draws.var(0)], [[3, 6], [0.75, 6]], rtol=0.04)
