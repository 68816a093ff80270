"""Derivatives by differences, for a function that gives none, and a check of those that it gives."""

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from cigopt.errors import InputError
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

# A step is shortened until the second difference is below the first of these, which for a
# log-likelihood is 0.03 standard errors, and lengthened until it is above the second.
GENTLE, AUDIBLE = 1e-3, 1e-8
AGREEMENT = 1e-4
# A `Stencil`'s first step, as a share of the parameter; the share of its low differences that the
# high ones may be; and the share of the function below which a difference has too few digits.
FIRST_STEP, SMOOTH, FAINT = 5e-4, 1e-4, 1e-7


def differences(function: Callable[[Array], Any], x: Array) -> tuple[Array, Array]:
    """The first and second derivatives in `x`, along the leading axes, to fourth order in the step."""
    here = np.asarray(function(x))
    steps = np.diag([_step(function, x, j, here) for j in range(x.size)])
    first, second = np.empty((x.size, *here.shape)), np.empty((x.size, x.size, *here.shape))

    def along(step: Array) -> tuple[Array, Array]:
        ahead, behind, half_ahead, half_behind = (
            function(x + s * step) for s in (1, -1, 0.5, -0.5)
        )
        slope = (8 * (half_ahead - half_behind) - (ahead - behind)) / 6
        return slope, (16 * (half_ahead + half_behind) - (ahead + behind) - 30 * here) / 3

    for j, step in enumerate(steps):
        first[j], second[j, j] = along(step)
        for k in range(j):
            second[j, k] = second[k, j] = (
                along(step + steps[k])[1] - second[j, j] - second[k, k]
            ) / 2
    lengths = steps.diagonal().reshape(-1, *[1] * here.ndim)
    return first / lengths, second / lengths / lengths[:, None]


def require_agreement(name: str, claimed: tuple[Any, Any], found: tuple[Array, Array]) -> None:
    """Refuse first and second derivatives that are not those `found` by `differences`."""
    for order, mine, theirs in zip(("first", "second"), claimed, found, strict=True):
        usable = np.isfinite(theirs)
        miss = np.abs(np.where(usable, mine - theirs, 0)).max()
        if not miss <= AGREEMENT * np.abs(theirs[usable]).max(initial=0) + 1e-7:
            raise InputError(f"the {order} derivatives of {name} disagree with its differences")


def _step(function: Callable[[Array], Any], x: Array, j: int, here: Array) -> float:
    length, axis, grown = 1e-2 * (abs(x[j]) or 1.0), np.arange(x.size) == j, 0
    noise = AUDIBLE * np.abs(here).mean() * 1e-2
    for _ in range(60):
        ahead, behind = function(x + length * axis), function(x - length * axis)
        bent = float(np.abs(ahead + behind - 2 * here).mean())
        if not bent <= GENTLE:
            length, grown = length / 4, 60
        elif bent < noise and grown < 12:
            length, grown = length * 4, grown + 1
        else:
            break
    return float((x[j] + length) - x[j])


class Stencil:
    """Differences of a vector function that has no natural unit, and may be rough or undefined nearby.

    Each parameter's step is the first at which five values lie on a parabola, as far as `SMOOTH`,
    and differ by more than rounding. At the edge of the function's domain all five lie on one side.

    Attributes:
        value: The function at `x`.
        first: Its derivatives, a row for each parameter, to fourth order in the step.
    """

    def __init__(self, function: Callable[[Array], Array], x: Array) -> None:
        self.function, self.x, self.value = function, x, function(x)
        self._size = float(np.abs(self.value).max())
        self._axes = [self._best_axis(j) for j in range(x.size)]
        self.first = np.array([axis.slope for axis in self._axes])

    def second(self) -> dict[tuple[int, int], Array]:
        """The second derivatives, for each pair j <= k."""
        pairs = {(j, j): axis.bend for j, axis in enumerate(self._axes)}
        for (j, one), (k, other) in combinations(enumerate(self._axes), 2):
            corners = []
            for (a, at_a), (b, at_b) in zip(one.nearest, other.nearest, strict=True):
                corner = self.x.copy()
                corner[[j, k]] += a, b
                corners.append((self.function(corner) - at_a - at_b + self.value) / (a * b))
            usable = [mixed for mixed in corners if np.isfinite(mixed.sum())] or corners
            pairs[j, k] = np.mean(usable, axis=0)
        return pairs

    def contradicts(self, slopes: Array) -> Array:
        """Which rows of `slopes` differ from `first` by more than its roughness and rounding allow."""
        doubts = [
            (max(1e-5, 100 * axis.roughness**2) * axis.signal + 1e3 * EPS * self._size)
            / axis.length
            for axis in self._axes
        ]
        return ~np.isfinite(slopes).all(axis=1) | (np.abs(slopes - self.first).max(axis=1) > doubts)

    def _best_axis(self, j: int) -> "_Axis":
        length = FIRST_STEP * (abs(self.x[j]) or 1.0)
        best = axis = self._axis(j, length)
        # A parameter may be near 0 by chance, and then its size says nothing of its scale.
        for _ in range(8):
            if not (axis.signal < FAINT * self._size and abs(self.x[j]) < 1e-2 and length < 1e-3):
                break
            axis = self._axis(j, length := min(1e3 * length, 1e-3))
            best = axis if axis.roughness <= max(best.roughness, SMOOTH) else best
        # A sharp bend, a kink or a jump calls for a shorter step, and noise for a longer one.
        first = best
        for factor, tries in ((1 / 16, 6), (8, 2)):
            axis = first
            for _ in range(tries):
                if best.roughness <= SMOOTH or (
                    factor < 1
                    and 4 * first.roughness < axis.roughness < np.inf
                    and first.roughness < 0.02
                ):
                    break
                axis = self._axis(j, factor * axis.length)
                # Over a short step, noise may look a little smoother by chance.
                bar = (
                    best.roughness
                    if factor > 1 or best.roughness == np.inf
                    else min(best.roughness, 1e-2)
                )
                best = axis if axis.signal and axis.roughness < bar else best
        return best

    def _axis(self, j: int, length: float) -> "_Axis":
        x, seen = self.x, {0: self.value}
        length = float((x[j] + length) - x[j])
        for offsets, weights in STENCILS:
            for k in offsets:
                if k not in seen:
                    seen[k] = self.function(x + k * length * (np.arange(x.size) == j))
            slope, bend, *rough = weights @ np.array([seen[k] - self.value for k in offsets])
            if np.isfinite(signal := np.abs(slope).max() + np.abs(bend).max()):
                break
        # At a maximum the slope vanishes, and beside it any third difference is large.
        third, fourth = (np.abs(part).max() for part in rough)
        noise = max(third / 100, fourth) + EPS * self._size
        roughness = noise / signal if 0 < signal < np.inf else np.inf if signal else 0.0
        sides = (1, -1) if offsets[0] < 0 < offsets[-1] else (offsets[1],) * 2
        nearest = [(k * length, seen[k]) for k in sides]
        return _Axis(length, slope / length, bend / length**2, signal, roughness, nearest)


class _Axis(NamedTuple):
    length: float
    slope: Array
    bend: Array
    signal: float
    roughness: float
    nearest: list[tuple[float, Array]]


def _weights(offsets: tuple[int, ...]) -> Array:
    """Rows that give the first four derivatives from values at these multiples of a unit step."""
    taylor = np.vander(offsets, increasing=True) / [1, 1, 2, 6, 24]
    return np.linalg.inv(taylor)[1:]


STENCILS = [
    (offsets, _weights(offsets))
    for offsets in ((-2, -1, 0, 1, 2), (0, 1, 2, 3, 4), (0, -1, -2, -3, -4))
]
