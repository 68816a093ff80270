"""Derivatives by autograd, or from the user. This module is imported on first use.

Only reverse mode is used, since much of `autograd.scipy` has no forward rules.
"""

from collections.abc import Sequence
from typing import Any

import autograd.numpy as anp
import numpy as np
from autograd import make_vjp
from autograd.extend import defvjp, primitive

from cigopt.models.derivatives import Function, Taylor
from cigopt.util.validation import Array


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


def _pull(_: Any, alpha: Any, functions: Sequence[Function], order: int) -> Function:
    derivative = _supplied(alpha, functions, order + 1)
    return lambda weights: anp.tensordot(weights, derivative, order + 1)


_supplied = primitive(_call)
defvjp(_supplied, _pull)


class Traced(Taylor):
    """Each Hessian takes one trace and p passes over it, so memory does not grow as n p^2."""

    def __init__(self, function: Function, alpha: Array, second_order: bool = True) -> None:
        self.function, self.alpha, self.value = function, np.array(alpha), function(alpha)
        self._columns: Array | None = None

    @property
    def jacobian(self) -> Array:  # type: ignore[override]
        """The passes for any Hessian give it too."""
        if self._columns is None:
            self.hessian(np.ones(self.value.size))
        assert self._columns is not None
        return self._columns

    def gradient(self, weights: Array) -> Array:
        return self._gradient(self.alpha, weights)

    def hessian(self, weights: Array) -> Array:
        pull = self._second_pass(weights)
        rows, columns = zip(*map(pull, np.eye(self.alpha.size)), strict=True)
        self._columns, hessian = np.column_stack(columns), np.array(rows)
        return (hessian + hessian.T) / 2

    def hessians(self) -> Array:
        size, width = self.jacobian.shape
        units, second = np.eye(width), np.zeros((size, width, width))
        for j, unit in enumerate(units):

            def column(weights: Any, unit: Array = unit) -> Any:
                return self._second_pass(weights)(unit)[0] + 0 * weights[0]

            pull = make_vjp(column)(np.ones(size))[0]
            for k in range(j + 1):
                second[:, j, k] = second[:, k, j] = pull(units[k])
        return second

    def _gradient(self, alpha: Any, weights: Any) -> Any:
        # The terms times 0 stop autograd warning about a function that is linear or constant.
        return make_vjp(lambda a: self.function(a) + 0 * a[0])(alpha)[0](weights)

    def _second_pass(self, weights: Any) -> Function:
        return make_vjp(self._gradient, (0, 1))(self.alpha, weights)[0]
