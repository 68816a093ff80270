"""A memory of the last point at which each of some functions was evaluated."""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

import numpy as np

from cigopt.util.validation import Array

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[[Any, Array], Any])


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


class Remembers:
    """The owner of `remembered` methods. A copy from `Frozen._replace` starts afresh."""

    @cached_property
    def _latest(self) -> Latest:
        return Latest()


def remembered(method: Method) -> Method:
    """A method of one point, which costs nothing when it is asked for the same one again."""
    name = method.__qualname__

    @wraps(method)
    def recall(self: Remembers, alpha: Array) -> Any:
        return self._latest.get(name, alpha, method.__get__(self))

    return cast(Method, recall)
