"""Products with a design of many rows, in blocks that stay in the processor's cache."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.util.linalg import Quadratic, cholesky
from cigopt.util.tolerances import WEAK_PIVOT
from cigopt.util.validation import Array

# The entries of a block of rows, and the most columns for which blocks gain anything.
CACHED, NARROW = 80_000, 60
EVERY_ROW = slice(None)


def blocks(size: int, width: int = 10) -> list[slice]:
    """Runs of the rows of a matrix of that shape."""
    if size <= (step := CACHED // max(width, 10)):
        return [EVERY_ROW]
    return [slice(first, first + step) for first in range(0, size, step)]


def sums(rows: Array, terms: Callable[[Array, slice], tuple[Array, Any]]) -> tuple[Array, Any]:
    """a' rows  and  rows' diag(b) rows,  where `terms` gives a and b for each block. b may be None."""
    if (parts := blocks(*rows.shape)) == [EVERY_ROW]:
        first, second = terms(rows, EVERY_ROW)
        return first @ rows, None if second is None else (rows.T * second) @ rows
    gradient: Any = 0.0
    hessian: Any = 0.0
    for part in parts:
        first, second = terms(block := rows[part], part)
        gradient += first @ block
        hessian = None if second is None else hessian + np.einsum("ij,i->ji", block, second) @ block
    return gradient, hessian


def quadratic(rows: Design, slopes: Array, curvatures: Array) -> Quadratic:
    """The model of a sum of functions of  rows @ alpha,  from their derivatives."""
    if not isinstance(rows, np.ndarray) or rows.shape[1] > NARROW:
        return design.quadratic(slopes @ rows, rows, curvatures)
    gradient, hessian = sums(rows, lambda _, part: (slopes[part], curvatures[part]))
    if (root := cholesky(hessian, WEAK_PIVOT)) is None:
        return design.quadratic(gradient, rows, curvatures)
    return Quadratic(gradient, root)
