"""`Counts`, the frequency table."""

import reprlib
from collections import Counter
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.cells import as_numbers, read_cells
from cigopt.data.labels import Rows, by_name, positions_of
from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, read_only
from cigopt.util.tables import column_names, is_tally, labels_of
from cigopt.util.validation import Array, Labels


class Counts(Frozen):
    """How often each value was seen. A zero count declares a value possible but unseen.

    Values are sorted, and repeated ones are merged. They default to 0, 1, ..., or to the keys of
    a dictionary, or to the index of a pandas Series such as `value_counts()` returns. Keys that
    are not numbers become the `labels` of the cells 0, 1, ..., in the order of a Categorical's
    levels if they have one. Words that a tally left in order of frequency or of the alphabet are
    not `ordered`: they can be matched to a model's labels, but have no mean.
    """

    counts: Array
    values: Array
    labels: Labels | None
    total: float
    ordered: bool = True

    def __init__(self, counts: ArrayLike | Mapping[object, float], values: ArrayLike | None = None):
        keys = list(counts) if isinstance(counts, Mapping) else labels_of(counts)
        listed = list(counts.values()) if isinstance(counts, Mapping) else counts
        seen = check.non_negative("counts", check.vector("counts", listed))
        self.total = float(seen.sum())
        if self.total == 0:
            raise InputError("counts are all zero: there are no observations")
        self.labels = None
        if values is not None:
            values = _paired(counts, keys, values)
        elif keys is not None:
            values, self.labels = read_cells("counts", keys)
            if self.labels is not None:
                seen = np.bincount(values.astype(int), seen, len(self.labels))
                values, self.ordered = None, not _is_order_incidental(counts, self.labels)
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
        self.require_order()
        centre = self.values[self.counts.argmax()]
        return float(centre + self.frequencies @ (self.values - centre))

    @property
    def variance(self) -> float:
        """The variance of the sample's own distribution (divisor n)."""
        return float(self.frequencies @ self.centred**2)

    @property
    def centred(self) -> Array:
        """The values less their mean, free of the rounding of a mean that is far from zero."""
        self.require_order()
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
        self.require_order(name)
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

    def over(self, name: str, value: Any) -> Array:
        """A number for each cell. A Series or a dictionary is matched by label, or else by value."""
        keys = list(value) if isinstance(value, Mapping) else labels_of(value)
        if keys is None:
            return check.vector(name, value, len(self))
        if self.labels is None and all(isinstance(key, str) for key in keys):
            numbers = as_numbers(keys)
            keys = keys if numbers is None else numbers
        given = check.vector(name, list(value.values()) if isinstance(value, Mapping) else value)
        return read_only(given[np.argsort(positions_of(name, keys, self.index))])

    def require_order(self, name: str = "data") -> None:
        """Refuse to read as 0, 1, ... labels whose order nobody chose."""
        if not self.ordered:
            raise InputError(
                f"{name} has the labels {reprlib.repr(self.labels)} in the order of a tally, which "
                f"gives them no values; tabulate an ordered Categorical, or pass Counts values= "
                f"as a dictionary from label to number"
            )

    def __len__(self) -> int:
        return self.counts.size

    def __repr__(self) -> str:
        return (
            f"Counts({self.total:g} observations on {len(self)} values "
            f"from {self.values[0]:g} to {self.values[-1]:g})"
        )


def tabulate(data: Counts | ArrayLike) -> Counts:
    """`data` as a table: a plain array holds observations."""
    if isinstance(data, Counts):
        data.require_order()
        return data
    return Counts.from_samples(check.vector("data", observations(data)))


def observations(data: Any) -> Any:
    """`data`, unless it is a frequency table whose counts would be taken for observations."""
    if is_tally(data):
        raise InputError(
            "data looks like the result of value_counts(); wrap it in cg.Counts, or pass "
            ".to_numpy() if its entries are the observations"
        )
    return data


def _paired(counts: Any, keys: Any, values: Any) -> Any:
    """`values` in the order of `counts`."""
    if isinstance(values, Mapping) or (
        isinstance(counts, Mapping) and labels_of(values) is not None
    ):
        return by_name("values", values, range(len(counts)) if keys is None else keys)
    shuffled = is_tally(counts) and labels_of(values) is None and not keys.is_monotonic_increasing
    if shuffled and (np.diff(check.vector("values", values)) > 0).all():
        raise InputError(
            "counts is in order of frequency, but values is in increasing order; use "
            "counts.sort_index(), or give values as a dictionary from label to number"
        )
    return Rows("counts", counts).align("values", values)[1]


def _is_order_incidental(counts: Any, labels: Any) -> bool:
    """Whether these are words as `Counter`, `value_counts`, `groupby` or `crosstab` leaves them."""
    index = labels_of(counts)
    if getattr(index, "ordered", False) or not isinstance(labels[0], str | tuple):
        return False
    if index is None:
        return isinstance(counts, Counter)
    tabulated = any(index.names) or column_names(counts) in (("count",), ("proportion",))
    steps = np.diff(check.vector("counts", counts))
    by_size = not hasattr(index, "categories") and ((steps <= 0).all() or (steps >= 0).all())
    return tabulated and (bool(by_size) or list(labels) == sorted(labels, key=str))


def resample_counts(data: Counts, rng: np.random.Generator, pi: Array | None = None) -> Counts:
    """As many cases as `data` holds, drawn from it or from `pi`, over the same cells."""
    return data._replace(counts=read_only(resample_frequencies("counts", data.counts, rng, pi)))


def resample_frequencies(
    name: str, frequencies: Array, rng: np.random.Generator, pi: Array | None = None
) -> Array:
    """How often each case comes up in a draw with replacement, with chances `pi` if given."""
    check.require(name, frequencies, frequencies % 1 == 0, "be whole numbers to be resampled")
    chances, drawn = frequencies if pi is None else pi, np.zeros(frequencies.size)
    drawn[chances > 0] = rng.multinomial(
        int(frequencies.sum()), chances[chances > 0] / chances.sum()
    )
    return drawn
