"""Products with a design of many rows, in blocks that stay in the processor's cache."""

import numpy as np

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.util.linalg import Quadratic, cholesky
from cigopt.util.tolerances import WEAK_PIVOT
from cigopt.util.validation import Array

# The entries of a block of rows, and the most columns for which blocks gain anything.
CACHED, NARROW = 100_000, 60


def rows_in_cache(rows: Array) -> int:
    """How many rows make a block."""
    return CACHED // max(rows.shape[1], 10)


def gram(rows: Array, weights: Array) -> Array:
    """rows' diag(weights) rows."""
    if len(rows) <= (step := rows_in_cache(rows) // 2):
        return (rows.T * weights) @ rows
    parts = (slice(first, first + step) for first in range(0, len(rows), step))
    return sum(np.einsum("ij,i->ji", rows[part], weights[part]) @ rows[part] for part in parts)


def quadratic(rows: Design, slopes: Array, curvatures: Array) -> Quadratic:
    """The model of a sum of functions of  rows @ alpha,  from their derivatives."""
    gradient, is_narrow = slopes @ rows, isinstance(rows, np.ndarray) and rows.shape[1] <= NARROW
    if is_narrow and (root := cholesky(gram(rows, curvatures), WEAK_PIVOT)) is not None:
        return Quadratic(gradient, root)
    return design.quadratic(gradient, rows, curvatures)
