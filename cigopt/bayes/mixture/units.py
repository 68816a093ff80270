"""A mixture's observations, merged into rows and worked through in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cigopt.util.validation import Array

# Blocks of this many entries stay in the processor's cache.
BLOCK = 2**16


@dataclass(frozen=True)
class Units:
    """Observations, with equal ones merged into rows.

    Attributes:
        x, argument, counts: Each row's value, its kernel's argument, and its frequency.
        row: For each of the user's observations (or each cell of a table), its row.
        values, weights, labels: Those observations as given, their frequencies and their labels.
    """

    x: Array
    argument: Array
    counts: Array
    row: Array
    values: Array
    weights: Array | None
    labels: Any

    @classmethod
    def merge(
        cls, x: Array, argument: Array, values: Array, weights: Array | None, labels: Any
    ) -> "Units":
        first, row = merged(x, argument) if argument.ndim else merged(x)
        argument, counts = np.broadcast_to(argument, x.shape), 1.0 * np.bincount(row, weights)
        return cls(x[first], argument[first], counts, row, values, weights, labels)


def merged(*keys: Array) -> tuple[Array, Array]:
    """The groups of entries with equal keys, in sorted order: one of each, and each entry's group."""
    order = np.lexsort(keys[::-1]) if len(keys) > 1 else np.argsort(keys[0])
    fresh, group = np.arange(order.size) == 0, np.empty(order.size, dtype=np.intp)
    for key in keys:
        key = key[order]
        fresh[1:] |= key[1:] != key[:-1]
    group[order] = fresh.cumsum() - 1
    return order[fresh], group


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows` that make blocks of a convenient size."""
    step = max(BLOCK // max(width, 1), 64)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
