"""A function of one parameter, whose tests and intervals follow from that parameter's curve."""

from collections.abc import Callable
from math import inf, isfinite, isnan, nan

import numpy as np

from cigopt.inference.curve import Curve
from cigopt.util.validation import Array

# Distances from the estimate, in standard errors, among which the function is searched.
REACH = np.concatenate([np.linspace(0, 8, 65), np.geomspace(8.5, 1e12, 200)])


class Transform:
    """target = function(parameter), on a curve's own coordinates. None stands for the identity."""

    def __init__(self, curve: Curve, function: Callable[[float], float] | None = None) -> None:
        self.curve, self.function = curve, function

    def value(self, held: float) -> float:
        """The target at one of the curve's values, or its limit at an infinite one."""
        if self.function is None:
            return self.curve.shown(held)
        return nan if isnan(held) else self.function(self.curve.shown(held))

    def range(self, low: float, high: float) -> tuple[float, float]:
        """The least and greatest target between two of the curve's values."""
        if self.function is None:
            return float(self.value(low)), float(self.value(high))
        probes = self._probes()
        held = np.array([low, *probes[(low < probes) & (probes < high)], high])
        values = np.array([self.value(one) for one in held])
        return -self._greatest(-1, held, values), self._greatest(1, held, values)

    def preimages(self, value: float) -> list[float]:
        """The nearest of the curve's values on each side at which the target is `value`."""
        if self.function is None:
            return [self.curve.held(value)]
        from scipy.optimize import brentq

        held, centre = self._probes(), self.curve.centre
        misses = np.array([self.value(one) for one in held]) - value
        signs, roots = np.sign(misses), []
        for i in np.flatnonzero((signs[:-1] * signs[1:] <= 0) & (misses[:-1] != misses[1:])):
            root = brentq(
                lambda x: self.value(x) - value, *held[i : i + 2], xtol=1e-300, disp=False
            )
            if abs(self.value(root) - value) <= np.abs(misses[i : i + 2]).min():  # Not a pole.
                roots.append(root)
        below, above = [x for x in roots if x < centre], [x for x in roots if x >= centre]
        return below[-1:] + above[:1]

    def _probes(self) -> Array:
        curve = self.curve
        return curve.centre + curve.unit * np.concatenate([-REACH[:0:-1], REACH])

    def _greatest(self, sign: int, held: Array, values: Array) -> float:
        """The greatest of sign * target, which may lie between the probes, or be a pole."""
        from scipy.optimize import minimize_scalar

        heights = np.where(np.isnan(values), -inf, sign * values)
        i = int(heights.argmax())
        if not (0 < i < held.size - 1 and isfinite(held[i - 1] + held[i + 1])):
            return float(heights[i])
        width = held[i + 1] - held[i - 1]
        found = minimize_scalar(
            lambda x: -sign * self.value(held[i] + x * width),
            bounds=((held[i - 1] - held[i]) / width, (held[i + 1] - held[i]) / width),
            method="bounded",
            options={"xatol": 1e-12},
        )
        neighbours = heights[i] - heights[[i - 1, i + 1]].max()
        is_pole = -found.fun - heights[i] > 1e3 * max(neighbours, abs(heights[i]))
        return inf if is_pole else float(max(-found.fun, heights[i]))
