"""The conic route: compile a cvxpy problem, scale it, solve it, and bound its optimum."""

from collections.abc import Iterable
from dataclasses import dataclass
from time import perf_counter
from types import SimpleNamespace

import cvxpy as cp
import numpy as np

from cigopt.errors import InputError
from cigopt.solvers import backends
from cigopt.solvers.polish import polish
from cigopt.solvers.program import ConeProgram, Point
from cigopt.solvers.records import Effort, Options
from cigopt.solvers.scaling import condition
from cigopt.solvers.table import Solver
from cigopt.validation import Array


@dataclass(frozen=True)
class Outcome:
    """A solver's point, with a lower bound on the minimum that does not rest on its word."""

    claimed: str
    effort: Effort
    point: Point | None = None
    bound: float = -np.inf
    violation: float = np.nan
    refined: bool = False
    infeasible: bool = False


class Compiled:
    """A cvxpy problem as a scaled cone program. `variables` are those of order 1."""

    def __init__(
        self, problem: cp.Problem, variables: Iterable[cp.Variable], solver: Solver
    ) -> None:
        started = perf_counter()
        self.problem, self.solver = problem, solver
        settings = {"use_quad_obj": solver.takes_quadratics}
        data, self._chain, self._inverse = problem.get_problem_data(
            "CLARABEL", ignore_dpp=True, solver_opts=settings
        )
        if not np.isfinite(data["A"].data.sum() + data["c"].sum() + data["b"].min(initial=0)):
            raise InputError("the problem holds a NaN or infinite number")
        self._first_column = data["param_prob"].var_id_to_col
        standardised = np.zeros(data["c"].size, dtype=bool)
        for variable in variables:
            if variable.id in self._first_column:
                standardised[self.columns(variable)] = True
        offset = float(self._inverse[-1][cp.settings.OFFSET])
        self.program, self._scaling = condition(data, offset, standardised)
        self.effort = Effort(compile_time=perf_counter() - started)

    def columns(self, variable: cp.Variable) -> slice:
        """Where `variable` lies in the program's x."""
        start = self._first_column[variable.id]
        return slice(start, start + variable.size)

    def solve(self, options: Options, program: ConeProgram | None = None) -> Outcome:
        """Solve the program, or a copy of it with another objective."""
        program = program or self.program
        settings = self.solver.settings(self._accuracy(options), options.time_left())
        claim = backends.run(program, self._chain, self.solver, settings)
        options.time_left()
        if claim.point is None:
            refuted = claim.ray is not None and program.refuted_by(claim.ray)
            return Outcome(claim.status, claim.effort, infeasible=refuted)
        point = claim.point
        # Any multipliers give a valid bound, so refined ones may judge an unrefined answer.
        better = polish(program, point)
        bound = program.lower_bound(better or point)
        refined = better is not None and options.refine
        if better is not None and refined:
            point = better
        else:
            point = program.without_idle_multipliers(point)
        return Outcome(
            claim.status, claim.effort, point, bound, program.violation(point.x), refined
        )

    def _accuracy(self, options: Options) -> float:
        """Solvers' tolerances are relative, and ours is absolute, so large costs need more."""
        if options.refine and self.solver.name == "CLARABEL" and not self.program.cones.dims.psd:
            return min(options.tolerance, 1e-9)
        weight = float(np.abs(self.program.c).sum())
        return options.tolerance * 1e-3 / max(weight, 1.0) ** 0.5

    def unpack(self, point: Point) -> None:
        """Set the cvxpy problem's variables and multipliers to `point`."""
        original = self._scaling.undo(point)
        x: Array = original.x
        raw = SimpleNamespace(
            status="Solved", x=x, z=original.y, obj_val=0.0, solve_time=0.0, iterations=0
        )
        self.problem.unpack_results(raw, self._chain, self._inverse)
