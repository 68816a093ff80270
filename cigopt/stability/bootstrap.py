"""Where data drawn from the model fall in its region of stability: Efron (5.19)-(5.20)."""

from dataclasses import dataclass
from math import acos, degrees, nan
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from cigopt.core.result import Result, frame
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

    from cigopt.stability.region import Region


def cap_radius(share: float, dimension: int) -> float:
    """The radius in radians of a cap that holds `share` of a sphere's area: Efron (6.30)."""
    half = (check.integer("dimension", dimension, 2) - 1) / 2
    return acos(1 - 2 * special.betaincinv(half, half, check.scalar("share", share, 0, 1)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RegionBootstrap(Result):
    """The `proximity` of each simulated data set to the boundary of `region`.

    Attributes:
        polar_share: The share that lie in the polar cone.
        places: Their coordinates in `region.plane`; None for unbinned observations.
        sampled: Whether only some directions were tried, which can understate a proximity.
    """

    proximity: Array
    polar_share: float
    places: Array | None
    region: "Region"
    sampled: bool = False

    @property
    def outside(self) -> float:
        """The share that lie outside the region."""
        return float(np.mean(self.proximity >= 1))

    @property
    def cap_radius(self) -> float:
        """The radius of a circular cone as large as the polar cone (Remark L), in radians."""
        dimension = self.region.dimension
        return cap_radius(self.polar_share, dimension) if dimension and dimension > 1 else nan

    def describe(self) -> list[str]:
        radius = degrees(self.cap_radius)
        cap = f", as in a cap of {radius:.1f} degrees" if radius > 0 else ""
        scope = [
            "Only the given directions were tried: more may be outside, and fewer in the cone."
        ]
        return [
            f"Of {self.proximity.size} simulated data sets, {100 * self.outside:.3g}% are outside "
            f"the region of stability and {100 * self.polar_share:.3g}% are in its polar cone{cap}.",
            *(scope if self.sampled else []),
        ]

    def to_frame(self) -> "pd.DataFrame":
        shares = {"least": 0, "median": 0.5, "95%": 0.95, "99%": 0.99, "greatest": 1}
        return frame(
            {"proximity": np.quantile(self.proximity, list(shares.values()))}, list(shares)
        )
