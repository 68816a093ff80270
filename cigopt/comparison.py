"""Run the same problems on several solvers, and set each claim beside its certificate."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from itertools import product
from math import nan
from time import perf_counter
from typing import TYPE_CHECKING, Any

from cigopt.bounds.variance import MaxVariance
from cigopt.core.problem import Problem
from cigopt.core.result import frame
from cigopt.errors import Infeasible, InputError, SolverFailure
from cigopt.solvers import table
from cigopt.solvers.policy import UNSUPPORTED
from cigopt.solvers.records import Attempt
from cigopt.util import validation as check
from cigopt.util.progress import progress

if TYPE_CHECKING:
    import pandas as pd

DEFAULT = "DEFAULT"
USUAL = ("CLARABEL", "ECOS", "SCS", "HIGHS", table.DIRECT)
PACKAGES = {DEFAULT: "cigopt", table.DIRECT: "cigopt", "HIGHS": "highspy"}

Problems = Problem[Any] | Iterable[Problem[Any]] | Mapping[Any, Problem[Any]]


def compare(
    problems: Problems,
    solvers: Sequence[str | None] | str | None = None,
    tolerance: float = 1e-6,
    time_limit: float | None = None,
) -> "pd.DataFrame":
    """A row for each problem and solver, ranked within a problem by correctness and then time.

    Each solver runs alone. A crash, a time-out or an unsupported cone is a row like any other.

    Args:
        problems: A problem, a list of them, or a dictionary that names them.
        solvers: By default, those installed among CLARABEL, ECOS, SCS, HIGHS and DIRECT.
            "DEFAULT" stands for `solve()` with no solver named.
        tolerance: The largest gap and violation that count as certified.
        time_limit: Seconds for each row.

    Returns:
        The columns `problem`, `solver`, `rank`, `status` (the solver's own claim), `certified`,
        `objective`, `gap`, `violation`, `iterations`, `compile_time`, `solve_time`, `total_time`
        (seconds, the certificate included), `route`, `message`, `version` (of the package that
        holds the solver) and `tolerance`.
    """
    named, chosen = _named(problems), _solvers(solvers)
    table.options(None, tolerance, time_limit)
    rows: dict[Hashable, list[dict[str, Any]]] = {name: [] for name in named}
    for name, solver in progress(list(product(named, chosen)), "comparing"):
        found = _run(named[name], None if solver == DEFAULT else solver, tolerance, time_limit)
        setting = {"version": _version(solver), "tolerance": tolerance}
        rows[name].append({"problem": name, "solver": solver, "rank": 0, **found, **setting})
    ranked = [
        row | {"rank": rank}
        for group in rows.values()
        for rank, row in enumerate(sorted(group, key=_merit), start=1)
    ]
    return frame({column: [row[column] for row in ranked] for column in ranked[0]})


@cache
def _version(solver: str) -> str:
    """Empty for a solver whose package goes by another name."""
    try:
        return metadata.version(PACKAGES.get(solver, solver.lower()))
    except metadata.PackageNotFoundError:
        return ""


def _merit(row: dict[str, Any]) -> tuple[bool, bool, float]:
    return not row["certified"], row["status"] == UNSUPPORTED, row["total_time"]


def _run(
    problem: Problem[Any], solver: str | None, tolerance: float, time_limit: float | None
) -> dict[str, Any]:
    _warm_up(solver)
    # A copy has no cached work, which would otherwise be charged to the first solver alone.
    fresh, started = problem._replace(), perf_counter()
    solution, message = None, ""
    try:
        solution = fresh.solve(solver, tolerance, time_limit)
        attempts = solution.attempts
    except (Exception, SystemExit) as error:
        attempts = error.attempts if isinstance(error, SolverFailure) else ()
        status = "infeasible" if isinstance(error, Infeasible) else "error"
        attempts = attempts or (
            Attempt("", "", status, message=f"{type(error).__name__}: {error}"),
        )
        message = attempts[-1].message or "the certificate rejected this answer"
    elapsed, last = perf_counter() - started, attempts[-1]
    judged: Any = last if solution is None else solution
    return {
        "status": last.status,
        "certified": solution is not None,
        "objective": last.objective if solution is None else getattr(solution, "value", nan),
        "gap": judged.gap,
        "violation": judged.violation,
        "iterations": sum(attempt.iterations for attempt in attempts),
        "compile_time": sum(attempt.compile_time for attempt in attempts),
        "solve_time": sum(attempt.solve_time for attempt in attempts),
        "total_time": elapsed,
        "route": last.route,
        "message": message,
    }


@cache
def _warm_up(solver: str | None) -> None:
    """Keep the imports that wait for first use out of the first row's time."""
    import_module("scipy.optimize")
    with suppress(SolverFailure):
        MaxVariance([0, 1, 3]).solve(solver)


def _named(problems: Problems) -> dict[Any, Problem[Any]]:
    if isinstance(problems, Mapping):
        named = dict(problems)
    elif isinstance(problems, Iterable) and not isinstance(problems, str):
        named = {f"{type(one).__name__} {i}": one for i, one in enumerate(problems, start=1)}
    else:
        named = {type(problems).__name__: problems}
    if not named:
        raise InputError("problems is empty")
    for problem in named.values():
        check.instance(
            "problems", problem, Problem, "unsolved problems, as cg.MaxVariance(data) is"
        )
    return named


def _solvers(solvers: Sequence[str | None] | str | None) -> list[str]:
    if solvers is None:
        return [name for name in USUAL if name in table.installed()]
    listed = [solvers] if isinstance(solvers, str) else solvers
    check.instance("solvers", listed, Iterable, 'a list of names, such as ["CLARABEL", "SCS"]')
    allowed = (*table.installed(), DEFAULT)
    names = [check.choice("solvers", str(name or DEFAULT).upper(), allowed) for name in listed]
    if not names:
        raise InputError("solvers is empty")
    return list(dict.fromkeys(names))
