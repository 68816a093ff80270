"""One problem at many strengths of its penalty, and the range of strengths that matters."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from cigopt.errors import InputError, SolverFailure
from cigopt.existence.penalized import Attained, decide_wide
from cigopt.existence.verdict import Existence
from cigopt.models.likelihood import can_interpolate
from cigopt.smooth.wide import WideProblem
from cigopt.solvers.records import Options
from cigopt.terms.penalty import Penalty
from cigopt.util.validation import Array

POINTS = 50
# How many powers of ten the search for a range goes, each way from the penalty's own strength.
DECADES = 12
# A range ends where all but this share of the change in the log-likelihood has happened.
SETTLED = 5e-3


def penalty_of(problem: WideProblem) -> Penalty:
    """The penalty whose strength is to vary."""
    if problem.penalty is None:
        raise InputError(
            "there is no penalty whose strength could vary; give one of positive strength, such as "
            "penalty=cg.Lasso(1)"
        )
    return problem.penalty


def along(problem: WideProblem, strengths: Array, options: Options) -> Iterator[Existence]:
    """The solution at each strength in turn, each searched from the one before.

    A positive factor changes no direction of recession, so a proof of existence is made only once.
    """
    penalty, proved = penalty_of(problem), False
    warm: dict[str, Any] = {}
    is_wide = problem.elastic is not None and strengths.size
    workspace = problem.working_set(strengths.size) if is_wide else None
    for strength in strengths.tolist():
        problem = problem._replace(penalty=penalty.with_strength(strength), **warm)
        if proved:
            answer = problem._replace(workspace=workspace).answer(options)
            found: Existence = Attained.of(problem, answer)
        else:
            found = decide_wide(problem, options)
            proved = found.exists and found.evidence == "certificate"
        yield found
        if found.exists:
            warm = {"start": found.point, "starts": ()}


def solve_at(problem: WideProblem, strengths: Array, options: Options) -> list[Existence]:
    """`along`, in any order: from the strongest down, or outward from a start that was given."""
    distinct = np.unique(strengths)
    anchor = np.inf if problem.start is None else penalty_of(problem).own_strength()
    found: dict[float, Existence] = {}
    for run in (distinct[distinct <= anchor][::-1], distinct[distinct > anchor]):
        found.update(zip(run, along(problem, run, options), strict=True))
    return [found[strength] for strength in strengths]


def default_strengths(problem: WideProblem, options: Options) -> Array:
    """Falling strengths, evenly spaced in their logarithm, over which the fit changes."""
    if (vanishing := _vanishing_strength(problem, options)) is not None:
        weakest = 1e-2 if can_interpolate(problem.likelihood) else 1e-4
        return vanishing * np.geomspace(1, weakest, POINTS)
    (top, high), (bottom, low) = (_plateau(problem, step, options) for step in (10.0, 0.1))
    strengths, losses = np.append(bottom[:0:-1], top), np.append(low[:0:-1], high)
    change = np.ptp(losses)
    first = np.flatnonzero(losses <= losses[0] + _negligible(change, 0.1))[-1]
    last = np.flatnonzero(losses >= losses[-1] - _negligible(change, 10.0))[0]
    if last <= first:  # The penalty changes nothing.
        return top[0] * np.geomspace(10, 0.1, POINTS)
    return np.geomspace(strengths[last], strengths[first], POINTS)


def strongest(problem: WideProblem, options: Options) -> float:
    """A strength beyond which the fit hardly changes."""
    return _vanishing_strength(problem, options) or float(_plateau(problem, 10.0, options)[0][-1])


def _vanishing_strength(problem: WideProblem, options: Options) -> float | None:
    """The least strength at which a lasso leaves every penalized parameter at zero, if one does."""
    unit = penalty_of(problem).with_strength(1.0).elastic(len(problem.likelihood.names))
    if unit is None or problem.constraints or not (held := unit[0] > 0).any():
        return None
    if unit[1][~held].any() or not problem.likelihood.convex:
        return None

    def pull(alpha: Array) -> float:
        with np.errstate(all="ignore"):
            return float((np.abs(problem.gradient(alpha))[held] / unit[0][held]).max())

    problem = problem._replace(start=None, starts=())
    if not 0 < (guess := 1e3 * pull(problem.sparse_start * ~held)) < np.inf:
        return None
    [null] = along(problem, np.array([guess]), options)
    return None if null.point[held].any() else (1 + 1e-9) * pull(null.point) or None


def _plateau(problem: WideProblem, step: float, options: Options) -> tuple[Array, Array]:
    """Strengths that change by the factor `step` until the loss stops changing, and those losses."""
    strengths = penalty_of(problem).own_strength() * step ** np.arange(DECADES + 1)
    solutions = along(problem, strengths, options)
    losses = [_loss(next(solutions))]
    with suppress(SolverFailure):  # An extreme strength that cannot be certified ends the range.
        for found in solutions:
            losses.append(_loss(found))
            changes, whole = np.abs(np.diff(losses)), np.ptp(losses)
            slowing = changes.size > 1 and changes[-1] < changes[-2]
            if whole > 1e-4 and slowing and changes[-1] <= _negligible(whole, step):
                break
    options.time_left()
    return strengths[: len(losses)], np.array(losses)


def _negligible(whole: float, step: float) -> float:
    """The best strength is mostly a weak one, so that end is followed to a tenth of a unit."""
    return SETTLED * whole if step > 1 else min(SETTLED * whole, 0.1)


def _loss(found: Existence) -> float:
    return -found.answer.value - found.problem.penalty_at(found.point)
