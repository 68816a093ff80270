"""Run generated instances on each solver, and judge every answer by the instance's oracle."""

import pkgutil
import warnings
import zlib
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

import cigopt as cg
from cigopt.solvers import table
from cigopt.solvers.records import Options

RIGHT, WRONG, REFUSED, CRASHED, UNSUPPORTED = "right", "wrong", "refused", "crashed", "unsupported"
# For a bare solver only, which was not asked for our tolerance: off, but by under 0.01 units.
LOOSE = "loose"
# SCS alone would otherwise take most of a day over the instances that it cannot solve.
SECONDS, NAMED_SECONDS = 60, 2


@cache
def generators():
    """Each kind of problem's generator, by name."""
    found = {}
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name != "__main__":
            found |= getattr(import_module(f"tests.stress.{module.name}"), "GENERATORS", {})
    return found


def generate(kind, seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return generators()[kind](np.random.default_rng([zlib.crc32(kind.encode()), seed]))


def judge(case, solver):
    """The verdict on `solver` (None for the default), with a line that explains it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            solution = case.problem.solve(solver, time_limit=NAMED_SECONDS if solver else SECONDS)
        except Exception as error:
            return _judge_error(case, error), f"{type(error).__name__}: {error}"
        if case.raises:
            return WRONG, f"gave {solution.value!r} in place of {case.raises.__name__}"
        if not agrees(case, solution.value):
            return WRONG, f"value {solution.value!r}, oracle {case.value!r}, unit {case.unit:g}"
        try:
            if case.check:
                case.check(solution)
        except AssertionError as error:
            return WRONG, f"check failed: {error}"
    return RIGHT, ""


def judge_bare(case, solver):
    """The verdict on `to_cvxpy().solve(solver)` at the solver's own settings, taken at its word."""
    if case.value is None or not np.isfinite(case.value):
        return UNSUPPORTED, ""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            problem = case.problem.to_cvxpy()
            clock = table.named(solver).time_limit
            value = problem.solve(solver, **({clock: NAMED_SECONDS} if clock else {}))
        except Exception as error:
            return REFUSED, str(error)
    if problem.status != "optimal":
        return REFUSED, problem.status
    if agrees(case, value):
        return RIGHT, ""
    return (LOOSE if agrees(case, value, 1e-2) else WRONG), f"{value!r}, oracle {case.value!r}"


def agrees(case, value, units=2e-6):
    if case.value is None or value == case.value:
        return True
    return np.isfinite(case.value) and (
        abs(value - case.value) <= units * case.unit + 1e-13 * abs(case.value)
    )


def _judge_error(case, error):
    if case.raises and isinstance(error, case.raises):
        return RIGHT
    if not isinstance(error, cg.Error):
        return CRASHED
    if isinstance(error, cg.Infeasible):
        return WRONG
    statuses = {attempt.status for attempt in getattr(error, "attempts", ())}
    return UNSUPPORTED if statuses == {"unsupported"} else REFUSED


def is_conic(case, solver):
    """Whether this solver is given the whole problem as one cone program."""
    if case.raises or not isinstance(case.problem, cg.Problem):  # Such as an audit.
        return False
    routes = case.problem.routes(Options(solver))
    return routes.conic is not None and not (routes.large and routes.sequential)
