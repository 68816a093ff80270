"""The fit in the closure of a family, for data whose maximum likelihood estimate does not exist."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import copysign, inf, isfinite, isnan, sqrt
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.errors import InputError, SolverFailure
from cigopt.existence.closure import Closure, allowed_face
from cigopt.existence.recession import CLOSE_CALL
from cigopt.fitting.fit import Fit
from cigopt.fitting.information import Expansion
from cigopt.fitting.profile import ProfileCurve, read_contrast
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.active_set import ActiveSet, Restriction
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array, Labels

NO_ESTIMATE = "the maximum likelihood estimate does not exist"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LimitFit(Fit):
    """The supremum of a likelihood that has no maximum, and what the data still determine.

    Each entry of `alpha` is finite, +inf, -inf, or NaN where the directions of recession disagree.
    `fitted`, `loglik`, `deviance` and `df` are those of the limit.
    Standard errors are given for the finite
    entries, in the limiting model.

    Attributes:
        fixed: A mask of the rows fitted exactly at an end of their range, or of the cells whose
            probability is 0.
        direction: One generic direction of recession.
        close_call: Whether the verdict rests on taking nearly equal numbers as equal.
        point: An optimum of the limiting model. Only its estimable functions have a meaning.
    """

    fixed: Array
    direction: Array
    close_call: bool
    point: Array
    closure: Closure

    def limit(self, parameter: ArrayLike | Any) -> float:
        """What a contrast, named as for `interval`, tends to: a number, +inf, -inf or NaN."""
        return self._limit(read_contrast(parameter, self.names)[1], Options())

    def covariance(self, kind: str = "auto") -> Array:
        """That of the finite parameters in the limiting model, and NaN for the others."""
        finite = np.isfinite(self.alpha)
        return np.where(np.outer(finite, finite), super().covariance(kind), np.nan)

    @property
    def bias(self) -> Array:
        """The penalty's bias in the finite parameters, and NaN for the others."""
        return np.where(np.isfinite(self.alpha), super().bias, np.nan)

    @property
    def observed_information(self) -> Array:
        """That of the limiting model, which is zero along every direction of recession."""
        root = self.closure.likelihood.singular_derivatives(self.point)[1]
        return root.T @ root

    @property
    def influence(self) -> Array:
        raise InputError(f"there is no influence, since {NO_ESTIMATE}; add a penalty")

    @cached_property
    def face(self) -> ActiveSet:
        closure, flat = self.closure, self.closure.flat_columns()
        # Only a constraint that is still met with equality along the direction holds the fit.
        step = (
            closure.direction / np.abs(closure.direction / closure.recession.cone.standard[2]).max()
        )
        face = closure.problem.face(self.point + 100 * step, self.gap, self.binding)
        held = Restriction(NO_ESTIMATE, np.eye(self.alpha.size)[flat], one_sided=False)
        return replace(face, restrictions=(*face.restrictions, held))

    @property
    def _attained(self) -> tuple[Likelihood, Array]:
        return self.closure.likelihood, self.point

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion(self.closure.likelihood, self.problem.penalty, self.point, self.face)

    @property
    def alerts(self) -> tuple[str, ...]:
        """What `solve` warns of."""
        message = (
            f"No maximum likelihood estimate: the likelihood keeps rising as "
            f"{np.count_nonzero(self.fixed)} of {self.fixed.size} {self.closure.recession.noun}s go "
            f"to the boundary ({name_limits(self.alpha, self.names)}). This is the fit in the limit; "
            f"interval() gives one-sided bounds"
        )
        return (message, CLOSE_CALL) if self.close_call else (message,)

    def headline(self) -> list[str]:
        freedom = f"Deviance {self.deviance:.7g} on {self.df:g} degrees of freedom"
        return [*super().headline(), *self.alerts, freedom]

    def profiler(self, contrast: Array, options: Options) -> ProfileCurve:
        return LimitCurve(self, contrast, self._limit(contrast, options), options)

    def _limit(self, contrast: Array, options: Options) -> float:
        rows = contrast[None]
        return float(self.closure.limits.of(rows, rows @ self.point, options)[0])


def name_limits(alpha: Array, names: Labels) -> str:
    """The parameters that are not finite, in words."""
    parts = []
    for kind, test in (("+inf", np.isposinf), ("-inf", np.isneginf), ("undetermined", np.isnan)):
        if listed := [repr(str(names[j])) for j in np.flatnonzero(test(alpha)).tolist()]:
            more = f" and {len(listed) - 5} more" if len(listed) > 5 else ""
            parts.append(f"{kind}: {', '.join(listed[:5])}{more}")
    return "; ".join(parts)


class LimitCurve(ProfileCurve):
    """The profile of a contrast, where each held value has a limit fit of its own.

    Holding the contrast takes away the directions that move it, whatever value it is held at.
    """

    def __init__(self, fit: LimitFit, contrast: Array, limit: float, options: Options) -> None:
        closure, start = fit.closure, fit.point
        self.is_flat = isnan(limit) and closure.is_plain
        if abs(limit) == inf:
            cone = closure.recession.cone.restrict(contrast[None], np.ones(1, dtype=bool))
            closure = Closure(
                fit.problem, closure.recession, allowed_face(fit.problem, cone, options)
            )
            with np.errstate(all="ignore"):
                start = closure.likelihood.start()
        reasons = (NO_ESTIMATE, *fit.face.reasons)
        super().__init__(closure.problem, contrast, start, fit.value, options, reasons)
        self.closure, self.centre, self.estimate = closure, self.estimate, limit
        if not closure.is_plain:  # A flat parameter's error would make the first step overflow.
            self.unit = min(self.unit, float(np.abs(contrast) @ closure.recession.cone.standard[2]))
        if isfinite(limit):
            self.alpha = closure.far_along(start)

    def solve(self, held: float) -> Answer | None:
        """The point is one of the original model, so that data can be drawn from it."""
        if self.is_flat:
            raise InputError(
                "these data say nothing about the parameter, so no test has a null law"
            )
        answer = super().solve(held)
        if answer is None:
            return None
        return replace(answer, point={"alpha": self.closure.far_along(answer.point["alpha"])})

    def evaluate(self, held: float) -> tuple[float, float]:
        return (0.0, 0.0) if self.is_flat else super().evaluate(held)

    def ends(self, cut: float) -> tuple[float, float]:
        reach = sqrt(cut) * self.unit
        if self.is_flat:
            return -inf, inf
        if abs(self.estimate) != inf:
            low, high = (
                side * inf
                if isnan(self.estimate)
                and self.closure.can_grow(side * self.contrast, self.options)
                else self.end(self.centre, self.centre + side * reach, cut)
                for side in (-1, 1)
            )
            return low, high
        step, inside = copysign(reach, self.estimate), self.centre
        while self.evaluate(inside)[0] >= cut:
            inside, step = inside + step, 2 * step
            if not isfinite(inside):
                raise SolverFailure("no value of the parameter comes near the supremum")
        end = self.end(inside, inside - step / 2, cut)
        return (end, inf) if step > 0 else (-inf, end)
