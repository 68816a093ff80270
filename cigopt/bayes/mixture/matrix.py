"""A mixture that is given by its matrix of probabilities, in place of a kernel."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.bayes.mixture.model import Mixture, describe_grid
from cigopt.bayes.mixture.units import Units
from cigopt.data import grid as on_grid
from cigopt.data.counts import Counts
from cigopt.data.labels import by_name
from cigopt.errors import InputError
from cigopt.models.families.exponential import ExponentialFamily
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import read_only
from cigopt.util.tables import column_names, labels_of
from cigopt.util.validation import Array


class MatrixMixture(Mixture):
    """A mixture whose kernel is a given matrix. An observation is the number of a row."""

    grid: Array
    has_kernel = False

    def __init__(self, P: ArrayLike, grid: ArrayLike | None) -> None:
        matrix = check.non_negative("P", check.matrix("P", P))
        width = matrix.shape[1]
        check.within_limit("P", width, limits.GRID_POINTS, "columns")
        self._grid_labels = column_names(P) if matrix.shape[1] > 1 else None
        points: Any = np.arange(width) if grid is None else grid
        if self._grid_labels is None:
            points, self._grid_labels = check.vector("grid", points, width), labels_of(grid)
        else:
            points = by_name("grid", points, self._grid_labels)
        order = np.argsort(points)
        self.grid, self._given = read_only(points[order]), points
        self.P = read_only(matrix.T[order])
        if not np.diff(self.grid).all():
            raise InputError("grid must have a different value for each column of P")
        self.labels = labels_of(P)

    @property
    def is_pooled(self) -> bool:
        return False

    @cached_property
    def cells(self) -> Array | None:
        """None if a column sums to more than 1, so that the rows cannot be one unit's outcomes."""
        exclusive = self.P.sum(axis=1).max() <= 1.001
        return np.arange(self.P.shape[1], dtype=float) if exclusive else None

    def units(self, data: Any, name: str = "data") -> Units:
        rows = np.arange(self.P.shape[1], dtype=float)
        if data is None:
            return Units.merge(rows, np.array(1.0), rows, None, self.labels)
        if isinstance(data, Counts):
            labels = data.index if self.labels is None else self.labels
            return Units.merge(rows, np.array(1.0), rows, self._by_row(data, name), labels)
        x = check.vector(name, [data] if np.isscalar(data) else data)
        rule = f"be rows of P, from 0 to {rows.size - 1} (for frequencies, use cg.Counts)"
        check.require(name, x, np.isin(x, rows), rule)
        return Units.merge(x, np.array(1.0), x, None, labels_of(data))

    def _by_row(self, table: Counts, name: str) -> Array:
        """A count for each row of P: by label if both have labels, and else in order."""
        size, keys = self.P.shape[1], table.labels or table.values.tolist()
        numbered = list(range(len(table)))
        if self.labels is not None:
            rows = self.labels.tolist()
            plain = keys == numbered and not set(keys) <= set(rows)
            if not plain and rows != list(range(size)):
                return by_name(name, dict(zip(keys, table.counts, strict=True)), rows, 0.0)
        if len(table) != size:
            raise InputError(
                f"{name} must have a count for each of P's {size} rows; got {len(table)}"
            )
        if not table.ordered:
            raise InputError(f"{name} has labels in no set order, so P's rows need those labels")
        return table.counts

    def allows(self, theta: float) -> bool:
        return on_grid.find(self.grid, theta) is not None

    def for_new_units(self, kernel: ExponentialFamily | None) -> Mixture:
        return self if kernel is None else Mixture(kernel, self.grid)

    def cell_of(self, x: Array) -> Array:
        return x.astype(np.intp)

    def log_matrix(self, x: Array, argument: Array, grid: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.P[:, self.cell_of(x)][np.searchsorted(self.grid, grid)])

    def __repr__(self) -> str:
        return f"Mixture(matrix of {self.P.shape[1]} rows, {describe_grid(self.grid)})"
