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
    problem: SmoothProblem, opened: RecessionCone, options: Options
) -> OnFace | Array | None:
    """The fit whose last parameter is infinite, or a better point where it is finite.

    None if the penalty or the constraints keep it finite. Otherwise it is profiled out, so that
    infinity is a value like any other, and the search can end there.
    """
    face = allowed_face(problem, opened.cone, options)
    if not face.fixed[opened.units.size - 1]:
        return None
    closure = Closure(problem, opened, face)
    answer = closure.problem._replace(start=problem.start).answer(options)
    near, far = (opened.completed(answer.point["alpha"], ~closure.fixed, depth) for depth in (0, 1))
    return near if np.array_equal(near, far) else OnFace.of(closure, answer, options)
