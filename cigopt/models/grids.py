"""Grids for a prior: the default one that data imply, and values and functions on a grid."""

from typing import Any

import numpy as np

from cigopt import validation as check
from cigopt.errors import InputError
from cigopt.models.kernels import Kernel
from cigopt.validation import Array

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
    widths = cell_widths(grid)
    return np.abs(np.diff(masses / widths)) * np.minimum(widths[1:], widths[:-1])


def nearest(grid: Array, values: Array) -> Array:
    """The position on the sorted grid that is closest to each value."""
    above = np.minimum(np.searchsorted(grid, values), grid.size - 1)
    below = np.maximum(above - 1, 0)
    return np.where(values - grid[below] < grid[above] - values, below, above)


def positions(grid: Array, values: Array, size: float = 0.0) -> Array:
    """Where each value is on the sorted grid, or -1. `size` is that of any term they came from."""
    closest = nearest(grid, values)
    slack = 1e-9 * cell_widths(grid)[closest] * (grid.size > 1)
    slack += 4 * np.spacing(np.abs(values) + size)
    return np.where(np.abs(grid[closest] - values) <= slack, closest, -1)


def find(grid: Array, value: float) -> int | None:
    """The position of `value` on the sorted grid, to within rounding."""
    position = int(positions(grid, np.array([value]))[0])
    return None if position < 0 else position


def including(grid: Array, value: float) -> Array:
    """`grid` with `value` on it."""
    position = find(grid, value)
    return np.union1d(grid if position is None else np.delete(grid, position), [value])


def cell_widths(grid: Array) -> Array:
    """The length of the line that each point stands for."""
    return np.gradient(grid) if grid.size > 1 else np.ones(1)


def evaluate(name: str, term: Any, values: Array, strict: bool = True) -> Array:
    """A user's function, vector or constant, at each of `values`.

    Unless `strict`, a result that overflows is kept as the largest number that is allowed.
    """
    if callable(term):
        with np.errstate(all="ignore"):
            try:
                term = term(values.copy())
            except (TypeError, ValueError):  # It may take only one number at a time.
                try:
                    term = [term(value) for value in values]
                except (TypeError, ValueError, ArithmeticError) as error:
                    raise InputError(f"{name} could not be evaluated: {error}") from error
        if not strict:
            term = np.clip(
                np.asarray(term, float), -check.LARGEST_MAGNITUDE, check.LARGEST_MAGNITUDE
            )
    return check.per_unit(name, term, values.size)
