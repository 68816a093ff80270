"""The edge rule, for an estimate that is infinite."""

from typing import Any

from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.curve import Curve

EDGE = "the edge rule (the estimate is on the boundary)"


class Edge(Calibration):
    """exp(-D / 2) is about the chance, under the held fit, of data as extreme as these.

    That is their two-sided mid-p value, and the chi-square law on one more degree of freedom.

    Args:
        scale: What the statistic is divided by, for responses that vary more than the family's do.
    """

    def __init__(self, scale: float = 1.0) -> None:
        self.scale = scale

    def pvalue(self, curve: Curve, value: Any) -> float:
        curve.rules[EDGE] = None
        return float(laws.pvalue(curve.at(value).statistic / self.scale, curve.df + 1))

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        curve.rules[EDGE] = None
        return curve.ends(self.scale * laws.cutoff(level, 2))
