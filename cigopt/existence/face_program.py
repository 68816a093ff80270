"""The linear program that splits a cone's rows, and the routes by which it is solved."""

from dataclasses import replace
from functools import partial
from time import perf_counter

import cvxpy as cp
import numpy as np

from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.errors import SolverFailure
from cigopt.existence.faces import TOO_CLOSE, Face, find_face, prove
from cigopt.models.cone import Cone
from cigopt.solvers import policy, table
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import Solver


def linear_program(cone: Cone, counted: int) -> Formulation:
    """maximise the sum of t over the first `counted` rows, where  V b + t <= 0  and 0 <= t <= 1.

    The variable `b` is in the cone's standard units.
    """
    rows, tight = cone.standard[0], cone.tight
    b, t = cp.Variable(rows.shape[1], name="b"), cp.Variable(max((~tight).sum(), 1), name="t")
    domain = [t >= 0, t <= 1]
    if not tight.all():
        domain.append(rows[~tight] @ b + t <= 0)
    if tight.any():
        domain.append(rows[tight] @ b == 0)
    worth = np.arange(t.size) < np.count_nonzero(~tight[:counted])
    return Formulation(cp.Maximize(worth @ t), {"b": b}, domain=domain)


def face_routes(cone: Cone, options: Options) -> Routes:
    """Each route's answer holds a proved `Face` as `point["face"]`."""
    return Routes(
        direct=lambda: _proved(find_face(cone, options), Answer()),
        conic=partial(_conic, cone, options),
        sequential=None,
        diagnose=lambda: None,
        prefers=table.HIGHS,
    )


def decide_face(cone: Cone, options: Options) -> Face:
    """The split of the cone's rows by the default routes, whichever solver `options` name."""
    options = Options(deadline=options.deadline)
    try:
        face: Face = policy.solve(face_routes(cone, options), options).point["face"]
    except SolverFailure as error:
        if perf_counter() >= options.deadline:
            raise
        raise SolverFailure(TOO_CLOSE, error.attempts) from error
    return face


def _conic(cone: Cone, options: Options, solver: Solver) -> Answer:
    """The solver proposes the split, and linear algebra proves it or rejects it."""
    form, tight = linear_program(cone, cone.tight.size), cone.tight
    answer = BuiltProblem(form, {}).solve(solver, options)
    if not answer.point:
        return answer
    b, weights = answer.point["b"], np.zeros(tight.size)
    groups = [rows for rows in (~tight, tight) if rows.any()]
    for rows, constraint in zip(groups, form.domain[2:], strict=True):
        weights[rows] = constraint.dual_value
    face = prove(cone, ~tight & (cone.standard[0] @ b < -0.5), b, weights)
    return replace(answer, gap=np.inf) if face is None else _proved(face, answer)


def _proved(face: Face, answer: Answer) -> Answer:
    value = float(face.fixed.sum())
    return replace(answer, point={"face": face}, value=value, gap=0.0, violation=face.residual)
