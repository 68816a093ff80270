"""Restate a cone program so that a solver's tolerances mean the same in any units.

A constraint written in units of 1e-9 is within every solver's tolerance wherever the point is,
and one on values near 1e9 is all but a copy of "the probabilities sum to 1". Both are put right
here, so that users can write constraints in their own units.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cigopt.solvers.conic.cones import Cones
from cigopt.solvers.conic.program import ConeProgram, Point
from cigopt.util.validation import Array

DENSE_ENTRIES = 20_000
# A bound this many row-lengths away sets the scale of its row.
FAR = 1e3
PARALLEL = 1 - 1e-4


@dataclass(frozen=True)
class Scaling:
    """Row i became  rows[i] * (row i - shares[i] * row 0),  and x became  x / columns."""

    rows: Array
    columns: Array
    shares: Array | None

    def undo(self, point: Point) -> Point:
        """The same point in the program as it was compiled."""
        y = point.y * self.rows
        if self.shares is not None:
            y[0] -= self.shares @ y
        return Point(point.x * self.columns, y)


def condition(
    data: dict[str, Any], offset: float, standardised: Array
) -> tuple[ConeProgram, Scaling]:
    """Scale cvxpy's `data`, in place. The `standardised` columns already have a natural unit."""
    cones, A, b = Cones(data["dims"]), data["A"], data["b"].copy()
    A, b, shares = _centre(A, b) if cones.dims.zero else (A, b, None)
    height, width = A.shape
    row, column = A.indices, np.repeat(np.arange(width), np.diff(A.indptr))
    entries = A.data
    if b.max(initial=0) == np.inf:
        vacuous = b == np.inf
        entries, b[vacuous] = entries * ~vacuous[row], 1
    block = cones.blocks()
    scalable = row < cones.psd.stop
    columns = _column_scales(block[row], column, np.abs(entries) * scalable, standardised)
    entries = entries * columns[column]

    lengths = np.maximum(np.sqrt(np.bincount(row, entries**2, height)), np.abs(b) / FAR)
    longest = np.zeros(height)
    np.maximum.at(longest, block, lengths)
    rows = 1 / np.where(longest > 0, longest, 1)[block]
    # The formulations scale these by their constant entry, which should stay at 1.
    rows[cones.psd.stop :] = 1

    A.data = entries * rows[row]
    small = height * width <= DENSE_ENTRIES
    P = data.get("P")
    if P is not None:
        P = sparse.csc_array(P)
        P.data = P.data * columns[P.indices] * np.repeat(columns, np.diff(P.indptr))
        P = P.toarray() if small else P
    program = ConeProgram(
        P, data["c"] * columns, offset, A.toarray() if small else A, b * rows, cones, A
    )
    return program, Scaling(rows, columns, shares)


def _centre(A: Any, b: Array) -> tuple[Any, Array, Array | None]:
    """Subtract the first equation from the rows that are nearly multiples of it."""
    column = np.repeat(np.arange(A.shape[1]), np.diff(A.indptr))
    on_top = A.indices == 0
    first = np.bincount(column[on_top], A.data[on_top], A.shape[1])
    overlap, squares = A @ first, np.bincount(A.indices, A.data**2, len(b))
    parallel = overlap**2 > PARALLEL * squares * squares[0]
    parallel[0] = False
    if not parallel.any():
        return A, b, None
    shares = np.where(parallel, overlap / squares[0], 0)
    centred = sparse.csc_array(A - sparse.csc_array(shares[:, None]) @ sparse.csr_array([first]))
    # What is left of an exact multiple is rounding, which scaling would blow up into a constraint.
    left = np.bincount(centred.indices, centred.data**2, len(b))
    copies = parallel & (left < 1e-29 * squares)
    centred.data[copies[centred.indices]] = 0
    bound = b - shares * b[0]
    bound[copies & (np.abs(bound) <= 1e-14 * np.abs(b))] = 0
    return centred, bound, shares


def _column_scales(block: Array, column: Array, size: Array, standardised: Array) -> Array:
    """Give each auxiliary variable the unit of the standardised ones that share a cone with it."""
    scales = standardised.astype(float)
    while size.size and not scales.all():
        known = np.zeros(block.max() + 1)
        np.maximum.at(known, block, size * scales[column])
        fresh = (scales[column] == 0) & (size > 0) & (known[block] > 0)
        if not fresh.any():
            break
        np.maximum.at(scales, column[fresh], known[block[fresh]] / size[fresh])
        if fresh.sum() < 1e-2 * np.count_nonzero(scales == 0):
            break  # A long chain, such as a cumulative sum, would take a round per link.
    return np.where(scales > 0, scales, 1.0)
