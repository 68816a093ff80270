"""Weibull responses, in the accelerated failure time form."""

from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cigopt.data.design import Design
from cigopt.models.families.laws import LAWS
from cigopt.models.families.location_scale import LocationScale
from cigopt.util.validation import Array


class Weibull(LocationScale):
    """P(y > t) = exp(-(t / exp(eta))^shape).

    With `shape=None` the last parameter is "log scale", which is  -log(shape),  as in R's survreg.
    A shape of 1 gives exponential responses. A fit reports the means.
    """

    argument, law = "shape", LAWS["cloglog"]
    shape: Any

    def __init__(self, shape: ArrayLike | None = None) -> None:
        super().__init__(shape)

    def scale(self, eta: tuple[Any, ...]) -> Any:
        return super().scale(eta) if self.is_estimated else 1 / self.shape

    def first_guess(self, X: Design, y: Array, weights: Array, offset: Array) -> Array:
        """With a known shape, raised until the hazards sum to 1 a row.

        Newton's method would take a step for each factor of e by which the greatest is too high.
        """
        if self.is_estimated:
            return super().first_guess(X, y, weights, offset)
        misses = np.log(y) - X @ super().first_guess(X, y, weights, offset) - offset
        excess = special.logsumexp(self.shape * misses, b=weights / weights.sum())
        return super().first_guess(X, y, weights, offset - excess / self.shape)

    def error_expression(self, z: Any, side: int) -> Any:
        return None if side < 0 else (1 - side) * z - cp.exp(z)

    def fitted(self, *eta: Array) -> Array:
        return np.exp(eta[0] + special.gammaln(1 + self.scale(eta)))

    def variance(self, *eta: Array) -> Array:
        scale = self.scale(eta)
        excess = special.gammaln(1 + 2 * scale) - 2 * special.gammaln(1 + scale)
        return self.fitted(*eta) ** 2 * np.expm1(excess)
