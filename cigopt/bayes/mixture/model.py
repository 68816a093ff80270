"""Mixtures: each unit draws theta from a prior on a grid, then x from a kernel. Efron (5.1)-(5.10)."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.bayes.mixture import grids
from cigopt.bayes.mixture.kernels import Kernel, kernel_for
from cigopt.bayes.mixture.units import Units
from cigopt.data import grid as on_grid
from cigopt.data.counts import Counts
from cigopt.data.labels import Rows, positions_of
from cigopt.errors import InputError
from cigopt.models.families.exponential import ExponentialFamily
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, read_only
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

# Quadrature covers this many standard errors about each grid point, at this many nodes to each.
REACH, NODES_PER_ERROR = 8, 4
FEW_COUNTS, EVERY_COUNT_UP_TO = 200, 1_000


class Mixture(Frozen):
    """x_i ~ kernel(theta_i), where the theta_i come from an unknown prior g on `grid`.

    Args:
        kernel: `Normal(sd)`, `Poisson(exposure, truncated)` or `Binomial(trials)`. Its argument
            may differ by unit.
        grid: The values that theta may take. By default they come from the data. Results run
            over them sorted; a vector or matrix that you pass follows your order, or its
            own labels if it has them.
        edges: Bins the data, as for `numpy.histogram`, except that the two end bins are open, so
            that no observation is dropped. `Counts` may then hold one count for each bin.
    """

    grid: Array | None
    edges: Array | None = None
    has_kernel = True
    _grid_labels: Any = None

    def __init__(
        self,
        kernel: ExponentialFamily | Kernel,
        grid: ArrayLike | None = None,
        edges: ArrayLike | None = None,
    ) -> None:
        self.kernel = kernel_for(kernel)
        self.grid = None
        if grid is not None:
            points, (low, high) = check.vector("grid", grid), self.kernel.family.bounds
            within = (points >= low) & (points <= high)
            check.require("grid", points, within, f"lie from {low:g} to {high:g} for {kernel!r}")
            self.grid, self._given = read_only(np.unique(points)), points
            self._grid_labels = labels_of(grid)
            check.within_limit("grid", self.grid.size, limits.GRID_POINTS, "points")
        if edges is not None:
            self.edges = check.vector("edges", edges, infinite=True)
            if self.edges.size < 3 or not (self.edges[1:] > self.edges[:-1]).all():
                raise InputError("edges must be increasing, and make at least two bins")
            if self.kernel.discrete and not np.diff(np.ceil(self.edges[1:-1])).all():
                raise InputError("edges must leave a whole number in every bin of counts")

    @staticmethod
    def from_matrix(P: ArrayLike, grid: ArrayLike | None = None) -> "Mixture":
        """The mixture in which outcome k has probability P[k, j] when theta is grid[j].

        Its data are `Counts` over P's rows. With `data=None`, each row is one unit's likelihood.
        """
        from cigopt.bayes.mixture.matrix import MatrixMixture  # It is a subclass.

        return MatrixMixture(P, grid)

    @property
    def is_pooled(self) -> bool:
        """Whether units differ in their kernels."""
        argument = self.kernel.argument
        return bool(argument.ndim and argument.min() < argument.max())

    @property
    def is_table(self) -> bool:
        """Whether the data are one multinomial table."""
        return self.cells is not None and not self.is_pooled

    @cached_property
    def cells(self) -> Array | None:
        """A value in each of the cells that the data are counted in; None for unbinned data."""
        if self.edges is None:
            return None
        edges, inner = self.edges.copy(), self.edges[1:-1]
        width = 1.0 if inner.size == 1 else np.diff(inner).min()
        edges[[0, -1]] = np.where(np.isinf(edges), inner.mean(), edges)[[0, -1]]
        edges[0], edges[-1] = min(edges[0], inner[0] - width), max(edges[-1], inner[-1] + width)
        if not self.kernel.discrete:
            return (edges[1:] + edges[:-1]) / 2
        edges = np.ceil(edges)
        return np.maximum(np.floor((edges[1:] + edges[:-1] - 1) / 2), np.append(0, edges[1:-1]))

    def on(self, grid: Array) -> Self:
        """This mixture on a sorted grid."""
        return self._replace(grid=grid, _given=grid, _grid_labels=None)

    def fixed_on(self, grid: Array) -> Self:
        """With this `grid` in place of a default one. A given one keeps its order and labels."""
        return self.on(grid) if self.grid is None else self

    def allows(self, theta: float) -> bool:
        """Whether the law of an observation is defined at this `theta`, on the grid or off it."""
        low, high = self.kernel.family.bounds
        return bool(low <= theta <= high)

    def along_grid(self, name: str, rows: Array, labels: Any, add: bool = False) -> Array:
        """`rows` in the grid's sorted order. Repeats may be added up.

        Without `labels` they follow the grid as given. Labels are the grid's own, or its values.
        """
        if self.grid is None:
            raise InputError(f"{name} can be an array only if the mixture is given its grid")
        if len(rows) != self._given.size:
            raise InputError(
                f"{name} must have an entry for each of the {self._given.size} grid points; "
                f"got {len(rows)}"
            )
        if labels is not None:
            rows = rows[np.argsort(self._places(name, labels))]
        _, first, position = np.unique(self._given, return_index=True, return_inverse=True)
        return np.bincount(position, rows) if add else rows[first]

    def evaluate(self, name: str, term: Any, values: Array, strict: bool = True) -> Array:
        """A user's function at these values of theta, or their vector over the grid."""
        if not callable(term) and np.ndim(term):
            term = self.along_grid(name, check.vector(name, term), labels_of(term))
        return on_grid.evaluate(name, term, values, strict)

    def _places(self, name: str, labels: Any) -> Array:
        """Where each label stands in the grid as given."""
        if self._grid_labels is not None and labels.isin(self._grid_labels).all():
            return positions_of(name, labels, self._grid_labels)
        if labels.dtype.kind == "f":  # 0.1 + 0.2 names the point 0.3.
            grid = np.asarray(self.grid)
            found = on_grid.positions(grid, labels.to_numpy())
            labels = np.where(found < 0, labels, grid[found])
        return positions_of(name, labels, self._given)

    def unbinned(self) -> Self:
        """This mixture with no edges."""
        return self if self.edges is None else self._replace(edges=None)

    def for_new_units(self, kernel: ExponentialFamily | None) -> "Mixture":
        """The unbinned mixture for other units, which have this `kernel` or the common one."""
        if kernel is not None:
            return Mixture(kernel, self.grid)
        family = self.kernel.family
        if self.is_pooled:
            raise InputError(
                f"the {family.argument} differs by unit, so new values need their own: pass "
                f"kernel=cg.{type(family).__name__}({family.argument}=...)"
            )
        common = self.kernel.with_argument(np.asarray(self.kernel.argument.flat[0]))
        return self._replace(
            kernel=self.kernel._replace(family=common._replace(index=None)), edges=None
        )

    def units(self, data: Any, name: str = "data") -> Units:
        """Check `data`, bin them if there are edges, and merge equal rows."""
        kernel, argument = self.kernel, self.kernel.argument
        if isinstance(data, Counts):
            if self.is_pooled:
                raise InputError(
                    f"{name} must be one observation for each unit, not Counts, when the kernel's "
                    f"{kernel.family.argument} differs by unit"
                )
            argument, values = np.asarray(argument.flat[0]), self._values_of(data, name)
            weights, labels = data.counts, data.index if values is data.values else values
            if values is data.values:
                kernel.check_outcomes(name, values[weights > 0], argument)
        else:
            values = check.vector(name, [data] if np.isscalar(data) else data)
            rows, argument = Rows(name, data).align(
                kernel.family.argument, argument, kernel.family.index
            )
            weights, labels = None, rows.labels
            if argument.ndim:
                argument = check.vector(
                    kernel.family.argument, argument, values.size, infinite=True
                )
            kernel.check_outcomes(name, values, argument)
        return Units.merge(self.as_seen(values), argument, values, weights, labels)

    def as_seen(self, values: Array) -> Array:
        """Each value, or that of its bin."""
        return values if self.cells is None else self.cells[self.cell_of(values)]

    def _values_of(self, table: Counts, name: str) -> Array:
        """A table with no values of its own, and as many cells as there are bins, counts them."""
        cells, numbers = self.cells, np.arange(len(table))
        numbered = cells is not None and (table.values == numbers).all()
        if cells is None or not numbered or cells.size != len(table):
            if table.labels is not None:
                raise InputError(f"{name} must have numbers as its values; got labels")
            if numbered and not self.kernel.discrete and numbers[-1] > np.asarray(self.edges)[-1]:
                raise InputError(
                    f"{name} must have a count for each of the {np.asarray(cells).size} bins, or "
                    f"values of its own; got {len(table)} counts"
                )
            return table.values
        if (
            self.kernel.discrete
            and table.labels is None
            and (self.cell_of(numbers) != numbers).any()
        ):
            raise InputError(
                f"{name} could count either the values 0 to {len(table) - 1} or the bins; give a "
                f"value from each bin, as in Counts(counts, edges[:-1]), or the raw observations"
            )
        return cells

    def cell_of(self, x: Array) -> Array:
        """The bin of each value."""
        return np.searchsorted(np.asarray(self.edges)[1:-1], x, side="right")

    def bin_of(self, x: Array) -> Array:
        """The two edges of each value's bin."""
        return self._open_edges[self.cell_of(x)[:, None] + np.arange(2)]

    @property
    def _open_edges(self) -> Array:
        return np.concatenate([[-np.inf], np.asarray(self.edges)[1:-1], [np.inf]])

    def grid_for(self, units: Units) -> Array:
        """The given grid, or else the one that these data imply."""
        if self.has_kernel and not (self.kernel.error(units.argument) < np.inf).any():
            raise InputError(f"data say nothing about theta under {self.kernel.family!r}")
        if self.grid is not None:
            return self.grid
        seen = units.counts > 0
        most = min(grids.MOST_POINTS, max(int(0.75 * limits.MIXTURE_ENTRIES / seen.sum()), 100))
        return grids.default_grid(self.kernel, units.x[seen], units.argument[seen], most)

    def log_matrix(self, x: Array, argument: Array, grid: Array) -> Array:
        """log p(x_i | theta_j), with a row for each grid point."""
        if self.edges is None:
            return self.kernel.log_density(x, argument, grid[:, None])
        if x is self.cells and not np.ndim(argument):
            return self.kernel.log_between(self._open_edges, argument, grid[:, None])
        pairs = self.bin_of(x)
        return self.kernel.log_between(pairs, np.reshape(argument, (-1, 1)), grid[:, None, None])[
            ..., 0
        ]

    def outcomes(self, argument: float, grid: Array) -> tuple[Array, Array]:
        """Nodes and weights with which to sum over all that one unit could show."""
        if self.cells is not None:
            return self.cells, np.ones(self.cells.size)
        kernel = self.kernel
        least, greatest = kernel.outcome_range(argument)
        if greatest <= FEW_COUNTS:
            return np.arange(least, greatest + 1.0), np.ones(int(greatest - least) + 1)
        step, span = kernel.error(argument) / NODES_PER_ERROR, REACH * NODES_PER_ERROR
        centres = np.unique(np.round(kernel.stabilise(grid) / step))
        nodes = np.unique(centres[:, None] + np.arange(-span, span + 1))
        x = kernel.gain(argument) * kernel.restore(step * nodes)
        if not kernel.discrete:
            return x, np.full(x.size, step)
        x = np.unique(np.clip(np.round(x), least, greatest))
        if x[-1] - x[0] <= EVERY_COUNT_UP_TO:
            x = np.arange(x[0], x[-1] + 1)
        return x, on_grid.cell_widths(x)

    def __repr__(self) -> str:
        bins = "" if self.edges is None else f", {self.edges.size - 1} bins"
        grid = "default grid" if self.grid is None else describe_grid(self.grid)
        return f"Mixture({self.kernel.family!r}, {grid}{bins})"


def describe_grid(grid: Array) -> str:
    """A grid in a few words."""
    return f"{grid.size} grid points from {grid[0]:.6g} to {grid[-1]:.6g}"
