"""Newton's method on a `SmoothProblem`; if it is not convex, from every start and past any saddle."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from time import perf_counter
from typing import TYPE_CHECKING, cast

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.smooth.hypothesis import HYPOTHESIS, Hypothesis
from cigopt.solvers.newton import loop as newton
from cigopt.solvers.newton.nonconvex import (
    Descend,
    Steppers,
    along_kink,
    best_of,
    first_sound,
    lower_points,
    past_saddles,
    step_within_domain,
    suspects_at,
)
from cigopt.solvers.newton.pilot import BRIEF, PATIENT, Chart, Pilot, approaches, marquardt
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import DIRECT
from cigopt.util.linalg import cholesky
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.smooth.problem import SmoothProblem

# Newton steps from a point that is meant to be close already.
FINISHING_STEPS = 40


@dataclass
class Search:
    """One route's attempt. The routes differ in their `steppers`, which solve each step."""

    problem: "SmoothProblem"
    steppers: Steppers
    options: Options
    target_gap: float

    def answer(self) -> Answer:
        """The best point found, with its certificate."""
        problem = self.problem
        likelihood, options, started = problem.likelihood, self.options, perf_counter()
        descend = self.descend
        if likelihood.convex:
            found = descend(
                problem.starts[0] if problem.starts and options.refine else problem.first_point
            )
        else:
            pilot, reach = likelihood.pilot, cast(Descend, descend)
            if pilot is not None and options.solver in (None, DIRECT):
                reach = partial(self._piloted, pilot)
            found = best_of(reach, problem.starting_points(), options)
            found = past_saddles(descend, found, self._ways_down, options)
        effort, (duals, binding) = found.effort, found.last.multipliers()
        linearised = found.last.merit_penalty is not None
        return Answer(
            {"alpha": found.x, "model": found.model},
            likelihood.saturated - found.value,
            found.gap + (found.last.merit_penalty(found.x) if found.last.merit_penalty else 0.0),
            found.last.violation,
            duals,
            "optimal" if found.gap <= options.tolerance else "stalled",
            "optimal" if likelihood.convex and not linearised else "local",
            replace(effort, solve_time=perf_counter() - started - effort.compile_time),
            binding,
        )

    def descend(self, start: Array, steps: int = newton.MAX_STEPS) -> newton.Descent:
        """Newton's method from one point."""
        likelihood, steppers, options = self.problem.likelihood, self.steppers, self.options
        is_feasible = not steps or self._is_feasible(start)
        stepper = steppers(likelihood.domain.closed)
        if likelihood.domain.tangents:
            stepper = partial(
                step_within_domain, likelihood, likelihood.domain.near, stepper, steppers
            )
        minimize = partial(
            newton.minimize,
            likelihood,
            self.problem.penalty_at,
            stepper=stepper,
            options=options,
            target_gap=self.target_gap,
            steps=steps,
            is_feasible=is_feasible,
        )
        found = minimize(start)
        if steps and is_feasible and found.gap > options.tolerance:
            found = along_kink(likelihood, stepper, minimize, found, options)
        if not np.isfinite(found.value):
            raise SolverFailure("the Newton steps did not reach a feasible point of the domain")
        return found

    @property
    def _is_plain(self) -> bool:
        return not self.problem.constraints and self.problem.penalty is None

    def _is_feasible(self, alpha: Array) -> bool:
        """Whether Newton's method is sure to stay feasible from `alpha`."""
        held = self.problem.hypothesis
        if not self._is_plain or self.problem.likelihood.pilot is None:
            return False
        if held is None or (rows := held.target.matrix) is None:
            return held is None
        rounding = 8 * EPS * np.abs(rows) @ np.abs(alpha)
        return bool((np.abs(rows @ alpha - held.value) <= rounding).all())

    def _held(self, pilot: Pilot, held: Hypothesis, start: Array) -> newton.Descent:
        """Newton's method, from where MINPACK leads on the set that the hypothesis leaves."""
        if self._is_plain and pilot.residuals is not None:
            target, is_linear = held.target, held.target.matrix is not None
            chart = Chart(lambda x: target.value(x) - held.value, target.jacobian, start, is_linear)
            if self.problem.likelihood.loss(point := chart.point(start[chart.kept])) < np.inf:
                point = marquardt(pilot, point, BRIEF, chart)
                if is_linear:
                    return self.descend(point, FINISHING_STEPS)
                # Steps that leave a curved set are slow to come back, so MINPACK goes on instead.
                if (found := self.descend(point, 0)).gap > 1e-3 * self.options.tolerance:
                    found = self.descend(marquardt(pilot, point, BRIEF, chart), 0)
                return found
        return self.descend(start, 2 * FINISHING_STEPS)

    def _piloted(self, pilot: Pilot, start: Array) -> newton.Descent:
        """Newton's method, from where scipy's codes lead if they can take this problem."""
        problem, descend, options = self.problem, self.descend, self.options
        if problem.hypothesis is not None:
            return self._held(pilot, problem.hypothesis, start)
        likelihood, is_first = (
            problem.likelihood,
            not problem.starts and start is problem.first_point,
        )
        if not self._is_plain:
            free = islice(approaches(pilot, likelihood.loss, start), is_first)
            return best_of(descend, [start, *(one for one in free if one is not start)], options)

        def is_sound(found: newton.Descent) -> bool:
            if not (is_first and found.gap <= options.tolerance):
                return found.gap <= options.tolerance
            is_definite = found.model.indefinite is None or likelihood.domain.closed is not None
            return is_definite and not suspects_at(likelihood, found.x, found.model, start).size

        def finish(point: Array) -> newton.Descent:
            is_cold = point is start or pilot.residuals is None
            return descend(point, newton.MAX_STEPS if is_cold else FINISHING_STEPS)

        if is_first:
            return first_sound(finish, approaches(pilot, likelihood.loss, start), is_sound, options)
        later = (marquardt(pilot, start, PATIENT) for _ in range(pilot.residuals is not None))
        return first_sound(finish, chain([start], later), is_sound, options)

    def _ways_down(self, found: newton.Descent) -> Iterator[Array]:
        """The second-order check: better points, along directions where the Hessian is not positive."""
        problem = self.problem
        yield from problem.likelihood.escapes(found.x)
        is_curved = problem.hypothesis and problem.hypothesis.linearised and problem.is_bare
        if found.model.indefinite is None or is_curved:
            return
        alpha, hessian = found.x, found.model.hessian
        if problem.penalty is not None and problem.penalty.provides("hessian"):
            hessian = hessian + problem.penalty.hessian(alpha)
        if problem.hypothesis is not None and problem.hypothesis.linearised:
            multipliers = np.ravel(found.last.multipliers()[0][HYPOTHESIS])
            hessian = hessian + problem.hypothesis.target.hessian(alpha, multipliers)
        if cholesky(hessian, 1e-6) is not None:
            return
        face = problem.face(alpha, found.gap, found.last.multipliers()[1])
        # Along a profile, a direction that is merely flat is a valley, and no saddle.
        least = -1e-3 if problem.hypothesis is not None and problem.is_bare else 1e-8
        # The face's own directions, and then those that leave a bound which has no multiplier.
        for basis in (face.basis(), face.basis(one_sided=False))[: 1 + bool(face.reasons)]:
            yield from lower_points(problem.objective, alpha, hessian, basis, least)
