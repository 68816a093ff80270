"""The profile likelihood of a linear function of the parameters."""

from collections.abc import Mapping, Sequence
from math import copysign, inf, isfinite, nan, sqrt
from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.sequential import Coordinates
from cigopt.core.solution import Solution
from cigopt.data.labels import by_name, labels_of
from cigopt.errors import Infeasible, InputError, SolverFailure
from cigopt.inference import results as inference
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.newton.steps import HYPOTHESIS, Hypothesis
from cigopt.solvers.policy import without_fallback
from cigopt.solvers.records import Answer, Options
from cigopt.util import validation as check
from cigopt.util.linalg import Polyhedron
from cigopt.util.validation import Array, Labels


def read_contrast(parameter: Any, names: Labels) -> tuple[str, Array]:
    """A name, a position, a vector of weights, or weights by name, as a label and a vector."""
    if labels_of(parameter) is not None:
        parameter = by_name("parameter", parameter, names, 0.0)
    if isinstance(parameter, Mapping):
        contrast = np.zeros(len(names))
        for name, weight in parameter.items():
            contrast[_position(name, names)] += check.scalar("each weight of parameter", weight)
    elif np.ndim(parameter) == 0 or (isinstance(parameter, tuple) and parameter in names):
        contrast = np.eye(1, len(names), _position(parameter, names))[0]
    else:
        contrast = check.vector("parameter", parameter, len(names))
    if not contrast.any():
        raise InputError("parameter has no weight that is not zero")
    terms = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} '}{name}"
        for name, weight in sorted(zip(names, contrast, strict=True), key=lambda term: term[1] < 0)
        if weight
    ]
    return " ".join(terms).removeprefix("+ "), contrast


def _position(name: Any, names: Labels) -> int:
    if (count := list(names).count(name)) > 1:
        raise InputError(f"parameter {name!r} names {count} columns; give its position")
    if count:
        return list(names).index(name)
    if isinstance(name, int | np.integer) and -len(names) <= name < len(names):
        return int(name) % len(names)
    shown = ", ".join(map(repr, names[:20]))
    raise InputError(
        f"parameter must be a position below {len(names)}, a vector of weights or one of {shown}; "
        f"got {name!r}"
    )


class ProfileCurve:
    """Twice the fall in the objective when contrast' alpha is held at a value.

    Each solve starts from the nearest one before it. An instance serves one call, in one thread.

    Args:
        problem: Its penalty and constraints hold at every value.
        alpha: The optimum; where that is not attained, any point close to it in value.
        value: The objective there.
        reasons: What makes the cut-off approximate. Solves add to them.
    """

    def __init__(
        self,
        problem: SmoothProblem[Any],
        contrast: Array,
        alpha: Array,
        value: float,
        options: Options,
        reasons: Sequence[str] = (),
    ) -> None:
        self.problem, self.contrast, self.value, self.options = problem, contrast, value, options
        self.alpha, self.estimate = alpha, float(contrast @ alpha)
        self.reasons = dict.fromkeys(reasons)
        if problem.penalty is not None:
            self.reasons["the fit is penalized"] = None
        with np.errstate(all="ignore"):
            self._coordinates = Coordinates(alpha, problem.likelihood.derivatives(alpha))
        row = contrast @ self._coordinates.basis
        self.unit = sqrt(row @ row)
        self._tangent = self._coordinates.basis @ row / self.unit**2
        self._path = {self.estimate: alpha}
        self._last: Answer | None = None

    def solve(self, held: float) -> Answer | None:
        """The best fit with the contrast at `held`, or None if there is no such point."""
        likelihood = self.problem.likelihood
        near, start, ahead = self._predict(held)
        with np.errstate(all="ignore"):
            rise = likelihood.loss(ahead) - likelihood.loss(start)
        held_problem = self.problem._replace(
            likelihood=likelihood,
            hypothesis=Hypothesis(self.contrast, held),
            start=ahead if rise < 1e3 + ((held - near) / self.unit) ** 2 else start,
        )
        # No cone program can prove a value outside a domain that only the loss knows. There, the
        # evidence is that the path leaves the domain and Newton's method finds no way round.
        off_path = not (isfinite(rise) or likelihood.convex)
        options = self.options
        if off_path and options.refine:
            options = without_fallback(held_problem.routes(options), options)
        try:
            answer = held_problem.answer(options)
        except Infeasible:
            return None
        except SolverFailure:
            options.time_left()
            halfspaces = self._halfspaces(ahead)
            if off_path or (
                halfspaces is not None
                and halfspaces is not likelihood.domain
                and halfspaces.excess(ahead).max() > 0
            ):
                return None
            raise
        if answer.value > self.value + 10 * self.options.tolerance + 1e-12 * abs(self.value):
            raise SolverFailure(
                f"the fit is only a local optimum: alpha = {answer.point['alpha'].tolist()} is "
                f"better. Pass that as start=, or ask for restarts="
            )
        self._path[held], self._last = answer.point["alpha"], answer
        return answer

    def statistic(self, held: float) -> float:
        """The likelihood ratio statistic; infinite where nothing is feasible."""
        statistic = self.evaluate(held)[0]
        if isfinite(statistic):
            self._note_face()
        return statistic

    def ends(self, cut: float) -> tuple[float, float]:
        """The least and greatest values whose statistic is at most `cut`."""
        if not (shortfall := self.problem.likelihood.shortfall):
            return self.estimate, self.estimate
        reach = max(sqrt(cut * shortfall) * self.unit, 8 * np.spacing(abs(self.estimate)))
        low, high = (self.end(self.estimate, self.estimate + d, cut) for d in (-reach, reach))
        return low, high

    def end(self, inside: float, guess: float, cut: float) -> float:
        """The end that lies beyond `inside` on the side of `guess`."""
        side, self._last = copysign(1.0, guess - inside), None
        limited = False

        def curve(held: float) -> tuple[float, float]:
            if not limited and (passed := self._approach(held, cut)) is not None:
                raise _Limited(passed)
            statistic, slope = self.evaluate(held)
            if statistic == inf and not limited and (limit := self._limit(side, held)) is not None:
                raise _Limited(limit)
            return statistic, slope

        try:
            end = inference.find_end(curve, inside, guess, side * inf, cut, self.options)
        except _Limited as limit:
            end, limited = limit.args[0], True
            # The likelihood may vanish at the limit, where no solver is at ease: close in by steps.
            stages = (0.9, 0.999) if self.problem.likelihood.barrier is not None else ()
            span = end - inside if side * (end - inside) > 1e-9 * self.unit else 0.0
            nears = (inside + share * span for share in (*stages, 1 - 1e-7) if span)
            near = next((one for one in nears if self.evaluate(one)[0] > cut), None)
            if near is None:
                self.reasons["an end is set by the constraints or the domain"] = None
            else:
                middle = (inside + near) / 2
                end = inference.find_end(curve, inside, middle, near, cut, self.options)
        if isfinite(end):
            self._note_face()
        return end

    def grid(self) -> Array:
        """Values that span the 99.9% interval, or as much of it as is near the data."""
        centre = float(self.contrast @ self.alpha)
        ends = np.array(self.ends(inference.cutoff(0.999)))
        finite = np.abs(ends - centre)[np.isfinite(ends)]
        reach = 10 * (finite.max() if finite.size and finite.max() > 0 else self.unit)
        return np.linspace(max(ends[0], centre - reach), min(ends[1], centre + reach), 61)

    def evaluate(self, held: float) -> tuple[float, float]:
        """The statistic and its slope."""
        answer = self.solve(held)
        if answer is None:
            return inf, nan
        shortfall = self.problem.likelihood.shortfall
        fall = self.value - answer.value
        if shortfall < 1:  # The log-likelihood's constant would swamp a fall this small.
            fall = self._objective(answer.point["alpha"]) - self._objective(self.alpha)
        if not shortfall:
            return (inf, nan) if abs(held - self.estimate) > 1e-6 * self.unit else (0.0, 0.0)
        return max(2 * fall / shortfall, 0.0), -2 * float(answer.duals[HYPOTHESIS]) / shortfall

    def _objective(self, alpha: Array) -> float:
        return self.problem.likelihood.loss(alpha) + self.problem.penalty_at(alpha)

    def _approach(self, held: float, cut: float) -> float | None:
        """Walk toward `held` in steps that cannot leap to another branch of the likelihood.

        Returns the first value on the way whose statistic is past `cut`, if there is one.
        """
        likelihood = self.problem.likelihood
        for _ in range(0 if likelihood.convex else 12):
            near, start, ahead = self._predict(held)
            with np.errstate(all="ignore"):
                share = likelihood.step_limit(start, ahead - start)
            if share == 1:
                break
            statistic = self.evaluate(between := near + share * (held - near))[0]
            if statistic > 1.01 * cut:
                return between if isfinite(statistic) else None
        return None

    def _predict(self, held: float) -> tuple[float, Array, Array]:
        """The nearest value solved, its optimum, and where that points to for `held`."""
        near = min(self._path, key=lambda done: abs(done - held))
        return near, self._path[near], self._path[near] + (held - near) * self._slope(near)

    def _slope(self, at: float) -> Array:
        """How the optimum moves with the value held, from the nearest two solves."""
        others = [done for done in self._path if abs(done - at) > 1e-4 * self.unit]
        if not others:
            return self._tangent
        other = min(others, key=lambda done: abs(done - at))
        return (self._path[at] - self._path[other]) / (at - other)

    def _note_face(self) -> None:
        problem, last = self.problem, self._last
        if last is None:
            return
        alpha = last.point["alpha"]
        if problem.constraints or self._halfspaces(alpha) is not None:
            self.reasons |= dict.fromkeys(problem.face(alpha, last.gap, last.binding).reasons)

    def _halfspaces(self, alpha: Array) -> Polyhedron | None:
        with np.errstate(all="ignore"):
            return self.problem.likelihood.halfspaces(alpha)

    def _limit(self, side: float, beyond: float) -> float | None:
        """How far toward `beyond` the constraints and the domain let the contrast go, if known."""
        problem, halfspaces = self.problem, self._halfspaces(self.alpha)
        if not problem.constraints and halfspaces is None:
            return None
        reach = _Reach(problem, self.alpha, side * self.contrast, side * beyond)
        alpha = reach.answer(self.options).point["alpha"]
        limit, there = float(self.contrast @ alpha), self._halfspaces(alpha)
        # An edge that has turned between the two points is curved, and its tangent proves nothing.
        curved = halfspaces is not None and halfspaces is not problem.likelihood.domain
        if curved and not (
            there and halfspaces and np.allclose(there.matrix, halfspaces.matrix, 1e-9, 0)
        ):
            return None
        if side * (beyond - limit) <= 1e-6 * self.unit and halfspaces is None:
            return None
        return 0.0 if abs(limit) <= 1e-12 * self.unit else limit


class _Limited(Exception):
    """The search has met a value, its argument, that the end cannot lie beyond."""


class _Reach(Problem[Solution]):
    """maximise  contrast' alpha,  up to `cap`, over a problem's feasible set."""

    def __init__(self, problem: SmoothProblem[Any], centre: Array, contrast: Array, cap: float):
        self.problem, self.centre, self.contrast, self.cap = problem, centre, contrast, cap
        self.constraints = problem.constraints

    def formulate(self) -> Formulation:
        likelihood = self.problem.likelihood
        coordinates = Coordinates(self.centre, likelihood.derivatives(self.centre))
        alpha, row = coordinates.x, self.contrast @ coordinates.basis
        halfspaces = [
            halfspace
            for halfspace in (likelihood.halfspaces(self.centre), likelihood.barrier)
            if halfspace is not None
        ]
        return Formulation(
            cp.Maximize(row / np.linalg.norm(row) @ coordinates.z),
            self.problem.variables(coordinates),
            domain=[
                self.contrast @ alpha <= self.cap,
                *(w.matrix @ alpha <= w.bound for w in halfspaces),
            ],
        )
