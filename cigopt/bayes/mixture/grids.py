"""Grids for a prior: the default one that data imply, and values and functions on a grid."""

import numpy as np

from cigopt.bayes.mixture.kernels import Kernel
from cigopt.data import grid as on_grid
from cigopt.util.validation import Array

# Spacings, in standard errors: the usual one, and the widest at which a grid stays even.
FINE, COARSE = 0.1, 0.3
FEWEST_POINTS, EVEN_POINTS, MOST_POINTS = 40, 300, 1000
# A gap this many times its neighbour is a hole, filled at the slowest growth that stays small.
HOLE, GROWTHS, MOST_FILLING = 4.5, (1.05, 1.15, 1.5, 3.0), 150


def default_grid(kernel: Kernel, x: Array, argument: Array, most: int = MOST_POINTS) -> Array:
    """Points from below the least of the units' own estimates to above the greatest.

    That range holds the NPMLE's support (Lindsay 1983). On the kernel's stabilised scale the
    points are multiples of a tenth of the standard error of the more precise units, so they
    include 0 and follow a change of units. If that would take too many, as it does with heavy
    tails, points are kept only near the data.
    """
    error = np.broadcast_to(kernel.error(argument), x.shape)
    informative = error < np.inf
    position, error = kernel.locate(x, argument)[informative], error[informative]
    typical = precise_error(error)
    low, high = position.min() - typical, position.max() + typical
    step = FINE * typical
    while (high - low) / step < FEWEST_POINTS:
        step /= 2
    step *= np.ceil((high - low) / step / (min(EVEN_POINTS, most) - 3))
    if step <= 1.001 * COARSE * typical:
        points = step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)
    else:
        points = _near_data(position, error / typical, typical, most)
    return np.unique(kernel.restore(points)) + 0.0


def precise_error(error: Array) -> float:
    """The standard error that a tenth of the informative units beat."""
    finite = error[error < np.inf]
    return float(np.partition(finite, finite.size // 10)[finite.size // 10])


def _near_data(position: Array, error: Array, unit: float, most: int) -> Array:
    """Each unit adds the points near it of a lattice that suits its own standard error.

    The lattices' steps are powers of two, so units of different precision share points.
    """
    steps, share = 2 ** np.floor(np.log2(error)), 1 / 8
    groups = [(step, np.unique(position[steps == step]) / unit) for step in np.unique(steps)]
    while True:
        reach, parts = int(2 / share), []
        for step, members in groups:
            cells = np.unique(np.floor(members / (share * step)))[: most + 1]
            parts.append(share * step * (cells[:, None] + np.arange(-reach, reach + 2)).ravel())
        points = np.unique(np.concatenate(parts))
        if points.size <= most:
            return unit * points
        share *= 2


def graded(kernel: Kernel, grid: Array) -> Array:
    """`grid` with its holes filled, by steps that grow from the steps on either side.

    A point's mass stands for its whole cell, which is true only if cells near data are short.
    """
    points = kernel.stabilise(grid)
    gaps = np.diff(points)
    beside = np.minimum(np.append(np.inf, gaps[:-1]), np.append(gaps[1:], np.inf))
    beside = np.maximum(beside, np.median(gaps))
    holes = np.flatnonzero(gaps > HOLE * beside)
    for growth in GROWTHS:
        offsets = beside[holes, None] * np.cumsum(growth ** np.arange(MOST_FILLING))
        offsets[offsets > 0.47 * gaps[holes, None]] = np.nan
        added = np.append(points[holes, None] + offsets, points[holes + 1, None] - offsets)
        added = added[~np.isnan(added)]
        if added.size <= MOST_FILLING:
            break
    return np.union1d(grid, kernel.restore(added))


def split(kernel: Kernel, grid: Array, cut: Array, parts: int = 4) -> Array:
    """`grid` with each gap that is marked in `cut` divided in `parts`, unless it is all but closed."""
    points = kernel.stabilise(grid)
    gaps = np.diff(points)
    cut = cut & (gaps > 1e-4 * np.median(gaps))
    inner = points[:-1][cut, None] + gaps[cut, None] * np.arange(1, parts) / parts
    return np.union1d(grid, kernel.restore(inner.ravel()))


def jumps(grid: Array, masses: Array) -> Array:
    """Across each gap, the mass that would have to move to level the density."""
    widths = on_grid.cell_widths(grid)
    return np.abs(np.diff(masses / widths)) * np.minimum(widths[1:], widths[:-1])
