"""Exact first and second derivatives of plain numpy code, by forward propagation.

A `Jet` stands in for a parameter, and numpy hands it each operation. It cannot become a float or an
array, so code that it cannot follow raises a TypeError and never loses a derivative unseen.
"""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from cigopt.util.limits import SECOND_DERIVATIVES
from cigopt.util.validation import Array

ROOT_PI, ROOT_TWO_PI = np.sqrt(np.pi), np.sqrt(2 * np.pi)


@dataclass(frozen=True)
class Rules:
    """Whether second derivatives are carried, and how derivatives are multiplied."""

    second_order: bool
    times: Callable[[Any, Any], Any]


def plain_product(one: Any, other: Any) -> Any:
    """A parameter's own derivative is the float 1, which need not cost a pass over the data."""
    return one if type(other) is float and other == 1 else one * other


def absorbing_product(one: Any, other: Any) -> Any:
    """0 times infinity is 0, as in the slope of  (x / c) ** h  at x = 0."""
    return np.where((one == 0) | (other == 0), 0.0, one * other)


class Jet(NDArrayOperatorsMixin):
    """A value, with the derivatives that are not 0: `first` by j, and `second` by (j, k), j <= k."""

    __slots__ = ("first", "rules", "second", "value")
    __pandas_priority__ = 5000

    def __init__(self, value: Any, first: dict[Any, Any], second: dict[Any, Any], rules: Rules):
        self.value, self.first, self.second, self.rules = value, first, second, rules

    @classmethod
    def seed(cls, alpha: Array, rules: Rules) -> "Jet":
        """The vector of parameters itself."""
        return _Seed(alpha, dict(enumerate(np.eye(alpha.size))), {}, rules)

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.value)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.size(self.value))

    def linear(self, function: Callable[[Any], Any]) -> "Jet":
        """The image under a linear map, which acts on each derivative as on the value."""
        shape = self.shape
        first, second = (
            {key: function(np.broadcast_to(part, shape)) for key, part in parts.items()}
            for parts in (self.first, self.second)
        )
        return Jet(function(self.value), first, second, self.rules)

    def chain(self, value: Any, slope: Any, bend: Callable[[], Any] | None = None) -> "Jet":
        """The image under a function that has this value and these two derivatives here."""
        rules, times = self.rules, self.rules.times
        first = {j: times(slope, part) for j, part in self.first.items()}
        second = {key: times(slope, v) for key, v in self.second.items()} if self.second else {}
        if bend is not None and rules.second_order:
            _require_room(self, self)
            curvature = bend()
            for j, part in self.first.items():
                scaled = times(curvature, part)
                for k, other in self.first.items():
                    if j <= k:
                        _accumulate(second, (j, k), times(scaled, other))
        return Jet(value, first, second, rules)

    def sum(self, *axis: Any, **options: Any) -> "Jet":
        return self.linear(lambda part: np.sum(part, *axis, **options))

    def mean(self, *axis: Any, **options: Any) -> "Jet":
        return self.linear(lambda part: np.mean(part, *axis, **options))

    def __getitem__(self, key: Any) -> "Jet":
        return self.linear(lambda part: part[key])

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator["Jet"]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        raise TypeError("a parameter is tested for being 0")

    def __array__(self, *_: Any, **__: Any) -> Array:
        raise TypeError("an array cannot hold derivatives")

    def __iadd__(self, _: Any) -> Any:
        """Python then binds the name to a new jet, as it would for a number."""
        return NotImplemented

    __isub__ = __imul__ = __itruediv__ = __ipow__ = __iadd__

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if (rule := OPERATIONS.get(ufunc.__name__)) is not None:
            return rule(*map(_operand, inputs))
        if ufunc.__name__ not in UNARY:
            return NotImplemented
        x, (slope, bend) = self.value, UNARY[ufunc.__name__]
        first = slope(x, value := ufunc(x))
        return self.chain(value, first, bend and (lambda: bend(x, value, first)))

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> Any:
        rule = FUNCTIONS.get(function.__name__)
        return NotImplemented if rule is None else rule(*args, **options)


class _Seed(Jet):
    """Each entry depends on one parameter only, which keeps all that follows sparse."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Jet:
        if isinstance(key, int | np.integer):
            return Jet(self.value[key], {int(key) % len(self): 1.0}, {}, self.rules)
        part = super().__getitem__(key)
        part.first = {j: slope for j, slope in part.first.items() if slope.any()}
        return part


def _operand(given: Any) -> Any:
    if type(given) is Jet or isinstance(given, Jet | np.float64):
        return given
    if isinstance(given, float | int):
        return np.float64(given)
    return np.asarray(given).astype(float, casting="safe", copy=False)


def _value(given: Any) -> Any:
    return given.value if isinstance(given, Jet) else _operand(given)


def _require_room(one: Jet, other: Jet) -> None:
    """A product holds a vector for each pair of the parameters in its factors."""
    if (
        len(one.first) * len(other.first) * max(one.value.size, other.value.size)
        > SECOND_DERIVATIVES
    ):
        raise MemoryError


def _accumulate(parts: dict[Any, Any], key: Any, part: Any) -> None:
    parts[key] = parts[key] + part if key in parts else part


def _add(one: Any, other: Any) -> Jet:
    if not isinstance(one, Jet):
        one, other = other, one
    if not isinstance(other, Jet):
        return Jet(one.value + other, one.first, one.second, one.rules)
    return _joined(one.value + other.value, one, other)


def _negative(one: Any) -> Any:
    return one.chain(-one.value, -1.0) if isinstance(one, Jet) else -one


def _joined(value: Any, one: Jet, other: Jet) -> Jet:
    first, second = dict(one.first), dict(one.second)
    for mine, theirs in ((first, other.first), (second, other.second)):
        for key, part in theirs.items():
            _accumulate(mine, key, part)
    return Jet(value, first, second, one.rules)


def _with_cross_terms(total: Jet, one: Jet, other: Jet, mixed: Callable[[], Any]) -> Jet:
    if total.rules.second_order:
        _require_room(one, other)
        times, factor = total.rules.times, mixed()
        for j, left in one.first.items():
            scaled = times(left, factor)
            for k, right in other.first.items():
                term = times(right, scaled)
                _accumulate(total.second, (j, k) if j < k else (k, j), 2 * term if j == k else term)
    return total


def _multiply(one: Any, other: Any) -> Jet:
    if not isinstance(one, Jet):
        one, other = other, one
    if not isinstance(other, Jet):
        return one.chain(one.value * other, other)
    total = _joined(
        one.value * other.value, one.chain(None, other.value), other.chain(None, one.value)
    )
    return _with_cross_terms(total, one, other, lambda: 1.0)


def _divide(top: Any, bottom: Any) -> Jet:
    inverse, value = 1 / _value(bottom), _value(top) / _value(bottom)
    if not isinstance(bottom, Jet):
        return top.chain(value, inverse)
    slope = -value * inverse
    below = bottom.chain(value, slope, lambda: -2 * slope * inverse)
    if not isinstance(top, Jet):
        return below
    total = _joined(value, top.chain(None, inverse), below)
    return _with_cross_terms(total, top, bottom, lambda: -inverse * inverse)


def _power(base: Any, exponent: Any) -> Jet:
    x, h = _value(base), _value(exponent)
    if type(exponent) is np.float64 and exponent == 2:
        return base.chain(x * x, x + x, lambda: 2.0)
    value, times = x**h, (base if isinstance(base, Jet) else exponent).rules.times
    if isinstance(base, Jet):
        lower = x ** (h - 1)
        by_base = base.chain(value, times(h, lower), lambda: times(h * (h - 1), x ** (h - 2)))
        if not isinstance(exponent, Jet):
            return by_base
    slope = times(value, log := np.log(x))
    by_exponent: Jet = exponent.chain(value, slope, lambda: times(slope, log))
    if not isinstance(base, Jet):
        return by_exponent
    total = _joined(value, by_base, by_exponent)
    return _with_cross_terms(total, base, exponent, lambda: times(lower, 1 + h * log))


def _matmul(one: Any, other: Any) -> Jet:
    if isinstance(one, Jet) == isinstance(other, Jet):
        raise TypeError("both factors of a matrix product hold parameters")
    if isinstance(one, Jet):
        return one.linear(lambda part: part @ other)
    return other.linear(lambda part: one @ part)


def _where(condition: Any, one: Any, other: Any) -> Jet:
    """What is not chosen does not count, even if its slope is not finite."""
    rules, condition = (one if isinstance(one, Jet) else other).rules, np.asarray(condition)
    left, right = (
        side if isinstance(side, Jet) else Jet(_operand(side), {}, {}, rules)
        for side in (one, other)
    )
    first, second = (
        {key: np.where(condition, a.get(key, 0.0), b.get(key, 0.0)) for key in a | b}
        for a, b in ((left.first, right.first), (left.second, right.second))
    )
    return Jet(np.where(condition, left.value, right.value), first, second, rules)


def _maximum(one: Any, other: Any) -> Any:
    return _where((_value(one) >= _value(other)) | np.isnan(_value(one)), one, other)


def _minimum(one: Any, other: Any) -> Any:
    return _where((_value(one) <= _value(other)) | np.isnan(_value(one)), one, other)


def _clip(given: Any, low: Any, high: Any) -> Any:
    raised = given if low is None else np.maximum(given, low)
    return raised if high is None else np.minimum(raised, high)


def _times_log(factor: Any, log: Any) -> Any:
    if isinstance(factor, Jet):
        return factor * log
    return _where(factor == 0, 0.0, factor * log)


def _compared(comparison: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda one, other: comparison(_value(one), _value(other))


def _equal(one: Any, other: Any) -> Any:
    # A branch taken at one point only, as in Box and Cox's transform, has the wrong slope there.
    if np.any(equal := _value(one) == _value(other)):
        raise TypeError("a parameter is at a value that the function treats apart")
    return equal


# The first derivative from (x, f), and the second, unless it is 0, from (x, f, f').
UNARY: dict[str, tuple[Any, Any]] = {
    "absolute": (lambda x, f: np.where(x < 0, -1.0, 1.0), None),
    "square": (lambda x, f: 2 * x, lambda x, f, d: 2.0),
    "reciprocal": (lambda x, f: -f * f, lambda x, f, d: -2 * d * f),
    "sqrt": (lambda x, f: 0.5 / f, lambda x, f, d: -0.5 * d / x),
    "exp": (lambda x, f: f, lambda x, f, d: f),
    "expm1": (lambda x, f: np.exp(x), lambda x, f, d: d),
    "exp2": (lambda x, f: f * np.log(2), lambda x, f, d: d * np.log(2)),
    "log": (lambda x, f: 1 / x, lambda x, f, d: -d * d),
    "log2": (lambda x, f: 1 / (x * np.log(2)), lambda x, f, d: -d / x),
    "log10": (lambda x, f: 1 / (x * np.log(10)), lambda x, f, d: -d / x),
    "log1p": (lambda x, f: 1 / (1 + x), lambda x, f, d: -d * d),
    "sin": (lambda x, f: np.cos(x), lambda x, f, d: -f),
    "cos": (lambda x, f: -np.sin(x), lambda x, f, d: -f),
    "tan": (lambda x, f: 1 + f * f, lambda x, f, d: 2 * f * d),
    "arcsin": (lambda x, f: (1 - x * x) ** -0.5, lambda x, f, d: x * d**3),
    "arctan": (lambda x, f: 1 / (1 + x * x), lambda x, f, d: -2 * x * d * d),
    "sinh": (lambda x, f: np.cosh(x), lambda x, f, d: f),
    "cosh": (lambda x, f: np.sinh(x), lambda x, f, d: f),
    "tanh": (lambda x, f: np.cosh(x) ** -2.0, lambda x, f, d: -2 * f * d),
    "arcsinh": (lambda x, f: (1 + x * x) ** -0.5, lambda x, f, d: -x * d**3),
    "expit": (lambda x, f: f * special.expit(-x), lambda x, f, d: d * (1 - 2 * f)),
    "log_expit": (lambda x, f: special.expit(-x), lambda x, f, d: -d * special.expit(x)),
    "logit": (lambda x, f: 1 / (x * (1 - x)), lambda x, f, d: (2 * x - 1) * d * d),
    "erf": (lambda x, f: 2 / ROOT_PI * np.exp(-x * x), lambda x, f, d: -2 * x * d),
    "erfc": (lambda x, f: -2 / ROOT_PI * np.exp(-x * x), lambda x, f, d: -2 * x * d),
    "ndtr": (lambda x, f: np.exp(-x * x / 2) / ROOT_TWO_PI, lambda x, f, d: -x * d),
    "log_ndtr": (lambda x, f: np.exp(-x * x / 2 - f) / ROOT_TWO_PI, lambda x, f, d: -d * (x + d)),
    "gammaln": (lambda x, f: special.psi(x), lambda x, f, d: special.zeta(2, x)),
    "gamma": (lambda x, f: f * special.psi(x), lambda x, f, d: d * d / f + f * special.zeta(2, x)),
}
OPERATIONS: dict[str, Callable[..., Any]] = {
    "add": _add,
    "subtract": lambda one, other: _add(one, _negative(other)),
    "negative": _negative,
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "matmul": _matmul,
    "maximum": _maximum,
    "minimum": _minimum,
    "logaddexp": lambda one, other: np.maximum(one, other) + np.log1p(np.exp(-abs(one - other))),
    "xlogy": lambda x, y: _times_log(x, np.log(y)),
    "xlog1py": lambda x, y: _times_log(x, np.log1p(y)),
    "betaln": lambda a, b: special.gammaln(a) + special.gammaln(b) - special.gammaln(a + b),
    "positive": lambda jet: jet,
    "equal": _equal,
    "not_equal": lambda one, other: ~_equal(one, other),
    "less": _compared(operator.lt),
    "less_equal": _compared(operator.le),
    "greater": _compared(operator.gt),
    "greater_equal": _compared(operator.ge),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "where": _where,
    "clip": _clip,
    "sum": Jet.sum,
    "mean": Jet.mean,
    "dot": lambda one, other: _matmul(_operand(one), _operand(other)),
    "argmax": lambda jet: np.argmax(jet.value),
}
