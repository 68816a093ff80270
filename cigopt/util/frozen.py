"""Values that cannot change once built, so that they are safe to share between threads."""

import copy
import inspect
from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping
from dataclasses import FrozenInstanceError
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

T = TypeVar("T")


def read_only(value: T) -> T:
    """Lock `value` if it is an array, and return it."""
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    return value


def snapshot(value: Any) -> Any:
    """An array, table, list or dictionary as it is now, whatever its owner does to it later."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], list | np.ndarray):
        return [snapshot(row) for row in value]
    return value.copy() if hasattr(type(value), "copy") else value


class _SealsAfterInit(ABCMeta):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        instance = super().__call__(*args, **kwargs)
        vars(instance)["_sealed"] = True
        return instance

    @property
    def __signature__(cls) -> inspect.Signature:
        """The constructor's, which `__call__` would hide from `help` and from editors."""
        constructor = inspect.getattr_static(cls, "__init__")
        if constructor is object.__init__:
            return inspect.Signature()
        return inspect.Signature(list(inspect.signature(constructor).parameters.values())[1:])


class Frozen(metaclass=_SealsAfterInit):
    """A base class whose attributes can be set in `__init__` and never after."""

    def __setattr__(self, name: str, value: object) -> None:
        if "_sealed" in vars(self):
            raise FrozenInstanceError(f"{type(self).__name__} is immutable: cannot set {name!r}")
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is immutable: cannot delete {name!r}")

    def _replace(self, **attributes: object) -> Self:
        """A copy with these attributes swapped in unchecked, and its cached properties cleared."""
        twin = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                del vars(twin)[name]
        vars(twin).update(attributes)
        return twin


class Lazy:
    """A variable that is built only if a constraint asks for it."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build

    @cached_property
    def expression(self) -> Any:
        return self._build()


class FrozenMap(Mapping[str, T]):
    """A read-only dictionary that, unlike `MappingProxyType`, can be pickled."""

    def __init__(self, items: Mapping[str, T] | None = None) -> None:
        self._items = {name: read_only(item) for name, item in (items or {}).items()}

    def __getitem__(self, name: str) -> T:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)
