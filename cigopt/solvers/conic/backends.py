"""Hand a cone program to a solver through cvxpy. Every solver gets the same program."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from threading import Thread
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.errors import SolverFailure, Unsupported
from cigopt.solvers import table
from cigopt.solvers.conic.chain import Chain
from cigopt.solvers.conic.cones import positions, triangle
from cigopt.solvers.conic.interrupts import keeping_ctrl_c
from cigopt.solvers.conic.program import ConeProgram, Point
from cigopt.solvers.records import Effort, OutOfTime
from cigopt.solvers.table import Solver
from cigopt.util.validation import Array

# A program with more entries than this may take a solver longer than a moment.
LONG = 20_000
# Seconds for a solver to notice its own time limit. None does while it factorises.
GRACE = 3.0


@dataclass(frozen=True)
class Claim:
    """What a solver said, unchecked. `ray` is its evidence that the program is infeasible."""

    status: str
    point: Point | None
    effort: Effort
    ray: Array | None = None


def run(
    program: ConeProgram, chain: Chain, solver: Solver, accuracy: float, seconds: float
) -> Claim:
    """Solve `program`, which `chain` compiled for Clarabel."""
    settings = solver.settings(accuracy, seconds)
    try:
        if solver.name == "CLARABEL":
            return _run_compiled(program, chain, settings, seconds)
        return _run_restated(program, solver, settings, seconds)
    except (KeyboardInterrupt, SystemExit, SolverFailure):
        raise
    except BaseException as error:  # A panic in Rust is not an Exception.
        raise SolverFailure(f"{type(error).__name__}: {error}") from error


def _run_compiled(
    program: ConeProgram, chain: Chain, settings: dict[str, Any], seconds: float
) -> Claim:
    data = {"A": program.columns, "b": program.b, "c": program.c, "dims": program.cones.dims}
    if program.P is not None:
        data["P"] = sparse.csc_array(program.P)
    call = partial(chain.run_on, data, settings)
    started = perf_counter()
    raw = _interruptible(program, call, seconds)
    effort = Effort(raw.iterations, 0.0, perf_counter() - started)
    status, x, y = chain.status(raw), raw.x, np.array(raw.z)
    if "infeasible" in status or "unbounded" in status:
        return Claim(status, None, effort, y)
    # Clarabel often stalls within reach of the optimum, which the certificate can tell.
    return Claim(status, Point(np.array(x), y), effort)


def _run_restated(
    program: ConeProgram, solver: Solver, settings: dict[str, Any], seconds: float
) -> Claim:
    started = perf_counter()
    x = cp.Variable(program.c.size)
    objective = program.c @ x
    if program.P is not None:
        objective += cp.quad_form(x, sparse.csc_array(program.P) / 2, assume_PSD=True)
    parts = _restate(program, x)
    # SCS refuses a program with no rows.
    constraints = [constraint for constraint, _ in parts] or [0 * x[0] <= 1]
    problem = cp.Problem(cp.Minimize(objective), constraints)
    try:
        chain = Chain(problem, solver.name, **settings)
    except cp.SolverError as error:
        raise Unsupported(f"{solver.name} does not take this problem's cones") from error
    compiled = perf_counter()

    def solve(**changes: Any) -> Any:
        call = partial(chain.run, **changes)
        raw = _interruptible(program, keeping_ctrl_c()(call), seconds)
        if solver.was_interrupted(raw):
            raise KeyboardInterrupt
        return raw

    raw = _within(seconds, solve) if solver.name == "ECOS" and _is_long(program) else solve()
    solve_time = perf_counter() - compiled
    status, iterations, has_point = chain.read(raw)
    effort = Effort(iterations, compiled - started, solve_time)
    if not has_point:
        return Claim(status, None, effort)
    y = np.zeros(program.b.size)
    for constraint, read in parts:
        if constraint.dual_variables[0].value is not None:
            read(y, constraint.dual_value)
    return Claim(status, Point(np.array(x.value), y), effort)


def _is_long(program: ConeProgram) -> bool:
    return bool(program.columns.nnz > LONG)


def _interruptible(program: ConeProgram, call: Callable[[], Any], seconds: float) -> Any:
    """Ctrl-C cannot reach compiled code, so a long solve runs in a thread that can be left behind."""
    if not _is_long(program):
        return call()
    future: Future[Any] = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    # An executor's threads would hold the interpreter open at exit.
    Thread(target=work, daemon=True).start()
    try:
        return future.result(None if seconds == np.inf else seconds + GRACE)
    except TimeoutError:
        raise OutOfTime from None


def _within(seconds: float, solve: Callable[..., Any]) -> Any:
    """ECOS has no clock, so a short trial finds how many iterations fit in the time."""
    if seconds == np.inf:
        return solve()
    started, timing = perf_counter(), solve(max_iters=2)["info"]["timing"]
    affordable = (seconds - (perf_counter() - started) - timing["tsetup"]) / (timing["tsolve"] / 3)
    if affordable > table.ECOS.extra["max_iters"]:
        return solve()
    raw = solve(max_iters=max(int(affordable), 1))
    if raw["info"]["iter"] >= int(affordable):
        raise OutOfTime
    return raw


def _restate(program: ConeProgram, x: cp.Variable) -> list[tuple[cp.Constraint, Any]]:
    """A cvxpy constraint for each group of cones, with a function that files its multipliers."""
    cones, A, b = program.cones, program.columns.tocsr(), program.b
    parts: list[tuple[cp.Constraint, Any]] = []

    def slack(rows: Any) -> cp.Expression:
        return cp.Constant(b[rows]) - A[rows] @ x

    def add(constraint: cp.Constraint, *groups: Any) -> None:
        def read(y: Array, dual: Any) -> None:
            for rows, values in zip(groups, dual if len(groups) > 1 else [dual], strict=True):
                y[rows] = np.ravel(values)

        parts.append((constraint, read))

    if cones.dims.zero:
        add(A[cones.zero] @ x == b[cones.zero], cones.zero)
    if cones.dims.nonneg:
        add(A[cones.nonneg] @ x <= b[cones.nonneg], cones.nonneg)
    for size in np.unique(cones.soc_sizes):
        heads = cones.soc_heads[cones.soc_sizes == size]
        tails = (heads[:, None] + np.arange(1, size)).ravel()
        stacked = cp.reshape(slack(tails), (heads.size, size - 1), order="C")
        add(cp.SOC(slack(heads), stacked, axis=1), heads, tails)
    for rows, order in cones.psd_rows():
        row, column, weight = triangle(order)
        entry = positions(order)
        square = cp.reshape(cp.multiply(slack(rows), 1 / weight)[entry.ravel()], entry.shape, "C")

        def read(y: Array, dual: Array, at: Any = (rows, row, column, weight)) -> None:
            y[at[0]] = dual[at[1], at[2]] * at[3]

        parts.append((square >> 0, read))
    if cones.dims.exp:
        thirds = [slice(cones.exp.start + k, cones.exp.stop, 3) for k in range(3)]
        add(cp.ExpCone(*map(slack, thirds)), *thirds)
    for rows, exponents in cones.power_rows():
        base, last = slice(rows.start, rows.stop - 1), slice(rows.stop - 1, rows.stop)
        add(cp.PowConeND(slack(base), slack(last)[0], exponents), base, last)
    return parts
