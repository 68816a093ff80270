"""The keys of a frequency table, read as numbers or as named levels."""

import re
from collections.abc import Hashable
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.tables import is_missing
from cigopt.util.validation import Array

NUMERAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")


def read_cells(name: str, keys: Any) -> tuple[Array, tuple[Hashable, ...] | None]:
    """A value for each key, and the levels that the values 0, 1, ... stand for, if they do.

    Numbers are values, however they are stored. The levels of a Categorical keep its order,
    intervals and dates are sorted, and words stay in the order given.
    """
    numbers = as_numbers(keys)
    if numbers is not None and (numbers == numbers).all():
        return check.vector(f"the labels of {name}", numbers), None
    listed = _listed(keys)
    if any(is_missing(part) for key in listed for part in (key if type(key) is tuple else [key])):
        raise InputError(f"{name} has a missing (NaN) label; drop that entry, or give it a value")
    levels = list(getattr(keys, "categories", dict.fromkeys(listed)))
    if not getattr(keys, "ordered", False) and any(map(_is_number, levels)):
        word = next(level for level in levels if not _is_number(level))
        raise InputError(
            f"{name} has the label {word!r} among labels that are numbers; replace it by a number, "
            f"pass values=, or make the labels an ordered Categorical to number them 0, 1, ..."
        )
    if not hasattr(keys, "categories") and all(map(_has_order, levels)):
        with suppress(TypeError):
            levels = sorted(levels)
    position = {level: i for i, level in enumerate(levels)}
    return np.array([position[key] for key in listed], dtype=float), tuple(levels)


def as_numbers(keys: Any) -> Array | None:
    """The keys as numbers, if all of them are numbers or numerals."""
    if getattr(getattr(keys, "dtype", None), "kind", "O") in "biuf" and not keys.hasnans:
        return np.asarray(keys, dtype=float)
    listed = _listed(keys)
    if all(map(_is_number, [*listed, *getattr(keys, "categories", ())])):
        return np.array([float(key) if isinstance(key, str) else key for key in listed])
    return None


def _listed(keys: Any) -> list[Any]:
    return [key[0] if type(key) is tuple and len(key) == 1 else key for key in keys]


def _is_number(key: object) -> bool:
    if isinstance(key, str):
        return NUMERAL.fullmatch(key) is not None
    return isinstance(key, Real | Decimal | np.bool_)


def _has_order(level: object) -> bool:
    return not isinstance(level, str | tuple | frozenset)
