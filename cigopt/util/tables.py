"""What other libraries' tables carry besides their numbers. None of those libraries is imported."""

from collections.abc import Hashable
from typing import Any


def labels_of(value: Any) -> Any:
    """The row labels of a pandas object, or None. A MultiIndex of one level is that level."""
    if not hasattr(value, "iloc"):
        return None
    index = value.index
    return index.get_level_values(0) if index.nlevels == 1 else index


def column_names(value: Any) -> tuple[Hashable, ...] | None:
    """The names in a pandas, polars, pyarrow, patsy or formulaic table or column, or None."""
    if hasattr(value, "iloc"):  # First, because pandas answers any attribute that names a column.
        if value.ndim == 2:
            return tuple(labels_of(value.iloc[:0].T))
        return None if value.name is None else (value.name,)
    for source in (value, getattr(value, "design_info", None), getattr(value, "model_spec", None)):
        if (names := getattr(source, "column_names", None)) is not None:
            return tuple(names)
    if hasattr(value, "columns"):
        return tuple(value.columns)
    return (value.name,) if getattr(value, "name", None) else None


def category_columns(value: Any) -> list[int]:
    """The columns of a table, or the 0 of a lone column, whose type is a set of categories."""
    if hasattr(value, "shape") and hasattr(value, "dtypes"):
        kinds = value.dtypes if len(value.shape) == 2 else [value.dtypes]
    elif hasattr(value, "column_names") and hasattr(value, "schema"):
        kinds = value.schema.types
    else:
        kinds = [getattr(value, "dtype", getattr(value, "type", None))]
    words = ("categor", "enum", "dictionary")
    coded = {kind for kind in set(kinds) if str(kind).lower().startswith(words)}
    return [j for j, kind in enumerate(kinds) if kind in coded] if coded else []


def is_missing(entry: object) -> bool:
    """Whether `entry` is None, NaN, or pandas' NA or NaT."""
    return entry is None or type(entry).__name__ == "NAType" or bool(entry != entry)


def is_tally(value: Any) -> bool:
    """Whether `value` looks like the result of `value_counts()`, which sorts by frequency."""
    return (
        hasattr(value, "iloc")
        and value.ndim == 1
        and value.name in ("count", "proportion")
        and (value.index.name is not None or not hasattr(value.index, "step"))
        and value.is_monotonic_decreasing
    )
