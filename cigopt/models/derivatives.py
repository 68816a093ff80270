"""The derivatives of a user's vector function: exact where that can be confirmed, else differenced."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from cigopt.models.differences import Stencil
from cigopt.models.jets import Jet, Rules, absorbing_product, plain_product
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

T = TypeVar("T")
Function = Callable[[Any], Any]


class Taylor(ABC):
    """A function's n values near one point, to second order."""

    value: Array
    jacobian: Array

    @abstractmethod
    def hessian(self, weights: Array) -> Array:
        """That of  weights' function."""

    @abstractmethod
    def hessians(self) -> Array:
        """That of each value, n by p by p."""


# From a function, a point and whether second derivatives will be wanted.
Method = Callable[[Function, Array, bool], Taylor]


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
        self._stencil = Stencil(function, alpha)
        self.value, self.jacobian = self._stencil.value, self._stencil.first.T

    @cached_property
    def pairs(self) -> dict[tuple[int, int], Any]:
        return self._stencil.second()


class Propagated(_ByPairs):
    """By jets."""

    def __init__(self, function: Function, alpha: Array, rules: Rules) -> None:
        self._jet = jet = function(Jet.seed(alpha, rules))
        self.value = np.atleast_1d(jet.value)
        self.jacobian = np.zeros((self.value.size, alpha.size), order="F")
        for j, part in jet.first.items():
            self.jacobian[:, j] = part

    @property
    def pairs(self) -> dict[tuple[int, int], Any]:
        return self._jet.second

    @property
    def is_finite(self) -> bool:
        """Whether every derivative is."""
        return bool(np.isfinite(self.jacobian.sum() + np.sum(sum(self.pairs.values()))))


def propagate(function: Function, alpha: Array, second_order: bool) -> Taylor:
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


class Memo(Generic[T]):
    """What was last worked out, since a fit asks often at its optimum. Copies start empty."""

    def __init__(self) -> None:
        self._last: tuple[bytes, T] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def known(self, alpha: Array) -> T | None:
        """That at `alpha`, if it is at hand."""
        last = self._last
        return last[1] if last is not None and last[0] == alpha.tobytes() else None

    def get(self, alpha: Array, work: Callable[[Array], T]) -> T:
        """That at `alpha`, by `work` if need be."""
        if (found := self.known(alpha)) is None:
            self._last = alpha.tobytes(), (found := work(np.array(alpha, dtype=float)))
        return found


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
    size = np.abs(first.value).max()
    weights = rng.uniform(0.5, 1.5, first.value.size) * rng.choice([-1, 1], first.value.size)
    natural = size / np.abs(first.jacobian).max(axis=0)
    natural = np.where(np.isfinite(natural) & (natural > 0), natural, np.abs(start) + (start == 0))
    small = np.where(start != 0, np.minimum(natural, np.abs(start)), natural)
    # At a start such as 0 or 1, a wrong formula can give the right number.
    moves = small * rng.uniform(0.5, 1, start.size) * np.array([[1e-2], [-1e-2], [1e-5], [-1e-5]])
    point = next((p for p in start + moves if np.isfinite(function(p)).all()), start)
    found = method(function, point, True)
    sizes = np.abs(weights) @ np.abs(found.jacobian)
    units = np.where(sizes > 0, sizes, 1.0)

    def gradient(alpha: Array) -> Array:
        return weights @ method(function, alpha, False).jacobian / units

    checks = (
        ("jacobian", function, found.jacobian.T, size),
        ("hessian", gradient, found.hessian(weights) / units, 10.0),
    )
    for which, differenced, claimed, scale in checks[:orders]:
        for j in range(start.size):
            steps = list(_steps(point, j, small[j], max(natural[j], abs(start[j]))))
            is_finite = np.isfinite(claimed[j]).all()
            if not (is_finite and _agree(differenced, point, steps, claimed[j], scale)):
                return which, j
    return None


def _steps(point: Array, j: int, small: float, large: float) -> Iterator[Array]:
    likely = small * np.array([1e-4, 1e-6, 1e-2])
    for length in (*likely, *np.geomspace(1e-2 * large, 1e-8 * small, 12)):
        step = np.zeros(point.size)
        step[j] = (point[j] + length) - point[j]
        yield step


def _agree(function: Function, point: Array, steps: list[Array], slope: Array, size: float) -> bool:
    """Whether some step confirms `slope`, or else none is long enough to contradict it."""
    contradicted = False
    for step in steps:
        change = (function(point + step) - function(point - step)) / 2
        predicted, rounding = step.sum() * slope, 16 * EPS * size
        largest = max(np.abs(change).max(), np.abs(predicted).max())
        if not np.isfinite(change).all():
            continue
        if largest > 1e3 * rounding:
            if np.abs(change - predicted).max() <= 1e-5 * largest + rounding:
                return True
            contradicted = True
        elif not slope.any() and not contradicted and step is steps[2]:
            return True
    return not contradicted
