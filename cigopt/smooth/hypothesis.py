"""A target held at a value: a constraint like any other, and Newton steps that keep it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.core.constraints import Variables
from cigopt.core.lagrangian import with_curvature
from cigopt.errors import SolverFailure
from cigopt.inference.target import Target
from cigopt.solvers.newton.loop import Step
from cigopt.solvers.newton.steps import equality_step
from cigopt.terms.penalty import Penalty
from cigopt.util.frozen import Frozen, Lazy
from cigopt.util.linalg import Polyhedron, Quadratic
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

HYPOTHESIS = "value under test"
# Gives a step under  rows (target - x) + miss = 0,  from those and the model, with their multipliers.
HeldSolver = Callable[[Array, Array, Array, Quadratic], tuple[Step, Array]]


class Hypothesis(Frozen):
    """target(alpha) = value. A target that is not linear is one more linearised variable."""

    def __init__(self, target: Target, value: Any) -> None:
        self.target, self.value = target, np.atleast_1d(value)
        self.linearised = frozenset({"target"} if target.matrix is None else ())

    def variables(self, alpha: cp.Expression, at: Array) -> dict[str, Any]:
        """`v.target`, to first order about `at`."""
        target = self.target
        if target.matrix is not None:
            return {"target": Lazy(lambda: target.matrix @ alpha)}
        return {"target": Lazy(lambda: target.value(at) + target.jacobian(at) @ (alpha - at))}

    def __call__(self, v: Variables) -> cp.Constraint:
        return v.target == self.value


def unconstrained(penalty: Penalty | None, domain: Polyhedron | None) -> HeldSolver:
    """The solver of steps that no constraint holds but the hypothesis."""

    def solve(rows: Array, miss: Array, x: Array, model: Quadratic) -> tuple[Step, Array]:
        point, multipliers = equality_step(rows, miss, penalty, domain, x, model)
        return Step(point), multipliers

    return solve


class HeldStepper:
    """Steps under a hypothesis, which `solve` sees to first order: sequential quadratic programming."""

    def __init__(self, hypothesis: Hypothesis, solve: HeldSolver) -> None:
        self.target, self.value, self.solve = hypothesis.target, hypothesis.value, solve
        self._multipliers = self._weights = np.zeros(self.value.size)

    def __call__(self, x: Array, model: Quadratic) -> Step:
        rows, miss = self.target.jacobian(x), self.target.value(x) - self.value
        is_linear = self.target.matrix is not None
        if not (is_linear or (np.isfinite(rows.sum() + miss.sum()) and rows.any(axis=1).all())):
            raise SolverFailure("the target has no finite slope here")
        if not is_linear and self._multipliers.any():
            model = with_curvature(model, self.target.hessian(x, self._multipliers), rows)
        step, multipliers = self.solve(rows, miss, x, model)

        def with_own() -> tuple[Mapping[str, Any], tuple[str, ...]]:
            duals, binding = step.multipliers()
            return {HYPOTHESIS: multipliers, **duals}, binding

        held = Step(step.target, step.gap, step.violation, with_own, step.effort)
        if is_linear:
            return held
        # Powell's (1978) weights. The floor keeps a miss from being free where the curve is flat.
        weights = 2 * np.abs(multipliers) + 1e-3 / np.linalg.norm(rows @ model.basis, axis=1)
        self._multipliers, self._weights = (
            multipliers,
            np.maximum(weights, (weights + self._weights) / 2),
        )
        return replace(held, merit_penalty=self._merit_penalty)

    def _merit_penalty(self, x: Array) -> float:
        miss = np.abs(self.target.value(x) - self.value) - 8 * EPS * np.abs(self.value)
        return float(np.nan_to_num(self._weights @ miss.clip(0), nan=np.inf, posinf=np.inf))
