"""The bases of a formula's shape terms, on whose coefficients each shape is a linear inequality."""

import re
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from cigopt.data.expressions import SHAPES, require_levels
from cigopt.data.frames import is_categorical
from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array

# The order of the differences that each shape holds, and their sign.
ORDERS = dict(zip(SHAPES, [(1, 1), (1, -1), (2, 1), (2, -1), (1, 1), (1, -1)], strict=True))
SIGNS = ("nonnegative", "nonpositive")
DEFAULT_DF = 6
RANGE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:[-\u2013]\s*(\d+(?:\.\d+)?)|(\+))")


@dataclass(frozen=True)
class Request:
    """What a shape's call in a formula evaluates to."""

    values: Any
    shapes: tuple[str, ...] = ()
    is_factor: bool = False
    options: dict[str, Any] = field(default_factory=dict)


def shape_transforms() -> dict[str, Any]:
    """The shapes, and what `C` and `bs` mean inside them."""

    def request(shapes: tuple[str, ...], is_factor: bool, values: Any, **options: Any) -> Request:
        if unknown := options.keys() - {"df", "knots", "degree", "levels"}:
            raise InputError(f"a shape takes df, knots, degree or levels; got {unknown.pop()!r}")
        inner = values if isinstance(values, Request) else Request(values)
        is_factor = is_factor or inner.is_factor or "levels" in options
        options = inner.options | options
        return replace(inner, shapes=shapes + inner.shapes, is_factor=is_factor, options=options)

    def spline(values: Any, df: Any = None, knots: Any = None, degree: int = 3) -> Request:
        df = degree if df is None and knots is None else df
        return request((), False, values, df=df, knots=knots, degree=degree)

    shapes = {shape: partial(request, (shape,), False) for shape in SHAPES}
    return shapes | {"C": partial(request, (), True), "bs": spline}


class Basis(Frozen):
    """A term is a weighted sum of `size` functions, and has its shapes if `rows` @ weights >= 0."""

    size: int

    def __init__(self, request: Request) -> None:
        self.shapes = request.shapes

    def encode(self, name: str, values: Any) -> Any:
        """The factor that formulaic is given for these values."""
        raise NotImplementedError

    def units(self) -> Any:
        """The factor for `size` made-up rows, at each of which one function is 1 and the rest 0."""
        raise NotImplementedError

    def differences(self, order: int) -> Array:
        """Rows that take the weights to what has the sign of this derivative."""
        return np.diff(np.eye(self.size), order, axis=0)

    def rows(self, rising: bool) -> Array:
        """Under a link that is not `rising`, the predictor must fall for the mean to increase."""
        blocks = []
        for shape in self.shapes:
            order, sign = ORDERS[shape]
            flipped = not rising and shape in ("increasing", "decreasing")
            blocks.append((-sign if flipped else sign) * self.differences(order))
        rows = np.vstack(blocks)
        return rows / np.abs(rows).max(axis=1, keepdims=True)


class Line(Basis):
    """One coefficient, whose sign is held."""

    size = 2

    def encode(self, name: str, values: Any) -> Array:
        return check.vector(name, values)

    def units(self) -> Array:
        return np.arange(2.0)


class Steps(Basis):
    """A value for each level of an ordered factor. Levels that are not numbers are equally spaced."""

    def __init__(self, name: str, request: Request) -> None:
        super().__init__(request)
        if unused := request.options.keys() - {"levels"}:
            raise InputError(f"{name} is of a factor, so it takes no {unused.pop()}")
        self.levels = _ordered_levels(name, request.values, request.options.get("levels"))
        self.size, numbers = len(self.levels), np.asarray(self.levels)
        is_scale = numbers.dtype.kind in "iuf" and (np.diff(numbers) > 0).all()
        self.positions = numbers.astype(float) if is_scale else np.arange(float(self.size))

    def encode(self, name: str, values: Any) -> Any:
        import pandas as pd

        require_levels(name, values, self.levels, "was not among those fitted")
        return pd.Series(pd.Categorical(np.asarray(values), self.levels))

    def units(self) -> Any:
        return self.encode("", self.levels)

    def differences(self, order: int) -> Array:
        slopes = super().differences(1) / np.diff(self.positions)[:, None]
        return np.diff(slopes, order - 1, axis=0)


class Spline(Basis):
    """B-splines, continued as straight lines so that the shape holds beyond the data.

    The derivative of a spline is a spline whose weights are divided differences of its own
    (de Boor 2001, X (12)). At the default degree the derivative that a shape holds is piecewise
    linear, so that their signs are necessary as well as sufficient.
    """

    def __init__(self, name: str, request: Request) -> None:
        super().__init__(request)
        df, inner, degree = map(request.options.get, ("df", "knots", "degree"))
        distinct = np.unique(check.vector(name, request.values))
        if df is not None and inner is not None:
            raise InputError(f"{name} takes df or knots, and not both")
        if df is inner is degree is None and distinct.size <= DEFAULT_DF + 1:
            inner, degree = distinct[1:-1], 1  # A free value at each, as for a factor.
        order = max(ORDERS[shape][0] for shape in self.shapes)
        self.degree = degree = check.integer(
            "degree", order + 1 if degree is None else degree, 1, 5
        )
        if inner is None:
            df = check.integer("df", DEFAULT_DF if df is None else df, degree, limits.BASIS_COLUMNS)
            inner = np.quantile(distinct, np.linspace(0, 1, df - degree + 2)[1:-1])
        inner = np.unique(check.vector("knots", inner)) if np.size(inner) else np.zeros(0)
        low, high = distinct[[0, -1]]
        if low == high:
            raise InputError(f"{name} needs at least two distinct values")
        rule = f"lie strictly between the least and greatest values, {low:g} and {high:g}"
        check.require(f"the knots of {name}", inner, (low < inner) & (inner < high), rule)
        self.knots = np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])
        self.size = self.knots.size - degree - 1

    def encode(self, name: str, values: Any) -> Any:
        from scipy.interpolate import BSpline

        x, spline = check.vector(name, values), BSpline(self.knots, np.eye(self.size), self.degree)
        inside = x.clip(self.knots[0], self.knots[-1])
        return self._factor(spline(inside) + (x - inside)[:, None] * spline(inside, 1))

    def units(self) -> Any:
        return self._factor(np.eye(self.size))

    def differences(self, order: int) -> Array:
        spans = self.knots[self.degree + 1 : -1] - self.knots[1 : self.size]
        return np.diff(super().differences(1) / spans[:, None], order - 1, axis=0)

    @staticmethod
    def _factor(columns: Array) -> Any:
        from formulaic import FactorValues

        named = dict(enumerate(columns.T))
        return FactorValues(named, kind="numerical", spans_intercept=True, drop_field=0)


def basis_for(name: str, request: Request) -> Basis:
    """The basis that the first rows set for all later ones."""
    if getattr(request.values, "ndim", None) != 1:
        raise InputError(f"{name} must be of one column, or of C() or bs() of one")
    basis: Basis
    is_factor = request.is_factor or is_categorical(request.values)
    if not set(request.shapes) & set(SIGNS):
        basis = Steps(name, request) if is_factor else Spline(name, request)
    elif is_factor or request.options or len(request.shapes) > 1:
        raise InputError(f"{name} holds the sign of one coefficient, so it takes a numeric column")
    else:
        basis = Line(request)
    if basis.size <= (order := max(ORDERS[shape][0] for shape in request.shapes)):
        raise InputError(f"{name} needs at least {order + 1} distinct values")
    return basis


def _ordered_levels(name: str, values: Any, given: Any) -> list[Any]:
    import pandas as pd

    column = pd.Series(values)
    present = column.astype("category").cat.categories.tolist()
    if given is not None:
        require_levels(name, column, list(given), "is not among levels")
        return [level for level in dict.fromkeys(given) if level in present]
    is_text = any(isinstance(level, str) for level in present)
    is_declared = getattr(column.dtype, "ordered", False) or present != sorted(present, key=str)
    if is_declared or not is_text:
        return present
    if (ranges := _as_ranges(present)) is not None:
        return ranges
    raise InputError(
        f"{name} needs an order for its levels {', '.join(map(repr, present[:6]))}; make the column "
        f"an ordered Categorical, or list them in the formula with levels=[...]"
    )


def _as_ranges(levels: list[Any]) -> list[Any] | None:
    """Labels such as "0-9", "10-19" and "20+" in their order, if that is what they all are."""
    spans, units = [], set()
    for level in levels:
        if (found := RANGE.match(str(level))) is None:
            return None
        spans.append((float(found[1]), np.inf if found[3] else float(found[2]), level))
        units.add(str(level)[found.end() :].strip())
    spans.sort()
    is_apart = all(one[1] <= other[0] for one, other in pairwise(spans))
    return [span[2] for span in spans] if is_apart and len(units - {""}) <= 1 else None
