"""The conic route: compile a cvxpy problem, scale it, solve it, and bound its optimum."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from time import perf_counter

import cvxpy as cp
import numpy as np

from cigopt.errors import InputError
from cigopt.solvers.conic import screening
from cigopt.solvers.conic.chain import Chain
from cigopt.solvers.conic.polish import can_polish, polish
from cigopt.solvers.conic.program import ConeProgram, Point
from cigopt.solvers.conic.scaling import condition
from cigopt.solvers.records import Effort, Options
from cigopt.solvers.table import Solver

ENOUGH_TO_POLISH = 1e-8


@dataclass(frozen=True)
class Outcome:
    """A solver's point, with a lower bound on the minimum that does not rest on its word.

    `repair` is what it may cost to make the point feasible, where no feasible one is at hand.
    """

    claimed: str
    effort: Effort
    point: Point | None = None
    bound: float = -np.inf
    violation: float = np.nan
    refined: bool = False
    infeasible: bool = False
    repair: float = 0.0

    def gap(self, objective: float) -> float:
        """How far the minimum can be from `objective`, the value at this point."""
        return max(objective + self.repair - self.bound, self.bound - objective)


class Compiled:
    """A cvxpy problem as a scaled cone program. `variables` are those of order 1."""

    def __init__(
        self, problem: cp.Problem, variables: Iterable[cp.Variable], solver: Solver
    ) -> None:
        started = perf_counter()
        self.problem, self.solver = problem, solver
        self._chain = chain = Chain(problem, use_quad_obj=solver.takes_quadratics)
        data = chain.data
        if not np.isfinite(data["A"].data.sum() + data["c"].sum() + data["b"].min(initial=0)):
            raise InputError("the problem holds a NaN or infinite number")
        standardised = np.zeros(data["c"].size, dtype=bool)
        for variable in variables:
            standardised[chain.columns(variable)] = True
        self.program, self._scaling = condition(data, chain.offset, standardised)
        self.effort = Effort(compile_time=perf_counter() - started)
        self._unpacked: Point | None = None

    def columns(self, variable: cp.Variable) -> slice:
        """Where `variable` lies in the program's x."""
        return self._chain.columns(variable)

    def solve(self, options: Options, program: ConeProgram | None = None) -> Outcome:
        """Solve the program, or a copy of it with another objective."""
        program = program or self.program
        # Solvers' tolerances are relative and ours is absolute, so large costs need more.
        accuracy = options.tolerance * 1e-3 / np.sqrt(max(np.abs(program.c).sum(), 1.0))
        if not (options.refine and can_polish(program)):
            return self._run(program, accuracy, options)
        first = self._run(program, ENOUGH_TO_POLISH, options)
        if first.refined or first.infeasible:
            return first
        second = self._run(program, min(accuracy, 1e-11), options)
        better = second if second.point is not None or first.point is None else first
        return replace(better, effort=first.effort + second.effort)

    def resume(
        self,
        program: ConeProgram,
        point: Point,
        rounds: int = 1,
        roughness: float = 0.0,
        needs_bound: Callable[[Point], bool] = lambda _: True,
    ) -> Outcome | None:
        """The optimum of `program`, if `polish` reaches it from that of a program much like it."""
        found = polish(program, point, rounds, roughness)
        if found is None:
            return None
        if not needs_bound(found):
            return Outcome("optimal", Effort(), found, violation=0.0, refined=True)
        bound, violation = program.lower_bound(found), program.violation(found.x)
        return Outcome("optimal", Effort(), found, bound, violation, refined=True)

    def _run(self, program: ConeProgram, accuracy: float, options: Options) -> Outcome:
        claim = screening.run(program, self._chain, self.solver, accuracy, options)
        options.time_left()
        if claim.point is None:
            refuted = claim.ray is not None and program.refuted_by(claim.ray)
            return Outcome(claim.status, claim.effort, infeasible=refuted)
        # Any multipliers give a valid bound, so refined ones may judge an unrefined answer.
        better = polish(program, claim.point)
        bound = program.lower_bound(better or claim.point)
        refined = better is not None and options.refine
        point = better if better and refined else program.without_idle_multipliers(claim.point)
        violation = program.violation(point.x)
        repair = program.repair_cost(claim.point) if violation and better is None else 0.0
        return Outcome(claim.status, claim.effort, point, bound, violation, refined, repair=repair)

    def unpack(self, point: Point) -> None:
        """Set the cvxpy problem's variables and multipliers to `point`."""
        if point is not self._unpacked:
            original, self._unpacked = self._scaling.undo(point), point
            self._chain.unpack(original.x, original.y)
