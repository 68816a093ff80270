"""`Counts`, the frequency table."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt import validation as check
from cigopt.errors import InputError
from cigopt.frozen import Frozen, read_only
from cigopt.validation import Array, Labels


class Counts(Frozen):
    """How often each value was seen. A zero count declares a value possible but unseen.

    Values are sorted, and repeated ones are merged. They default to 0, 1, ..., or to the keys of
    a dictionary, or to the index of a pandas Series such as `value_counts()` returns. Keys that
    are not numbers become the `labels` of the cells 0, 1, ...
    """

    counts: Array
    values: Array
    labels: Labels | None
    total: float

    def __init__(self, counts: ArrayLike | Mapping[object, float], values: ArrayLike | None = None):
        keys = check.row_labels(counts)
        check.same_rows("counts", keys, "values", check.row_labels(values))
        if isinstance(counts, Mapping):
            keys, counts = list(counts), list(counts.values())
        seen = check.non_negative("counts", check.vector("counts", counts))
        self.total = float(seen.sum())
        if self.total == 0:
            raise InputError("counts are all zero: there are no observations")
        self.labels = None
        if values is None and keys is not None:
            if np.asarray(keys).dtype.kind in "biuf" and np.ndim(keys) == 1:
                values = keys
            else:
                self.labels = tuple(keys)
        cells = check.vector(
            "values", np.arange(seen.size) if values is None else values, seen.size
        )
        if not (cells[1:] > cells[:-1]).all():
            cells, position = np.unique(cells, return_inverse=True)
            seen = np.bincount(position, seen)
        self.counts, self.values = read_only(seen), read_only(cells)

    @classmethod
    def from_samples(cls, x: ArrayLike, support: ArrayLike | None = None) -> Self:
        """Tabulate the observations `x`. `support` lists every possible value, seen or not."""
        values, counts = np.unique(check.vector("x", x), return_counts=True)
        table = cls(counts, values)
        if support is None:
            return table
        cells = np.unique(check.vector("support", support))
        return cls(table.on(cells, "x", "support"), cells)

    @property
    def frequencies(self) -> Array:
        """The share of the observations in each cell."""
        return self.counts / self.total

    @property
    def mean(self) -> float:
        """The sample mean."""
        centre = self.values[self.counts.argmax()]
        return float(centre + self.frequencies @ (self.values - centre))

    @property
    def variance(self) -> float:
        """The variance of the sample's own distribution (divisor n)."""
        return float(self.frequencies @ self.centred**2)

    @property
    def centred(self) -> Array:
        """The values less their mean, free of the rounding of a mean that is far from zero."""
        shifted = self.values - self.values[self.counts.argmax()]
        return shifted - self.frequencies @ shifted

    @property
    def index(self) -> Labels | Array:
        """What to call each cell in a table: its label, or else its value."""
        if self.labels is not None:
            return self.labels
        whole = (self.values % 1 == 0).all() and np.abs(self.values).max() < 2**53
        return self.values.astype(int) if whole else self.values

    def on(self, cells: Array, name: str = "data", where: str = "the model's values") -> Array:
        """The counts laid over the sorted `cells`, which must hold every value that was seen."""
        seen = self.counts > 0
        values = self.values[seen]
        position = np.searchsorted((cells[1:] + cells[:-1]) / 2, values)
        spacing = np.diff(cells).min(initial=np.abs(cells).max())
        # A grid such as linspace(0, 1, 11) holds 0.3 only to within rounding.
        stray = np.abs(cells[position] - values) > 1e-9 * spacing + 4 * np.spacing(np.abs(values))
        if stray.any():
            raise InputError(
                f"{name} has the value {values[stray][0]:.15g}, which is not in {where}"
            )
        return np.bincount(position, self.counts[seen], cells.size)

    def __len__(self) -> int:
        return self.counts.size

    def __repr__(self) -> str:
        return (
            f"Counts({self.total:g} observations on {len(self)} values "
            f"from {self.values[0]:g} to {self.values[-1]:g})"
        )


def tabulate(data: Counts | ArrayLike) -> Counts:
    """`data` as a table: a plain array holds observations."""
    return data if isinstance(data, Counts) else Counts.from_samples(check.vector("data", data))
