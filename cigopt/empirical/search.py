"""The solves of one empirical likelihood at many values of its parameter, and the best value."""

from functools import cached_property, partial
from math import inf
from typing import Any

import numpy as np

from cigopt.core.problem import Problem
from cigopt.empirical.degeneracy import Plane
from cigopt.empirical.equations import Means
from cigopt.empirical.overidentification import Overidentification
from cigopt.empirical.parameter_loss import ParameterLoss
from cigopt.empirical.reweighting import Reweighting
from cigopt.empirical.tilting import are_defined, least_loss
from cigopt.errors import Infeasible, SolverFailure
from cigopt.smooth.active_set import binds
from cigopt.solvers.newton import loop as newton
from cigopt.solvers.newton.steps import direct_step
from cigopt.solvers.records import Answer, Options
from cigopt.util.linalg import Quadratic, dependent_columns
from cigopt.util.validation import Array

# Rounds of the generalised method of moments, in search of a start inside the hull.
MOMENT_ROUNDS = 20
LOCAL = "other parameters are at a local optimum"
# theta, its loss, and the answer there.
Optimum = tuple[Array, float, Answer]


class Search:
    """It serves one call, in one thread. A loss is -log R against the data's own frequencies.

    Attributes:
        caveats: As for a `Curve`.
        used_cones: Whether any solve has needed the conic route.
    """

    def __init__(self, problem: Reweighting, options: Options) -> None:
        if problem.constraints:
            problem = problem.at(None, _side=problem.side_information())
        self.problem, self.options, self.used_cones = problem, options, False
        self._trial: Array | None = None
        self.caveats: dict[str, None] = {}

    def solve(self, problem: Problem[Any]) -> Answer:
        """An equality moves the null and the alternative alike, but a binding inequality does not."""
        answer = problem.answer(self.options)
        self.used_cones |= answer.attempts[-1].route == "conic"
        self._note_binding(name for name in answer.binding if name in self.problem.constraints)
        return answer

    def _note_binding(self, names: Any) -> None:
        self.caveats |= dict.fromkeys(map(binds, names))

    def problem_at(self, theta: Array) -> Reweighting:
        """The problem at `theta`, less the equations that only rounding keeps from zero there."""
        problem, equations = self.problem, self.problem.equations
        if isinstance(equations, Means):  # Their terms have no rounding.
            return problem.at(theta)
        if equations.jumps is not None or not are_defined(equations.terms(theta)):
            return problem.at(theta, equations=equations.under(self._free[0]))
        plane = Plane(equations, theta, problem.data.frequencies, problem.open_cells)
        return problem.at(theta, equations=plane.equations)

    def test(self, theta: Array) -> tuple[float, int]:
        """The statistic of the whole parameter, and its degrees of freedom."""
        problem, counts = self.problem, self.problem.counts
        if not problem.is_direct(self.options):
            held = self.problem_at(theta)
            return self.against_best(self._loss(held)[0]), self.freedom(held)
        terms = problem.equations.terms(theta)
        # The quick test need not tabulate the data, or seek a plane, as `problem_at` does.
        if not (isinstance(problem.equations, Means) or self._is_plain(theta, terms)):
            terms = self.problem_at(theta).equations.terms(theta)
        if problem.support == "observed" and not counts.all():
            terms, counts = terms[counts > 0], counts[counts > 0]
        loss, rank = least_loss(terms, counts, self.options)
        return self.against_best(loss), max(self.plane.dimension if self.surplus else rank, 1)

    def _is_plain(self, theta: Array, terms: Array) -> bool:
        """Whether each equation's terms are far larger than rounding in `theta` could make them."""
        equations, counts = self.problem.equations, self.problem.counts
        if equations.jumps is not None or not counts.all():
            return False
        nudge = 1e-6 * np.abs(theta).max() * np.cos(1 + np.arange(theta.size))
        moved = equations.terms(theta + nudge)
        return bool((np.vecdot(terms.T, terms.T) > 1e-6 * np.vecdot(moved.T, moved.T)).all())

    def freedom(self, held: Reweighting) -> int:
        """The degrees of freedom of a test of the whole parameter, which `held` holds."""
        if self.surplus:
            return max(self.plane.dimension, 1)
        assert held.theta is not None
        terms = held.equations.terms(held.theta)[held.open_cells]
        return max(terms.shape[1] - len(dependent_columns(terms)), 1)

    def against_best(self, loss: float) -> float:
        """The statistic of a fit with this loss."""
        return max(2 * (loss - self.least_loss), 0.0)

    def loss_at(self, theta: Array) -> tuple[float, Answer | None]:
        """The loss at a point of the plane, and the answer if it is finite."""
        loss, answer = self._loss(self.reduced.at(theta, _trial=self._trial))
        self._trial = answer.point.get("multiplier") if answer else None
        return loss, answer

    def _loss(self, problem: Reweighting) -> tuple[float, Answer | None]:
        try:
            answer = self.solve(problem)
        except Infeasible:
            return inf, None
        return answer.point["loss"], answer if answer.point["loss"] < inf else None

    def gradient(self, theta: Array, answer: Answer) -> Array:
        """Of the loss in theta."""
        tangent = self.reduced.equations.tangent(theta)
        return -answer.point["pi"] @ tangent.pulled(self.reduced.multiplier(answer))

    @cached_property
    def constrained(self) -> Answer:
        """The best distribution under the constraints alone."""
        return self.solve(self.problem.at(None))

    @cached_property
    def side_information(self) -> Overidentification:
        """The test of the constraints alone."""
        return self.problem.side_information().test(self.constrained)

    @cached_property
    def _free(self) -> tuple[Array, float]:
        """The best distribution with no equations, and its loss."""
        if not self.problem.constraints:
            return self.problem.data.frequencies, 0.0
        if against := self.side_information.contradiction:
            self.caveats[against] = None
        return self.constrained.point["pi"], self.constrained.point["loss"]

    @property
    def surplus(self) -> int:
        """The degrees of freedom of the over-identification test."""
        return self.plane.surplus if self.problem.equations.surplus else 0

    @property
    def overidentification(self) -> Overidentification:
        """The test of the best parameter, against the side information alone."""
        statistic = max(2 * (self._unconstrained[1] - self._free[1]), 0.0)
        return Overidentification(statistic=statistic, df=self.surplus, tested="the equations")

    @cached_property
    def plane(self) -> Plane:
        """Where the search for the estimate starts, and the directions that it may take."""
        equations, pi, cells = self.problem.equations, self._free[0], self.problem.open_cells
        plane = Plane(equations.under(pi), equations.root(pi), pi, cells)
        for _ in range(MOMENT_ROUNDS * bool(equations.surplus)):
            if plane.dimension:
                step = plane.directions @ self._sandwich(plane).newton_step
                plane = Plane(equations, plane.origin + step, pi, cells)
            if self._loss(self.problem.at(plane.origin, equations=plane.equations))[0] < inf:
                break
        if plane.dimension < plane.origin.size:
            self.caveats["equations that every observation meets exactly are taken as known"] = None
        return plane

    @cached_property
    def reduced(self) -> Reweighting:
        """The problem without the equations that hold all over the plane."""
        return self.problem.at(None, equations=self.plane.equations)

    def _sandwich(self, plane: Plane) -> Quadratic:
        """The loss over the plane to second order, by Gauss and Newton."""
        pi, total = self._free[0], self.problem.data.total
        terms = plane.equations.terms(plane.origin)
        spread = Quadratic.from_rows(pi @ terms, terms, pi)
        rows = spread.basis.T @ plane.equations.tangent(plane.origin).slope(pi) @ plane.directions
        gradient = -total * (spread.gradient @ spread.basis) @ rows
        return Quadratic.from_rows(gradient, rows, np.full(len(rows), total))

    @cached_property
    def errors(self) -> Array:
        """Directions of theta, each one standard error long."""
        directions = self.plane.directions
        return directions @ self._sandwich(self.plane).basis if directions.size else directions

    @property
    def estimate(self) -> Array:
        """The best parameter."""
        return self._best[0]

    @property
    def least_loss(self) -> float:
        """The loss there, found with no search where the equations leave the weights free."""
        if self.surplus or self.problem.equations.constraints:
            return self._best[1]
        return self._free[1] if self.problem.constraints else 0.0

    @cached_property
    def _best(self) -> tuple[Array, float]:
        theta, least = self._unconstrained
        if self.surplus and (against := self.overidentification.contradiction):
            self.caveats[against] = None
        if not self.problem.equations.constraints:
            return theta, least
        loss = ParameterLoss(self, theta, self.errors)
        answer = loss.problem().answer(self.options)
        self._note_binding(answer.binding)
        return loss.theta(answer.point["alpha"]), -answer.value

    @cached_property
    def _unconstrained(self) -> tuple[Array, float]:
        if not self.surplus:
            return self.plane.origin, self._free[1]
        found = self.descend(self.plane.origin, self.errors)
        if found is None:
            raise Infeasible(
                "the equations conflict: no weights on these data satisfy them all at any of the "
                "estimates that the iterated method of moments gave"
            )
        return found[:2]

    def descend(self, start: Array, directions: Array, final: bool = True) -> Optimum | None:
        """The least loss near `start` along `directions`, or None if it is infinite at `start`."""
        loss, x = ParameterLoss(self, start, directions), np.zeros(directions.shape[1])
        if loss.loss(x) == inf:
            return None
        if x.size:
            self.caveats[LOCAL] = None
            stepper, target = partial(direct_step, None, None), self.options.tolerance * 1e-3
            found = newton.minimize(loss, lambda _: 0.0, x, stepper, self.options, target)
            if final and not found.gap <= self.options.tolerance:
                raise SolverFailure("the search over the other parameters did not converge")
            x = found.x
        return start + directions @ x, loss.loss(x), loss.answer(x)
