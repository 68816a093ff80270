"""Values that cannot change once built, so that they are safe to share between threads."""

import inspect
from abc import ABCMeta
from collections.abc import Callable, Iterator, Mapping
from dataclasses import FrozenInstanceError
from functools import cache, cached_property
from typing import Any, Literal, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


def read_only(value: T) -> T:
    """Lock `value` if it is an array, and return it."""
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    return value


class _Ours(np.ndarray):
    """Memory that no user has a way to write to."""


def blank(shape: tuple[int, ...], order: Literal["C", "F"] = "C") -> NDArray[Any]:
    """An array of floats to fill and make `read_only`, which `private` then need not copy."""
    return _Ours(shape, order=order).view(np.ndarray)


def private(array: NDArray[Any]) -> NDArray[Any]:
    """`array` as floats that nobody can change. It is copied only the first time."""
    if is_private(array):
        return array
    is_by_column = array.ndim == 2 and array.strides[0] < array.strides[1]
    copied = blank(array.shape, "F" if is_by_column else "C")
    copied[...] = array
    return read_only(copied)


def constant(value: float, size: int) -> NDArray[Any]:
    """`size` copies of `value`, read-only."""
    array = np.empty(size)
    array.fill(value)
    return read_only(array)


def is_private(value: Any) -> bool:
    """Whether `value` came from `private`."""
    return type(value) is np.ndarray and type(value.base) is _Ours and not value.flags.writeable


def snapshot(value: Any) -> Any:
    """An array, table, list or dictionary as it is now, whatever its owner does to it later."""
    if isinstance(value, (list, tuple)) and value and isinstance(value[0], list | np.ndarray):
        return [snapshot(row) for row in value]
    return value.copy() if hasattr(type(value), "copy") else value


class SealsAfterInit(ABCMeta):
    """The type of a `Frozen` class."""

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        instance = super().__call__(*args, **kwargs)
        instance.__dict__["_sealed"] = True
        return instance

    @property
    def __signature__(cls) -> inspect.Signature:
        """The constructor's, which `__call__` would hide from `help` and from editors."""
        constructor = inspect.getattr_static(cls, "__init__")
        if constructor is object.__init__:
            return inspect.Signature()
        return inspect.Signature(list(inspect.signature(constructor).parameters.values())[1:])


class Frozen(metaclass=SealsAfterInit):
    """A base class whose attributes can be set in `__init__` and never after."""

    def __setattr__(self, name: str, value: object) -> None:
        if "_sealed" in self.__dict__:
            raise FrozenInstanceError(f"{type(self).__name__} is immutable: cannot set {name!r}")
        self.__dict__[name] = value

    def __delattr__(self, name: str) -> None:
        raise FrozenInstanceError(f"{type(self).__name__} is immutable: cannot delete {name!r}")

    def _replace(self, **attributes: object) -> Self:
        """A copy with these attributes swapped in unchecked, and its cached properties cleared."""
        twin, cached = object.__new__(type(self)), _cached_properties(type(self))
        kept = {name: item for name, item in self.__dict__.items() if name not in cached}
        twin.__dict__.update(kept, **attributes)
        return twin


@cache
def _cached_properties(kind: Any) -> frozenset[str]:
    return frozenset(
        name for name in dir(kind) if isinstance(getattr(kind, name, 0), cached_property)
    )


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
