"""A confidence band for the distribution function, as a region of interest."""

import cvxpy as cp
import numpy as np

from cigopt.core.constraints import Variables
from cigopt.core.hints import Hints
from cigopt.data.counts import Counts
from cigopt.terms.shapes import require_order
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen

WRITTEN_OUT = 128


class CDFBand(Frozen):
    """The CDF of `v.pi` lies within sqrt(log(2 / miss) / 2n) of the data's, at every cell.

    By the inequality of Dvoretzky, Kiefer and Wolfowitz, with Massart's (1990) constant, this
    holds the truth with at least the stated probability, at any sample size. Where the cells pool
    units with different kernels, the 2 becomes 2e (Bretagnolle 1981). Over a mixture it gives the
    F-localization of Ignatiadis and Wager (2022).
    """

    def __init__(self, confidence_level: float = 0.95) -> None:
        self.confidence_level = check.level("confidence_level", confidence_level)

    def half_width(self, total: float, pooled: bool = False) -> float:
        """How far the CDF may be from that of `total` observations."""
        constant = 2 * np.e if pooled else 2
        return float(np.sqrt(np.log(constant / (1 - self.confidence_level)) / (2 * total)))

    @property
    def hints(self) -> Hints:
        return Hints(reach=self.reach, reads_cdf=True, describe=self.describe)

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        require_order(v)
        data = v.data
        width = self.half_width(data.total, "pooled" in v and v.pooled)
        empirical = data.frequencies.cumsum()[:-1]
        if not empirical.size:
            return []
        if len(data) <= WRITTEN_OUT:  # Better scaled than running totals, but it grows as cells^2.
            cdf = np.tri(len(data))[:-1] @ v.pi
        else:
            cdf = (v.cdf if "cdf" in v else cp.cumsum(v.pi))[:-1]
        return [cdf >= empirical - width, cdf <= empirical + width]

    def reach(self, data: Counts) -> float:
        """Roughly how far the region extends from the data, in Fisher distance."""
        return self.half_width(data.total) * np.sqrt(len(data))

    def describe(self, data: Counts) -> str:
        """What the region guarantees."""
        return (
            f"a band about the CDF of {data.total:g} independent observations, which holds the "
            f"true CDF with probability at least {self.confidence_level:g}"
        )

    def __repr__(self) -> str:
        return f"CDFBand({self.confidence_level:g})"
