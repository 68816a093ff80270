"""A mixture's marginal: in cells for regions of interest, and at nodes for expectations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cigopt.bayes.mixture.grids import precise_error
from cigopt.bayes.mixture.model import Mixture
from cigopt.bayes.mixture.units import Units
from cigopt.data.counts import Counts
from cigopt.errors import InputError
from cigopt.util.validation import Array

MOST_CELLS = 100
CELLS_PER_ERROR = 5
# More distinct kernels than this are grouped.
MOST_KERNELS = 128


@dataclass(frozen=True)
class Marginal:
    """Counts in cells, and `matrix`, which takes a prior to the cells' probabilities.

    Unbinned data are put in bins between `edges`. Where units differ in their kernels, the cells
    are `pooled` and the probabilities are averages over units.
    """

    data: Counts
    matrix: Array
    edges: Array | None
    pooled: bool

    @classmethod
    def of(cls, mixture: Mixture, units: Units, grid: Array) -> "Marginal":
        if mixture.cells is None:
            if not mixture.has_kernel:
                raise InputError(
                    "P's columns sum to more than 1, so its rows are not the cells of a marginal"
                )
            mixture = mixture._replace(edges=_edges(mixture, units))
        cells = np.asarray(mixture.cells)
        counts = np.bincount(mixture.cell_of(units.x), units.counts, cells.size)
        matrix = np.zeros((cells.size, grid.size))
        for argument, size in zip(*distinct_kernels(mixture, units), strict=True):
            matrix += size / counts.sum() * np.exp(mixture.log_matrix(cells, argument, grid)).T
        # Clearing what is lost in rounding anyway leaves a banded matrix, which solvers like.
        matrix[matrix < 1e-17 * matrix.max(axis=1, keepdims=True)] = 0
        return cls(Counts(counts, cells), matrix, mixture.edges, mixture.is_pooled)


@dataclass(frozen=True)
class Nodes:
    """What the units could have shown: for each distinct kernel (`group`), its outcomes `x`.

    `weights` times the marginal density is the expected number of units at each node. A matrix of
    likelihoods does not say what else could be seen: its own rows and counts stand in, and
    `are_outcomes` is false.
    """

    mixture: Mixture
    grid: Array
    x: Array
    argument: Array
    weights: Array
    group: Array
    are_outcomes: bool = True
    table: Array | None = None

    @classmethod
    def of(cls, mixture: Mixture, units: Units, grid: Array, table: Array | None) -> "Nodes":
        if table is not None:
            cells = np.asarray(mixture.cells)
            weights, group = np.full(cells.size, units.counts.sum()), np.zeros(cells.size, int)
            return cls(mixture, grid, cells, units.argument[group], weights, group, table=table)
        if mixture.cells is None and not mixture.has_kernel:
            group = np.zeros(units.x.size, dtype=int)
            return cls(mixture, grid, units.x, units.argument, units.counts, group, False)
        arguments, sizes = distinct_kernels(mixture, units)
        if mixture.has_kernel:
            informative = mixture.kernel.error(arguments) < np.inf
            arguments, sizes = arguments[informative], sizes[informative]
        x, widths = zip(*(mixture.outcomes(one, grid) for one in arguments), strict=True)
        group = np.repeat(np.arange(sizes.size), [nodes.size for nodes in x])
        weights = sizes[group] * np.concatenate(widths)
        return cls(mixture, grid, np.concatenate(x), arguments[group], weights, group)

    def expectations(self, g: Array, functions: Array, rows: Any) -> tuple[Array, Array]:
        """At these nodes, the posterior means of the columns of `functions`, and the marginal."""
        if self.table is None:
            log = self.mixture.log_matrix(self.x[rows], self.argument[rows], self.grid)
        else:
            log = self.table[:, rows].copy()
        if not self.are_outcomes:  # Each row's likelihood is on a scale of its own.
            log -= np.maximum(log.max(axis=0), -1e300)
        likelihoods = np.exp(log, out=log)
        marginal = g @ likelihoods
        return ((functions.T * g) @ likelihoods / np.where(marginal > 0, marginal, 1)).T, marginal


def distinct_kernels(mixture: Mixture, units: Units) -> tuple[Array, Array]:
    """The kernels' arguments, and how many units have each.

    If there are very many, near neighbours are stood in for by their geometric mean. Half the
    groups' limits are quantiles and half are evenly spaced, so no group is heavy or wide.
    """
    if not mixture.is_pooled:
        return units.argument[:1], units.counts.sum(keepdims=True)
    arguments, position = np.unique(units.argument, return_inverse=True)
    sizes = np.bincount(position, units.counts)
    if arguments.size <= MOST_KERNELS:
        return arguments, sizes
    usual = (arguments > 0) & (arguments < np.inf)
    logs, weights = np.log(arguments[usual]), sizes[usual]
    half = MOST_KERNELS // 2
    by_mass = np.floor(half * (weights.cumsum() - weights) / weights.sum())
    by_width = np.floor(half * (logs - logs[0]) / (logs[-1] - logs[0] or 1.0))
    group = np.unique(by_mass + by_width, return_inverse=True)[1]
    totals = np.bincount(group, weights)
    means = np.exp(np.bincount(group, weights * logs) / totals)
    if (arguments[usual] % 1 == 0).all():
        means = np.round(means)
    return np.append(means, arguments[~usual]), np.append(totals, sizes[~usual])


def _edges(mixture: Mixture, units: Units) -> Array:
    """Points of a lattice about the data, with an empty bin at each end if one is possible."""
    kernel, x = mixture.kernel, units.x[units.counts > 0]
    step: Any = 1.0
    origin = 0.0
    if not kernel.discrete:
        informative = (units.argument < np.inf).any()
        step = precise_error(units.argument) / CELLS_PER_ERROR if informative else 1.0
        if rounding := _rounding(x, units.counts.sum(), step):
            # Edges midway between rounded values give each bin the probability that it really has.
            step, origin = rounding * np.ceil(step / rounding - 0.01), x[0] - rounding / 2
            x = x - origin
    inner = np.unique(np.floor(x / step))
    if inner[-1] - inner[0] < MOST_CELLS - 2:
        inner = np.arange(inner[0], inner[-1] + 2)
    else:
        # Half the edges follow the units, and half the range that heavy tails cover.
        inner, shares = np.union1d(inner, inner + 1), np.linspace(0, 1, MOST_CELLS // 2)
        counts = units.counts[units.counts > 0]
        busy = np.floor(x[np.searchsorted(counts.cumsum() / counts.sum(), shares[:-1])] / step)
        spread = np.linspace(0, inner.size - 1, MOST_CELLS - np.unique(busy).size)
        inner = np.union1d(busy, inner[spread.round().astype(int)])
    least, greatest = kernel.outcome_range(max(units.argument.max(), 1.0))
    inner = step * inner[(inner > least) & (inner <= greatest)]
    first, last = max(inner[0] - step, least), inner[-1] + step
    return origin + np.concatenate([[first], inner, [last]])


def _rounding(x: Array, total: float, step: float) -> float:
    """The spacing that `x` was rounded to, if ties show one that bins of `step` would feel; or 0."""
    gaps = np.diff(np.unique(x))
    if not 10 <= gaps.size < 0.9 * total or gaps.min() < step / 50:
        return 0.0
    multiples = gaps / gaps.min()
    return float(gaps.min()) if np.abs(multiples - multiples.round()).max() < 1e-3 else 0.0
