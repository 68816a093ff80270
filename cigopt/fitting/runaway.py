"""Fits that run off to infinity in models whose boundary no linear program describes.

Newton's method stops once the likelihood is flat to rounding, wherever that is. A parameter is taken
to be infinite if holding it much further out costs nothing, and holding it back costs something.
"""

from dataclasses import dataclass, fields, replace
from math import copysign, inf, isfinite, isnan, nan
from typing import Any

import numpy as np

from cigopt.errors import Infeasible, InputError, SolverFailure
from cigopt.existence.rounding import follow_to_rounding, rounding_at
from cigopt.fitting.fit import Fit
from cigopt.fitting.limit_fit import NO_ESTIMATE, name_limits
from cigopt.fitting.profile import ProfileCurve
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.newton.steps import Hypothesis
from cigopt.solvers.policy import without_fallback
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import DIRECT
from cigopt.util.validation import Array

# Falls in log-likelihood that are nothing, and something.
FLAT, COSTLY = 1e-9, 1e-6
# A parameter is looked at only if its standard error is this many times its size and its travel.
SUSPECT = 30


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunawayFit(Fit):
    """A fit whose likelihood keeps rising as the infinite entries of `alpha` grow.

    The verdict is numerical and local, where that of a `LimitFit` is proved. NaN marks a parameter
    that the limit leaves free. `fitted` and `loglik` are those of the limit, to within `gap`.

    Attributes:
        point: Where the search stopped. Only the entries that are finite in `alpha` have a meaning.
    """

    point: Array

    @property
    def alerts(self) -> tuple[str, ...]:
        return (
            f"No maximum likelihood estimate was found: the likelihood keeps rising as parameters "
            f"run off ({name_limits(self.alpha, self.names)}). interval() gives one-sided bounds",
        )

    @property
    def caveats(self) -> tuple[str, ...]:
        return ()

    @property
    def expansion(self) -> Any:
        raise InputError(f"there is no information matrix, since {NO_ESTIMATE}; add a penalty")

    @property
    def _attained(self) -> tuple[Likelihood, Array]:
        return self.likelihood, self.point

    def headline(self) -> list[str]:
        return [*super().headline(), *self.alerts]

    def standard_errors(self, kind: str = "auto") -> Array:
        return np.sqrt(self.covariance(kind).diagonal())

    def profiler(self, contrast: Array, options: Options) -> ProfileCurve:
        return _RunawayCurve(self, contrast, options)


def probed_fit(problem: SmoothProblem[Fit], options: Options) -> Fit:
    """The fit, or a `RunawayFit` if it is only where a search toward infinity stopped."""
    answer, limits = _probe(problem, options)
    fit = problem.solution(answer)
    if not np.isinf(limits).any():
        return fit
    held: dict[str, Any] = {field.name: getattr(fit, field.name) for field in fields(Fit)}
    held.update(alpha=limits, exists=False)
    return RunawayFit(**held, point=fit.alpha)


def _probe(problem: SmoothProblem[Any], options: Options) -> tuple[Answer, Array]:
    # Where it is rounding that stops the direct route, the others would only take long to fail too.
    has_fallback = options.refine and problem.routes(options).direct is not None
    try:
        answer = problem.answer(replace(options, solver=DIRECT) if has_fallback else options)
    except SolverFailure:
        options.time_left()
        if followed := follow_to_rounding(problem, options):
            return followed
        if not has_fallback:
            raise
        answer = problem.answer(options)
    with np.errstate(all="ignore"):
        point = answer.point["alpha"]
        suspects = suspects_at(problem, point)
        drowned = suspects.size and rounding_at(problem, point) > FLAT
        followed = follow_to_rounding(problem, options) if drowned else None
        return followed or (answer, limits_of(problem, point, suspects, options))


def suspects_at(problem: SmoothProblem[Any], point: Array) -> Array:
    """The parameters along which the quadratic model fails, as it does at no true optimum."""
    likelihood, found = problem.likelihood, []
    basis, sizes = likelihood.derivatives(point).basis, np.abs(point - problem.first_point)
    errors = np.linalg.norm(basis, axis=1)
    for j in np.flatnonzero(~(errors <= SUSPECT * np.maximum(sizes, np.abs(point)))):
        step = 1e-2 * basis @ basis[j] / errors[j]
        ahead, here, behind = (likelihood.loss(point + side * step) for side in (1, 0, -1))
        if not 0.5e-4 < ahead + behind - 2 * here < 2e-4:
            found.append(j)
    return np.array(found, dtype=int)


def limits_of(
    problem: SmoothProblem[Any], point: Array, suspects: Array, options: Options
) -> Array:
    """Each entry of `point`, or +inf or -inf if it runs off, or NaN if it is free both ways."""
    limits = point.copy()
    if suspects.size:
        probe = _Probe(problem, point, options)
        errors = np.linalg.norm(problem.likelihood.derivatives(point).basis, axis=1)
        limits[suspects] = [probe.limit(int(j), errors[j]) for j in suspects]
    return limits


class _Probe:
    """What it costs to hold one parameter away from where the search stopped."""

    def __init__(self, problem: SmoothProblem[Any], point: Array, options: Options) -> None:
        self.problem, self.point, self.options = problem, point, options
        self.travel = point - problem.first_point
        self.sizes = np.maximum(np.abs(point), np.abs(self.travel))
        self.loss = problem.likelihood.loss(point)

    def limit(self, j: int, error: float) -> float:
        reach = self.sizes[j] or 1e-12 * error
        for _ in range(10):
            falls = {side: self._fall(j, side * reach) for side in (-1, 1)}
            for side in (-1, 1):
                costless = falls[side] <= FLAT and falls[-side] > COSTLY
                if costless and self._fall(j, 30 * side * reach) <= FLAT:
                    return side * inf
            if min(falls.values()) > FLAT:
                return float(self.point[j])
            if (reach := 100 * reach) > min(error, 100 * self.sizes.max()):
                break
        return nan if max(falls.values()) <= FLAT else float(self.point[j])

    def _fall(self, j: int, move: float) -> float:
        """Infinite where no fit can be found."""
        problem, point, contrast = self.problem, self.point, np.eye(1, self.point.size, j)[0]
        ways = (contrast, *(way / way[j] for way in (self.travel, point) if way[j]))
        start = min((point + move * way for way in ways), key=problem.likelihood.loss)
        held_problem = problem._replace(
            likelihood=problem.likelihood,
            hypothesis=Hypothesis(contrast, point[j] + move),
            start=start if problem.likelihood.loss(start) < self.loss + 1e3 else point,
            restarts=0,
        )
        options = without_fallback(held_problem.routes(self.options), self.options)
        try:
            there = held_problem.answer(options).point["alpha"]
        except (Infeasible, SolverFailure):
            self.options.time_left()
            return inf
        fall = problem.likelihood.loss(there) - self.loss
        return fall + problem.penalty_at(there) - problem.penalty_at(point) - 1e-13 * self.loss


class _RunawayCurve(ProfileCurve):
    """A profile measured from the supremum, with no end on a side where the contrast runs off."""

    def __init__(self, fit: RunawayFit, contrast: Array, options: Options) -> None:
        super().__init__(fit.problem, contrast, fit.point, fit.value, options, (NO_ESTIMATE,))
        used = contrast != 0
        self.centre = self.estimate
        with np.errstate(invalid="ignore"):
            limit = float(contrast[used] @ fit.alpha[used])
        if not isfinite(limit):
            self.estimate = limit
            size = float(
                np.abs(contrast) @ np.maximum(abs(fit.point), abs(fit.problem.first_point))
            )
            self.unit = min(self.unit, size or 1.0)

    def ends(self, cut: float) -> tuple[float, float]:
        if isfinite(self.estimate):
            return super().ends(cut)
        if isnan(self.estimate):
            low, high = (
                self.end(self.centre, self.centre + d, cut) for d in (-self.unit, self.unit)
            )
            return low, high
        # The search may have stopped astronomically far out, so come back by factors.
        side, inside = copysign(1.0, self.estimate), self.centre
        for _ in range(25):
            if self.evaluate(inside / 4)[0] >= cut:
                end = self.end(inside, inside / 2, cut)
                break
            inside /= 4
        else:
            end = self.end(inside, inside - side * self.unit / 100, cut)
        return (end, inf) if side > 0 else (-inf, end)
