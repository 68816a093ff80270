"""A penalty on the roughness of a sequence of parameters."""

from copy import copy
from functools import lru_cache
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from cigopt.data.labels import by_name, positions_of
from cigopt.errors import InputError
from cigopt.models.likelihood import Likelihood
from cigopt.terms.penalty import Graded, Penalty
from cigopt.util import validation as check
from cigopt.util.linalg import Quadratic, triangular_factor
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array


class Roughness(Graded):
    """s = c sum_j (Delta^order alpha)_j^2, which leaves polynomials below that order free.

    Args:
        c: The penalty's strength.
        order: 1 pulls neighbours together, and 2 pulls them toward a line.
        over: The names or positions of the sequence, in order, or a mask; by default all.
    """

    def __init__(self, c: float = 1.0, order: int = 2, over: ArrayLike | None = None) -> None:
        self.c, self.order = check.scalar("c", c, low=0), check.integer("order", order, 1)
        self._over: Any = copy(over)
        self.over: tuple[float, ...] | None = None
        if over is not None and np.asarray(over).dtype.kind not in "UO":
            given = check.vector("over", over)
            self.over = tuple(np.flatnonzero(given) if np.asarray(over).dtype == bool else given)

    def bind(self, likelihood: Likelihood) -> Self:
        over, names = self._over, likelihood.names
        if over is not None and self.over is None:
            return self._replace(
                over=tuple(positions_of("over", list(over), names, complete=False))
            )
        if labels_of(over) is not None and over.dtype == bool:
            return self._replace(over=tuple(np.flatnonzero(by_name("over", over, names, 0.0))))
        return self

    def sparing(self, spared: Array) -> Penalty:
        return self._replace(over=tuple(np.flatnonzero(~spared))) if self.over is None else self

    @property
    def is_quadratic(self) -> bool:
        return True

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return cp.sum_squares(self._root(alpha.size) @ alpha) / 2

    def value(self, alpha: Array) -> float:
        return float(np.square(self._root(alpha.size) @ alpha).sum()) / 2

    def gradient(self, alpha: Array) -> Array:
        steps = _differences(alpha.size, self.order, self.over)
        return 2 * self.c * (steps.T @ (steps @ alpha))

    def hessian(self, alpha: Array) -> Array:
        root = self._root(alpha.size)
        return (root.T @ root).toarray()

    def proximal(self, alpha: Array, model: Quadratic) -> Array:
        root = triangular_factor(np.vstack([model.root, self._root(alpha.size).toarray()]))
        return alpha + Quadratic(model.gradient + self.gradient(alpha), root).newton_step

    def _root(self, size: int) -> Any:
        return _differences(size, self.order, self.over) * np.sqrt(2 * self.c)

    def __repr__(self) -> str:
        return f"Roughness({self.c:g}, order={self.order})"


@lru_cache(16)
def _differences(size: int, order: int, over: tuple[float, ...] | None) -> Any:
    rows = sparse.eye_array(size, format="csr")
    if over is not None:
        check.subset("over", over, size)
        rows = rows[np.array(over, dtype=int)]
    if rows.shape[0] <= order:
        raise InputError(f"order {order} needs more than {rows.shape[0]} parameters to smooth")
    for _ in range(order):
        rows = rows[1:] - rows[:-1]
    return rows
