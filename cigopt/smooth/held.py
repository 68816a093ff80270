"""Fits with a target held at a value, and the points from which they start."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import inf, isfinite
from typing import Any

import numpy as np

from cigopt.errors import Infeasible, InputError, SolverFailure
from cigopt.inference.curve import Point
from cigopt.inference.target import Target
from cigopt.models.dispersion import KNOWN
from cigopt.smooth.hypothesis import HYPOTHESIS
from cigopt.smooth.problem import SmoothProblem
from cigopt.smooth.reach import furthest
from cigopt.solvers.newton.loop import rounding_at
from cigopt.solvers.policy import without_fallback
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import CLARABEL
from cigopt.util.linalg import Quadratic, dependent_columns
from cigopt.util.validation import Array


class HeldFits:
    """The fits of `problem` with `target` held, measured from the optimum `alpha` and its `value`.

    Attributes:
        origin: The target at `alpha`.
    """

    def __init__(
        self, problem: SmoothProblem, target: Target, alpha: Array, value: float, options: Options
    ) -> None:
        self.problem, self.alpha, self.value, self.options = problem, alpha, value, options
        self.likelihood = problem.likelihood
        self.shortfall = (self.likelihood.dispersion or KNOWN).shortfall
        self.target = target = target.scaled(self.errors) if target.matrix is None else target
        self.origin = target.value(alpha)
        if target.matrix is None or len(target) > 1 or not target.matrix.any():
            _require_regular(target, self.origin, self._rows)

    @cached_property
    def model(self) -> Quadratic:
        """The loss near `alpha`. A rule that asks for no held fit never pays for it."""
        with np.errstate(all="ignore"):
            return self.problem.at_optimum(self.alpha)[0]

    @cached_property
    def least(self) -> float:
        """The objective at `alpha`."""
        with np.errstate(all="ignore"):
            return self.problem.at_optimum(self.alpha)[1]

    @cached_property
    def units(self) -> Array:
        """The target's standard errors."""
        return np.sqrt(np.vecdot(self._rows, self._rows))

    @cached_property
    def _rows(self) -> Array:
        return self.whitened(self.target.jacobian(self.alpha))

    def whitened(self, rows: Array) -> Array:
        """Slopes in alpha, as slopes in units of roughly a standard error."""
        return rows @ self.model.axes if self.model.indefinite is None else rows * self.model.scale

    @cached_property
    def errors(self) -> Array:
        """Roughly a standard error for each parameter."""
        return self.model.errors if self.model.indefinite is None else self.model.scale

    @cached_property
    def tangent(self) -> Array:
        """How the held fit moves with the value held, at `alpha`."""
        moves, model = _right_inverse(self._rows / self.units[:, None]) / self.units, self.model
        return model.axes @ moves if model.indefinite is None else model.scale[:, None] * moves

    def point(self, value: Any, answer: Answer | None) -> Point:
        """The statistic of a held fit, and its slope in the first entry of the value."""
        if answer is None:
            return Point(value)
        fall, shortfall = self.value - answer.value, self.shortfall
        if not shortfall:
            at_estimate = (np.abs(value - self.origin) <= 1e-6 * self.units).all()
            return Point(value, 0.0 if at_estimate else inf, answer=answer)
        if shortfall < 1:  # The log-likelihood's constant would swamp a fall this small.
            fall = self.problem.objective(answer.point["alpha"]) - self.least
        return Point(value, max(2 * fall / shortfall, 0.0), float(self.slopes(answer)[0]), answer)

    def slopes(self, answer: Answer) -> Array:
        """The statistic's gradient in the value held."""
        return -2 * np.ravel(answer.duals[HYPOTHESIS]) / self.shortfall

    def certified(self, held: Array, start: Array, restarts: int = 0) -> Answer | None:
        """The best fit at `held`, or None if it is proved that there is none."""
        try:
            return self._holding(held, start)._replace(restarts=restarts).answer(self.options)
        except Infeasible:
            return None

    def attempt(self, held: Array, start: Array) -> Answer | None:
        """Some fit at `held`, or None. If its gap is large it still bounds the statistic above."""
        problem, options = self._holding(held, start), self.options
        routes, tangents = problem.routes(options), self.likelihood.domain.tangents
        is_bare = problem.penalty is None and not problem.constraints and tangents is None
        try:
            if not (is_bare and options.refine):
                # Each solver would take long to find that a step to first order leads nowhere.
                is_curved = problem.constraints and problem.linearised
                if options.refine and is_curved and self.target.matrix is None:
                    options = replace(options, solver=CLARABEL.name)
                elif options.refine and (is_curved or not self._is_at(start, held, 1e-2, 0.0)):
                    options = without_fallback(routes, options)
                return problem.answer(options)
            answer = problem.direct(options)
        except (Infeasible, SolverFailure, np.linalg.LinAlgError):
            options.time_left()
            return None
        is_held = self._is_at(answer.point["alpha"], held, 1e-7, 1e-2)
        return answer if is_held or answer.gap <= options.tolerance else None

    def _is_at(self, alpha: Array, held: Array, share: float, floor: float) -> bool:
        miss = np.abs(self.target.value(alpha) - held)
        return bool((miss <= share * (np.abs(held - self.origin) + floor * self.units)).all())

    def noise(self, alpha: Array) -> float:
        """The statistic's rounding error at `alpha`, if a user's function has lost digits there."""
        if self.likelihood.pilot is None:
            return 0.0
        here = rounding_at(self.likelihood, alpha)
        return here / self.shortfall if here > 30 * self._own_noise else 0.0

    @cached_property
    def _own_noise(self) -> float:
        return rounding_at(self.likelihood, self.alpha)

    def refuse_if_better(self, answer: Answer) -> None:
        """No ratio can be measured from a fit that a held one beats."""
        gain = answer.value - self.value - 10 * self.options.tolerance - 1e-12 * abs(self.value)
        if gain > 0 and gain > 30 * rounding_at(self.likelihood, answer.point["alpha"]):
            raise SolverFailure(
                f"the fit is only a local optimum: alpha = {answer.point['alpha'].tolist()} is "
                f"better. Pass that as start=, or ask for restarts="
            )

    def onto(self, alpha: Array, held: Array) -> Array | None:
        """A point near `alpha` at which the target is `held`; None if none is found."""
        target, pilot = self.target, self.likelihood.pilot
        if pilot is not None:
            alpha = np.minimum(np.maximum(alpha, pilot.low), pilot.high)
        sizes = np.minimum(self.errors, np.abs(alpha) + 1e-3 * self.errors)
        rows = target.jacobian(alpha) * sizes
        if not (np.isfinite(rows.sum()) and rows.any(axis=1).all()):
            return None
        way = sizes[:, None] * _right_inverse(rows)
        if target.matrix is None and len(target) == 1:
            return _meet(target, alpha, way @ (held - target.value(alpha)), float(held[0]))
        for _ in range(2):  # The second pass removes the rounding of a long move.
            alpha = alpha + way @ (held - target.value(alpha))
        return alpha

    def elsewhere(self, held: Array, alpha: Array) -> Iterator[Answer]:
        """Fits at `held` from other starts than the held fit `alpha`, whose branch may not be best."""
        problem, pilot = self.problem, self.likelihood.pilot
        if problem.restarts and not self.likelihood.convex:
            with suppress(SolverFailure):
                yield from filter(None, [self.certified(held, alpha, problem.restarts)])
        if pilot is None:
            return
        # Parameters that have run off may come back from the other side of infinity.
        is_far = np.abs(alpha) > 10 * np.abs(self.alpha)
        starts = [self.alpha, problem.given_start, np.where(is_far, self.alpha, alpha)]
        starts += [np.where(is_far & self.is_unbounded, -one, one) for one in (alpha, self.alpha)]
        for start in {one.tobytes(): one for one in starts if (one != alpha).any()}.values():
            if (moved := self.onto(start, held)) is not None and self.likelihood.loss(moved) < inf:
                yield from filter(None, [self.attempt(held, moved)])

    def limit(self, side: int, beyond: float) -> float | None:
        """How far toward `beyond` the constraints and the domain let the target go, if known."""
        problem, domain, matrix = self.problem, self.likelihood.domain, self.target.matrix
        if matrix is None or (
            (edges := domain.near(self.alpha)) is None and not problem.constraints
        ):
            return None
        try:
            alpha = furthest(problem, self.alpha, side * matrix[0], side * beyond, self.options)
        except SolverFailure:  # To a solver, a cap that is very far out is no cap.
            self.options.time_left()
            return None
        limit, there, unit = float(matrix[0] @ alpha), domain.near(alpha), self.units[0]
        # An edge that has turned between the two points is curved, and its tangent proves nothing.
        curved = edges is not None and domain.tangents is not None
        if curved and not (there and edges and np.allclose(there.matrix, edges.matrix, 1e-9, 0)):
            return None
        if side * (beyond - limit) <= 1e-6 * unit and edges is None:
            return None
        return 0.0 if abs(limit) <= 1e-12 * unit else limit

    def bound(self, side: int) -> float:
        """How far the parameters' own bounds let a linear target go."""
        pilot, matrix = self.likelihood.pilot, self.target.matrix
        if pilot is None or matrix is None or len(matrix) > 1:
            return side * inf
        row, used = matrix[0], matrix[0] != 0
        return float(row[used] @ np.where(side * row > 0, pilot.high, pilot.low)[used])

    @cached_property
    def is_unbounded(self) -> Array:
        """Which parameters may run off to infinity and come back from its other side."""
        pilot = self.likelihood.pilot
        if pilot is None or self.problem.constraints:
            return np.zeros(self.alpha.size, dtype=bool)
        return np.asarray(np.isinf(pilot.low) & np.isinf(pilot.high))

    def _holding(self, held: Array, start: Array) -> SmoothProblem:
        return self.problem.holding(self.target, held, start)


def _right_inverse(rows: Array) -> Array:
    return rows.T / np.square(rows).sum() if len(rows) == 1 else np.linalg.pinv(rows, 0.0)


def _meet(target: Target, start: Array, way: Array, value: float) -> Array | None:
    """Where the ray from `start` first brings `target` to `value`, short of any pole."""
    origin = target.value(start)[0]
    if abs(origin - value) <= 1e-12 * abs(value):
        return start
    low, high, reached, share = 0.0, inf, 0.0, 1.0
    for _ in range(80 if isfinite(origin) else 0):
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
