"""The cut-offs of the ladder's upper rungs."""

from math import inf
from typing import Any

import numpy as np

from cigopt.empirical.mean_dual import resampled_statistics
from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.curve import Curve
from cigopt.inference.resampling import Replicates
from cigopt.solvers.records import Options
from cigopt.util.frozen import FrozenMap
from cigopt.util.validation import Array

# Up to this many observations, empirical likelihood's cut-off comes from a bootstrap.
SMALL_SAMPLE = 1_000
# Enough resamples to leave this many beyond the cut-off, within these bounds.
IN_THE_TAIL, FEWEST, MOST = 50, 1_000, 20_000


class Inflated(Calibration):
    """The fit's own likelihood ratio over a `factor` that was estimated on `df` degrees of freedom.

    The ratio is that of the constrained problem, so every constraint still holds.
    """

    def __init__(self, factor: float, df: float, source: str) -> None:
        self.factor, self.df, self.source = factor, df, source

    def pvalue(self, curve: Curve, value: Any) -> float:
        return float(laws.pvalue(curve.at(value).statistic / self.factor, 1, self.df))

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        return curve.ends(self.factor * laws.cutoff(level, 1, self.df))

    def describe(self, curve: Curve) -> str:
        return f"{laws.law_name(1, self.df)} times {self.factor:.4g}, {self.source}"


class Resampled(Calibration):
    """The heaviest of three laws: chi-square, the ratio's in resamples, and its signed root's.

    Skewed data put nearly all the misses of one cut-off on one side. The signed root allows that
    side only half of them.
    """

    def __init__(self, signed: Array) -> None:
        self.drawn = Replicates(np.abs(signed), FrozenMap())
        self.sides = {
            side: Replicates(np.maximum(side * signed, 0), FrozenMap()) for side in (-1, 1)
        }

    def pvalue(self, curve: Curve, value: Any) -> float:
        statistic = curve.at(value).statistic
        own = self.sides[1 if value > curve.centre else -1].pvalue(statistic)
        return max(float(laws.pvalue(statistic)), self.drawn.pvalue(statistic), min(2 * own, 1.0))

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        def end(side: int) -> float:
            own = self.sides[side].cutoff((1 + level) / 2)
            cut = max(laws.cutoff(level), self.drawn.cutoff(level), own)
            return curve.end(side, cut) if cut < inf else side * inf

        return end(-1), end(1)

    def describe(self, curve: Curve) -> str:
        return "; ".join([self.drawn.calibration, *curve.caveats])


def model_free(
    influence: Array, counts: Array, level: float, seed: int, options: Options, factor: float = 1.0
) -> Resampled | None:
    """For an estimate that is the mean of these `influence` values, exactly or to first order.

    `factor` allows for the other parameters, which the values take as known. None where the sample
    is large, or cannot be resampled.
    """
    if counts.sum() > SMALL_SAMPLE or (counts % 1).any() or 1 - level < 2 / MOST:
        return None
    count = int(np.clip(round(IN_THE_TAIL / (1 - level)), FEWEST, MOST)) - 1
    rng = np.random.default_rng(seed)
    return Resampled(factor * resampled_statistics(influence, counts, count, rng, options))
