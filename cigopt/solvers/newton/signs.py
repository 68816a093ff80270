"""The exact minimiser of a quadratic plus a weighted sum of absolute values, by its signs.

It is the feature-sign search of Lee, Battle, Raina and Ng (2007), with many signs changed at once
whenever that lowers the objective.
"""

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.solvers.newton.curvature import Curvature
from cigopt.util.validation import Array

# A slope may pass its weight by this share. That costs at most the same share of the penalty.
SLACK = 1e-11


def settle(
    curvature: Curvature, gradient: Array, absolute: Array, squared: Array, x: Array
) -> tuple[Array, float]:
    """The minimiser over y of the model about `x`, and by how much it lowers that model.

    The model is  gradient'(y - x) + (y - x)' H (y - x) / 2 + absolute'|y| + squared'y^2 / 2.
    """
    search, gain = _Search(curvature, absolute, squared, x, gradient + squared * x), 0.0
    for turn in range(100 + 10 * x.size):
        signs = search.signs()
        if turn and (signs == np.sign(search.point)).all():
            return search.point, gain
        target = search.leap(signs)
        change, slope = search.change(target)
        if not change < 0 and (np.sign(target) != signs)[absolute > 0].any():
            target = search.walk(signs)
            change, slope = search.change(target)
        if turn and not change < 0:  # Only rounding made a column want to join.
            return search.point, gain
        search.point, search.slope, gain = target, slope, gain - change
    raise SolverFailure("the lasso's active set did not settle")


class _Search:
    """A `point`, and the `slope` there of the model's smooth part."""

    def __init__(
        self, curvature: Curvature, absolute: Array, squared: Array, point: Array, slope: Array
    ) -> None:
        self.curvature, self.absolute, self.squared = curvature, absolute, squared
        self.point, self.slope, self.free = point, slope, absolute == 0

    def signs(self) -> Array:
        """Those of the point, and of the zeros that pull hardest, as far as the rows leave room."""
        signs, pull = np.sign(self.point), np.abs(self.slope)
        zero = (signs == 0) & ~self.free
        joining = np.flatnonzero(zero & (pull > (1 + SLACK) * self.absolute))
        room = self.curvature.weights.size - int(np.count_nonzero(~zero & (self.squared == 0)))
        room = max(room // 2, 1)
        if np.count_nonzero(self.squared[joining] == 0) > room:
            joining = joining[np.argsort(-pull[joining] / self.absolute[joining])[:room]]
        signs[joining] = -np.sign(self.slope[joining])
        return signs

    def leap(self, signs: Array) -> Array:
        """The minimiser with these signs, once all those that it would break are set to zero."""
        while True:
            target, broken = self._minimise(signs)
            if not broken.any():
                return target
            signs = signs * ~broken

    def walk(self, signs: Array) -> Array:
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

    def change(self, target: Array) -> tuple[float, Array]:
        """How the model changes on the way to `target`, and the slope there."""
        move, slope = target - self.point, self._slope_at(target)
        kinked = self.absolute @ (np.abs(target) - np.abs(self.point))
        return float((self.slope + slope) @ move / 2 + kinked), slope

    def _slope_at(self, point: Array) -> Array:
        move = point - self.point
        if not move.any():
            return self.slope
        return self.slope + self.curvature.times(move) + self.squared * move

    def _minimise(self, signs: Array) -> tuple[Array, Array]:
        active = self.free | (signs != 0)
        target, chosen = self.point * active, np.flatnonzero(active)
        if chosen.size:
            slope = (self._slope_at(target) + self.absolute * signs)[chosen]
            target[chosen] -= self.curvature.solver(chosen, self.squared)(slope)
        return target + 0.0, active & ~self.free & (target * signs <= 0)
