"""The profile of a fit that runs off, measured from its supremum."""

from math import copysign, inf, isfinite, isnan, nan
from typing import TYPE_CHECKING

import numpy as np

from cigopt.fitting.curves import FitCurve
from cigopt.inference.target import Target
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit


class RunawayCurve(FitCurve):
    """A profile from a point on the way to the supremum, toward which the target tends to `limit`."""

    def __init__(
        self,
        fit: "Fit",
        target: Target,
        options: Options,
        problem: SmoothProblem,
        start: Array,
        limit: float,
    ) -> None:
        sizes = np.maximum(abs(start), abs(problem.given_start))
        super().__init__(fit, target, options, problem, start)
        self.target = self.fits.target = self.target.scaled(sizes + (sizes == 0))
        if self.df == 1 and (self.target.matrix is None or not isfinite(limit)):
            self.estimate = limit
            size = float(np.abs(self.target.jacobian(start)[0]) @ sizes)
            self.unit = min(self.unit, size / (1 if self.target.matrix is not None else 10) or 1.0)


def limit_along(target: Target, near: Array, move: Array) -> float:
    """What a function of the parameters tends to along a ray."""
    first, second, third = (target.value(near + far * move)[0] for far in (1e2, 1e4, 1e6))
    if abs(third - second) <= 0.1 * abs(second - first) and isfinite(third):
        return float(third)
    return nan if isnan(third) else copysign(inf, third if abs(third) == inf else third - second)
