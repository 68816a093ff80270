"""A penalty on the roughness of a sequence of parameters."""

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt import validation as check
from cigopt.errors import InputError
from cigopt.frozen import Frozen
from cigopt.linalg import Quadratic, triangular_factor
from cigopt.validation import Array


class Roughness(Frozen):
    """s = c sum_j (Delta^order alpha)_j^2, which leaves polynomials below that order free.

    Args:
        c: The penalty's strength.
        order: 1 pulls neighbours together, and 2 pulls them toward a line.
        over: The positions of the sequence, in order, or a mask; by default all the parameters.
    """

    def __init__(self, c: float = 1.0, order: int = 2, over: ArrayLike | None = None) -> None:
        self.c, self.order = check.scalar("c", c, low=0), check.integer("order", order, 1)
        self.over = None
        if over is not None:
            given = check.vector("over", over)
            self.over = np.flatnonzero(given) if np.asarray(over).dtype == bool else given

    @property
    def is_zero(self) -> bool:
        """Whether this is no penalty at all."""
        return self.c == 0

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return cp.sum_squares(self._root(alpha.size) @ alpha) / 2

    def value(self, alpha: Array) -> float:
        return float(np.square(self._root(alpha.size) @ alpha).sum()) / 2

    def gradient(self, alpha: Array) -> Array:
        root = self._root(alpha.size)
        return (root @ alpha) @ root

    def hessian(self, alpha: Array) -> Array:
        root = self._root(alpha.size)
        return root.T @ root

    def proximal(self, alpha: Array, model: Quadratic) -> Array:
        """The minimiser of the penalty plus `model`, a quadratic about `alpha`."""
        root = triangular_factor(np.vstack([model.root, self._root(alpha.size)]))
        return alpha + Quadratic(model.gradient + self.gradient(alpha), root).newton_step

    def _root(self, size: int) -> Array:
        rows = np.eye(size)
        if self.over is not None:
            check.subset("over", self.over, size)
            rows = rows[self.over.astype(int)]
        if len(rows) <= self.order:
            raise InputError(f"order {self.order} needs more than {len(rows)} parameters to smooth")
        return np.sqrt(2 * self.c) * np.diff(rows, self.order, axis=0)

    def __repr__(self) -> str:
        return f"Roughness({self.c:g}, order={self.order})"
