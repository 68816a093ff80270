"""Any table of named columns, as a pandas frame of plain types."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.data.labels import Rows, some
from cigopt.errors import InputError
from cigopt.util.tables import labels_of

if TYPE_CHECKING:
    import pandas as pd


def as_frame(name: str, data: Any) -> "pd.DataFrame":
    """A pandas table as it is; or a copy of a polars or pyarrow one, a record array or a dictionary."""
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return _from_columns(name, data)
    if hasattr(data, "get_columns"):  # polars' own conversion needs pyarrow.
        return pd.DataFrame({column.name: _from_polars(column) for column in data.get_columns()})
    if hasattr(data, "to_pandas") and hasattr(data, "column_names"):
        return data.to_pandas()
    if isinstance(data, np.ndarray) and data.dtype.names:
        return pd.DataFrame(data, copy=True)
    raise InputError(
        f"{name} must be a pandas, polars or pyarrow table, or a dictionary of columns; "
        f"got {type(data).__name__}"
    )


def _from_columns(name: str, columns: Mapping[Hashable, Any]) -> "pd.DataFrame":
    import pandas as pd

    rows, aligned = None, {}
    for label, column in columns.items():
        if labels_of(column) is not None:
            rows = rows or Rows(f"column {label!r}", column)
            column = rows.align(f"column {label!r}", column)[1].array
        aligned[label] = column
    index = (
        [0] if all(np.isscalar(column) or column is None for column in aligned.values()) else None
    )
    try:
        return pd.DataFrame(aligned, index if rows is None else rows.index, copy=True)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must hold columns of one length: {error}") from error


def _from_polars(column: Any) -> Any:
    import pandas as pd

    if str(column.dtype).startswith("Enum"):
        return pd.Categorical(column.to_numpy(), column.dtype.categories.to_list(), ordered=True)
    return column.to_numpy()


def select(name: str, table: "pd.DataFrame", columns: Iterable[str]) -> "pd.DataFrame":
    """These columns, each of which must be there once."""
    return table[require_columns(name, table.columns.tolist(), columns)]


def require_columns(name: str, labels: list[Any], columns: Iterable[str]) -> list[str]:
    """`columns` without repeats, if each is among `labels` once."""
    columns, counts = list(dict.fromkeys(columns)), Counter(labels)
    for column in columns:
        if (count := counts[column]) > 1:
            raise InputError(f"{name} has {count} columns named {column!r}")
        if not count:
            known = {str(label).lower(): str(label) for label in labels}
            close = [known[one] for one in get_close_matches(column.lower(), known, 1)]
            advice = (
                f"did you mean {close[0]!r}?" if close else f"it has {some(labels, 12) or 'none'}"
            )
            raise InputError(f"{name} has no column {column!r}; {advice}")
    return columns


def is_ready(column: "pd.Series") -> bool:
    """Whether it is `plain` numbers already, with none missing."""
    dtype = column.dtype
    return bool(dtype == np.int64 or (dtype == np.float64 and not np.isnan(column.values).any()))


def plain(column: "pd.Series") -> "pd.Series":
    """A column with nothing missing as 64-bit numbers, booleans, text or the categories in use."""
    import pandas as pd

    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.dtype.categories  # pandas would sort the rows to find those in use.
        is_used = np.bincount(column.array.codes, minlength=len(levels)) > 0
        return column if is_used.all() else column.cat.set_categories(levels[is_used])
    if column.dtype.kind not in "biufmM":
        column = column.astype(object)
        if pd.api.types.infer_dtype(column) in ("decimal", "mixed-integer-float"):
            return column.astype(float)
        if pd.api.types.infer_dtype(column) != "string":
            column = column.infer_objects()
    # Narrow integers would overflow in a term such as I(x**2).
    wide = {"b": bool, "i": np.int64, "u": np.int64, "f": float}.get(column.dtype.kind)
    return column if wide is None else column.astype(wide)


def in_plain_types(table: "pd.DataFrame") -> "pd.DataFrame":
    """`table` with every column `plain`."""
    import pandas as pd

    return pd.DataFrame({name: plain(column) for name, column in table.items()}, table.index)


def is_categorical(column: Any) -> bool:
    """Whether a column that is `plain` holds labels."""
    return bool(column.dtype.kind in "OUST")


def typical(column: "pd.Series") -> Any:
    """The commonest label, or the lower median, which is a value that occurs."""
    if is_categorical(column):
        return column.mode().tolist()[0]
    return column.sort_values().iloc[[(len(column) - 1) // 2]].tolist()[0]


def codes_of(name: str, values: Any) -> Any:
    """Labels of any kind as 0, 1, ..., in order of appearance."""
    import pandas as pd

    codes = pd.factorize(pd.Series(values))[0]
    if (codes < 0).any():
        raise InputError(f"{name} is missing in {np.count_nonzero(codes < 0)} of the rows in use")
    return codes
