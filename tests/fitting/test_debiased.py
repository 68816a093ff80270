import numpy as np
import pytest
from numpy.testing import assert_allclose

import cigopt as cg
from cigopt.fitting.debiased import debiased
from cigopt.fitting.score_weights import ScoreWeights
from tests.coverage import debiased as coverage
from tests.fitting.test_wide import FIRST, sample
from tests.support import CONIC


def fitted(X, y, family=None, **given):
    model = cg.GLM(X, family or cg.Normal(), **given)
    return cg.PenalizedMLE(model, y, cg.Lasso(30), unpenalized=FIRST).solve()


@pytest.mark.parametrize("solver", CONIC)
def test_the_weights_are_those_of_the_cone_program(solver):
    X = sample(15, 30)[0] / 4
    problem = ScoreWeights(X[:, 1], X[:, 2:], 0.1)
    assert_allclose(problem.solve("DIRECT").z, problem.solve(solver).z, atol=1e-4)


def test_with_every_column_chosen_it_is_least_squares():
    X, y = sample(200, 4)
    contrast, inverse = np.array([0, 1, 2, -1]), np.linalg.inv(X.T @ X)
    estimate, error = debiased(fitted(X, y, cg.Normal(2)), contrast)
    assert estimate == pytest.approx(contrast @ inverse @ X.T @ y)
    assert error == pytest.approx(2 * np.sqrt(contrast @ inverse @ contrast))


def test_units_and_order_of_the_columns_change_nothing():
    X, y = sample(50, 80)
    rng = np.random.default_rng(0)
    units, order = 10 ** rng.uniform(-3, 3, 80), np.r_[0, 1 + rng.permutation(79)]
    contrast = np.eye(80)[1]
    other = debiased(fitted((X * units)[:, order], 100 * y + 7), (contrast * units)[order])
    assert_allclose(other, 100 * np.array(debiased(fitted(X, y), contrast)), 1e-6)


def test_frequencies_are_repeated_rows():
    X, y = sample(40, 90, "poisson")
    counts = 1 + np.arange(40) % 2
    repeated = fitted(X.repeat(counts, 0), y.repeat(counts), cg.Poisson())
    weighted = fitted(X, y, cg.Poisson(), weights=counts)
    assert_allclose(*(debiased(fit, {"alpha[2]": 1}) for fit in (repeated, weighted)), 1e-6)


def test_a_column_with_a_twin_has_an_infinite_error():
    X, y = sample(50, 80)
    X[:, 7] = X[:, 1]
    assert debiased(fitted(X, y), {"alpha[1]": 1})[1] == np.inf


def test_the_misses_are_about_one_standard_error():
    misses = np.array([coverage.sample(coverage.DESIGNS[4], seed) for seed in range(10)])[..., 0]
    assert 0.5 < np.sqrt(np.mean(misses**2)) < 1.3
