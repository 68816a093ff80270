"""-2 log R of empirical likelihood as a curve, and its quick form for one mean."""

from abc import ABC, abstractmethod
from functools import cached_property
from math import inf, sqrt
from typing import Any

import numpy as np

from cigopt.empirical.mean_dual import MeanDual
from cigopt.inference import results as inference
from cigopt.solvers.records import Options
from cigopt.util.validation import Array


class LikelihoodRatio(ABC):
    """One curve, for the length of one test, interval or profile.

    Attributes:
        caveats: What the solves so far have shown to make the chi-square cut-off approximate.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.caveats: dict[str, None] = {}

    @property
    @abstractmethod
    def estimate(self) -> Any:
        """Where the statistic is zero."""

    @abstractmethod
    def statistic(self, value: Any) -> float:
        """-2 log R."""

    @abstractmethod
    def ends(self, cut: float) -> tuple[float, float]:
        """Where the statistic of one number reaches `cut`."""

    def statistics(self, grid: Array) -> Array:
        """-2 log R at each value."""
        return np.array([self.statistic(value) for value in grid])

    def freedom(self, value: Any) -> int:
        """The degrees of freedom of a test."""
        return 1


class MeanRatio(LikelihoodRatio):
    """One mean with no constraint: a search in one multiplier."""

    def __init__(self, dual: MeanDual, options: Options) -> None:
        super().__init__(options)
        self.dual = dual

    @cached_property
    def _moments(self) -> tuple[float, float, float]:
        return self.dual.moments()

    @property
    def estimate(self) -> float:
        return self._moments[0]

    def statistic(self, value: float) -> float:
        return 2 * self.dual.loss_at(value, self.options)[0]

    def statistics(self, grid: Array) -> Array:
        return 2 * self.dual.profile(grid, self.options)

    def ends(self, cut: float) -> tuple[float, float]:
        dual, (estimate, variance, third) = self.dual, self._moments
        guesses, rate = [(estimate + dual.low) / 2, (estimate + dual.high) / 2], 0.0
        if variance:  # The ends to second order, where the multiplier is nearly linear.
            half, rate = sqrt(cut * variance / dual.total), -1 / variance
            skew = max(-half / 2, min(half / 2, cut * third / (3 * dual.total * variance)))
            guesses = [estimate - half + skew, estimate + half + skew]

        def curve(mean: float) -> tuple[float, float]:
            nonlocal rate
            loss, multiplier = dual.loss_at(mean, self.options, rate * (mean - estimate))
            rate = multiplier / (mean - estimate or inf)
            return 2 * loss, -2 * dual.total * multiplier

        low, high = (
            inference.find_end(curve, estimate, guess, limit, cut, self.options)
            if guess != estimate
            else estimate
            for guess, limit in zip(guesses, (dual.low, dual.high), strict=True)
        )
        return low, high
