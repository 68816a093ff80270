"""A target that sees the parameters only through a few linear predictors, as a row's mean does."""

from collections.abc import Callable

import numpy as np

from cigopt.inference.target import FIRST_STEP, SECOND_STEP, Function
from cigopt.util.validation import Array


class OfPredictors(Function):
    """outer(rows @ alpha + offset),  where `outer` takes many such points at once, in columns.

    So its derivatives cost one call, however many parameters there are.
    """

    def __init__(
        self, outer: Callable[[Array], Array], rows: Array, offset: Array, name: str
    ) -> None:
        self.outer, self.rows, self.offset, self.name, self.size = outer, rows, offset, name, 1

    def value(self, alpha: Array) -> Array:
        return self._at(alpha, np.zeros((len(self.rows), 1)))

    def after(self, origin: Array, directions: Array) -> Function:
        offset = self.offset + self.rows @ origin
        return OfPredictors(self.outer, self.rows @ directions, offset, self.name)

    def jacobian(self, alpha: Array) -> Array:
        moves = np.diag(steps := FIRST_STEP * self._units(alpha))
        ahead, behind = self._at(alpha, np.hstack([moves, -moves])).reshape(2, -1)
        return ((ahead - behind) / (2 * steps) @ self.rows)[None]

    def hessian(self, alpha: Array, weights: Array) -> Array:
        moves = np.diag(steps := SECOND_STEP * self._units(alpha))
        j, k = np.triu_indices(steps.size)
        along, across = moves[:, j] + moves[:, k], moves[:, j] - moves[:, k]
        corners = self._at(alpha, np.hstack([along, -along, across, -across])).reshape(4, -1)
        inner = np.empty(moves.shape)
        inner[j, k] = inner[k, j] = np.array([1, 1, -1, -1]) @ corners / (4 * steps[j] * steps[k])
        return weights[0] * self.rows.T @ np.nan_to_num(inner, posinf=0.0, neginf=0.0) @ self.rows

    def _at(self, alpha: Array, moves: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.outer(self._predictors(alpha)[:, None] + moves)

    def _predictors(self, alpha: Array) -> Array:
        """A parameter that is not finite spoils only the predictors that it enters."""
        return np.where(self.rows == 0, 0.0, self.rows * alpha).sum(axis=1) + self.offset

    def _units(self, alpha: Array) -> Array:
        """A predictor's error; but a link bends over a unit, and a large value has few digits."""
        errors = np.abs(self.rows) @ np.broadcast_to(self.errors, alpha.shape)
        short = np.where(errors > 0, np.minimum(errors, 1.0), 1.0)
        return np.maximum(short, 1e-4 * np.abs(self._predictors(alpha)))
