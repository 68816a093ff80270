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
        order = np.lexsort((argument, x)) if argument.ndim else np.argsort(x)
        x, argument = x[order], np.broadcast_to(argument, x.shape)[order]
        fresh = np.append(True, (x[1:] != x[:-1]) | (argument[1:] != argument[:-1]))
        row = np.empty(x.size, dtype=np.intp)
        row[order] = fresh.cumsum() - 1
        counts = 1.0 * np.bincount(row, weights)
        return cls(x[fresh], argument[fresh], counts, row, values, weights, labels)


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of `rows` that make blocks of a convenient size."""
    step = max(BLOCK // max(width, 1), 64)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
