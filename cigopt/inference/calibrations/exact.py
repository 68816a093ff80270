"""The conditional law of the target's sufficient statistic, enumerated."""

from math import inf
from typing import Any

import numpy as np

from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.curve import Curve


class Exact(Calibration):
    """Twice the smaller tail, in which the observed value counts for `share` of its probability."""

    def __init__(self, share: float, name: str) -> None:
        self.share, self.name = share, name

    def pvalue(self, curve: Curve, value: Any) -> float:
        return min(2 * min(self._tail(curve, side, float(value)) for side in (-1, 1)), 1.0)

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        return self._end(curve, -1, (1 - level) / 2), self._end(curve, 1, (1 - level) / 2)

    def describe(self, curve: Curve) -> str:
        return self.name

    def _tail(self, curve: Curve, side: int, value: float) -> float:
        """The tail that falls as the value moves toward `side`."""
        below, at, above = curve.exact_tails(value)
        return (below if side > 0 else above) + self.share * at

    def _end(self, curve: Curve, side: int, tail: float) -> float:
        from scipy.optimize import brentq

        def excess(value: float) -> float:
            return self._tail(curve, side, value) - tail

        steps = min(curve.unit, abs(curve.centre) + 1) * 2.0 ** np.arange(-1, 60)
        outside = next((x for x in curve.centre + side * steps if excess(x) < 0), None)
        if outside is None:
            return curve.end(side, 1.0)  # The data are at their extreme, and so is the estimate.
        inside = next((x for x in outside - side * steps if excess(x) > 0), None)
        return (
            side * inf if inside is None else brentq(excess, inside, outside, xtol=1e-13 * steps[0])
        )
