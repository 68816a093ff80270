"""The profile of a fit."""

from typing import TYPE_CHECKING

import numpy as np

from cigopt.errors import InputError
from cigopt.inference.curve import Point
from cigopt.inference.resampling import Task
from cigopt.inference.target import Target
from cigopt.smooth.problem import SmoothProblem
from cigopt.smooth.profile import ProfileCurve
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit

NO_ESTIMATE = "the maximum likelihood estimate does not exist"


class FitCurve(ProfileCurve):
    """The profile of a target of `fit`, in `problem` and from `start` if those are not the fit's."""

    def __init__(
        self,
        fit: "Fit",
        target: Target,
        options: Options,
        problem: SmoothProblem | None = None,
        start: Array | None = None,
    ) -> None:
        caveats = (*(() if fit.exists else (NO_ESTIMATE,)), *fit.face.reasons)
        problem, start = problem or fit.existence.problem, fit.point if start is None else start
        super().__init__(problem, target, start, fit.value, options, caveats)
        self.fit = fit

    def replicate(self, null: Point | None) -> Task:
        if null is None and not np.isfinite(self.estimate).all():
            raise InputError(
                f"bootstrap needs a finite estimate of {self.target.name} to draw from"
            )
        held = None if null is None else null.answer
        value = self.estimate if null is None or held is None else null.value
        alpha = self.in_model(self.alpha if held is None else held.point["alpha"])
        problem, target = self.fit.problem, self.target

        def statistic(rng: np.random.Generator, options: Options) -> float:
            fit = problem.simulated(alpha, rng).solve_with(options)
            return float(fit.curve(target, options).evaluate(value).statistic)

        return statistic

    def in_model(self, alpha: Array) -> Array:
        """A point of the fit's own model that is as good as `alpha`, a point of this curve's."""
        return alpha
