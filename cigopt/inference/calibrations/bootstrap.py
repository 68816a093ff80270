"""The statistic's own law, by simulation."""

from math import inf
from typing import Any

from cigopt.errors import InputError
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.chi_square import ChiSquare
from cigopt.inference.curve import Curve, Point
from cigopt.inference.resampling import Replicates, replicate


class Simulated(Calibration):
    """A test draws from the held fit, and an interval from the fit itself."""

    def __init__(self, count: int, seed: int, n_jobs: int) -> None:
        self.count, self.seed, self.n_jobs = count, seed, n_jobs

    def pvalue(self, curve: Curve, value: Any) -> float:
        point = curve.at(value)
        return self._draw(curve, point).pvalue(point.statistic)

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        cut = self._draw(curve, None).cutoff(level)
        if cut <= 10 * curve.options.tolerance:
            raise InputError(
                "bootstrap cannot calibrate this target: nearly all data drawn from this fit give "
                "the same estimate"
            )
        # When too many draws miss the estimate altogether, no value can be rejected.
        return curve.ends(cut) if cut < inf else (-inf, inf)

    def span(self, curve: Curve) -> tuple[float, float]:
        return ChiSquare().span(curve)

    def _draw(self, curve: Curve, null: Point | None) -> Replicates:
        task, batch = curve.replicate(null), curve.batch(null)
        drawn = replicate(task, self.count, self.seed, self.n_jobs, curve.options, batch)
        curve.rules[drawn.calibration] = None
        return drawn
