"""Kernels, grids, bases and the checks on a mixture's data."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cigopt as cg
from cigopt.bayes.mixture.kernels import kernel_for
from tests.mixtures import DTI, DTI_EDGES, DTI_GRID, DTI_MIXTURE, spike_and_slab
from tests.support import assert_digits, shared_data, shared_reference


def log_bin(family, low, high, theta):
    kernel = kernel_for(family)
    return kernel.log_between(np.array([low, high], float), kernel.argument, np.array([theta]))[0]


def fitted(mixture, data):
    return cg.NPMLE(mixture, data).solve()


@pytest.mark.parametrize(("low", "high"), [(9, 9.2), (-9.2, -9)])
def test_a_far_normal_bin_keeps_its_digits(low, high):
    assert_digits(np.exp(log_bin(cg.Normal(1), low, high, 0.0)), "9.49614e-20")


@pytest.mark.parametrize(
    ("family", "low", "high", "theta"),
    [
        (cg.Poisson(2), 3, 7, 1.5),
        (cg.Poisson(), 60, 70, 1.0),
        (cg.Poisson(), 400, 500, 2.0),
        (cg.Poisson(), 0, 30, 2000.0),
        (cg.Poisson(truncated=True), 1, 3, 40.0),
        (cg.Poisson(truncated=True), 2, 4, 1e-12),
        (cg.Binomial(50), 45, 51, 0.01),
        (cg.Binomial(5000), 10, 100, 0.5),
        (cg.Binomial(5000), 4900, 5001, 0.5),
    ],
)
def test_bins_of_counts_neither_underflow_nor_cancel(family, low, high, theta):
    with mpmath.workdps(50):
        t = mpmath.mpf(theta)
        if isinstance(family, cg.Binomial):
            n = int(family.trials)
            terms = [mpmath.binomial(n, k) * t**k * (1 - t) ** (n - k) for k in range(low, high)]
        else:
            t *= float(family.exposure)
            seen = -mpmath.expm1(-t) if family.truncated else 1
            terms = [mpmath.exp(-t) * t**k / mpmath.factorial(k) / seen for k in range(low, high)]
        expected = float(mpmath.log(sum(terms)))
    assert log_bin(family, low, high, theta) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("size", [7, 10**5])
def test_count_densities_are_scipys(size):
    theta, x = np.array([[0.0], [1e-3], [0.4], [1.0]]), np.array([0.0, 1, size // 2, size])
    ours = kernel_for(cg.Binomial(size)).log_density(x, float(size), theta)
    np.testing.assert_allclose(ours, stats.binom.logpmf(x, size, theta), rtol=1e-9)
    ours = kernel_for(cg.Poisson(size)).log_density(x, float(size), theta)
    np.testing.assert_allclose(ours, stats.poisson.logpmf(x, size * theta), rtol=1e-9)


def test_huge_counts_keep_their_digits():
    count, mean = 10**9, 1e9 + 3e4
    with mpmath.workdps(40):
        expected = float(count * mpmath.log(mean) - mean - mpmath.loggamma(count + 1))
    fit = fitted(cg.Mixture(cg.Poisson(), [mean]), [count])
    assert fit.loglik == pytest.approx(expected, abs=1e-9)


def test_the_truncated_kernel_is_deconvolvers():
    reference = shared_reference("gmodel_butterfly")
    mixture = cg.Mixture(cg.Poisson(truncated=True), reference["theta"])
    ours = np.exp(mixture.log_matrix(np.arange(1.0, 25), np.array(1.0), mixture.grid)).T
    np.testing.assert_allclose(ours, reference["P"], rtol=1e-11)


def test_bases_are_rs():
    table = shared_data("r_poly_theta_7").to_numpy()
    np.testing.assert_allclose(cg.Polynomial(7)(table[:, 0]), table[:, 1:], atol=1e-12)
    table = shared_data("r_ns_tau_df5").to_numpy()
    centred = table[:, 1:] - table[:, 1:].mean(axis=0)
    expected = centred / np.linalg.norm(centred, axis=0)
    np.testing.assert_allclose(cg.Spline(5)(table[:, 0]), expected, atol=1e-12)


@pytest.mark.parametrize("basis", [cg.Spline(1), cg.Spline(6), cg.Polynomial(12)])
def test_bases_do_not_depend_on_units(basis):
    grid = np.arange(30.0) ** 1.5
    np.testing.assert_allclose(basis(1e-9 * grid + 1e-6), basis(grid), atol=1e-9)


def test_no_observation_is_dropped_by_the_bins():
    x = [-50.0, -3.3, 0.1, 4.1, 1e6]
    sample = fitted(DTI_MIXTURE, x).sample
    assert sample.marginal.data.counts[[0, -1]].tolist() == [2, 2]
    np.testing.assert_allclose(sample.marginal.matrix.sum(axis=0), 1, rtol=1e-13)


def test_every_form_of_the_data_gives_one_answer():
    centres = (DTI_EDGES[1:] + DTI_EDGES[:-1]) / 2
    raw = np.random.default_rng(0).permutation(np.repeat(centres + 0.03, DTI.counts.astype(int)))
    expected = fitted(DTI_MIXTURE, DTI).loglik
    for data in (raw, list(raw), pd.Series(raw), cg.Counts(DTI.counts, centres)):
        assert fitted(DTI_MIXTURE, data).loglik == pytest.approx(expected, abs=1e-9)
    untidy = cg.Mixture(cg.Normal(1), [*DTI_GRID[::-1], 0.0], DTI_EDGES)
    assert fitted(untidy, DTI).loglik == pytest.approx(expected, abs=1e-9)


def test_equal_rows_are_merged():
    sample = fitted(cg.Mixture(cg.Binomial([5, 5, 6, 5])), [2, 2, 2, 3]).sample
    assert sample.counts.tolist() == [2, 1, 1]


@given(st.floats(-9, 9))
def test_the_default_grid_follows_a_change_of_units(power):
    x, unit = spike_and_slab(50), 10.0**power
    plain, scaled = (fitted(cg.Mixture(cg.Normal(u)), u * x) for u in (1.0, unit))
    np.testing.assert_allclose(scaled.grid / unit, plain.grid, atol=1e-9)
    assert scaled.loglik + x.size * np.log(unit) == pytest.approx(plain.loglik, abs=1e-7)


def test_the_default_grid_resolves_heavy_tails():
    x = np.append(spike_and_slab(300), [-4e7, 950.3, 1e9])
    fit = fitted(cg.Mixture(cg.Normal(1)), x)
    fine = np.concatenate([np.linspace(-5, 9, 1000), x[-3:]])
    assert fit.loglik >= fitted(cg.Mixture(cg.Normal(1), fine), x).loglik - 0.05
    assert "chosen from the data" in repr(fit)
    assert not fit.crowded_ends


def test_a_grid_that_holds_the_prior_back_is_reported():
    x = spike_and_slab(2000)
    narrow = cg.Mixture(cg.Normal(1), np.linspace(-3, 2, 26))
    for fit in (fitted(narrow, x), cg.PenalizedMLE(cg.GModel(narrow), x).solve()):
        assert fit.crowded_ends == (2.0,)
        assert "piles up" in repr(fit)
    assert not fitted(cg.Mixture(cg.Poisson()), [0] * 40 + [3]).crowded_ends
    assert "too coarse" in repr(fitted(cg.Mixture(cg.Normal(0.01), DTI_GRID), x))


def test_a_unit_with_no_information_changes_nothing():
    x, grid = spike_and_slab(30), DTI_GRID
    plain = fitted(cg.Mixture(cg.Normal(1), grid), x)
    padded = fitted(cg.Mixture(cg.Normal([1] * 30 + [np.inf]), grid), [*x, 7.0])
    assert padded.loglik == pytest.approx(plain.loglik, abs=1e-9)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cg.Mixture(cg.Normal()), "needs its sd"),
        (lambda: cg.Mixture(cg.Normal), "the class Normal"),
        (lambda: cg.Mixture(cg.Gamma(2)), "kernel must be"),
        (lambda: cg.Mixture(cg.Binomial(3), [0.5, 1.5]), "grid must lie from 0 to 1"),
        (lambda: cg.Mixture(cg.Normal(1), edges=[0, 2, 1]), "edges must be increasing"),
        (lambda: cg.Mixture(cg.Poisson(), edges=[0, 1.2, 1.7, 3]), "whole number in every bin"),
        (lambda: cg.Mixture(cg.Normal(1), np.arange(6000)), "the limit is 5,000"),
        (lambda: cg.Mixture.from_matrix([[1, -1]]), "P must not be negative"),
        (lambda: cg.Mixture.from_matrix([[1, 1]], [2, 2]), "different value for each column"),
        (lambda: cg.NPMLE(cg.Mixture(cg.Normal(1)), [1, np.nan]), "data must have no missing"),
        (lambda: cg.NPMLE(cg.Mixture(cg.Normal(1))), "data must hold real numbers"),
        (lambda: cg.NPMLE(cg.Mixture(cg.Normal([1, 2])), [1, 2, 3]), "sd must have length 3"),
        (lambda: cg.NPMLE(cg.Mixture(cg.Normal([1, 2])), cg.Counts([1, 2])), "not Counts"),
        (lambda: cg.NPMLE(cg.Mixture(cg.Normal(np.inf)), [1, 2]), "say nothing"),
        (lambda: cg.NPMLE(cg.Mixture(cg.Poisson()), [1.5]), "whole numbers"),
        (lambda: cg.NPMLE(cg.Mixture(cg.Poisson(truncated=True)), [0]), "at least 1"),
        (lambda: cg.NPMLE(cg.Mixture(cg.Binomial(3)), [4]), "not exceed trials"),
        (lambda: cg.NPMLE(cg.Mixture.from_matrix(np.eye(2)), [16, 4]), "use cg.Counts"),
        (lambda: cg.NPMLE(cg.Mixture.from_matrix(np.eye(2)), cg.Counts([1, 2, 3])), "P's 2 rows"),
        (
            lambda: cg.NPMLE(cg.Mixture(cg.Poisson(), edges=[0, 2, 5, 9]), cg.Counts([4, 2, 1])),
            "either",
        ),
        (lambda: fitted(cg.Mixture(cg.Poisson(), [0.0]), [2]), "impossible"),
        (
            lambda: fitted(cg.Mixture(cg.Normal(1), np.arange(5000)), np.arange(10**5)),
            "Bin the data",
        ),
        (
            lambda: cg.NPMLE(cg.Mixture(cg.Normal(pd.Series([1, 2]))), pd.Series([1, 2], [1, 2])),
            "indexes",
        ),
        (lambda: cg.NPMLE(DTI_MIXTURE, cg.Counts(DTI.counts[1:])), "each of the 37 bins"),
        (
            lambda: cg.NPMLE(
                cg.Mixture.from_matrix(pd.DataFrame(np.eye(2), ["a", "b"])),
                cg.Counts({"b": 1, "c": 2}),
            ),
            "has the label 'c'",
        ),
        (lambda: cg.GModel(DTI_MIXTURE, spike=0.05), "spike must be on the grid"),
        (lambda: cg.GModel(cg.Mixture(cg.Poisson()), spike=-1), "spike must be at least 0"),
        (lambda: cg.GModel(cg.Mixture(cg.Normal(1)), np.eye(3)), "only if the mixture is given"),
        (lambda: cg.GModel(DTI_MIXTURE, np.eye(3)), "each of the 31 grid points"),
        (lambda: cg.Polynomial(7)(np.arange(5)), "more than 7 grid points"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(cg.InputError, match=message):
        build()
