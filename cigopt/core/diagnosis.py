"""Why a problem has no feasible point: a minimal set of constraints that conflict."""

from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np

from cigopt.core.formulation import BuiltProblem
from cigopt.errors import Infeasible, SolverFailure
from cigopt.solvers import table
from cigopt.solvers.records import Options

# A likelihood whose smallest standardised probability cannot exceed this is taken to be zero.
NO_ROOM = 1e-12
# The same where the bound is only a solver's, as when too many rows tie for it to be polished.
NO_ROOM_UNPOLISHED = 1e-9


def diagnose(built: BuiltProblem, options: Options) -> None:
    """Raise `Infeasible` if the constraints provably conflict, and otherwise return."""
    tests: list[tuple[Callable[[BuiltProblem, Sequence[str], Options], bool], str]] = [
        (_is_empty, "no point satisfies"),
        (_has_no_room, "the data have zero likelihood under"),
    ]
    options = Options(None, options.tolerance, options.deadline)
    names = list(built.named)
    try:
        with np.errstate(all="ignore"):
            for conflicts, verdict in tests:
                if not names or not conflicts(built, names, options):
                    continue
                for name in built.named:
                    rest = [other for other in names if other != name]
                    if conflicts(built, rest, options):
                        names = rest
                raise Infeasible(_message(verdict, names), names)
    except SolverFailure:
        return


def _is_empty(built: BuiltProblem, names: Sequence[str], options: Options) -> bool:
    anchor = sum(cp.sum(variable) for variable in built.unknowns)
    constraints = [*built.constraints(names), *built.form.objective.expr.domain]
    problem = cp.Problem(cp.Minimize(0 * anchor), constraints)
    for solver in (table.CLARABEL, table.CAUTIOUS_CLARABEL):
        outcome = built.compile(problem, solver).solve(options)
        if outcome.infeasible or outcome.violation <= 1e-9:
            break
    return outcome.infeasible


def _has_no_room(built: BuiltProblem, names: Sequence[str], options: Options) -> bool:
    if built.form.positive is None:
        return False
    room = cp.Variable()
    constraints = [*built.constraints(names), built.form.positive >= room, room <= 1]
    problem = cp.Problem(cp.Minimize(-room), constraints)
    outcome = built.compile(problem, table.CLARABEL).solve(options)
    least = NO_ROOM if outcome.refined else NO_ROOM_UNPOLISHED
    return outcome.infeasible or -outcome.bound <= least


def _message(verdict: str, names: Sequence[str]) -> str:
    quoted = [repr(name) for name in names]
    if not quoted:
        return f"{verdict} the problem's own domain"
    if len(quoted) == 1:
        return f"{verdict} the constraint {quoted[0]}"
    listed = f"{', '.join(quoted[:-1])} and {quoted[-1]}"
    return f"{verdict} the constraints {listed} together; relax any one of them"
