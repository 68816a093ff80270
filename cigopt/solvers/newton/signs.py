"""The exact minimiser of a quadratic plus a weighted sum of absolute values, by its signs.

It is the feature-sign search of Lee, Battle, Raina and Ng (2007), with many signs changed at once
whenever that lowers the objective.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import lapack

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.errors import SolverFailure
from cigopt.solvers.newton.pile import Pile
from cigopt.util.linalg import cholesky
from cigopt.util.tolerances import WEAK_PIVOT
from cigopt.util.validation import Array

# A slope may pass its weight by this share. That costs at most the same share of the penalty.
SLACK = 1e-11
# What makes a singular matrix invertible, as a share of its diagonal.
DAMPING = 1e-11

Solve = Callable[[Array], Array]


class Curvature:
    """The Hessian  C diag(weights) C'  of some columns, the rows of C, to which more may be added.

    It is formed only while there are at most about as many columns as weights.
    """

    def __init__(self, height: int) -> None:
        self._pile = Pile(height)
        self.reset(np.zeros(height))

    def reset(self, weights: Array) -> None:
        """Start again, with these weights and no columns."""
        self.weights, self._roots = weights, np.sqrt(weights)
        self._pile.clear()
        self._gram: Array | None = np.zeros((0, 0))
        self._factored: tuple[bytes, Solve] | None = None

    def extend(self, columns: Design) -> None:
        """Take in those of `columns` that come after the ones it has."""
        old, (count, height) = self._scaled.shape[0], columns.shape
        if count == old:
            return
        new = self._pile.add(columns[old:], self._roots)
        if self._gram is not None and count <= 2 * height + 100:
            gram = np.empty((count, count))
            gram[:old, :old], gram[old:, old:] = self._gram, design.dense(new @ new.T)
            if old:
                gram[:old, old:] = design.dense(self._scaled[:old] @ new.T)
                gram[old:, :old] = gram[:old, old:].T
            self._gram = gram
        else:
            self._gram = None

    @property
    def _scaled(self) -> Design:
        return self._pile.rows

    def times(self, vector: Array) -> Array:
        """The Hessian times `vector`."""
        return self._scaled @ (vector @ self._scaled) if self._gram is None else self._gram @ vector

    def solver(self, chosen: Array, ridge: Array) -> Solve:
        """What solves with the Hessian of the `chosen` columns plus diag(ridge)."""
        key = chosen.tobytes() + ridge.tobytes()
        if self._factored is None or self._factored[0] != key:
            many = np.count_nonzero(ridge) > 1.5 * self.weights.size
            self._factored = key, (self._by_rows if many else self._by_columns)(chosen, ridge)
        return self._factored[1]

    def _by_columns(self, chosen: Array, ridge: Array) -> Solve:
        if self._gram is None:
            hessian = design.dense(self._scaled[chosen] @ self._scaled[chosen].T)
        else:
            hessian = self._gram.take(chosen, 0).take(chosen, 1)
        hessian.flat[:: chosen.size + 1] += ridge
        root = cholesky(hessian.T, WEAK_PIVOT)
        if root is None and chosen.size - np.count_nonzero(ridge) >= self.weights.size:
            root = cholesky(hessian + np.diag(DAMPING * hessian.diagonal()), 0.0)
        if root is None:  # Nearly dependent columns keep their digits only in a QR factor.
            rows = design.stack([self._scaled[chosen].T, np.diag(np.sqrt(ridge))[ridge > 0]])
            root = design.quadratic(ridge, rows, np.ones(rows.shape[0])).root
        return partial(_solve, root)

    def _by_rows(self, chosen: Array, ridge: Array) -> Solve:
        """Woodbury's identity, and a Schur complement for the columns that have no ridge."""
        held = ridge > 0
        wide, flat = self._scaled[chosen[held]], design.dense(self._scaled[chosen[~held]])
        spread = design.scale_rows(wide, ridge[held] ** -0.5)
        root = cholesky(design.dense(spread.T @ spread) + np.eye(self.weights.size), 1e-7)
        if root is None:
            raise SolverFailure("the ridge is too faint to tell so many columns apart")
        whitened = lapack.dtrtrs(root, flat.T, trans=1)[0] if flat.size else flat.T
        schur = design.quadratic(ridge, whitened, np.ones(len(root))).root if flat.size else root

        def solve(right: Array) -> Array:
            answer, fitted = np.zeros(right.size), (right[held] / ridge[held]) @ wide
            if flat.size:
                answer[~held] = _solve(schur, right[~held] - flat @ _solve(root, fitted))
            fitted = _solve(root, fitted + answer[~held] @ flat)
            answer[held] = (right[held] - wide @ fitted) / ridge[held]
            return answer

        return solve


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
            target[chosen] -= self.curvature.solver(chosen, self.squared[chosen])(slope)
        return target + 0.0, active & ~self.free & (target * signs <= 0)


def _solve(root: Array, right: Array) -> Array:
    return lapack.dpotrs(root, right)[0]
