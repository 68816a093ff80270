"""-2 log R for any equations and constraints, with other parameters profiled out."""

from contextlib import suppress
from functools import cached_property, partial
from math import inf, sqrt
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.solution import Solution
from cigopt.empirical.degeneracy import Plane
from cigopt.empirical.equations import Means
from cigopt.empirical.overidentification import Overidentification
from cigopt.empirical.parameter_loss import ParameterLoss
from cigopt.empirical.ratio import LikelihoodRatio
from cigopt.empirical.reweighting import Reweighting
from cigopt.empirical.tilting import are_defined, least_loss
from cigopt.errors import Infeasible, SolverFailure
from cigopt.inference.curve import Measure, Point, plain
from cigopt.inference.search import find_end
from cigopt.inference.target import Linear
from cigopt.solvers import table
from cigopt.solvers.newton import loop as newton
from cigopt.solvers.newton.steps import direct_step
from cigopt.solvers.records import Answer, Options
from cigopt.util.linalg import Quadratic, dependent_columns
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.empirical.likelihood import EmpiricalLikelihood

# Observations for each parameter.
SMALL_SAMPLE = 10
# The most directions along which a small sample's search is started again.
RESTARTED = 8
# Rounds of the generalised method of moments, in search of a start inside the hull.
MOMENT_ROUNDS = 20
LOCAL = "other parameters are at a local optimum"
# theta, its loss, and the answer there.
Optimum = tuple[Array, float, Answer]


class EquationRatio(LikelihoodRatio):
    """The whole parameter of any equations, or one `contrast` with the rest profiled out."""

    def __init__(
        self, problem: "EmpiricalLikelihood", contrast: Array | None, options: Options
    ) -> None:
        rows = np.eye(len(problem.names)) if contrast is None else contrast
        super().__init__(problem, Linear(rows), options)
        self.contrast = contrast
        self._path: list[Array] = []
        self._used_cones = False
        self._rank: int | None = None

    @property
    def estimate(self) -> Any:
        return self._best[0] if self.contrast is None else float(self.contrast @ self._best[0])

    @property
    def surplus(self) -> int:
        """The degrees of freedom of the over-identification test."""
        return self.plane.surplus if self.problem.equations.surplus else 0

    @property
    def overidentification(self) -> Overidentification:
        """The test of the best parameter, against the side information alone."""
        statistic = max(2 * (self._unconstrained[1] - self._free[1]), 0.0)
        return Overidentification(statistic=statistic, df=self.surplus, tested="the equations")

    @property
    def unit(self) -> float:  # type: ignore[override]
        return float(np.linalg.norm(self.contrast @ self.errors))

    def evaluate(self, value: Any) -> Point:
        if self.contrast is None:
            statistic = self.against_best(self._whole_loss(value))
            self.df = self.freedom(value)
            return Point(value, statistic)
        loss, slope = self._curve(value)
        return Point(value, self.against_best(loss), 2 * slope)

    def problem_at(self, theta: Array) -> Reweighting:
        """The problem at `theta`, less the equations that only rounding keeps from zero there."""
        problem = self.problem
        if isinstance(problem.equations, Means):  # Their terms have no rounding.
            return problem.at(theta)
        if problem.equations.jumps is not None or not are_defined(problem.equations.terms(theta)):
            return problem._replace(equations=problem.equations.under(self._free[0]), theta=theta)
        plane = Plane(problem.equations, theta, problem.data.frequencies, problem.open_cells)
        return self._on(plane).at(theta)

    def _whole_loss(self, theta: Array) -> float:
        problem = self.problem
        if not problem.is_direct(self.options):
            return self._loss(self.problem_at(theta))[0]
        terms = problem.equations.terms(theta)
        # The quick test need not tabulate the data, or seek a plane, as `problem_at` does.
        if not (isinstance(problem.equations, Means) or self._is_plain(theta, terms)):
            terms = self.problem_at(theta).equations.terms(theta)
        counts = problem.counts
        if problem.support == "observed" and not counts.all():
            terms, counts = terms[counts > 0], counts[counts > 0]
        loss, self._rank = least_loss(terms, counts, self.options)
        return loss

    def _is_plain(self, theta: Array, terms: Array) -> bool:
        """Whether each equation's terms are far larger than rounding in `theta` could make them."""
        equations, counts = self.problem.equations, self.problem.counts
        if equations.jumps is not None or not counts.all():
            return False
        moved = equations.terms(
            theta + 1e-6 * np.abs(theta).max() * np.cos(1 + np.arange(theta.size))
        )
        return bool((np.vecdot(terms.T, terms.T) > 1e-6 * np.vecdot(moved.T, moved.T)).all())

    def against_best(self, loss: float) -> float:
        """The statistic of a fit with this loss."""
        return max(2 * (loss - self._least_loss), 0.0)

    def freedom(self, value: Any) -> int:
        """The degrees of freedom of a test of the whole parameter."""
        if self.surplus:
            return max(self.plane.dimension, 1)
        if self._rank is None:
            terms = self.problem_at(value).equations.terms(value)[self.problem.open_cells]
            self._rank = terms.shape[1] - len(dependent_columns(terms))
        return max(self._rank, 1)

    def loss_at(self, theta: Array) -> tuple[float, Answer | None]:
        """-log R against the data's own frequencies, and the answer if it is finite."""
        return self._loss(self.reduced.at(theta))

    def _loss(self, problem: Reweighting) -> tuple[float, Answer | None]:
        try:
            answer = self._solve(problem)
        except Infeasible:
            return inf, None
        return answer.point["loss"], answer if answer.point["loss"] < inf else None

    def gradient(self, theta: Array, answer: Answer) -> Array:
        """Of the loss in theta."""
        slope = self.reduced.equations.tangent(theta).slope(answer.point["pi"])
        return -self.reduced.multiplier(answer) @ slope

    def _solve(self, problem: Problem[Any]) -> Answer:
        """An equality moves the null and the alternative alike, but a binding inequality does not."""
        answer = problem.answer(self.options)
        self._used_cones |= answer.attempts[-1].route == "conic"
        for name in answer.binding:
            if name in self.problem.constraints:
                self.caveats[f"constraint {name!r} binds"] = None
        return answer

    @cached_property
    def _free(self) -> tuple[Array, float]:
        """The best distribution under the constraints alone, and its loss."""
        if not self.problem.constraints:
            return self.problem.data.frequencies, 0.0
        if against := self.side_information.contradiction:
            self.caveats[against] = None
        return self._constrained.point["pi"], self._constrained.point["loss"]

    @cached_property
    def _constrained(self) -> Answer:
        return self._solve(self.problem.at(None))

    @cached_property
    def side_information(self) -> Overidentification:
        """The test of the constraints alone."""
        return self.problem.at(None).against_data(self._constrained)

    @property
    def _least_loss(self) -> float:
        if self.surplus or self.problem.equations.constraints:
            return self._best[1]
        return self._free[1] if self.problem.constraints else 0.0

    @cached_property
    def plane(self) -> Plane:
        """Where the search for the estimate starts, and the directions that it may take."""
        equations, pi, cells = self.problem.equations, self._free[0], self.problem.open_cells
        plane = Plane(equations.under(pi), equations.root(pi), pi, cells)
        for _ in range(MOMENT_ROUNDS * bool(equations.surplus)):
            if plane.dimension:
                step = plane.directions @ self._sandwich(plane).newton_step
                plane = Plane(equations, plane.origin + step, pi, cells)
            if self._loss(self._on(plane).at(plane.origin))[0] < inf:
                break
        if plane.dimension < plane.origin.size:
            self.caveats["equations that every observation meets exactly are taken as known"] = None
        return plane

    @cached_property
    def reduced(self) -> Reweighting:
        """The problem without the equations that hold all over the plane."""
        return self._on(self.plane)

    def _on(self, plane: Plane) -> Reweighting:
        return self.problem._replace(data=self.problem.data, equations=plane.equations)

    @cached_property
    def _is_fixed(self) -> bool:
        """Whether the plane leaves the contrast one value."""
        assert self.contrast is not None
        return self.plane.fixes(self.contrast)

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
        plane = self.plane
        return (
            plane.directions @ self._sandwich(plane).basis if plane.dimension else plane.directions
        )

    @cached_property
    def _best(self) -> tuple[Array, float]:
        theta, least = self._unconstrained
        if self.surplus and (against := self.overidentification.contradiction):
            self.caveats[against] = None
        if not self.problem.equations.constraints:
            return theta, least
        loss = ParameterLoss(self, theta, self.errors)
        answer = loss.problem().answer(self.options)
        self.caveats |= dict.fromkeys(f"constraint {name!r} binds" for name in answer.binding)
        return loss.theta(answer.point["alpha"]), -answer.value

    @cached_property
    def _unconstrained(self) -> tuple[Array, float]:
        if not self.surplus:
            return self.plane.origin, self._free[1]
        found = self._descend(self.plane.origin, self.errors)
        if found is None:
            raise Infeasible(
                "the equations conflict: no weights on these data satisfy them all at any of the "
                "estimates that the iterated method of moments gave"
            )
        return found[:2]

    def _descend(self, start: Array, directions: Array, final: bool = True) -> Optimum | None:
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

    def _curve(self, value: float) -> tuple[float, float]:
        """The profile loss and its slope, by continuation from the nearest point found so far."""
        contrast = self.contrast
        assert contrast is not None
        if self._is_fixed:
            return self._best[1] if self.plane.is_level(contrast, value) else inf, 0.0
        if contrast.size == 1:
            loss, answer = self.loss_at(value / contrast)
            return loss, 0.0 if answer is None else float(
                self.gradient(value / contrast, answer)[0] / contrast[0]
            )
        errors = self.errors
        lean = contrast @ errors
        forward, sideways = errors @ lean / (lean @ lean), errors @ null_space(lean[None])
        here = min([self._best[0], *self._path], key=lambda theta: abs(contrast @ theta - value))
        heading, stride = forward, inf
        for _ in range(400):
            left = value - contrast @ here
            move = np.sign(left) * min(abs(left), stride)
            found = self._descend(here + move * heading, sideways, final=move == left)
            if found is None:
                stride = abs(move) / 4
                if stride < 1e-6 * np.linalg.norm(lean):
                    return inf, 0.0
                continue
            if move == left:
                found = self._with_restarts(found, sideways)
            self._path.append(found[0])
            if move == left:
                return found[1], float(self.gradient(found[0], found[2]) @ forward)
            here, heading, stride = found[0], (found[0] - here) / move, 2 * stride
        raise SolverFailure("the profile could not be followed to this value")

    def _with_restarts(self, found: Optimum, directions: Array) -> Optimum:
        """With few observations for each parameter, the loss has several local minima."""
        if np.count_nonzero(self.problem.counts) > SMALL_SAMPLE * len(directions):
            return found
        for nudge in np.multiply.outer([-2, -1, 1, 2], directions.T[:RESTARTED]).reshape(
            -1, len(directions)
        ):
            with suppress(SolverFailure):
                other = self._descend(found[0] + nudge, directions)
                if other is not None and other[1] < found[1] - self.options.tolerance:
                    found = other
            self.options.time_left()
        return found

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        """A search, unless its solves are conic: then the end for a mean is one cone program."""
        if self._is_fixed:
            return self.centre
        centre, options = self.estimate, self.options
        has_cone_form = isinstance(self.problem.equations, Means) and options.solver != table.DIRECT
        has_cone_form &= measure is plain

        def curve(value: float) -> tuple[float, float]:
            point = self.evaluate(value)
            if has_cone_form and (point.statistic == inf or self._used_cones):
                raise _NeedsCone
            return measure(point)

        guess = self.guess(side, cut)
        with suppress(_NeedsCone):
            if not (has_cone_form and (self._used_cones or not options.refine)):
                return find_end(curve, centre, guess, side * inf, cut, options)
        end = _ExtremeMean(self.problem.at(None), side, self._least_loss + cut / 2)
        return self._solve(end).value


class StepRatio(EquationRatio):
    """One equation whose terms jump, so that the curve has no slope and its ends are at jumps."""

    def evaluate(self, value: Any) -> Point:
        assert self.contrast is not None
        return Point(value, self.against_best(self._whole_loss(value / self.contrast)))

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        assert self.contrast is not None
        jumps, unit = self.contrast * self.problem.equations.jumps, self._reach
        guess = self.estimate + side * unit
        end = find_end(self.measured(measure), self.estimate, guess, side * inf, cut, self.options)
        near = jumps[np.abs(jumps - end) <= 1e-11 * unit + 8 * np.spacing(abs(end))]
        return float(near[np.abs(near - end).argmin()]) if near.size else end

    @cached_property
    def _reach(self) -> float:
        return self.unit if 0 < self.unit < inf else abs(self.estimate) or 1.0


class _NeedsCone(Exception):
    """A search has met an edge, or steps that each cost as much as the whole end."""


class _ExtremeMean(Problem[Solution]):
    """An end of the interval for one mean: the extreme mean whose loss is at most `ceiling`."""

    def __init__(self, free: Reweighting, side: int, ceiling: float) -> None:
        self.free, self.side, self.ceiling = free, side, ceiling
        self.constraints = free.constraints

    def formulate(self) -> Formulation:
        form, data, equations = self.free.formulate(), self.free.data, self.free.equations
        centre = equations.root(data.frequencies)
        offsets = equations.terms(centre)[:, 0]
        unit = sqrt(data.frequencies @ offsets**2 / data.total) or float(np.ptp(offsets)) or 1.0
        return Formulation(
            (cp.Maximize if self.side > 0 else cp.Minimize)(offsets / unit @ form.variables["pi"]),
            form.variables,
            {"likelihood": form.objective.expr >= -self.ceiling},
            form.domain,
            unit,
            float(centre[0]),
        )
