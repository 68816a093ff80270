"""Finding values on a sorted grid, and evaluating a user's function over one."""

from typing import Any

import numpy as np

from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.validation import Array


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
