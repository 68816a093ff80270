"""The profiles of a fit: ordinary, in a limit that is proved, and in one that a probe found."""

from math import copysign, inf, isfinite, isnan, nan, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.errors import InputError, SolverFailure
from cigopt.existence.closure import Closure, allowed_face
from cigopt.inference.curve import Measure, Point, plain
from cigopt.inference.resampling import Task
from cigopt.inference.target import Target
from cigopt.smooth.problem import SmoothProblem
from cigopt.smooth.profile import ProfileCurve
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit
    from cigopt.fitting.limit_fit import LimitFit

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

    def bounded_end(self, side: int, cut: float, measure: Measure) -> float:
        """The end on the side where an infinite estimate is bounded."""
        step, inside = -side * sqrt(cut) * self.unit, self.centre
        while measure(self.evaluate(inside))[0] >= cut:
            inside, step = inside + step, 2 * step
            if not isfinite(inside):
                raise SolverFailure("no value of the parameter comes near the supremum")
        return self.end_beyond(inside, inside - step / 2, cut, measure)


class LimitCurve(FitCurve):
    """The profile of a linear target, where each held value has a limit fit of its own.

    Holding the target takes away the directions that move it, whatever value it is held at.
    """

    def __init__(self, fit: "LimitFit", target: Target, options: Options) -> None:
        closure, start, rows = fit.closure, fit.point, target.jacobian(fit.point)
        limits = np.array([fit.existence.limit(row, options) for row in rows])
        self.is_flat = bool(len(rows) == 1 and isnan(limits[0]) and closure.is_plain)
        if np.isinf(limits).any() or (len(rows) > 1 and np.isnan(limits).any()):
            cone = closure.recession.cone.restrict(rows, np.ones(len(rows), dtype=bool))
            face = allowed_face(closure.original, cone, options)
            closure = Closure(closure.original, closure.recession, face)
            with np.errstate(all="ignore"):
                start = closure.likelihood.start()
        super().__init__(fit, target, options, closure.problem, start)
        self.closure, self.estimate = closure, float(limits[0]) if len(rows) == 1 else limits
        if not closure.is_plain:  # A flat parameter's error would make the first step overflow.
            self.unit = min(self.unit, float(np.abs(rows[0]) @ closure.recession.cone.standard[2]))

    def evaluate(self, value: Any) -> Point:
        return Point(value, 0.0, 0.0) if self.is_flat else super().evaluate(value)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        estimate, row = self.estimate, self.target.jacobian(self.alpha)[0]
        if self.is_flat or estimate == side * inf:
            return side * inf
        if isnan(estimate) and self.closure.can_grow(side * row, self.options):
            return side * inf
        if estimate == -side * inf:
            return self.bounded_end(side, cut, measure)
        return super().end(side, cut, measure)

    def replicate(self, null: Point | None) -> Task:
        if self.is_flat and null is not None:
            raise InputError("these data say nothing about the target, so no test has a null law")
        return super().replicate(null)

    def in_model(self, alpha: Array) -> Array:
        return self.closure.far_along(alpha)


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
        sizes = np.maximum(abs(start), abs(problem.first_point))
        super().__init__(fit, target, options, problem, start)
        self.target = self.target.scaled(sizes + (sizes == 0))
        if self.df == 1 and (self.target.matrix is None or not isfinite(limit)):
            self.estimate = self.estimate if isfinite(limit) else limit
            size = float(np.abs(self.target.jacobian(start)[0]) @ sizes)
            self.unit = min(self.unit, size / (1 if self.target.matrix is not None else 10) or 1.0)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        if self.estimate == side * inf:
            return side * inf
        if self.estimate != -side * inf:
            return super().end(side, cut, measure)
        # The search may have stopped astronomically far out, so come back by factors.
        inside = self.centre
        for _ in range(25 * (side * inside < 0)):
            if measure(self.evaluate(inside / 4))[0] >= cut:
                return self.end_beyond(inside, inside / 2, cut, measure)
            inside /= 4
        return self.end_beyond(inside, inside + side * self.unit / 100, cut, measure)


def limit_along(target: Target, near: Array, move: Array) -> float:
    """What a function of the parameters tends to along a ray."""
    first, second, third = (target.value(near + far * move)[0] for far in (1e2, 1e4, 1e6))
    if abs(third - second) <= 0.1 * abs(second - first) and isfinite(third):
        return float(third)
    return nan if isnan(third) else copysign(inf, third if abs(third) == inf else third - second)
