"""The only lines that touch cvxpy's compile chain, which is not a stable interface."""

from types import SimpleNamespace
from typing import Any

import cvxpy as cp

from cigopt.util.validation import Array


class Chain:
    """A cvxpy problem compiled for one solver.

    Attributes:
        data: Its arrays: A, b, c, the cones' `dims`, and P if the objective is quadratic.
    """

    def __init__(self, problem: cp.Problem, solver: str = "CLARABEL", **settings: Any) -> None:
        self.problem, self._settings = problem, settings
        self.data, self._chain, self._inverse = problem.get_problem_data(
            solver, ignore_dpp=solver == "CLARABEL", solver_opts=settings
        )

    @property
    def offset(self) -> float:
        """The objective's constant."""
        return float(self._inverse[-1][cp.settings.OFFSET])

    def columns(self, variable: cp.Variable) -> slice:
        """Where `variable` lies in the program's x; nowhere if the problem does not use it."""
        start = self.data["param_prob"].var_id_to_col.get(variable.id)
        return slice(0, 0) if start is None else slice(start, start + variable.size)

    def run(self, **changes: Any) -> Any:
        """The solver's raw result, with these settings changed."""
        settings = self._settings | changes
        return self._chain.solve_via_data(self.problem, self.data, False, False, settings)

    def run_on(self, data: dict[str, Any], settings: dict[str, Any]) -> Any:
        """The solver's raw result for other arrays."""
        return self._chain.solver.solve_via_data(data, False, False, settings)

    def status(self, raw: Any) -> str:
        """The status of Clarabel's raw result, in cvxpy's words."""
        return str(self._chain.solver.STATUS_MAP.get(str(raw.status), cp.SOLVER_ERROR))

    def read(self, raw: Any) -> tuple[str, int, bool]:
        """A raw result's status and iterations, and whether its point is now in the problem."""
        solution = self._chain.invert(raw, self._inverse)
        if has_point := solution.status in cp.settings.SOLUTION_PRESENT:
            self.problem.unpack(solution)
        return solution.status, int(solution.attr.get("num_iters") or 0), has_point

    def unpack(self, x: Array, y: Array) -> None:
        """Set the problem's variables and multipliers from a point of Clarabel's program."""
        raw = SimpleNamespace(status="Solved", x=x, z=y, obj_val=0.0, solve_time=0.0, iterations=0)
        solution = self._chain.invert(raw, self._inverse)
        for variable in self.problem.variables():
            variable.save_value(solution.primal_vars[variable.id])
        for constraint in self.problem.constraints:
            if constraint.id in solution.dual_vars:
                constraint.save_dual_value(solution.dual_vars[constraint.id])
