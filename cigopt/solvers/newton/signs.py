"""The exact minimiser of a quadratic plus a weighted sum of absolute values, by its signs.

It is the feature-sign search of Lee, Battle, Raina and Ng (2007), with many signs changed at once
whenever that lowers the objective.
"""

from typing import NamedTuple

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.solvers.newton.curvature import Curvature
from cigopt.util.validation import Array

# A slope may pass its weight by this share. That costs at most the same share of the penalty.
SLACK = 1e-11


class Elastic(NamedTuple):
    """The penalty  absolute'|x| + squared'x^2 / 2."""

    absolute: Array
    squared: Array

    def value(self, x: Array) -> float:
        return float(self.absolute @ np.abs(x) + self.squared @ (x * x) / 2)

    def least_slope(self, x: Array, gradient: Array) -> Array:
        """The subgradient nearest 0 of the penalty plus a function that has this gradient."""
        slope, absolute = gradient + self.squared * x, self.absolute
        held = np.maximum(np.minimum(-slope, absolute), -absolute)
        return slope + np.where(x, np.copysign(absolute, x), held)


def settle(
    curvature: Curvature, gradient: Array, penalty: Elastic, x: Array, enough: float = np.inf
) -> tuple[Array, float]:
    """The minimiser over y of the model about `x`, and by how much it lowers that model.

    The model is  gradient'(y - x) + (y - x)' H (y - x) / 2 + penalty(y).
    The search ends early at the first point that lowers it by more than `enough`.
    """
    search, gain = _Search(curvature, penalty, x, gradient + penalty.squared * x), 0.0
    for turn in range(100 + 10 * x.size):
        joining = search.joining()
        if turn and not joining.size:
            return search.point, gain
        target, change, slope = search.descend(joining)
        if turn and not change < 0:  # Only rounding made a column want to join.
            return search.point, gain
        search.point, search.slope, gain = target, slope, gain - change
        if gain > enough:
            return target, gain
    raise SolverFailure("the lasso's active set did not settle")


class _Search:
    """A `point`, and the `slope` there of the model's smooth part."""

    def __init__(self, curvature: Curvature, penalty: Elastic, point: Array, slope: Array) -> None:
        self.curvature, (self.absolute, self.squared) = curvature, penalty
        self.point, self.slope, self.kinked = point, slope, self.absolute > 0

    def joining(self) -> Array:
        """The zeros that pull hardest, in that order, as far as the rows leave room."""
        zero = (self.point == 0) & self.kinked
        joining = (zero & (np.abs(self.slope) > (1 + SLACK) * self.absolute)).nonzero()[0]
        if joining.size < 2:
            return joining
        joining = joining[(self.absolute[joining] / np.abs(self.slope[joining])).argsort()]
        is_flat = self.squared == 0
        room = max((self.curvature.weights.size - int(np.count_nonzero(~zero & is_flat))) // 4, 1)
        return joining[:room] if np.count_nonzero(is_flat[joining]) > room else joining

    def descend(self, joining: Array) -> tuple[Array, float, Array]:
        """The minimiser on some face, with the model's change and slope. Fewer join if it is higher."""
        while True:
            signs = np.sign(self.point)
            signs[joining] = -np.sign(self.slope[joining])
            change, slope = self._change(target := self._leap(signs))
            if change < 0 or (np.sign(target) == signs)[self.kinked].all():
                return target, change, slope
            if joining.size < 8:
                return (target := self._walk(signs)), *self._change(target)
            joining = joining[: joining.size // 4]

    def _leap(self, signs: Array) -> Array:
        """The minimiser with these signs, once all those that it would break are set to zero."""
        while True:
            target, broken = self._minimise(signs)
            if not np.count_nonzero(broken):
                return target
            signs = signs * ~broken

    def _walk(self, signs: Array) -> Array:
        """Toward that minimiser, stopping to drop each entry that reaches zero. It never climbs."""
        point = self.point
        while True:
            target, broken = self._minimise(signs)
            if not broken.any():
                return target
            shares = np.where(broken, point / np.where(point == target, 1, point - target), np.inf)
            leaving = shares <= shares.min()
            point = np.where(leaving, 0.0, point + shares.min() * (target - point))
            signs = signs * ~leaving

    def _change(self, target: Array) -> tuple[float, Array]:
        """How the model changes on the way to `target`, and the slope there."""
        move = target - self.point
        slope = self._slope_after(move)
        kinked = self.absolute @ (np.abs(target) - np.abs(self.point))
        return float((self.slope + slope) @ move / 2 + kinked), slope

    def _slope_after(self, move: Array) -> Array:
        if not np.count_nonzero(move):
            return self.slope
        return self.slope + self.curvature.times(move) + self.squared * move

    def _minimise(self, signs: Array) -> tuple[Array, Array]:
        signed = signs != 0
        active = signed | ~self.kinked
        target, chosen = np.where(active, self.point, 0.0), active.nonzero()[0]
        if chosen.size:
            slope = (self._slope_after(target - self.point) + self.absolute * signs)[chosen]
            target[chosen] -= self.curvature.solver(chosen, self.squared)(slope)
        return target, signed & self.kinked & (target * signs <= 0)
