"""Which routes are tried, in which order, and when an answer is accepted."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from cigopt.errors import SolverFailure, Unsupported
from cigopt.solvers import table
from cigopt.solvers.records import Answer, Attempt, Options, OutOfTime
from cigopt.solvers.table import Solver

TIME_LIMIT = "time_limit"
UNSUPPORTED = "unsupported"
OUTSIDE_HULL = "outside_hull"


@dataclass(frozen=True)
class Routes:
    """The ways in which one problem can be solved; None where there is no such way.

    `diagnose` raises `Infeasible` if it can prove the constraints empty.
    """

    direct: Callable[[], Answer] | None
    conic: Callable[[Solver], Answer] | None
    sequential: Callable[[Solver], Answer] | None
    diagnose: Callable[[], None]
    large: bool = False
    prefers: Solver = table.CLARABEL


def solve(routes: Routes, options: Options) -> Answer:
    """The first certified answer. Raises `SolverFailure` if there is none."""
    attempts: list[Attempt] = []
    diagnosed = False
    for route, solver, run in _plan(routes, options.solver):
        answer, attempt = _attempt(route, solver, run, options)
        attempts.append(attempt)
        if attempt.certified:
            return replace(answer, attempts=tuple(attempts))
        if attempt.status == TIME_LIMIT:
            break
        if not diagnosed and attempt.status != UNSUPPORTED:
            # No other solver can help with an empty set, so ask before trying them all.
            routes.diagnose()
            diagnosed = True
    raise SolverFailure(_explain(attempts, options), attempts)


def outside_hull(point: Mapping[str, Any]) -> Answer:
    """The answer when the likelihood is provably zero, so that no solver is asked."""
    attempt = Attempt("direct", table.DIRECT, OUTSIDE_HULL, True, -np.inf, 0.0, 0.0)
    return Answer(point, -np.inf, 0.0, 0.0, status=OUTSIDE_HULL, attempts=(attempt,))


def without_fallback(routes: Routes, options: Options) -> Options:
    """Options that try one solver only, for a probe whose failure is itself an answer."""
    return replace(options, solver=table.DIRECT if routes.direct else table.CLARABEL.name)


def _plan(routes: Routes, name: str | None) -> Iterator[tuple[str, str, Callable[[], Answer]]]:
    if name == table.DIRECT or (name is None and routes.direct):
        yield "direct", table.DIRECT, routes.direct or _no_direct_route
    if name == table.DIRECT:
        return
    offered = [("conic", routes.conic), ("sequential", routes.sequential)]
    ways = [(route, run) for route, run in offered[:: -1 if routes.large else 1] if run]
    if name is not None:
        pairs = [(way, table.named(name)) for way in ways[:1]]
    else:
        spare = [table.CLARABEL, table.CAUTIOUS_CLARABEL, table.ECOS, table.SCS]
        solvers = [routes.prefers, *(solver for solver in spare if solver != routes.prefers)]
        pairs = [(way, one) for one in solvers if _present(one) for way in ways]
    for (route, run), solver in pairs:
        yield route, solver.name, partial(run, solver)


def _present(solver: Solver) -> bool:
    return solver.name != "ECOS" or solver.name in table.installed()


def _no_direct_route() -> Answer:
    raise Unsupported("this problem has no direct route; name a cvxpy solver, or none")


def _attempt(
    route: str, solver: str, run: Callable[[], Answer], options: Options
) -> tuple[Answer, Attempt]:
    started = perf_counter()
    try:
        options.time_left()
        # Trial points may leave a logarithm's domain; the certificate rejects what is not finite.
        with np.errstate(all="ignore"):
            answer = run()
    except OutOfTime:
        status, message = TIME_LIMIT, "the time limit passed"
    except Unsupported as error:
        status, message = UNSUPPORTED, str(error)
    except (SolverFailure, np.linalg.LinAlgError) as error:
        status, message = "error", str(error)
    else:
        certified = bool(answer.gap <= options.tolerance and answer.violation <= options.tolerance)
        effort = answer.effort
        return answer, Attempt(
            route,
            solver,
            answer.claimed,
            certified,
            float(answer.value),
            float(answer.gap),
            float(answer.violation),
            effort.iterations,
            effort.compile_time,
            effort.solve_time or perf_counter() - started,
            "" if answer.point else "no point was returned",
        )
    elapsed = perf_counter() - started
    return Answer(), Attempt(route, solver, status, solve_time=elapsed, message=message)


def _explain(attempts: list[Attempt], options: Options) -> str:
    statuses = {attempt.status for attempt in attempts}
    if TIME_LIMIT in statuses:
        advice = "Raise time_limit."
    elif any("unbounded" in status for status in statuses):
        advice = "The objective may be unbounded."
    elif options.solver is not None:
        advice = "A named solver runs alone: leave solver=None to try the others."
    else:
        advice = "Check the scale of the constraints, or raise tolerance."
    tried = "".join(f"\n  {attempt}" for attempt in attempts)
    return f"no answer was certified to tolerance {options.tolerance:g}. {advice}{tried}"
