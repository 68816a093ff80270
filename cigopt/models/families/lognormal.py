"""Lognormal responses."""

import numpy as np
from numpy.typing import ArrayLike

from cigopt.models.families.location_scale import NormalErrors
from cigopt.util.validation import Array


class LogNormal(NormalErrors):
    """log(y) ~ N(eta, sd^2). With `sd=None` its logarithm is the last parameter, "log scale".

    A fit reports the means,  exp(eta + sd^2 / 2).
    """

    is_logged, ratio, mean_link = True, "time ratio", None  # type: ignore[assignment]

    def __init__(self, sd: ArrayLike | None = None) -> None:
        super().__init__(sd)

    def fitted(self, *eta: Array) -> Array:
        return np.exp(eta[0] + self.scale(eta) ** 2 / 2)

    def variance(self, *eta: Array) -> Array:
        return self.fitted(*eta) ** 2 * np.expm1(self.scale(eta) ** 2)
