"""A mean written as for scipy's `curve_fit`: f(x, a, b, ...)."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from cigopt.data.labels import Rows, positions_of
from cigopt.errors import InputError
from cigopt.models.curve_rows import CurveRows
from cigopt.models.curved import CurvedFamily
from cigopt.models.derivatives import Differenced, Function, jets_follow, propagate
from cigopt.models.new_rows import NewRows
from cigopt.models.parameters import Box, Guarded, Signature, first_value
from cigopt.util import validation as check
from cigopt.util.frozen import read_only, snapshot
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

# With five times this many responses, the search first fits an even sample of about so many.
SKETCH = 2_000


class CurveFunction(CurvedFamily):
    """Responses whose means are  f(x, a, b, ...).  `nls` describes the arguments."""

    def __init__(
        self, f: Any, x: Any, y: Any, start: Any, bounds: Any, family: Any, precision: Any
    ) -> None:
        self.signature = signature = Signature("f", f, start, leading=1)
        self._adopt(family, "mean", signature.start, Box(bounds, signature.names, signature.start))
        self.x, self.size = _read_x("x", x), check.vector("y", y).size
        self.x_name = getattr(x, "name", None) or signature.leading[0]
        self.rows = Rows("x", self.x).align("y", y)[0]
        if precision is not None:
            given = self.rows.align("precision", precision)[1]
            self.precision = check.positive(
                "precision", check.per_unit("precision", given, self.size)
            )
        with np.errstate(all="ignore"):
            function, value = self._bound_to("x", self.x)
            if value.size not in (1, self.size):
                raise InputError(
                    f"f must return a value for each of the {self.size} entries of y; got shape "
                    f"{value.shape}"
                )
            check.numbers("f(x, *start)", value)
            self.function = self._guarded(function, value, self.size)
            self.sketch = self._thinned(value) if value.size >= 5 * SKETCH else None
            small, kept = self.sketch or (self.function, slice(None))
            is_exact = jets_follow(small, self.start, value.ravel()[kept])
        self.method = propagate if is_exact else Differenced

    def _bound_to(self, name: str, x: Any) -> tuple[Callable[[Any], Any], Array]:
        """The function of alpha, and its value at the start."""
        call, series = self.signature.call, labels_of(x) is not None and np.ndim(x) == 1
        if isinstance(x, np.ndarray):
            with suppress(Exception):
                return partial(_on, call, x), np.asarray(call(self.start, x))
        # f may write to its x, or need all that pandas offers.
        copying = partial(_on_copy, call, x)
        found = first_value(f"f, on {name},", copying, self.start)
        if (labels := labels_of(found)) is not None and labels_of(x) is not None:
            Rows(name, x).align("what f returns", found)
            if not labels.equals(labels_of(x)):
                raise InputError(f"f must return its values in the order of the rows of {name}")
        if series:  # An array is many times faster.
            with suppress(Exception):
                plain = _read_x(name, x.to_numpy())
                if np.array_equal(call(self.start, plain), found):
                    return partial(_on, call, plain), np.asarray(found)
        return copying, np.asarray(found)

    def _guarded(self, function: Function, value: Array, size: int) -> Guarded:
        """One value stands for all the responses."""
        spread = function if value.size == size else partial(_spread, function, size)
        return Guarded(spread, self.box, size)

    def _thinned(self, whole: Array) -> tuple[Guarded, slice] | None:
        kept = slice(None, None, self.size // SKETCH | 1)
        # A function of the whole of x, such as a convolution, has no such sample.
        with suppress(Exception):
            function, value = self._bound_to(
                "x", np.ascontiguousarray(np.asarray(self.x)[..., kept])
            )
            if np.allclose(value, whole[kept], 1e-9, 0):
                return Guarded(function, self.box, value.size), kept
        return None

    def new_rows(self, new: Any, kind: str) -> NewRows:
        if new is None:
            return super().new_rows(new, kind)
        x, family = self._like_x(new), self.family
        with np.errstate(all="ignore"):
            function, value = self._bound_to("new", x)
        size, index = value.size if value.ndim else np.size(x), labels_of(x)
        # What differs between the rows fitted is not known for new ones.
        if self.precision is not None or np.ndim(getattr(family, family.argument)):
            family = None
        mean = self._guarded(function, value, size)
        return CurveRows(self.method, mean, range(size) if index is None else index, family)

    def _like_x(self, new: Any) -> Any:
        """New values in the form that f was written for."""
        columns = getattr(self.x, "columns", None)
        if columns is not None and hasattr(new, "columns"):
            if new.shape[1] == len(columns):  # f may read them by position.
                new = new.iloc[:, np.argsort(positions_of("new", new.columns, columns))]
            return _read_x("new", new)
        if hasattr(new, "columns") and np.ndim(self.x) == 1:
            name = getattr(self.x, "name", None)
            if name not in new.columns and new.shape[1] > 1:
                raise InputError("new must be values of x, or a table with a column of x's name")
            new = new[name] if name in new.columns else new.iloc[:, 0]
        x = _read_x("new", [new] if np.isscalar(new) else new)
        if (
            isinstance(x, np.ndarray)
            and labels_of(self.x) is not None
            and self.x.ndim == x.ndim == 1
        ):
            return type(self.x)(x)
        return x

    def __repr__(self) -> str:
        name = getattr(self.signature.function, "__name__", "f").replace("<lambda>", "f")
        names = ", ".join(map(str, self.names))
        return f"{name}(x, {names}) to {self.size} responses, {self.family!r}"


def _read_x(name: str, x: Any) -> Any:
    """As `curve_fit` has it: a sequence of numbers becomes floats, and all else is left to f."""
    is_sequence = isinstance(x, list | tuple | range | np.ndarray)
    if not (is_sequence or (labels_of(x) is not None and np.ndim(x) == 1)):
        return snapshot(x)
    try:
        array = np.asarray(x)
    except ValueError:  # Parts of different lengths.
        return snapshot(x)
    if array.dtype.kind not in "biuf":
        return snapshot(x)
    numbers = check.numbers(name, x, infinite=True)
    return read_only(numbers) if is_sequence else x.astype(float)


def _on(call: Callable[..., Any], x: Any, alpha: Any) -> Any:
    return call(alpha, x)


def _on_copy(call: Callable[..., Any], x: Any, alpha: Any) -> Any:
    return call(alpha, snapshot(x))


def _spread(function: Callable[[Any], Any], size: int, alpha: Any) -> Any:
    return function(alpha) + np.zeros(size)
