"""The sequential route for the loss -log R, whose cone form runs out of digits on large counts."""

from collections.abc import Callable, Mapping

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.core.constraints import Constraint
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.simplex import Simplex
from cigopt.data.counts import Counts
from cigopt.empirical.tilting import relative_loss
from cigopt.errors import SolverFailure
from cigopt.solvers.newton import loop as newton
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import Solver
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array


class _Near(Simplex):
    """pi = centre + unit * z, where a unit of z is about one standard error."""

    def __init__(self, data: Counts, centre: Array) -> None:
        counts, least = data.counts, 1 / data.total
        unseen = np.sqrt(least * np.maximum(centre, least))
        super().__init__(data, np.divide(centre, np.sqrt(counts), out=unseen, where=counts > 0))
        self.z = self.weights
        self.weights = self.z + centre / self.unit
        self.pi = cp.multiply(self.unit, self.weights)


class Steps:
    """Newton steps in pi. The Hessian is diagonal, so each step's cone program stays sparse.

    Args:
        conditions: Gives the problem's own formulation, for a simplex and an objective.
    """

    domain = None

    def __init__(
        self,
        data: Counts,
        conditions: Callable[[Simplex, cp.Maximize], Formulation],
        constraints: Mapping[str, Constraint],
        solver: Solver,
        options: Options,
    ) -> None:
        self.data, self.conditions, self.constraints = data, conditions, constraints
        self.solver, self.options = solver, options

    def run(self, start: Array) -> Answer:
        """`pi` and its `loss`, from a `start` that need not meet the constraints."""
        options = self.options
        found = newton.minimize(self, lambda _: 0.0, start, self._step, options, 1e-12)
        duals, binding = found.last.multipliers()
        point, violation = {"pi": found.x, "loss": found.value}, found.last.violation
        return Answer(
            point,
            gap=found.gap,
            violation=violation,
            duals=duals,
            effort=found.effort,
            binding=binding,
        )

    def loss(self, pi: Array) -> float:
        return relative_loss(self.data.counts, pi) if pi.min() >= 0 else np.inf

    def derivatives(self, pi: Array) -> Quadratic:
        counts = self.data.counts
        pull = np.divide(counts, pi, out=np.zeros(pi.size), where=counts > 0)
        root = np.divide(pull, np.sqrt(counts), out=np.zeros(pi.size), where=counts > 0)
        return Quadratic(self.data.total - pull, sparse.diags_array(root))

    def step_limit(self, pi: Array, step: Array) -> float:
        """A cell that fell to nearly zero would take a step for each doubling back."""
        falls = np.divide(-step, pi, out=np.zeros(pi.size), where=self.data.counts > 0)
        return 0.9 / max(float(falls.max()), 0.9)

    def _step(self, pi: Array, model: Quadratic) -> newton.Step:
        near, seen = _Near(self.data, pi), self.data.counts > 0
        change = (model.gradient * near.unit) @ near.z + cp.sum_squares(near.z[seen]) / 2
        form = self.conditions(near, cp.Maximize(-change))
        answer = BuiltProblem(form, self.constraints).solve(self.solver, self.options)
        if not answer.point:
            raise SolverFailure(f"a Newton step came back {answer.claimed}")
        target = np.maximum(answer.point["pi"], 0) * (
            seen | (answer.point["pi"] > 1e-13 * near.unit)
        )
        active = answer.duals, answer.binding
        return newton.Step(target, answer.gap, answer.violation, lambda: active, answer.effort)
