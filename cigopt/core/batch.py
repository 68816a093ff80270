"""A bootstrap's refits, many at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cigopt.solvers.records import Options
from cigopt.util.validation import Array

Streams = Sequence[np.random.Generator]
# What a bootstrap records of a solution; None for its `estimates()`.
Record = Callable[[Any], Array] | None


@dataclass(frozen=True)
class Batch:
    """A quicker way to the very replicates that would be found one by one.

    Attributes:
        run: Gives a row for each random stream, from the data that the stream alone would give.
            A row that it cannot certify is NaN, and that replicate is then found alone.
        size: How many streams it takes at a time.
        finish: Gives the replicate from a row and its stream, unless the row is the replicate.
    """

    run: Callable[[Streams, Options], Array]
    size: int
    finish: Callable[[Array, np.random.Generator, Options], Any] | None = None
