"""A memory of the last point at which each of some functions was evaluated."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from cigopt.util.validation import Array

T = TypeVar("T")


class Latest:
    """A point and its value are stored as one, so threads that share it can only repeat work."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[bytes, Any]] = {}

    def get(self, name: str, point: Array, function: Callable[[Array], T]) -> T:
        """function(point), computed only if `name` was last asked for elsewhere."""
        key, seen = np.asarray(point, dtype=float).tobytes(), self._seen.get(name)
        if seen is None or seen[0] != key:
            seen = self._seen[name] = key, function(point)
        value: T = seen[1]
        return value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Latest, ()
