"""Wald intervals beside calibrated ones."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
from scipy import special

from cigopt.core.result import Result
from cigopt.util.validation import Array

# Two intervals differ when one misses this many times as often as the other...
MISSES_MORE = 1.6
# ...or is this many times as wide.
WIDER = 1.2
# Where the model is known to fail, this much widening is enough.
TOO_NARROW = 1.05


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SideBySide(Result):
    """Two intervals for each of `names`.

    Attributes:
        estimate: The certified estimate: a number, +inf, -inf, or NaN if it is undetermined.
        claimed: The estimate at the centre of the interval from `wald_low` to `wald_high`.
        low: With `high`, the interval to report.
        calibrations: The rule that gave each such interval.
    """

    names: tuple[Hashable, ...]
    confidence_level: float
    estimate: Array
    claimed: Array
    wald_low: Array
    wald_high: Array
    low: Array
    high: Array
    calibrations: tuple[str, ...]

    @property
    def widening(self) -> Array:
        """The width of the interval to report, over the Wald interval's."""
        with np.errstate(all="ignore"):
            return (self.high - self.low) / (self.wald_high - self.wald_low)

    @property
    def wald_level(self) -> Array:
        """The Wald interval's confidence, under the normal law that the other interval implies."""
        z = special.ndtri((1 + self.confidence_level) / 2)
        with np.errstate(all="ignore"):
            ends = 2 * np.array([self.wald_low, self.wald_high]) - self.high - self.low
            below, above = special.ndtr(z * ends / (self.high - self.low))
        return above - below

    @property
    def differs(self) -> Array:
        """Where the interval to report is known, and the Wald interval is no stand-in for it."""
        with np.errstate(all="ignore"):
            size = np.abs(self.estimate)
            # An exact fit or an equality leaves both intervals a point, to within rounding.
            widths = np.fmax(self.high - self.low, self.wald_high - self.wald_low)
            points = widths <= 1e-7 * np.fmax.reduce(size[np.isfinite(size)], initial=0)
        covers = 1 - self.wald_level <= MISSES_MORE * (1 - self.confidence_level)
        alike = covers & (self.widening * WIDER >= 1)
        return ~(alike | points | np.isnan(self.low) | np.isnan(self.high))

    @property
    def overturned(self) -> Array:
        """Where the two intervals differ, and only one of them holds 0."""
        theirs = (self.wald_low <= 0) & (self.wald_high >= 0)
        ours = (self.low <= 0) & (self.high >= 0)
        return self.differs & ~np.isnan(self.wald_low) & (theirs != ours)
