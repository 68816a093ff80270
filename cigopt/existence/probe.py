"""Fits that run off to infinity in models whose boundary no linear program describes.

Newton's method stops once the likelihood is flat to rounding, wherever that is. A parameter is taken
to be infinite if holding it much further out costs nothing, and holding it back costs something.
"""

from dataclasses import replace
from math import inf, nan

import numpy as np
from scipy import sparse

from cigopt.errors import InputError, SolverFailure
from cigopt.existence.closure import FAR, allowed_face
from cigopt.existence.limits import Limits
from cigopt.existence.rounding import follow_to_rounding, held_fit
from cigopt.existence.verdict import Existence, RunsOff
from cigopt.models.cone import Cone
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.newton.loop import rounding_at
from cigopt.solvers.newton.nonconvex import suspects_at
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import DIRECT
from cigopt.util.linalg import cholesky
from cigopt.util.validation import Array

# Expected counts below each of these in turn are tried as being on their way to zero.
VANISHING = (1e-3, 1e-6, 1e-9)
# Falls in log-likelihood that are nothing, and something.
FLAT, COSTLY = 1e-9, 1e-6
# A log-likelihood that grows by this factor in a failed search may have no bound.
BOUNDLESS = 1e3


def probe(problem: SmoothProblem, options: Options) -> Existence:
    """Solve `problem`, and test whether the answer is only where a search toward infinity stopped."""
    answer, limits = _solve_and_probe(problem, options)
    if limits is not None:
        return RunsOff("probe", problem, answer, limits)
    return Existence("probe", problem, answer)


def _solve_and_probe(problem: SmoothProblem, options: Options) -> tuple[Answer, Array | None]:
    # Where it is rounding that stops the direct route, the others would only take long to fail too.
    routes = problem.routes(options)
    has_fallback = options.refine and None not in (routes.direct, routes.sequential)
    try:
        answer = problem.answer(replace(options, solver=DIRECT) if has_fallback else options)
    except SolverFailure as failure:
        options.time_left()
        _blame_sign(problem, failure)
        if followed := follow_to_rounding(problem, options):
            return followed
        if not has_fallback:
            raise
        answer = problem.answer(options)
    with np.errstate(all="ignore"):
        point = answer.point["alpha"]
        if (weights := problem.likelihood.log_weights(point)) is not None:
            return answer, _limits_on_face(problem, point, *weights, options)
        likelihood, model = problem.likelihood, problem.likelihood.derivatives(point)
        suspects = suspects_at(likelihood, point, model, problem.given_start)
        # The second differences of a log-likelihood that is drowned in rounding may hide a suspect.
        may_hide = likelihood.pilot is not None and likelihood.pilot.residuals is None
        drowned = (suspects.size or may_hide) and rounding_at(likelihood, point) > FLAT
        followed = follow_to_rounding(problem, options) if drowned else None
        if followed:
            return followed
        if suspects.size and _is_redundant(problem):
            return answer, None
        limits = limits_of(problem, point, suspects, options)
        _refuse_flat_start(problem, limits)
    return answer, limits if np.isinf(limits).any() else None


def _blame_sign(problem: SmoothProblem, failure: SolverFailure) -> None:
    """Those who come from a minimiser often write the negative of a log-likelihood."""
    likelihood = problem.likelihood
    if likelihood.pilot is None or likelihood.pilot.residuals is not None:
        return
    reached = max((attempt.objective for attempt in failure.attempts), default=nan)
    if reached > BOUNDLESS * (1 + abs(likelihood.loglik(problem.given_start))):
        raise SolverFailure(
            f"the log-likelihood rose to {reached:.3g} without reaching a maximum. It is maximised: "
            f"if yours is a negative log-likelihood, change its sign. Otherwise {failure}",
            failure.attempts,
        ) from None


def _is_redundant(problem: SmoothProblem) -> bool:
    """Whether the function has a ridge everywhere, as  a b x  does: then nothing runs off."""
    likelihood, start = problem.likelihood, problem.given_start
    nearby = start + 0.1 * (np.abs(start) + (start == 0)) * np.cos(1 + np.arange(start.size))
    if likelihood.pilot is None or not likelihood.loss(nearby) < inf:
        return False
    try:
        cases = likelihood.cases(nearby)
    except InputError:
        return False
    if cases is None or not (np.isfinite(cases.scores).all() and cases.scores.any(axis=0).all()):
        return False
    # Rows of one length keep a few large scores from making the columns look alike.
    rows = cases.scores / np.abs(cases.scores).max(axis=0)
    rows = rows / np.abs(rows).max(axis=1, keepdims=True).clip(1e-300)
    return cholesky(rows.T @ rows, 1e-7) is None


def _refuse_flat_start(problem: SmoothProblem, limits: Array) -> None:
    """That a search could not leave a plateau says nothing of the likelihood elsewhere."""
    likelihood, start = problem.likelihood, problem.given_start
    if likelihood.pilot is None or not (np.isinf(limits).any() and start.all()):
        return
    for j in np.flatnonzero(np.isinf(limits)):
        moved = (np.where(np.arange(start.size) == j, factor, 1) * start for factor in (0.9, 1.1))
        if all(likelihood.loss(one) == likelihood.loss(start) for one in moved):
            raise SolverFailure(
                f"start is where the likelihood does not depend on {likelihood.names[j]!r}, and no "
                f"search found a way from there; give it a value of the right size, not {start[j]:g}"
            )


def _limits_on_face(
    problem: SmoothProblem, point: Array, rows: Array, counts: Array, options: Options
) -> Array | None:
    """The limits if the weights that have all but vanished can go to 0 at no cost."""
    rows, here = rows - rows[counts.argmax()], problem.objective(point)
    for tight in {(held := counts > least).tobytes(): held for least in VANISHING}.values():
        if tight.all():
            break
        face = allowed_face(problem, Cone(rows, tight), options)
        if not (fixed := face.fixed[: counts.size]).any():
            break
        direction = face.direction[: point.size]
        far = point - FAR * direction / (rows[fixed] @ direction).max()
        if problem.objective(far) <= here + options.tolerance / 100:
            each = sparse.eye_array(point.size, format="csr")
            return Limits(face, counts.size).of(each, point, options)
    return None


def limits_of(problem: SmoothProblem, point: Array, suspects: Array, options: Options) -> Array:
    """Each entry of `point`, or +inf or -inf if it runs off, or NaN if it is free both ways."""
    limits = point.copy()
    if suspects.size:
        probe = _Probe(problem, point, options)
        errors = np.linalg.norm(problem.likelihood.derivatives(point).basis, axis=1)
        limits[suspects] = [probe.limit(int(j), errors[j]) for j in suspects]
    return limits


class _Probe:
    """What it costs to hold one parameter away from where the search stopped."""

    def __init__(self, problem: SmoothProblem, point: Array, options: Options) -> None:
        self.problem, self.point, self.options = problem, point, options
        self.travel = point - problem.given_start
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
        start = start if problem.likelihood.loss(start) < self.loss + 1e3 else point
        if (held := held_fit(problem, j, point[j] + move, start, self.options)) is None:
            return inf
        there = held.point["alpha"]
        fall = problem.likelihood.loss(there) - self.loss
        return fall + problem.penalty_at(there) - problem.penalty_at(point) - 1e-13 * self.loss
