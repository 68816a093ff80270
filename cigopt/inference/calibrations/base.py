"""What a calibration provides."""

from abc import abstractmethod
from typing import Any

from cigopt.inference.curve import Curve
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array


class Calibration(Frozen):
    """A rule for p-values, and the interval of the values that it does not reject."""

    @abstractmethod
    def pvalue(self, curve: Curve, value: Any) -> float:
        """That of the test that the target equals `value`."""

    @abstractmethod
    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        """The least and greatest values whose p-value is at least 1 - level."""

    def span(self, curve: Curve) -> tuple[float, float]:
        """The ends of a profile's default grid."""
        return self.ends(curve, 0.999)

    def sweep(self, curve: Curve, grid: Array) -> Array:
        """The statistics and the p-values at many values, as two rows."""
        return curve.sweep(grid, lambda point: (point.statistic, self.pvalue(curve, point.value))).T

    def describe(self, curve: Curve) -> str:
        """The rule in words, once it has been applied; by default what it put in `curve.rules`."""
        return "; ".join(curve.rules) or type(self).__name__
