"""The derivatives of a user's vector function: exact where that can be confirmed, else differenced."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from math import isfinite
from typing import Any, Protocol

import numpy as np

from cigopt.models.differences import Stencil
from cigopt.models.jets import Jet, Rules, absorbing_product, plain_product
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

Function = Callable[[Any], Any]


class Taylor(ABC):
    """A function's n values near one point, to second order."""

    value: Array
    jacobian: Array

    def gradient(self, weights: Array) -> Array:
        """That of  weights' function."""
        return weights @ self.jacobian

    @abstractmethod
    def hessian(self, weights: Array) -> Array:
        """That of  weights' function."""

    @abstractmethod
    def hessians(self) -> Array:
        """That of each value, n by p by p."""


class Method(Protocol):
    """A way to differentiate, which may do less if told that `second_order` is not wanted."""

    def __call__(self, function: Function, alpha: Array, second_order: bool = True) -> Taylor: ...


class _ByPairs(Taylor):
    """One that holds, for each pair j <= k, the second derivatives of all the values."""

    @property
    @abstractmethod
    def pairs(self) -> dict[tuple[int, int], Any]:
        """Those that are left out are 0."""

    def hessian(self, weights: Array) -> Array:
        hessian = np.zeros((self.jacobian.shape[1],) * 2)
        for (j, k), part in self.pairs.items():
            whole = getattr(part, "shape", ()) == weights.shape
            hessian[j, k] = hessian[k, j] = part @ weights if whole else np.sum(part * weights)
        return hessian

    def hessians(self) -> Array:
        size, width = self.jacobian.shape
        second = np.zeros((size, width, width))
        for (j, k), part in self.pairs.items():
            second[:, j, k] = second[:, k, j] = part
        return second


class Differenced(_ByPairs):
    """By differences, which any function allows."""

    def __init__(self, function: Function, alpha: Array, second_order: bool = True) -> None:
        self._stencil = Stencil(function, alpha.copy())
        self.value, self.jacobian = self._stencil.value, self._stencil.first.T

    @cached_property
    def pairs(self) -> dict[tuple[int, int], Any]:
        count = self.jacobian.size * self.jacobian.shape[1]
        check.within_limit("the model", count, limits.SECOND_DERIVATIVES, "second derivatives")
        return self._stencil.second()


class Propagated(_ByPairs):
    """By jets."""

    def __init__(self, function: Function, alpha: Array, rules: Rules) -> None:
        self._jet = jet = function(Jet.seed(alpha, rules))
        self.value = np.atleast_1d(jet.value)
        self.jacobian = np.empty((self.value.size, alpha.size), order="F")
        for j in range(alpha.size):
            self.jacobian[:, j] = jet.first.get(j, 0.0)

    @property
    def pairs(self) -> dict[tuple[int, int], Any]:
        return self._jet.second

    @property
    def is_finite(self) -> bool:
        """Whether every derivative is."""
        return isfinite(
            sum(np.vdot(part, part) for part in (self.jacobian.T, *self.pairs.values()))
        )


@cache
def autodiff() -> Any:
    """The module that imports autograd."""
    return import_module("cigopt.models.traced")


def propagate(function: Function, alpha: Array, second_order: bool = True) -> Taylor:
    """By jets, and by differences at a point where the function does what they cannot follow."""
    # At a parameter of 0, as in  sqrt(a) ** 2,  0 times infinity may be anything.
    for times in (plain_product, absorbing_product)[: 1 + bool(alpha.all())]:
        try:
            found = Propagated(function, alpha, Rules(second_order, times))
        except Exception:  # The user's code may answer a stranger with any error.
            break
        if found.is_finite:
            return found
    return Differenced(function, alpha)


def jets_follow(function: Function, start: Array, value: Array) -> bool:
    """Whether jets pass through the function, and agree with its `value` and its differences.

    Their rules are exact. What is checked is that the function treats them as it does numbers.
    """
    with suppress(Exception):
        found = Propagated(function, start, Rules(False, plain_product))
        rounding = 64 * EPS * np.abs(value).max()
        if not np.abs(found.value - value).max() <= 1e3 * rounding:
            return False
        step = 1e-6 * (np.abs(start) + (start == 0)) * np.sqrt(np.arange(2, start.size + 2))
        change = found.jacobian @ step
        miss = np.abs(function(start + step) - value - change).max()
        is_plain = miss <= 1e-3 * np.abs(change).max() + rounding
        return bool(is_plain) or disagreement(propagate, function, start, orders=1) is None
    return False


def disagreement(
    method: Method, function: Function, start: Array, orders: int = 2
) -> tuple[str, int] | None:
    """Which derivative, in which parameter, the function's differences near `start` contradict."""
    rng, first = np.random.default_rng(0), method(function, start, False)
    weights = rng.uniform(0.5, 1.5, first.value.size) * rng.choice([-1, 1], first.value.size)
    natural = np.abs(first.value).max() / np.abs(first.jacobian).max(axis=0)
    natural = np.where(np.isfinite(natural) & (natural > 0), natural, np.abs(start) + (start == 0))
    small = np.where(start != 0, np.minimum(natural, np.abs(start)), natural)
    # At a start such as 0 or 1, a wrong formula can give the right number.
    moves = small * rng.uniform(0.5, 1, start.size) * np.array([[1e-2], [-1e-2], [1e-5], [-1e-5]])
    point = next((p for p in start + moves if np.isfinite(function(p)).all()), start)
    found = method(function, point)
    hessian, sizes = found.hessian(weights), np.abs(weights) @ np.abs(found.jacobian)
    units = np.where(sizes > 0, sizes, 1.0)

    def gradient(alpha: Array) -> Array:
        """Offset, since its terms' rounding is not made smaller by their cancelling."""
        return 1 + method(function, alpha, False).gradient(weights) / units

    checks = ("jacobian", function, found.jacobian.T), ("hessian", gradient, hessian / units)
    for which, differenced, claimed in checks[:orders]:
        if (wrong := Stencil(differenced, point).contradicts(claimed)).any():
            return which, int(wrong.argmax())
    return None
