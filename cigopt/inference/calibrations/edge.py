"""The edge rule, for an estimate that is infinite."""

from typing import Any

from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.curve import Curve

EDGE = "the edge rule (the estimate is on the boundary)"


class Edge(Calibration):
    """exp(-D / 2) is about the chance, under the held fit, of data as extreme as these.

    That is their two-sided mid-p value, and the chi-square law on two degrees of freedom. Where
    holding the target closes several directions of recession, many data sets are as extreme, and
    each further direction adds a degree of freedom.

    Args:
        df: The degrees of freedom, 2 or more.
        scale: What the statistic is divided by, for responses that vary more than the family's do.
    """

    def __init__(self, df: int, scale: float = 1.0) -> None:
        self.df, self.scale = df, scale

    def pvalue(self, curve: Curve, value: Any) -> float:
        curve.rules[EDGE] = None
        return float(laws.pvalue(curve.at(value).statistic / self.scale, self.df))

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        curve.rules[EDGE] = None
        return curve.ends(self.scale * laws.cutoff(level, self.df))
