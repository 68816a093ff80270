"""The one place where input is checked. Each function returns a private, read-only copy."""

import reprlib
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from typing import Any, SupportsFloat, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cigopt.errors import InputError
from cigopt.util.frozen import constant, private, read_only
from cigopt.util.tables import category_columns, column_names, is_missing, labels_of

Array: TypeAlias = NDArray[Any]
Labels: TypeAlias = Sequence[Hashable]
T = TypeVar("T")

# Fourth powers of the data must stay finite.
LARGEST_MAGNITUDE = 1e75


def numbers(name: str, value: object, *, infinite: bool = False) -> Array:
    """`value` as a non-empty float array of any shape, finite unless `infinite` is allowed."""
    if _is_ordinary(value):
        return read_only(np.array(value, dtype=float))
    if type(value) is not np.ndarray:
        _refuse_what_conversion_hides(name, value)
    try:
        given = np.asarray(value)
        if value is None or given.dtype.kind not in "biufO":
            raise TypeError("got None" if value is None else f"got entries of type {given.dtype}")
        array = private(_from_objects(given, value) if given.dtype == object else given)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} must hold real numbers, with none missing and rows of equal length: {error}"
        ) from error
    if array.size == 0:
        raise InputError(f"{name} is empty")
    if not np.vdot(flat := array.ravel("K"), flat) < LARGEST_MAGNITUDE**2:  # One pass clears most.
        require(name, array, ~np.isnan(array), "have no missing (NaN) entries", value)
        require(name, array, np.isfinite(array) | infinite, "be finite", value)
        moderate = np.isinf(array) | (np.abs(array) <= LARGEST_MAGNITUDE)
        rule = f"be at most {LARGEST_MAGNITUDE:g} in size (rescale it)"
        require(name, array, moderate, rule, value)
    return array


def _is_ordinary(value: object) -> bool:
    """Whether `value` is one number that needs no further look."""
    return isinstance(value, (float, int)) and abs(value) <= LARGEST_MAGNITUDE


def _refuse_what_conversion_hides(name: str, value: object) -> None:
    """numpy drops masks, turns categories into numbers, and stacks Series by position."""
    parts: Sequence[object] = [value]
    if isinstance(value, list | tuple):
        parts = () if set(map(type, value)) <= {float, int, list, tuple} else value
    elif columns := category_columns(value):
        names = column_names(value)
        raise InputError(
            f"{name} holds categories{f' in column {names[columns[0]]!r}' if names else ''}; code "
            f"them as dummies, with pandas.get_dummies or a formula, or if they are quantities "
            f"convert them to floats"
        )
    if any(map(np.ma.is_masked, parts)):
        raise InputError(f"{name} has masked entries; remove or fill them first")
    indexes = [index for index in map(labels_of, parts) if index is not None]
    if not all(index.equals(indexes[0]) for index in indexes[1:]):
        raise InputError(
            f"{name} lists pandas objects with different indexes; join them with pandas.concat"
        )


def _from_objects(given: Array, source: object) -> Array:
    """Entries of any type as floats. Text is no number, even if it is all digits."""
    if not any(issubclass(kind, str | bytes) for kind in set(map(type, given.flat))):
        with suppress(TypeError):
            return given.astype(float)
    array = np.empty(given.shape)
    for position, entry in np.ndenumerate(given):
        if not (is_missing(entry) or isinstance(entry, SupportsFloat)) or isinstance(entry, str):
            raise TypeError(f"got {reprlib.repr(entry)}{_place(position, source)}")
        array[position] = np.nan if is_missing(entry) else entry
    return array


def require(name: str, array: Array, holds: Array, rule: str, source: object = None) -> None:
    """Raise "`name` must `rule`", showing the first entry of `array` where `holds` is false.

    The entry is named by the labels of `source`, the table that `array` came from, if it has any.
    """
    if np.count_nonzero(holds) == holds.size:
        return
    position = np.unravel_index(np.argmin(holds), holds.shape)
    raise InputError(f"{name} must {rule}; got {_exact(array[position])}{_place(position, source)}")


def _place(position: tuple[Any, ...], source: object) -> str:
    if not position:
        return ""
    rows, columns = labels_of(source), column_names(source)
    if rows is None and columns is None:
        return f" at position {', '.join(map(str, position))}"
    row = int(position[0]) if rows is None else rows[[position[0]]].tolist()[0]
    column = f"column {columns[position[1] if position[1:] else 0]!r}, " if columns else ""
    return f" in {column}row {row!r}"


def _exact(number: float) -> str:
    """Every digit, so that a number just past a limit does not read as the limit."""
    return repr(float(number)).removesuffix(".0")


def non_negative(name: str, array: Array) -> Array:
    """`array`, if no entry is negative."""
    require(name, array, array >= 0, "not be negative")
    return array


def positive(name: str, array: Array) -> Array:
    """`array`, if every entry is positive."""
    require(name, array, array > 0, "be positive")
    return array


def vector(name: str, value: object, size: int | None = None, *, infinite: bool = False) -> Array:
    """`value` as a one-dimensional array. A single column is taken as one."""
    array = numbers(name, value, infinite=infinite)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(f"{name} must be one-dimensional; got shape {array.shape}")
    if size is not None and array.size != size:
        raise InputError(f"{name} must have length {size}; got length {array.size}")
    return array


def matrix(name: str, value: object, rows: int | None = None) -> Array:
    """`value` as a two-dimensional array. A vector is taken as one column."""
    array = numbers(name, value)
    if array.ndim == 1:
        array = array[:, None]
    if array.ndim != 2:
        raise InputError(f"{name} must be two-dimensional; got shape {array.shape}")
    if rows is not None and len(array) != rows:
        raise InputError(f"{name} must have {rows} rows; got shape {array.shape}")
    return array


def per_unit(name: str, value: object, size: int, *, infinite: bool = False) -> Array:
    """A number, or one number for each of `size` units, as an array of that length."""
    array = numbers(name, value, infinite=infinite)
    if array.ndim == 0:
        return constant(float(array), size)
    return vector(name, array, size, infinite=infinite)


def scalar(name: str, value: object, low: float = -np.inf, high: float = np.inf) -> float:
    """`value` as one finite number in the closed range from `low` to `high`."""
    given: Any = value if _is_ordinary(value) else numbers(name, value)
    if isinstance(given, np.ndarray) and given.ndim:
        raise InputError(f"{name} must be a single number; got shape {given.shape}")
    if not low <= (number := float(given)) <= high:
        least, most = _exact(low), _exact(high)
        allowed = f"at least {least}" if high == np.inf else f"between {least} and {most}"
        raise InputError(f"{name} must be {allowed}; got {_exact(number)}")
    return number


def positive_scalar(name: str, value: object) -> float:
    """`value` as one finite number above zero."""
    number = scalar(name, value)
    if number <= 0:
        raise InputError(f"{name} must be positive; got {_exact(number)}")
    return number


def integer(name: str, value: object, low: int = 0, high: float = np.inf) -> int:
    """`value` as one whole number in the closed range from `low` to `high`."""
    number = scalar(name, value, low, high)
    if not number.is_integer():
        raise InputError(f"{name} must be a whole number; got {_exact(number)}")
    return int(number)


def level(name: str, value: object) -> float:
    """`value` as a probability strictly between 0 and 1."""
    number = scalar(name, value)
    if not 0 < number < 1:
        raise InputError(
            f"{name} must be strictly between 0 and 1, such as 0.95; got {_exact(number)}"
        )
    return number


def distribution(name: str, value: ArrayLike) -> Array:
    """`value` as probabilities. A sum that is off by rounding alone is put right."""
    array = non_negative(name, vector(name, value))
    if abs(array.sum() - 1) > 1e-6:
        raise InputError(f"{name} must sum to 1; got a sum of {array.sum():.9g}")
    return read_only(array / array.sum())


def subset(name: str, value: ArrayLike, size: int) -> Array:
    """Positions among `size` cells, or a boolean mask over them, as a mask."""
    listed = sorted(value) if isinstance(value, set | frozenset) else value
    given = numbers(name, listed)
    if np.asarray(listed).dtype == bool:
        return read_only(vector(name, given, size) > 0)
    positions = vector(name, np.atleast_1d(given))
    valid = (positions % 1 == 0) & (positions >= -size) & (positions < size)
    require(name, positions, valid, f"be positions from 0 to {size - 1}")
    return read_only(np.isin(np.arange(size), positions % size))


def one_or_many(value: Any) -> list[Any]:
    """The entries of a collection, or a lone label or number as a list of one."""
    return list(value) if np.iterable(value) and not isinstance(value, str) else [value]


def choice(name: str, value: T, allowed: Collection[T]) -> T:
    """`value`, if it is one of `allowed`."""
    if not isinstance(value, Hashable) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(map(repr, allowed))}; got {value!r}")
    return value


def instance(name: str, value: object, kind: type, example: str) -> None:
    """Raise unless `value` is a `kind`; `example` describes one."""
    if not isinstance(value, kind):
        got = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        raise InputError(f"{name} must be {example}; got {got}")


def within_limit(name: str, size: float, limit: float, unit: str, advice: str = "") -> None:
    """Refuse a size past a stated limit."""
    if size > limit:
        raise InputError(
            f"{name} has {size:,.0f} {unit}; the limit is {limit:,.0f}. {advice}".strip()
        )
