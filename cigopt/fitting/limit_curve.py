"""The profile of a fit in the closure of its family."""

from math import inf, isnan, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.errors import InputError
from cigopt.existence.closure import Closure, allowed_face
from cigopt.fitting.curves import FitCurve
from cigopt.inference.curve import Measure, Point, plain
from cigopt.inference.resampling import Task
from cigopt.inference.search import retreat
from cigopt.inference.target import Target
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.limit_fit import LimitFit

# Each fixed row is within exp(-this) of its limit, and still has a curvature to steer by.
NEAR_LIMIT = 20.0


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
            if closure.likelihood.convex:
                with np.errstate(all="ignore"):
                    start = closure.likelihood.start()
            else:  # The profile is then a path, which must leave from an optimum.
                start = fit.closure.far_along(fit.point, NEAR_LIMIT)
        super().__init__(fit, target, options, closure.problem, start)
        self.closure, self.estimate = closure, float(limits[0]) if len(rows) == 1 else limits
        self.directions_left = closure.likelihood.others.size
        if not closure.is_plain:  # A flat parameter's error would make the first step overflow.
            self.unit = min(self.unit, float(np.abs(rows[0]) @ closure.recession.cone.standard[2]))

    def evaluate(self, value: Any) -> Point:
        return Point(value, 0.0, 0.0) if self.is_flat else super().evaluate(value)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        if isnan(self.estimate):
            row = side * self.target.jacobian(self.alpha)[0]
            if self.is_flat or self.closure.can_grow(row, self.options):
                return side * inf
        if self.estimate != -side * inf:
            return super().end(side, cut, measure)
        step = side * sqrt(cut) * self.unit
        inside, step = retreat(self.measured(measure), self.centre, step, cut)
        return self.end_beyond(inside, inside + step, cut, measure)

    def replicate(self, null: Point | None) -> Task:
        if self.is_flat and null is not None:
            raise InputError("these data say nothing about the target, so no test has a null law")
        return super().replicate(null)

    def in_model(self, alpha: Array) -> Array:
        return self.closure.far_along(alpha)
