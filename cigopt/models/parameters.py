"""A user's function of named parameters: their names, start and bounds, and a safe way to call it."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from cigopt.data.labels import by_name, column_labels, positions_of
from cigopt.errors import InputError
from cigopt.solvers.newton.pilot import Pilot
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import Polyhedron
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

Names = tuple[Hashable, ...]
# How `math`, linear algebra and ODE solvers say that a point is outside their domain.
UNDEFINED = (ArithmeticError, ValueError, RuntimeError, IndexError)


def read_start(start: Any) -> tuple[Names | None, Array]:
    """The labels of a start, if it has any, and its values."""
    labels = labels_of(start)
    if isinstance(start, Mapping):
        labels, start = list(start), list(start.values())
    values = check.vector("start", np.atleast_1d(check.numbers("start", start)))
    check.within_limit("start", values.size, limits.CURVED_PARAMETERS, "parameters")
    return None if labels is None else tuple(labels), values


class Signature(Frozen):
    """How a function takes its parameters, after `leading` other arguments.

    An argument with a default is a parameter only if `start` reaches it or names it.
    """

    def __init__(self, argument: str, function: Any, start: Any, leading: int) -> None:
        if not callable(function):
            raise InputError(f"{argument} must be a function; got {type(function).__name__}")
        self.function, (labels, self.start) = function, read_start(start)
        if labels is not None and not all(isinstance(label, str) for label in labels):
            labels = None
        listed = list(inspect.signature(function).parameters.values())
        self.leading, listed = [one.name for one in listed[:leading]], listed[leading:]
        if len(self.leading) < leading:
            raise InputError(f"{argument} must take x, and then the parameters")
        named = [one for one in listed if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        in_order = [one.name for one in named if one.kind != one.KEYWORD_ONLY]
        rest = next((one.name for one in listed if one.kind == one.VAR_POSITIONAL), None)
        required = [one.name for one in named if one.default is one.empty]
        size, takes = self.start.size, f"{argument} takes {', '.join(in_order) or 'no parameters'}"
        if labels is None:
            if size < len(required) or (size > len(in_order) and rest is None):
                raise InputError(
                    f"start has {size} values, but {takes}; each parameter is its own argument"
                )
            extra = column_labels(None, max(size - len(in_order), 0), rest or "")
            self.names: Names = (*in_order[:size], *extra)
            self._keywords: list[Any] = []
            return
        chosen = [one.name for one in named if one.name in labels or one.name in required]
        is_open = len(named) < len(listed)
        self.names = (*chosen, *(label for label in labels if is_open and label not in chosen))
        self.start = by_name("start", start, self.names or in_order)
        count = sum(a == b for a, b in zip(self.names, in_order, strict=False))
        self._keywords = [] if rest and count == len(in_order) else list(self.names[count:])

    def call(self, alpha: Any, *leading: Any) -> Any:
        """The function, with each entry of `alpha` as an argument."""
        if not self._keywords:
            return self.function(*leading, *alpha)
        values, count = list(alpha), len(self.names) - len(self._keywords)
        named = dict(zip(self._keywords, values[count:], strict=True))
        return self.function(*leading, *values[:count], **named)


class Box(Frozen):
    """Bounds on each parameter, given as {name: (low, high)} or, as for curve_fit, (lows, highs)."""

    def __init__(self, bounds: Any, names: Names, start: Array) -> None:
        self.names, sides = names, np.array([[-np.inf], [np.inf]]).repeat(len(names), axis=1)
        if isinstance(bounds, Mapping):
            places = positions_of("bounds", list(bounds), names, complete=False)
            for j, (name, pair) in zip(places, bounds.items(), strict=True):
                for side, bound in enumerate(_pair(f"bounds[{name!r}]", pair, "(low, high)")):
                    sides[side, j] = _side(f"bounds[{name!r}]", bound, side, 1)[0]
        elif bounds is not None:
            forms = "{name: (low, high)}, or (lows, highs) as for curve_fit"
            for side, bound in enumerate(_pair("bounds", bounds, forms)):
                labelled = isinstance(bound, Mapping) or labels_of(bound) is not None
                sides[side] = (
                    by_name("bounds", bound, names, sides[side, 0], infinite=True)
                    if labelled
                    else _side("bounds", bound, side, len(names))
                )
            if len(names) == 2 and isinstance(bounds, list) and np.shape(bounds[0]) == (2,):
                _refuse_two_readings(sides, start)
        self.low, self.high = sides
        self.is_open = bounds is None or not np.isfinite(sides).any()
        for name, low, high, value in zip(names, *sides, start, strict=True):
            if not low < high:
                raise InputError(
                    f"bounds for {name!r} must have low < high; got ({low:g}, {high:g}). To fix "
                    f"it, use .subject_to(lambda v: v.alpha[{name!r}] == ...)"
                )
            if not low <= value <= high:
                raise InputError(
                    f"start for {name!r} is {value:g}, outside its bounds ({low:g}, {high:g})"
                )

    @cached_property
    def halfspaces(self) -> Polyhedron | None:
        """The bounds that are finite."""
        if self.is_open:
            return None
        units, bound = np.eye(self.low.size), np.concatenate([-self.low, self.high])
        return Polyhedron(np.vstack([-units, units])[bound < np.inf], bound[bound < np.inf])

    def admit(self, alpha: Array) -> Array | None:
        """`alpha`, moved inside if a solver's rounding has left it out; None if it is truly out."""
        if self.is_open:
            return alpha
        inside = np.minimum(np.maximum(alpha, self.low), self.high)
        return inside if (np.abs(alpha - inside) <= 1e-12 * np.abs(inside)).all() else None

    def reached(self, alpha: Array, scale: Array) -> list[str]:
        """Which parameters are at a bound, in words."""
        return [
            f"{name} is at its {side} bound, {bound:g}"
            for side, bounds in (("lower", self.low), ("upper", self.high))
            for name, value, bound, unit in zip(self.names, alpha, bounds, scale, strict=True)
            if abs(value - bound) <= 1e-7 * min(unit, abs(bound) or 1.0)
        ]


def first_value(name: str, function: Callable[[Array], Any], start: Array) -> Any:
    """What the function gives at `start`, where it must not fail."""
    try:
        return function(np.array(start))
    except Exception as error:
        raise InputError(f"{name} failed at start: {type(error).__name__}: {error}") from error


class Guarded(Frozen):
    """A user's `function` of alpha with `size` values, which is never called outside `box`."""

    def __init__(self, function: Callable[[Any], Any], box: Box, size: int) -> None:
        self.function, self.box, self.size = function, box, size

    @np.errstate(all="ignore")
    def __call__(self, alpha: Any) -> Any:
        """Its real values, or NaN where it is not defined. What traces it is passed on."""
        if not isinstance(alpha, np.ndarray):
            return self.function(alpha)
        try:
            values = np.asarray(self._inside(alpha))
        except UNDEFINED:
            values = np.zeros(0)
        if values.size != self.size or values.dtype.kind == "c":
            return np.full(self.size, np.nan)
        return values.astype(float).ravel()

    @np.errstate(all="ignore", over="raise")
    def overflows(self, alpha: Array) -> bool:
        """Whether a number in the function is too large at `alpha`."""
        try:
            self._inside(alpha)
        except UNDEFINED as error:
            return isinstance(error, FloatingPointError | OverflowError)
        return False

    def pilot(self, start: Array, *least_squares: Any) -> Pilot:
        """That of a likelihood made from this function."""
        return Pilot(start, self.box.low, self.box.high, self.overflows, *least_squares)

    def _inside(self, alpha: Array) -> Any:
        inside = self.box.admit(alpha)
        return np.nan if inside is None else self.function(inside.copy())


def _pair(name: str, given: Any, form: str) -> tuple[Any, Any]:
    try:
        low, high = given
    except (TypeError, ValueError):
        raise InputError(f"{name} must be {form}; got {given!r}") from None
    return low, high


def _side(name: str, given: Any, side: int, size: int) -> Array:
    """None is no bound."""
    unbounded = np.inf if side else -np.inf
    if isinstance(given, list | tuple):
        given = [unbounded if one is None else one for one in given]
    return check.per_unit(name, unbounded if given is None else given, size, infinite=True)


def _refuse_two_readings(sides: Array, start: Array) -> None:
    """scipy's `minimize` lists a (low, high) for each parameter, and two of those look the same."""
    other = sides.T
    holds = ((other[0] <= start) & (start <= other[1])).all()
    if holds and not np.array_equal(sides, other):
        raise InputError(
            "bounds could be (lows, highs) or a (low, high) for each parameter; give "
            "{name: (low, high)}"
        )
