"""A family's own scale or size can leave a fit with no estimate, whatever its coefficients do."""

import numpy as np

from cigopt.errors import InputError
from cigopt.existence.closure import Closure, allowed_face, unpenalized_columns
from cigopt.existence.face_program import decide_face
from cigopt.existence.shortcuts import is_plainly_bounded
from cigopt.existence.verdict import OnFace
from cigopt.models.recession import RecessionCone
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Options
from cigopt.util.validation import Array


def refuse_collapse(recession: RecessionCone, options: Options) -> None:
    """Refuse data whose likelihood keeps rising as a scale goes to 0."""
    cone = recession.collapse
    if cone is None or is_plainly_bounded(cone, options):
        return
    if decide_face(cone, options).fixed[-1]:
        raise InputError(
            "the scale cannot be estimated from these data: some coefficients fit every uncensored "
            "response exactly and contradict no censored one; give the family its sd or shape"
        )


def can_collapse(problem: SmoothProblem) -> bool:
    """Whether nothing but the data could keep a scale from 0."""
    unpenalized = unpenalized_columns(problem)
    return not problem.constraints and unpenalized is not None and bool(unpenalized[-1])


def at_infinity(
    problem: SmoothProblem, recession: RecessionCone, options: Options
) -> OnFace | Array | None:
    """The fit whose last parameter is infinite, or a point that is better than any such fit.

    None if the penalty or the constraints keep it finite. If the best fit at infinity is a local
    optimum, another is searched for with the parameter profiled out.
    """
    held, profiled = (recession.opened(is_profiled) for is_profiled in (False, True))
    face = allowed_face(problem, held.cone, options)
    if not face.fixed[held.units.size - 1]:
        return None
    closure = Closure(problem, held, face)
    point = closure.problem.answer(options).point["alpha"]
    given = [] if problem.start is None else [problem.start]
    if (better := _if_finite(closure, point)) is not None:
        with np.errstate(all="ignore"):
            return min([better, *given], key=problem.objective)
    closure = Closure(problem, profiled, face)
    starts = [point, *given, *closure.problem.starting_points()]
    answer = closure.problem._replace(starts=starts).answer(options)
    better = _if_finite(closure, answer.point["alpha"])
    return OnFace.of(closure, answer, options) if better is None else better


def _if_finite(closure: Closure, point: Array) -> Array | None:
    """`point` with the last parameter at its best, unless that is infinite."""
    whole = closure.recession.completed(point, ~closure.fixed, np.inf)
    return whole if np.isfinite(whole[-1]) else None
