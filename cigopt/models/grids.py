"""Grids for a prior: the default one that data imply, and finding a value on a grid."""

import numpy as np

from cigopt.models.kernels import Kernel
from cigopt.validation import Array

# Spacings, in standard errors: the usual one, and the widest at which a grid stays even.
FINE, COARSE = 0.1, 0.3
FEWEST_POINTS, EVEN_POINTS, MOST_POINTS = 40, 300, 1000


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


def find(grid: Array, value: float) -> int | None:
    """The position of `value` on the sorted grid, to within rounding."""
    nearest = int(np.abs(grid - value).argmin())
    gaps = np.diff(grid[max(nearest - 1, 0) : nearest + 2])
    slack = 1e-9 * (gaps.min() if gaps.size else 0) + 4 * np.spacing(abs(value))
    return nearest if abs(grid[nearest] - value) <= slack else None


def including(grid: Array, value: float) -> Array:
    """`grid` with `value` on it."""
    position = find(grid, value)
    return np.union1d(grid if position is None else np.delete(grid, position), [value])


def cell_widths(grid: Array) -> Array:
    """The length of the line that each point stands for."""
    return np.gradient(grid) if grid.size > 1 else np.ones(1)
