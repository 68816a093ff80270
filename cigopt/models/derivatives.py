"""Derivatives of a user's function, by autograd or from the user, and a check of them.

Only reverse mode is used, since much of `autograd.scipy` has no forward rules. This module is
imported on first use.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import make_vjp
from autograd.extend import defvjp, primitive

from cigopt.errors import InputError
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

Function = Callable[[Any], Any]


def evaluate(functions: Sequence[Function], alpha: Any) -> Any:
    """The first function, whose derivatives are the others if there are any."""
    if len(functions) > 1:
        return _supplied(alpha, functions, 0)
    value = functions[0](alpha)
    if isinstance(value, np.ndarray) and value.dtype == object:
        # Plain numpy has split the traced array into numbers, each of which is traced apart.
        if value.size > 200:
            raise TypeError("it calls plain numpy on alpha")
        value = value.tolist()
    if isinstance(value, list | tuple):
        return anp.array(value)
    return value.to_numpy() if hasattr(value, "to_numpy") else value


def _call(alpha: Array, functions: Sequence[Function], order: int) -> Array:
    return np.asarray(functions[order](alpha), dtype=float)


_supplied = primitive(_call)
defvjp(
    _supplied,
    lambda _, alpha, functions, order: (
        lambda g: anp.tensordot(g, _supplied(alpha, functions, order + 1), order + 1)
    ),
)


def derivatives(function: Function, alpha: Any, weights: Any) -> tuple[Array, Array]:
    """The Jacobian, and the Hessian of weights' function, from one trace and p passes over it."""
    pull = _second_pass(function, alpha, weights)
    hessians, columns = zip(*(pull(unit) for unit in np.eye(alpha.size)), strict=True)
    hessian = np.array(hessians)
    return np.column_stack(columns), (hessian + hessian.T) / 2


def second_derivatives(function: Function, alpha: Array, size: int) -> Array:
    """The Hessian of each of the function's `size` values."""
    units, second = np.eye(alpha.size), np.zeros((size, alpha.size, alpha.size))
    for j, unit in enumerate(units):

        def column(weights: Any, unit: Array = unit) -> Any:
            return _second_pass(function, alpha, weights)(unit)[0] + 0 * weights[0]

        pull = make_vjp(column)(np.ones(size))[0]
        for k in range(j + 1):
            second[:, j, k] = second[:, k, j] = pull(units[k])
    return second


def _gradient(function: Function, alpha: Any, weights: Any) -> Any:
    # The terms times 0 stop autograd warning about a function that is linear or constant.
    return make_vjp(lambda a: function(a) + 0 * a[0])(alpha)[0](weights)


def _second_pass(function: Function, alpha: Array, weights: Any) -> Function:
    return make_vjp(_gradient, (1, 2))(function, np.array(alpha), weights)[0]


def verify(function: Function, start: Array, names: Sequence[Hashable], supplied: bool) -> None:
    """Refuse derivatives that disagree with the function's differences near `start`."""
    rng, value = np.random.default_rng(0), function(start)
    weights = rng.uniform(0.5, 1.5, value.size) * rng.choice([-1, 1], value.size)
    jacobian = _traced(function, start, weights, supplied)[0]
    natural = np.abs(value).max() / np.abs(jacobian).max(axis=0)
    natural = np.where(np.isfinite(natural) & (natural > 0), natural, np.abs(start) + (start == 0))
    small = np.where(start != 0, np.minimum(natural, np.abs(start)), natural)
    # At a start such as 0 or 1, a wrong formula can give the right number.
    moves = small * rng.uniform(0.5, 1, start.size) * np.array([[1e-2], [-1e-2], [1e-5], [-1e-5]])
    point = next((p for p in start + moves if np.isfinite(function(p)).all()), start)
    jacobian, hessian = derivatives(function, point, weights)
    if not (np.isfinite(jacobian).all() and np.isfinite(hessian).all()):
        raise InputError(
            "the function's derivatives are not finite near start; look for a root, power or "
            "logarithm of 0, even in a branch of where() that is not taken"
        )

    def gradient(alpha: Array) -> Array:
        return _gradient(function, alpha, weights)

    sizes = np.abs(weights) @ np.abs(jacobian)
    units = np.where(sizes > 0, sizes, 1.0)
    checks = (
        ("jacobian", function, jacobian.T, np.abs(value).max()),
        ("hessian", lambda alpha: gradient(alpha) / units, hessian / units, 10.0),
    )
    for which, differenced, claimed, size in checks:
        for j, name in enumerate(names):
            steps = list(_steps(point, j, small[j], max(natural[j], abs(start[j]))))
            if not _agree(differenced, point, steps, claimed[j], size):
                raise InputError(_disagreement(which, name, supplied))


def _traced(
    function: Function, alpha: Array, weights: Array, supplied: bool
) -> tuple[Array, Array]:
    try:
        return derivatives(function, alpha, weights)
    except Exception as error:
        if supplied:
            raise
        raise InputError(
            f"the function could not be differentiated ({type(error).__name__}: {error}). Write it "
            f"with autograd.numpy, on arrays (use .to_numpy() on pandas columns) and without "
            f"assigning into them; or give jacobian= and hessian="
        ) from error


def _steps(point: Array, j: int, small: float, large: float) -> Iterator[Array]:
    likely = small * np.array([1e-4, 1e-6, 1e-2])
    for length in (*likely, *np.geomspace(1e-2 * large, 1e-8 * small, 12)):
        step = np.zeros(point.size)
        step[j] = (point[j] + length) - point[j]
        yield step


def _agree(function: Function, point: Array, steps: list[Array], slope: Array, size: float) -> bool:
    """Whether some step confirms `slope`, or else none is long enough to contradict it."""
    contradicted = False
    for step in steps:
        change = (function(point + step) - function(point - step)) / 2
        predicted, rounding = step.sum() * slope, 16 * EPS * size
        largest = max(np.abs(change).max(), np.abs(predicted).max())
        if not np.isfinite(change).all():
            continue
        if largest > 1e3 * rounding:
            if np.abs(change - predicted).max() <= 1e-5 * largest + rounding:
                return True
            contradicted = True
        elif not slope.any() and not contradicted and step is steps[2]:
            return True
    return not contradicted


def _disagreement(which: str, name: Hashable, supplied: bool) -> str:
    if supplied:
        return f"{which} disagrees with the function's own differences in the parameter {name!r}"
    order = "first" if which == "jacobian" else "second"
    return (
        f"the automatic {order} derivative in {name!r} disagrees with the function's differences. "
        f"The usual cause is plain numpy (np.array, np.stack, np.where) or a step such as round(); "
        f"use autograd.numpy throughout, or give jacobian= and hessian="
    )
