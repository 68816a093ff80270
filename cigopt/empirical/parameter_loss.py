"""-log R as a smooth loss in the parameter, with the weights maximised out."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from cigopt.core.constraints import Constraint, Variables
from cigopt.empirical.variables import amended
from cigopt.errors import SolverFailure
from cigopt.models import tall
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.problem import SmoothProblem
from cigopt.smooth.variables import Named
from cigopt.solvers.records import Answer
from cigopt.util.latest import Latest
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.empirical.search import Search

# A good step leaves less than this share of the squared gradient.
PROGRESS = 0.05


class ParameterLoss(Likelihood):
    """The loss at  origin + directions x,  for the Newton loop."""

    def __init__(self, search: "Search", origin: Array, directions: Array) -> None:
        self.search, self.origin, self.directions = search, origin, directions
        self.equations = search.problem.equations
        self.names, self.linearised = self.equations.names, self.equations.linearised
        self._latest, self._pulls = Latest(), [np.inf]

    def start(self) -> Array:
        return np.zeros(self.directions.shape[1])

    def theta(self, x: Any) -> Any:
        """The parameter at `x`, an array or a cvxpy vector."""
        return self.origin + self.directions @ x

    def problem(self) -> SmoothProblem:
        """Its minimum under the constraints on the parameter."""
        constraints = self.equations.constraints.items()
        return SmoothProblem(
            self, {name: partial(self._on_theta, one) for name, one in constraints}
        )

    def _on_theta(self, constraint: Constraint, v: Variables) -> Any:
        """The solver's `v.alpha` is x, and the user's is theta."""
        return constraint(amended(v, alpha=Named(self.theta(v.alpha), self.names)))

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        return self.equations.variables(self.theta(alpha), self.theta(at))

    def loss(self, x: Array) -> float:
        return self._solved(x)[0]

    def answer(self, x: Array) -> Any:
        """The best weights at `x`, or None if the loss is infinite."""
        return self._solved(x)[1]

    def _solved(self, x: Array) -> tuple[float, Answer | None]:
        return self._latest.get("solved", self.theta(x), self.search.loss_at)

    def derivatives(self, x: Array) -> Quadratic:
        problem, answer = self.search.reduced, self.answer(x)
        if answer is None:
            raise SolverFailure("no weights satisfy the equations at this value")
        if problem.constraints or answer.point["pi"][problem.data.counts == 0].any():
            gradient = self.search.gradient(self.theta(x), answer) @ self.directions
            return Quadratic.from_hessian(gradient, self._differenced(x, gradient))
        return Quadratic.from_hessian(*self._implicit(self.theta(x), answer))

    def _implicit(self, theta: Array, answer: Answer) -> tuple[Array, Array]:
        """The gradient, and the Hessian by implicit differentiation of the multipliers' equation."""
        problem, pi = self.search.reduced, answer.point["pi"]
        equations, counts, total = problem.equations, problem.data.counts, problem.data.total
        weights = np.divide((total * pi) ** 2, counts, out=np.zeros(pi.size), where=counts > 0)
        terms, tangent = equations.terms(theta), equations.tangent(theta)
        multiplier, slope = problem.multiplier(answer), tangent.slope(pi) @ self.directions
        pulled = tangent.pulled(multiplier / total) @ self.directions
        weighted = pulled * weights[:, None]
        cross = terms.T @ weighted - total * slope
        whitened = tall.quadratic(terms, pi, weights).basis.T @ cross
        gradient, hessian = (
            -multiplier @ slope,
            whitened.T @ whitened - pulled.T @ weighted,
        )
        # The terms' own curvature is dear and usually slight, so it waits until a step disappoints.
        self._pulls.append(gradient @ gradient)
        if any(after > PROGRESS * before for before, after in pairwise(self._pulls)):
            hessian += equations.curvature(theta, pi, multiplier, self.directions)
        return gradient, hessian

    def _differenced(self, x: Array, gradient: Array) -> Array:
        hessian = np.eye(x.size)
        for j, nudge in enumerate(1e-3 * np.eye(x.size)):
            if (answer := self.answer(x + nudge)) is not None:
                there = self.search.gradient(self.theta(x + nudge), answer) @ self.directions
                hessian[j] = (there - gradient) / 1e-3
        return (hessian + hessian.T) / 2
