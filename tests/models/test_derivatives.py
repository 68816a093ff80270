"""Jets and differences, against mpmath and against each other."""

import math

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

from cigopt.errors import InputError
from cigopt.models.derivatives import Differenced, Propagated, jets_follow, propagate
from cigopt.models.jets import UNARY

X = np.array([0.1, 0.4, 0.7])
POINT = np.array([0.6, 1.3])
FUNCTIONS = {
    **{
        name: lambda a, name=name: (getattr(np, name, None) or getattr(special, name))(
            a[0] * a[1] * X
        )
        for name in UNARY
    },
    "ratio": lambda a: (a[0] - X) / (a[1] * a[0] + X) - 2 / a[1] + a[0] / 3,
    "powers": lambda a: (
        (a[0] + X) ** (a[1] * a[0]) + X ** a[1] + 2 ** a[0] * a[1] ** 3 + (a[0] * X) ** 2
    ),
    "where": lambda a: np.where(a[0] < X, np.sqrt(X - a[0]), a[1] ** 2),
    "extremes": lambda a: (
        np.maximum(a[0] ** 2, X) * np.minimum(a[0], X) + np.clip(a[1] * X, 0.2, 0.8)
    ),
    "sums": lambda a: (
        np.sum(np.exp(a[0] * X)) * np.mean(a[1] ** X) * X + np.logaddexp(a[0], a[1] * X)
    ),
    "matrix": lambda a: np.exp(np.vander(X, 2) @ a) * np.dot(a[::-1], [1, 2]) * (a**2)[0],
    "logs": lambda a: (
        special.xlogy(X - 0.1, a[0]) + special.xlog1py(a[1], a[0] * X) + special.betaln(*a)
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_rule_agrees_with_differences(name):
    with np.errstate(all="ignore"):
        exact, rough = propagate(FUNCTIONS[name], POINT, True), Differenced(FUNCTIONS[name], POINT)
        second = rough.hessians()
    assert isinstance(exact, Propagated)
    assert_allclose(exact.value, rough.value, 1e-14)
    assert_allclose(exact.jacobian, rough.jacobian, 1e-9, 1e-10)
    assert_allclose(exact.hessians(), second, 1e-5, 1e-5)
    assert_allclose(exact.hessian(X), np.tensordot(X, exact.hessians(), 1))


@given(st.floats(0.3, 3), st.floats(0.3, 3), st.integers(-8, 8))
def test_a_hill_curve_at_a_dose_of_zero_in_any_units(c, h, power):
    unit, doses = 10.0**power, np.array([0, 2.0])

    def hill(a):
        return 1 / (1 + (doses * unit / a[0]) ** a[1])

    orders = [(1, 0), (0, 1), (1, 1)]
    true = [float(mpmath.diff(lambda c, h: 1 / (1 + (2 / c) ** h), (c, h), n)) for n in orders]
    for method, digits in ((propagate, 1e-12), (Differenced, 1e-6)):
        with np.errstate(all="ignore"):
            found = method(hill, np.array([c * unit, h]), True)
        slopes = np.column_stack([found.jacobian, found.hessians()[:, 0, 1]]) * [unit, 1, unit]
        assert_allclose(slopes, [[0, 0, 0], true], digits, digits)


def test_differences_find_the_scale_of_a_narrow_peak_and_keep_to_the_domain():
    found = Differenced(lambda a: np.exp(-((a[0] - 1e6 - X) ** 2)), np.array([1e6]))
    assert_allclose(found.jacobian[:, 0], 2 * X * np.exp(-(X**2)), 1e-7)
    found = Differenced(lambda a: np.exp(a[0] * X) + (np.nan if a[0] < 0 else 0), np.zeros(1))
    assert_allclose(found.jacobian[:, 0], X, 1e-9)
    assert_allclose(found.hessians()[:, 0, 0], X**2, 1e-4)


def swallowing(a):
    try:
        return a[0] * X * math.exp(a[1])
    except TypeError:
        return a[0] * X


def test_a_function_that_treats_jets_apart_is_found_out():
    for start in (POINT, np.array([1.0, 0.0])):
        assert not jets_follow(swallowing, start, swallowing(start))


def test_a_branch_taken_at_one_point_does_not_lose_its_slope():
    def box_cox(a):
        return a[1] * (np.log(X) if a[0] == 0 else np.expm1(a[0] * np.log(X)) / a[0])

    assert_allclose(propagate(box_cox, np.array([0, 1.0]), True).jacobian[:, 0], np.log(X) ** 2 / 2)


def test_augmented_assignment_keeps_exact_derivatives():
    def stepwise(a):
        total = a[0] * X
        total -= a[1]
        total **= 2
        return -total

    found = propagate(stepwise, POINT, True)
    assert isinstance(found, Propagated)
    assert_allclose(found.jacobian[:, 1], 2 * (POINT[0] * X - POINT[1]), 1e-14)


def test_more_second_derivatives_than_fit_in_memory_are_refused():
    ones = np.ones(20_000)
    found = propagate(lambda a: np.exp(a.mean() * ones), np.ones(101))
    assert_allclose(found.jacobian[0], np.e / 101)
    with pytest.raises(InputError, match="second derivatives"):
        found.hessian(ones)
