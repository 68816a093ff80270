"""A target held at a value: a constraint like any other, and Newton steps that keep it."""

from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.core.constraints import Variables
from cigopt.core.lagrangian import with_curvature
from cigopt.errors import SolverFailure, Unsupported
from cigopt.inference.target import Target
from cigopt.solvers.newton.loop import Step
from cigopt.solvers.newton.steps import equality_step
from cigopt.terms.penalty import Penalty
from cigopt.util.frozen import Frozen, Lazy
from cigopt.util.linalg import Polyhedron, Quadratic, dependent_columns
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

HYPOTHESIS = "value under test"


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


class HeldStepper:
    """The direct route's steps under a hypothesis: sequential quadratic programming.

    The rows of `equations` hold with equality too.
    """

    def __init__(
        self,
        hypothesis: Hypothesis,
        penalty: Penalty | None,
        domain: Polyhedron | None,
        equations: Polyhedron | None = None,
    ):
        self.equations = equations if equations is not None and equations.bound.size else None
        self.target, self.value = hypothesis.target, hypothesis.value
        self.penalty, self.domain = penalty, domain
        self._multipliers = self._weights = np.zeros(self.value.size)

    def __call__(self, x: Array, model: Quadratic) -> Step:
        rows, miss = self.target.jacobian(x), self.target.value(x) - self.value
        is_linear = self.target.matrix is not None
        if not (is_linear or (np.isfinite(rows.sum() + miss.sum()) and rows.any(axis=1).all())):
            raise SolverFailure("the target has no finite slope here")
        if not is_linear and self._multipliers.any():
            model = with_curvature(model, self.target.hessian(x, self._multipliers), rows)
        held, missed = rows, miss
        if (others := self.equations) is not None:
            held = np.vstack([rows, others.matrix])
            missed = np.append(miss, others.matrix @ x - others.bound)
            if dependent_columns((held @ model.basis).T):
                raise Unsupported("equations that repeat one another need a cvxpy solver")
        point, multipliers = equality_step(held, missed, self.penalty, self.domain, x, model)
        multipliers = multipliers[: miss.size]
        duals = {HYPOTHESIS: multipliers}
        if is_linear:
            return Step(point, multipliers=lambda: (duals, ()))
        # Powell's (1978) weights. The floor keeps a miss from being free where the curve is flat.
        weights = 2 * np.abs(multipliers) + 1e-3 / np.linalg.norm(rows @ model.basis, axis=1)
        self._multipliers, self._weights = (
            multipliers,
            np.maximum(weights, (weights + self._weights) / 2),
        )
        return Step(point, multipliers=lambda: (duals, ()), merit_penalty=self._merit_penalty)

    def _merit_penalty(self, x: Array) -> float:
        miss = np.abs(self.target.value(x) - self.value) - 8 * EPS * np.abs(self.value)
        return float(np.nan_to_num(self._weights @ miss.clip(0), nan=np.inf, posinf=np.inf))
