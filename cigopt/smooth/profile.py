"""The profile of any target of a smooth problem."""

from collections.abc import Iterable
from math import inf, isfinite, sqrt
from typing import Any

import numpy as np

from cigopt.core.sequential import Coordinates
from cigopt.errors import Infeasible, InputError, SolverFailure
from cigopt.inference.curve import Curve, Measure, Point, plain
from cigopt.inference.search import find_end
from cigopt.inference.target import Target
from cigopt.models.dispersion import KNOWN
from cigopt.smooth.hypothesis import HYPOTHESIS
from cigopt.smooth.problem import SmoothProblem
from cigopt.smooth.reach import furthest
from cigopt.solvers.policy import without_fallback
from cigopt.solvers.records import Answer, Options
from cigopt.util.linalg import dependent_columns
from cigopt.util.validation import Array

SET_BY_LIMIT = "an end is set by the constraints or the domain"


class ProfileCurve(Curve):
    """Twice the fall in the objective when the target is held. Each solve starts from the nearest.

    Args:
        problem: Its penalty and constraints hold at every value.
        alpha: The optimum; where that is not attained, any point close to it in value.
        value: The objective there.
        caveats: What makes a first-order cut-off approximate. Solves add to them.
    """

    def __init__(
        self,
        problem: SmoothProblem,
        target: Target,
        alpha: Array,
        value: float,
        options: Options,
        caveats: Iterable[str] = (),
    ) -> None:
        super().__init__(options)
        self.problem, self.alpha, self.value, self.df = problem, alpha, value, len(target)
        self.caveats |= dict.fromkeys(caveats)
        if problem.penalty is not None:
            self.caveats["the fit is penalized"] = None
        likelihood = problem.likelihood
        self._domain, dispersion = likelihood.domain, likelihood.dispersion or KNOWN
        self.residual_df, self.shortfall = dispersion.df, dispersion.shortfall
        with np.errstate(all="ignore"):
            self.model = likelihood.derivatives(alpha)
            self._basis = basis = Coordinates(alpha, self.model).basis
        self.target = target = target.scaled(np.linalg.norm(basis, axis=1))
        self._origin, rows = target.value(alpha), target.jacobian(alpha) @ basis
        _require_regular(target, self._origin, rows)
        self._units = np.linalg.norm(rows, axis=1)
        self._tangent = basis @ np.linalg.pinv(rows / self._units[:, None], 0.0) / self._units
        self.estimate = float(self._origin[0]) if self.df == 1 else self._origin
        self.unit = float(self._units[0])
        self._path = [(self._origin, alpha)]
        self._last: Point | None = None

    @property
    def centre(self) -> float:
        return float(self._origin[0])

    def evaluate(self, value: Any) -> Point:
        answer = self._solve(np.atleast_1d(value))
        if answer is None:
            return Point(value)
        fall, shortfall = self.value - answer.value, self.shortfall
        if not shortfall:
            at_estimate = (np.abs(value - self._origin) <= 1e-6 * self._units).all()
            return Point(value, 0.0 if at_estimate else inf, answer=answer)
        if shortfall < 1:  # The log-likelihood's constant would swamp a fall this small.
            fall = self.problem.objective(answer.point["alpha"]) - self.problem.objective(
                self.alpha
            )
        slope = -2 * float(np.ravel(answer.duals[HYPOTHESIS])[0]) / shortfall
        self._last = Point(value, max(2 * fall / shortfall, 0.0), slope, answer)
        return self._last

    def note(self, point: Point) -> None:
        problem, answer = self.problem, point.answer
        if answer is None:
            return
        alpha = answer.point["alpha"]
        if problem.constraints or self._domain.near(alpha) is not None:
            self.caveats |= dict.fromkeys(problem.face(alpha, answer.gap, answer.binding).reasons)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        if not self.shortfall:
            return self.centre
        return self.end_beyond(self.centre, self.guess(side, cut * self.shortfall), cut, measure)

    def end_beyond(self, inside: float, guess: float, cut: float, measure: Measure) -> float:
        """The end that lies beyond `inside` on the side of `guess`."""
        side, self._last, measured = 1 if guess > inside else -1, None, self.measured(measure)

        def curve(held: float) -> tuple[float, float]:
            if (passed := self._approach(held, cut, measure)) is not None:
                raise _Limited(passed)
            statistic, slope = measured(held)
            if statistic == inf and (limit := self._limit(side, held)) is not None:
                raise _Limited(limit)
            return statistic, slope

        try:
            end = find_end(curve, inside, guess, side * inf, cut, self.options)
        except _Limited as limit:
            end = limit.args[0]
            # The likelihood may vanish at the limit, where no solver is at ease: close in by steps.
            stages = (0.9, 0.999) if self._domain.barrier is not None else ()
            span = end - inside if side * (end - inside) > 1e-9 * self.unit else 0.0
            nears = (inside + share * span for share in (*stages, 1 - 1e-7) if span)
            near = next((one for one in nears if measured(one)[0] > cut), None)
            if near is None:
                self.caveats[SET_BY_LIMIT] = None
            else:
                end = find_end(measured, inside, (inside + near) / 2, near, cut, self.options)
        if isfinite(end) and self._last is not None:
            self.note(self._last)
        return end

    def _solve(self, held: Array) -> Answer | None:
        """The best fit with the target at `held`, or None if there is no such point."""
        likelihood = self.problem.likelihood
        near, start, ahead = self._predict(held)
        with np.errstate(all="ignore"):
            rise = likelihood.loss(ahead) - likelihood.loss(start)
        is_better = rise < 1e3 + np.square((held - near) / self._units).sum()
        problem = self.problem.holding(self.target, held, ahead if is_better else start)
        # No cone program can prove a value outside a domain that only the loss knows, or outside
        # the range of a curved target. The evidence is that Newton's method finds no way there.
        off_path = not (isfinite(rise) or likelihood.convex)
        unreached = self.target.matrix is None and ahead is start and (held != near).any()
        options = self.options
        if (off_path or unreached) and options.refine:
            options = without_fallback(problem.routes(options), options)
        try:
            answer = problem.answer(options)
        except Infeasible:
            return None
        except SolverFailure:
            options.time_left()
            edges = self._domain.near(ahead)
            is_curved = self._domain.tangents is not None
            if off_path or unreached or (is_curved and edges and edges.excess(ahead).max() > 0):
                return None
            raise
        if answer.value > self.value + 10 * self.options.tolerance + 1e-12 * abs(self.value):
            raise SolverFailure(
                f"the fit is only a local optimum: alpha = {answer.point['alpha'].tolist()} is "
                f"better. Pass that as start=, or ask for restarts="
            )
        self._path.append((held, answer.point["alpha"]))
        return answer

    def _approach(self, held: float, cut: float, measure: Measure) -> float | None:
        """Walk toward `held` in steps that cannot leap to another branch of the likelihood.

        Returns the first value on the way that is past `cut`, if there is one.
        """
        likelihood = self.problem.likelihood
        for _ in range(0 if likelihood.convex else 12):
            (near,), start, ahead = self._predict(np.array([held]))
            with np.errstate(all="ignore"):
                share = likelihood.step_limit(start, ahead - start)
            if share == 1:
                break
            statistic = measure(self.evaluate(between := near + share * (held - near)))[0]
            if statistic > 1.01 * cut:
                return float(between) if isfinite(statistic) else None
        return None

    def _predict(self, held: Array) -> tuple[Array, Array, Array]:
        """The nearest value solved, its optimum, and where the path points to for `held`."""

        def distance(one: Array, other: Array) -> float:
            return sqrt(np.square((one - other) / self._units).sum())

        near, start = min(reversed(self._path), key=lambda done: distance(done[0], held))
        others = [done for done in self._path if distance(done[0], near) > 1e-4]
        move = self._tangent @ (held - near)
        if others and self.df == 1:
            other, there = min(others, key=lambda done: distance(done[0], near))
            move = (start - there) * (held - near) / (near - other)
        if self.target.matrix is not None or self.df > 1:
            return near, start, start + move
        gradient = self.target.jacobian(start)[0]
        steepest = self._basis @ (gradient @ self._basis)
        for way in (move, steepest * (held - near) / (gradient @ steepest or inf)):
            if (ahead := _meet(self.target, start, way, float(held[0]))) is not None:
                return near, start, ahead
        return near, start, start

    def _limit(self, side: int, beyond: float) -> float | None:
        """How far toward `beyond` the constraints and the domain let the target go, if known."""
        problem, edges, matrix = self.problem, self._domain.near(self.alpha), self.target.matrix
        if matrix is None or (not problem.constraints and edges is None):
            return None
        alpha = furthest(problem, self.alpha, side * matrix[0], side * beyond, self.options)
        limit, there = float(matrix[0] @ alpha), self._domain.near(alpha)
        # An edge that has turned between the two points is curved, and its tangent proves nothing.
        curved = edges is not None and self._domain.tangents is not None
        if curved and not (there and edges and np.allclose(there.matrix, edges.matrix, 1e-9, 0)):
            return None
        if side * (beyond - limit) <= 1e-6 * self.unit and edges is None:
            return None
        return 0.0 if abs(limit) <= 1e-12 * self.unit else limit


class _Limited(Exception):
    """The search has met a value, its argument, that the end cannot lie beyond."""


def _meet(target: Target, start: Array, way: Array, value: float) -> Array | None:
    """Where the ray from `start` first brings `target` to `value`, short of any pole."""
    origin = target.value(start)[0]
    if origin == value:
        return start + 0.0
    low, high, reached, share = 0.0, inf, 0.0, 1.0
    for _ in range(200):
        progress = (target.value(start + share * way)[0] - origin) / (value - origin)
        if abs(progress - 1) <= 1e-3:
            return start + share * way
        if reached < progress < 1:
            low, reached = share, progress
        else:
            high = share
        if (share := min(2 * share, (low + high) / 2)) in (low, high) or share > 1e6:
            break
    return None


def _require_regular(target: Target, value: Array, rows: Array) -> None:
    if not (np.isfinite(value.sum() + rows.sum()) and rows.any(axis=1).all()):
        raise InputError(
            f"{target.name} must be finite at the estimate, with a slope that is not 0"
        )
    if len(rows) > 1 and dependent_columns(rows.T):
        raise InputError(f"the targets {target.name} are not independent; leave out the repeats")
