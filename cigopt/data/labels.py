"""Labels decide: whatever arrives with labels is matched by them, or refused."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np

from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, read_only
from cigopt.util.tables import column_names, labels_of
from cigopt.util.validation import Array, Labels

BY_POSITION = "or pass .to_numpy() to match by position"


def column_labels(value: object, count: int, prefix: str) -> tuple[Hashable, ...]:
    """The column names of a table, or `prefix[0]`, `prefix[1]`, ... if it has none."""
    return column_names(value) or tuple(f"{prefix}[{j}]" for j in range(count))


def by_name(
    argument: str,
    value: Any,
    names: Labels | Array,
    fill: float | None = None,
    *,
    infinite: bool = False,
) -> Array:
    """One number for each of `names`, from a mapping or Series by label, or else by position.

    A name that is left out takes `fill`, and is refused if that is None. An index of 0, ..., n - 1
    that does not hold the names holds positions.
    """
    if isinstance(value, Mapping):
        labels, value = list(value), list(value.values())
        if not labels and fill is not None:
            return read_only(np.full(len(names), float(fill)))
    elif (labels := labels_of(value)) is None:
        array = np.atleast_1d(check.numbers(argument, value, infinite=infinite))
        return check.vector(argument, array, len(names), infinite=infinite)
    given = check.vector(argument, value, infinite=infinite)
    result = np.full(len(names), np.nan if fill is None else float(fill))
    result[positions_of(argument, labels, names, complete=fill is None)] = given
    return read_only(result)


def positions_of(argument: str, labels: Any, names: Labels | Array, complete: bool = True) -> Array:
    """Where each of `labels` stands among `names`, all of which they must cover if `complete`."""
    given, wanted = _plain(labels), _plain(names)
    if given == wanted:
        return np.arange(len(wanted))
    position = {name: i for i, name in enumerate(wanted)}
    if strays := [label for label in given if label not in position]:
        # Integers that are partly names may be meant as names, unless pandas supplied them.
        unnamed = hasattr(labels, "step") or len(strays) == len(given)
        if unnamed and hasattr(labels, "nlevels") and _are_positions(given, len(wanted)):
            return np.array(given)
        raise InputError(
            f"{argument} has the label {strays[0]!r}, which is not one of {some(wanted)}; use "
            f"these labels, or give a plain list in their order"
        )
    present = set(given)
    times = Counter(given + wanted if len(present) + len(position) < len(given + wanted) else ())
    if repeated := [label for label in given if times[label] > 2]:
        raise InputError(
            f"{argument} cannot be matched by label to {some(wanted)}, because {repeated[0]!r} "
            f"occurs more than once; give a plain list in their order"
        )
    if complete and (missing := [name for name in wanted if name not in present]):
        raise InputError(
            f"{argument} has no entry for {missing[0]!r}: it has {some(given)}, and needs "
            f"{some(wanted)}"
        )
    return np.array([position[label] for label in given])


def position_of(key: Any, names: Labels) -> Any:
    """An index into the parameters, with any names in it turned into positions."""
    if isinstance(key, list) and any(isinstance(one, str) for one in key):
        return [position_of(one, names) for one in key]
    if isinstance(key, str) or (isinstance(key, tuple) and key in names):
        if (count := list(names).count(key)) != 1:
            which = f"names {count} of the parameters" if count else "is not one of the parameters"
            raise InputError(f"{key!r} {which}, which are {some(names)}")
        return list(names).index(key)
    return key


class Rows(Frozen):
    """The order of the observations, which one argument, the anchor, sets for all the others.

    Attributes:
        name: What the anchor is called.
        index: Its pandas index, or None.
        labels: The first index seen, the anchor's or another argument's, or None.
    """

    def __init__(self, name: str, anchor: object) -> None:
        self.name = self._source = name
        self.index = self.labels = labels_of(anchor)

    def align(self, name: str, value: Any, labels: Any = None) -> tuple[Self, Any]:
        """These rows, having seen the labels of `value`, and `value` in the anchor's order.

        Args:
            name: What `value` is called.
            value: Anything with a row per observation. Without labels it is returned as it is.
            labels: The pandas index of an array from which it was split off.
        """
        own = labels_of(value)
        labels = own if labels is None else labels
        if labels is None:
            return self, value
        if self.labels is None:
            return self._replace(labels=labels, _source=name), value
        if labels.equals(self.labels):
            return self, value
        order = self._order(name, labels)
        return self, read_only(np.asanyarray(value)[order]) if own is None else value.iloc[order]

    def _order(self, name: str, labels: Any) -> Array:
        # As objects, since an IntervalIndex would match the numbers inside it, and dates strings.
        ours, theirs = (one.to_flat_index().astype(object) for one in (self.labels, labels))
        source, advice = self._source, "align them with .reindex() or .loc[]"
        if len(strays := theirs[~theirs.isin(ours)]):
            fault = f"{name} has the label {strays[0]!r}, which {source} lacks"
        elif len(strays := ours[~ours.isin(theirs)]):
            fault = f"{source} has the label {strays[0]!r}, which {name} lacks"
        elif len(repeated := ours[ours.duplicated()].append(theirs[theirs.duplicated()])):
            fault = f"the label {repeated[0]!r} is repeated, so their rows cannot be paired"
            advice = "make the labels unique"
        elif self.index is None:
            fault = f"their orders differ, and {self.name} has no labels to say which it follows"
        else:
            order: Array = theirs.get_indexer(ours)
            return order
        raise InputError(
            f"{source} and {name} have different pandas indexes: {fault}; {advice}, {BY_POSITION}"
        )


def _plain(labels: Any) -> list[Hashable]:
    return labels.tolist() if hasattr(labels, "tolist") else list(labels)


def _are_positions(labels: list[Any], size: int) -> bool:
    return all(type(label) is int for label in labels) and sorted(labels) == list(range(size))


def some(labels: Labels, most: int = 6) -> str:
    """The first few of `labels`, for a message."""
    more = f" and {len(labels) - most:,} more" * (len(labels) > most)
    return ", ".join(map(repr, labels[:most])) + more
