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
    """The law of empirical likelihood's ratio in resamples, where that is heavier than chi-square."""

    def __init__(self, statistics: Array) -> None:
        self.drawn = Replicates(statistics, FrozenMap())

    def pvalue(self, curve: Curve, value: Any) -> float:
        statistic = curve.at(value).statistic
        return max(self.drawn.pvalue(statistic), float(laws.pvalue(statistic)))

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        cut = max(self.drawn.cutoff(level), laws.cutoff(level))
        return curve.ends(cut) if cut < inf else (-inf, inf)

    def describe(self, curve: Curve) -> str:
        return "; ".join([self.drawn.calibration, *curve.caveats])


def model_free(
    influence: Array, counts: Array, level: float, seed: int, options: Options, factor: float = 1.0
) -> Resampled | None:
    """For an estimate that is the mean of these `influence` values, exactly or to first order.

    `factor` allows for the other parameters, which the values take as known. None where the sample
    is large, or cannot be resampled.
    """
    if counts.sum() > SMALL_SAMPLE or (counts % 1).any() or 1 - level < 1 / MOST:
        return None
    count = int(np.clip(round(IN_THE_TAIL / (1 - level)), FEWEST, MOST)) - 1
    rng = np.random.default_rng(seed)
    return Resampled(factor * resampled_statistics(influence, counts, count, rng, options))
