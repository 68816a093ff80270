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
