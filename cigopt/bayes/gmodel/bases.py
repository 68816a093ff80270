"""Structure matrices Q for a g-model, equal to R's: the penalty depends on more than their span."""

import numpy as np

from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array


class Polynomial(Frozen):
    """Orthonormal polynomials of degrees 1 to `degree` on the grid: R's `poly`. Efron (5.16)."""

    def __init__(self, degree: int = 7) -> None:
        self.degree = check.integer("degree", degree, 1, limits.BASIS_COLUMNS)

    def __call__(self, grid: Array) -> Array:
        """The matrix, with a row for each point of the sorted `grid`."""
        x = _standardised(grid, self.degree, self)
        columns = np.full((self.degree + 1, x.size), x.size**-0.5)
        # Raising the last column by one degree is stable where a QR of powers is not.
        for degree in range(1, self.degree + 1):
            column, lower = x * columns[degree - 1], columns[:degree]
            for _ in range(2):
                column -= (lower @ column) @ lower
            columns[degree] = column / np.sqrt(column @ column)
        return columns[1:].T

    def __repr__(self) -> str:
        return f"Polynomial({self.degree})"


class Spline(Frozen):
    """Natural cubic splines with knots at the grid's quantiles: R's `ns(grid, df)`.

    Each column is then centred and scaled to unit length, as in deconvolveR.
    """

    def __init__(self, df: int = 5) -> None:
        self.df = check.integer("df", df, 1, limits.BASIS_COLUMNS)

    def __call__(self, grid: Array) -> Array:
        """The matrix, with a row for each point of the sorted `grid`."""
        x = _standardised(grid, self.df, self)
        quantiles = np.interp(np.linspace(0, x.size - 1, self.df + 1), np.arange(x.size), x)
        splines, hessians = _cubic_splines(
            x, np.concatenate([x[[0, 0, 0]], quantiles, x[[-1] * 3]])
        )
        # Adding zero clears negative zeros, which would flip the signs of the reflections.
        straight_at_ends = np.linalg.qr(hessians[:, 1:].T + 0.0, mode="complete")[0][:, 2:]
        columns = splines[:, 1:] @ straight_at_ends
        columns -= columns.mean(axis=0)
        return columns / np.linalg.norm(columns, axis=0)

    def __repr__(self) -> str:
        return f"Spline({self.df})"


def _standardised(grid: Array, columns: int, basis: object) -> Array:
    grid = check.vector("grid", grid)
    if grid.size <= columns:
        raise InputError(f"basis {basis!r} needs more than {columns} grid points; got {grid.size}")
    if not (grid[1:] > grid[:-1]).all():
        raise InputError("grid must be increasing")
    return (grid - grid[grid.size // 2]) / (grid[-1] - grid[0])


def _cubic_splines(x: Array, knots: Array) -> tuple[Array, Array]:
    """The B-splines at `x`, and their second derivatives at its ends, by de Boor's recursion."""
    interval = np.minimum(np.searchsorted(knots, x, side="right"), knots.size - 4) - 1
    values = hessians = np.eye(knots.size - 1)[interval]
    for degree in (1, 2, 3):
        spans = knots[degree:] - knots[:-degree]
        inverse = 1 / np.where(spans > 0, spans, np.inf)
        rising = (x[:, None] - knots[:-degree]) * inverse
        values = (rising * values)[:, :-1] + ((1 - rising) * values)[:, 1:]
        hessians = values[[0, -1]] if degree == 1 else -degree * np.diff(hessians * inverse)
    return values, hessians
