"""Shapes, moments and the CDF band, on problems over a table."""

import numpy as np
import pytest
from scipy import optimize

import cigopt as cg

FLAT = cg.Counts([1, 1, 1, 1, 1])


def mean_range(*constraints):
    found = cg.Bounds(FLAT, lambda t: t).subject_to(*constraints).solve()
    return found.low, found.high


@pytest.mark.parametrize(
    ("constraint", "expected"),
    [
        (cg.Unimodal(1), (0.5, 2.5)),
        (cg.Unimodal(1.5), (0.5, 3)),
        (cg.Unimodal(-3), (0, 2)),
        (cg.Monotone(), (0, 2)),
        (cg.Monotone("increasing"), (2, 4)),
        (cg.Symmetric(1.5), (1.5, 1.5)),
        (cg.Moment(2, high=1, about=2), (1, 3)),
        (cg.Moment(2, 4), (1, 2)),
        (cg.Moment(lambda t: t == 0, low=0.5, high=0.75), (0.25, 2)),
    ],
    ids=repr,
)
def test_the_range_of_the_mean(constraint, expected):
    assert mean_range(constraint) == pytest.approx(expected, abs=1e-9)


def test_a_monotone_likelihood_is_isotonic_regression():
    data = cg.Counts([30, 12, 17, 4, 6, 1])
    pi = cg.EmpiricalLikelihood(data).subject_to(cg.Monotone()).solve().pi
    assert pi == pytest.approx(optimize.isotonic_regression(data.frequencies, increasing=False).x)


def test_on_an_uneven_grid_it_is_the_priors_density_that_falls():
    grid = np.array([0, 0.1, 0.2, 1, 3, 9])
    problem = cg.Bounds([1, 2], lambda t: t, cg.Mixture(cg.Poisson(), grid))
    flattest = problem.subject_to(cg.Monotone()).solve().greatest.pi
    assert flattest == pytest.approx(np.gradient(grid) / np.gradient(grid).sum())


@pytest.mark.parametrize("cells", [20, 300])
def test_the_band_is_dvoretzky_kiefer_and_wolfowitzs(cells):
    data = cg.Counts(np.full(cells, 5))
    found = cg.Bounds(data, lambda t: t < cells / 2).subject_to(cg.CDFBand(0.9)).solve()
    width = np.sqrt(np.log(20) / (10 * cells))
    assert (found.low, found.high) == pytest.approx((0.5 - width, 0.5 + width))


def test_the_band_is_wider_where_kernels_are_pooled():
    x, edges = np.repeat([0.0, 100.0], 50), [-1, 50, 101]
    for sd, constant in ((1.0, 2), (np.resize([1, 2], 100), 2 * np.e)):
        problem = cg.Bounds(x, [0, 1], cg.Mixture(cg.Normal(sd), [0, 100], edges))
        found = problem.subject_to(cg.CDFBand()).solve()
        assert found.high == pytest.approx(0.5 + np.sqrt(np.log(20 * constant) / 200))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cg.Moment(1), "either equals"),
        (lambda: cg.Moment(1, 0, high=1), "either equals"),
        (lambda: cg.Moment(0.5, 1), "order must"),
        (lambda: cg.Moment(1, low=2, high=1), "low must not exceed high"),
        (lambda: cg.Monotone("up"), "direction must be one of"),
        (lambda: cg.Unimodal(np.nan), "mode must"),
        (lambda: cg.CDFBand(95), "confidence_level must"),
        (lambda: mean_range(cg.Symmetric(0.3)), "symmetric about centre 0.3"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(cg.InputError, match=message):
        build()
