"""Results in the types of strict JSON, which has no NaN and no infinity."""

from collections.abc import Mapping, Sequence
from math import isfinite, isnan
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def plain(value: Any) -> Any:
    """NaN becomes None, and an infinity "Infinity" or "-Infinity", which most languages can read."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not isfinite(value):
        return None if isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value if value is None or isinstance(value, str | int | float) else str(value)


def distinct(names: Sequence[Any]) -> Sequence[Any]:
    """`names`, each with its position as well if any of them repeat."""
    is_repeated = len(set(names)) < len(names)
    return [f"{name}[{j}]" for j, name in enumerate(names)] if is_repeated else names


def table_by_row(table: "pd.DataFrame") -> dict[str, dict[str, Any]]:
    """Each row's columns, by its `distinct` name."""
    names = distinct([str(name) for name in table.index])
    return dict(zip(names, plain(table.to_dict("records")), strict=True))
