"""The one place that decides whether an optimum is attained."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from cigopt.data.labels import some
from cigopt.errors import Infeasible, InputError, SolverFailure
from cigopt.existence.closure import (
    Closure,
    allowed_face,
    convex_constraints,
    unpenalized_columns,
)
from cigopt.existence.face_program import decide_face
from cigopt.existence.faces import Face
from cigopt.existence.probe import VANISHING, probe
from cigopt.existence.scales import at_infinity, can_collapse, refuse_collapse
from cigopt.existence.shortcuts import is_plainly_bounded, is_proved_by
from cigopt.existence.verdict import Existence, OnFace
from cigopt.models.cone import Cone
from cigopt.models.parts import need
from cigopt.models.recession import RecessionCone
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import DIRECT
from cigopt.util.frozen import FrozenMap
from cigopt.util.linalg import require_room

# Up to this many entries in the design, Newton's steps toward infinity waste little.
FIT_FIRST = 20_000
MAX_NAMED = 50
# At log weights this low, the fixed cells are small but Newton's method still sees them.
NEARLY = 8.0


def decide(problem: SmoothProblem, options: Options) -> Existence:
    """Solve `problem`, in the closure of its family if need be. Aliased parameters are refused."""
    recession, unpenalized = problem.likelihood.recession, unpenalized_columns(problem)
    if unpenalized is not None and not unpenalized.any():
        return Existence("certificate", problem, problem.answer(options))
    if problem.constraints or recession is None:
        require_room(size := len(problem.likelihood.names), size)
    if recession is not None and can_collapse(problem):
        refuse_collapse(recession, options)
    if recession is not None and (answer := _proved_answer(problem, recession, options)):
        return Existence("certificate", problem, answer)
    refuse_aliases(problem, recession, options)
    if recession is None:
        return probe(problem, options)
    found = at_infinity(problem, recession, options) if recession.can_open else None
    if isinstance(found, Existence):
        return found
    if (face := _receding_face(problem, recession, options)) is None:
        if not recession.is_complete:
            return probe(problem, options)
        near = problem if found is None else problem._replace(start=found)
        return Existence("certificate", problem, near.answer(options))
    closure = Closure(problem, recession, face)
    if found is not None:
        return OnFace.of(closure, closure.problem._replace(start=found).answer(options), options)
    if len(convex_constraints(problem)) < len(problem.constraints):
        return _on_best_face(problem, closure, options)
    return OnFace.of(closure, closure.problem.answer(options), options)


def _proved_answer(
    problem: SmoothProblem, recession: RecessionCone, options: Options
) -> Answer | None:
    """The ordinary fit of a small plain problem, if its own residuals prove that it exists."""
    is_plain = problem.penalty is None and not problem.constraints and options.refine
    if problem.penalty is None and options.refine:
        near = problem.shortcut
        if near is None and problem.constraints and problem.likelihood.size <= FIT_FIRST:
            # An estimate that exists without convex constraints exists with them.
            near = problem._replace(constraints=FrozenMap(), start=None, starts=()).shortcut
        if near is not None and recession.is_ruled_out(near.point["alpha"], near.gap):
            return problem.answer(options)
    entries = recession.units.size * len(problem.likelihood.names)
    is_decisive = recession.can_recede and recession.is_complete and not recession.can_open
    if not (is_plain and is_decisive and entries <= FIT_FIRST):
        return None
    try:
        answer = problem.answer(replace(options, solver=DIRECT))
    except SolverFailure:
        return None
    return answer if is_proved_by(recession, answer.point["alpha"]) else None


def refuse_aliases(
    problem: SmoothProblem, recession: RecessionCone | None, options: Options
) -> None:
    """Refuse dependent columns, unless a penalty or the constraints tell them apart."""
    is_plain = problem.penalty is None and not problem.constraints
    if not (is_plain or recession) or not (aliased := problem.likelihood.aliased()):
        return
    if recession is not None and not is_plain:
        rows = recession.cone.rows
        flat = allowed_face(problem, Cone(rows, np.ones(rows.shape[0], dtype=bool)), options)
        all_convex = len(convex_constraints(problem)) == len(problem.constraints)
        if not (all_convex and flat.moves(rows.shape[1])):
            return
    raise InputError(
        f"the columns {some(aliased, MAX_NAMED)} are combinations of others; "
        f"drop them, or add a penalty or constraints that tell them apart"
    )


def _receding_face(
    problem: SmoothProblem, recession: RecessionCone, options: Options
) -> Face | None:
    """The face of the directions of recession, or None if there are none."""
    if not recession.can_recede or is_plainly_bounded(recession.cone, options):
        return None
    cone, unpenalized = recession.cone, unpenalized_columns(problem)
    if unpenalized is not None:
        narrow = cone if unpenalized.all() else Cone(cone.rows[:, unpenalized], cone.tight)
        face = decide_face(narrow, options)
        if not face.fixed.any():
            return None
        if unpenalized.all() and not problem.constraints:
            return face
    face = allowed_face(problem, cone, options)
    return face if face.fixed[: cone.tight.size].any() else None


def _on_best_face(problem: SmoothProblem, closure: Closure, options: Options) -> Existence:
    """Constraints on probabilities are not convex in alpha, so the optimum may be on any face.

    It is on the data's own face if they cost nothing there. Otherwise the ordinary fit is run, and
    is replaced by the limit fit on the face that it was heading for, if any.
    """
    relaxed = closure.problem._replace(constraints=FrozenMap(convex_constraints(problem)))
    best = relaxed.answer(options).value
    try:
        on_face = closure.problem.answer(options)
    except (Infeasible, SolverFailure):
        options.time_left()
        on_face = None
    if on_face is not None and on_face.value >= best - options.tolerance:
        return OnFace.of(closure, on_face, options)
    try:
        interior, recession = problem.answer(options), closure.recession
    except SolverFailure:
        options.time_left()
        if on_face is None or not _beats_its_approach(problem, closure, on_face, options):
            raise
        return OnFace.of(closure, on_face, options)
    form = need(problem.likelihood.exponential, "exponential", "a linearised constraint on a face")
    counts = form.geometry(interior.point["alpha"]).mean
    assert counts is not None
    for threshold in VANISHING:
        cone = Cone(recession.cone.rows, recession.cone.tight | (counts > threshold))
        face = allowed_face(problem, cone, options)
        if not face.fixed[: counts.size].any():
            break
        nearer = Closure(problem, recession, face)
        with suppress(Infeasible, SolverFailure):
            answer = nearer.problem._replace(start=interior.point["alpha"]).answer(options)
            if _matches(answer, interior):
                return OnFace.of(nearer, answer, options)
        options.time_left()
    if on_face is not None and _matches(on_face, interior):
        return OnFace.of(closure, on_face, options)
    return Existence("probe", problem, interior)


def _matches(answer: Answer, other: Answer) -> bool:
    """Whether `answer` is as good as `other`, as far as their certificates can tell."""
    return answer.value >= other.value - answer.gap - other.gap - 1e-12 * abs(other.value)


def _beats_its_approach(
    problem: SmoothProblem, closure: Closure, on_face: Answer, options: Options
) -> bool:
    """Whether the best fit that is stopped short of the face is no better than the one on it."""
    near = closure.far_along(on_face.point["alpha"], NEARLY)
    direction = closure.direction / closure.recession.cone.units**2
    stopped = problem.subject_to(lambda v: direction @ v.alpha <= direction @ near)
    return stopped._replace(start=near).answer(options).value <= on_face.value + options.tolerance
