"""The means of a curve at some rows, as targets that have the curve's own derivatives."""

from typing import Any

import numpy as np

from cigopt.inference.target import Target
from cigopt.models.derivatives import Function, Method
from cigopt.models.new_rows import NewRows
from cigopt.util.validation import Array


class CurveRows(NewRows):
    """`NewRows` of a function that `method` can differentiate."""

    def __init__(self, method: Method, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.method = method

    def jacobian(self, alpha: Array, errors: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.method(self.function, alpha, False).jacobian

    def target(self, row: int) -> Target:
        return _Row(
            super().target(row).name, self.method, lambda a: self.function(a)[row : row + 1]
        )


class _Row(Target):
    def __init__(self, name: str, method: Method, function: Function) -> None:
        self.name, self.method, self.function = name, method, function

    def __len__(self) -> int:
        return 1

    def value(self, alpha: Array) -> Array:
        return self.function(alpha)

    def jacobian(self, alpha: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.method(self.function, alpha, False).jacobian

    def hessian(self, alpha: Array, weights: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.method(self.function, alpha, True).hessian(weights)
