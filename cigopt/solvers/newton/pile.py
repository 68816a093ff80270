"""Rows that grow in number, without the old ones being copied each time."""

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.util.validation import Array


class Pile:
    """`rows`, dense or sparse as they are given."""

    def __init__(self, width: int) -> None:
        self._room: Array = np.empty((0, width))
        self.rows: Design = self._room

    def add(self, rows: Design, factors: Array | None = None) -> Design:
        """Append `rows`, with each column times its factor, and return them as they are kept."""
        old, count = self.rows.shape[0], self.rows.shape[0] + rows.shape[0]
        if sparse.issparse(rows):
            new = sparse.csr_array(rows) if factors is None else design.scale_columns(rows, factors)
            self.rows = design.stack([sparse.csr_array(self.rows), new])
            return new
        if count > len(self._room):
            self._room = np.empty((2 * count, rows.shape[1]))
            self._room[:old] = self.rows
        self.rows = self._room[:count]
        if factors is None:
            self.rows[old:] = rows
        else:
            np.multiply(rows, factors, out=self.rows[old:])
        return self.rows[old:]

    def keep(self, kept: Array) -> Array:
        """Drop the rows outside this mask. Returns where each of the rest was: few of them move."""
        order = np.arange(np.count_nonzero(kept))
        holes = np.flatnonzero(~kept[: order.size])
        order[holes] = order.size + np.flatnonzero(kept[order.size :])
        if sparse.issparse(self.rows):
            self.rows = self.rows[order]
        else:
            self.rows[holes] = self.rows[order[holes]]
            self.rows = self.rows[: order.size]
        return order

    def clear(self) -> None:
        """Drop every row, and keep the room."""
        self.rows = self._room[:0]
