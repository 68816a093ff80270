"""Responses that are categories."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.frozen import read_only
from cigopt.util.tables import category_columns
from cigopt.util.validation import Array

MAX_LEVELS = 200
Levels = tuple[Hashable, ...]


def given_levels(name: str, levels: Sequence[Hashable] | None) -> Levels | None:
    """`levels` as a tuple of distinct labels."""
    if levels is None:
        return None
    if isinstance(levels, str | set | frozenset) or not np.iterable(levels):
        raise InputError(f"{name} must be a list of labels; got {levels!r}")
    listed = tuple(one.item() if isinstance(one, np.generic) else one for one in levels)
    if not all(isinstance(one, Hashable) for one in listed) or len(set(listed)) < len(listed):
        raise InputError(f"{name} must be distinct labels; got {listed!r}")
    return listed


def is_categorical(values: Any) -> bool:
    """Whether a response holds categories or text."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return False
    if category_columns(values):
        return True
    is_column = (
        np.iterable(values) and not isinstance(values, str) and not hasattr(values, "columns")
    )
    return is_column and isinstance(next(iter(values), None), str)


def declared_levels(values: Any) -> Levels:
    """A pandas Categorical's levels, seen or not; none for anything else."""
    return tuple(getattr(getattr(values, "dtype", None), "categories", ()))


def read_levels(name: str, values: Any, levels: Levels | None) -> tuple[Levels, Array, bool]:
    """The levels, each response's position among them, and whether their order was meant.

    Unless they are given, the levels are those seen: in a Categorical's order, or else sorted.
    """
    import pandas as pd

    if np.ndim(values) == 2 and np.shape(values)[1] == 1:
        values = pd.DataFrame(values).iloc[:, 0]
    if np.ndim(values) != 1 or not len(values):
        raise InputError(
            f"{name} must hold one category for each row; got shape {np.shape(values)}"
        )
    coded = pd.Categorical(pd.Series(values)).remove_unused_categories()
    check.require(
        name, np.where(coded.codes < 0, np.nan, 0), coded.codes >= 0, "have none missing", values
    )
    seen = tuple(coded.categories.tolist())
    if levels is None:
        check.within_limit(name, len(seen), MAX_LEVELS, "levels")
        fractions = [one for one in seen if isinstance(one, float) and one % 1]
        if fractions and not category_columns(values):
            raise InputError(
                f"{name} must hold categories or whole numbers; got {fractions[0]!r}. If such "
                f"values are categories, make them a Categorical"
            )
        is_text = any(isinstance(one, str) for one in seen)
        is_chosen = coded.ordered or not is_text or list(seen) != sorted(seen, key=str)
        seen = tuple(int(one) if isinstance(one, float) and not fractions else one for one in seen)
        return seen, read_only(coded.codes.astype(float)), bool(is_chosen)
    if strays := [one for one in seen if one not in levels]:
        raise InputError(f"{name} holds {strays[0]!r}, which is not one of the levels {levels!r}")
    positions = np.array([levels.index(one) for one in seen], dtype=float)
    return levels, read_only(positions[coded.codes]), True


def require_several(name: str, levels: Levels) -> None:
    """Refuse a response that cannot vary."""
    if len(levels) < 2:
        raise InputError(f"{name} must have at least two levels; got only {levels[0]!r}")


def draw_levels(rng: np.random.Generator, probabilities: Array) -> Array:
    """A position for each row of `probabilities`."""
    below = probabilities.cumsum(axis=1)[:, :-1]
    return (rng.random((len(below), 1)) >= below).sum(axis=1).astype(float)
