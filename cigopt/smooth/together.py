"""Newton's method on several held fits together, for a likelihood with nothing added.

Where the value to hold is an interval's end, it is found along with the other parameters (Venzon
and Moolgavkar 1988). There are no safeguards: wherever the loss is not close to quadratic the
answer is NaN or None, and the caller searches instead.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from itertools import compress
from math import sqrt
from typing import Any

import numpy as np

from cigopt.inference.target import Linear, Target
from cigopt.models.nearby import Nearby
from cigopt.smooth.hypothesis import HYPOTHESIS
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

STEPS = 12
# Up to this  n p + p^3,  all the coefficients together cost about twice what one does.
TINY = 3_000
LOG_HELD = "log_held"
# The share by which a profile that is not convex may differ from Wald's parabola.
BENT = 0.35
# An adjusted root is 0/0 at the estimate, and is not trusted nearer than this.
LEAST_ROOT = 0.2
# From held fits, their targets' outward slopes, their statistics, and the log determinants of their
# Hessians on the hypothesis, to the sizes of their adjusted roots.
Adjust = Callable[[Array, Array, Array, Array], Array]


class Together:
    """The held fits around an optimum whose loss is `least`. A fit keeps one for all its targets."""

    def __init__(self, nearby: Nearby, least: float) -> None:
        self.nearby, self.least, self.likelihood = nearby, least, nearby.likelihood
        self._edges = self.likelihood.domain.near(nearby.centre)
        self._is_tiny = nearby.is_batched and self.likelihood.size + nearby.centre.size**3 <= TINY
        self._tables: dict[Hashable, Any] = {}

    def ends(self, target: Target, cut: float, adjust: Adjust | None, options: Options) -> Array:
        """Where the signed root, or its adjustment, is -sqrt(cut) and sqrt(cut)."""

        def solve(target: Target) -> Array:
            roots = np.array([-sqrt(cut), sqrt(cut)] * len(target))
            return self._ends(target, roots, adjust, options).reshape(-1, 2)

        return np.asarray(self._with_others((cut, bool(adjust), options.tolerance), target, solve))

    def held(self, target: Target, values: Array, options: Options) -> list[Answer | None]:
        """The fits with one linear target of a convex likelihood at each of `values`."""
        if values.tolist() != [0]:
            return self._held(target, values, options)
        key = options.tolerance
        return [self._with_others(key, target, lambda t: self._held(t, np.zeros(len(t)), options))]

    def _with_others(self, key: Hashable, target: Target, solve: Callable[[Target], Any]) -> Any:
        """Where they cost little more, all the coefficients are solved when one is asked for."""
        row = target.matrix
        if not self._is_tiny or row is None or not np.count_nonzero(row) == row.max() == 1:
            return solve(target)[0]
        if key not in self._tables:
            self._tables[key] = solve(Linear(np.eye(row.size)))
        return self._tables[key][row.argmax()]

    def _ends(self, target: Target, roots: Array, adjust: Adjust | None, options: Options) -> Array:
        centre, ends = self.nearby.centre, np.full(roots.size, np.nan)
        rows, origins, units, tangents = self._first_order(target, 2)
        moves, aim = roots[:, None] * tangents, None if adjust is None else _Aim(roots, adjust)
        # An edge within reach may change the calibration beyond the first crossing.
        points = np.where(self._is_inside(centre + 1.5 * moves)[:, None], centre + moves, np.nan)

        def reach(live: Array, step: _Step) -> Array:
            goals = roots[live] if aim is None else aim(live, step)
            return np.copysign(np.sqrt(goals**2 - step.floor), goals)

        def error(length: Array, longest: Array) -> Array:
            """The longest step shows how far from quadratic the loss is."""
            return (longest + 0.01) * (length**3 if aim is None else length / 20)

        for live, step, is_done in self._iterate(target, points, rows, reach, error, options):
            found = step.values + step.sd * (step.reach - step.pull)
            if not (self.likelihood.convex and target.matrix is not None):
                distance, root = np.abs(found - origins[live]), np.sqrt(step.statistics)
                bends = distance / (root * units[live]), distance * abs(step.slopes) / root**2
                is_done = is_done & (np.abs(np.subtract(bends, 1)) <= BENT).all(axis=0)
            ends[live[is_done]] = found[is_done]
        return ends

    def _held(self, target: Target, values: Array, options: Options) -> list[Answer | None]:
        rows, origins, units, tangents = self._first_order(target, values.size // len(target))
        points = self.nearby.centre + ((values - origins) / units)[:, None] * tangents
        found: list[Answer | None] = [None] * values.size

        def reach(live: Array, step: _Step) -> Array:
            return np.asarray(step.pull + (values[live] - step.values) / step.sd)

        def error(length: Array, longest: Array) -> Array:
            """The determinant's, which is from before the step, and varies slowly."""
            return length / 10

        for live, step, is_done in self._iterate(target, points, rows, reach, error, options):
            logliks = self.likelihood.saturated - self.least - step.statistics / 2
            each = zip(live, step.log_held, logliks, step.lengths**2, step.slopes, strict=True)
            for i, log_held, loglik, gap, slope in compress(each, is_done):
                point = {"alpha": points[i], LOG_HELD: log_held}
                found[i] = Answer(point, loglik, gap, 0.0, {HYPOTHESIS: -slope})
        return found

    def _iterate(
        self,
        target: Target,
        points: Array,
        rows: Array,
        reach: Callable[[Array, "_Step"], Array],
        error: Callable[[Array, Array], Array],
        options: Options,
    ) -> Iterator[tuple[Array, "_Step", Array]]:
        """Move `points`. Whenever some settle, give those still live, their step, and which did."""
        live, before = np.arange(len(points)), np.full(len(points), np.inf)
        longest = np.zeros(len(points))
        with suppress(np.linalg.LinAlgError):
            for _ in range(STEPS):
                options.time_left()
                step = _Step(self, target, points[live], rows[live])
                points[live] = step.take(reach(live, step))
                longest[live] = np.maximum(longest[live], step.lengths)
                if (is_done := error(step.lengths, longest[live]) <= options.tolerance).any():
                    # Beyond a barrier the derivatives are finite again, and may even vanish.
                    is_sound = np.isfinite(step.local.log_dets + step.local.losses)
                    yield live, step, is_done & is_sound & self._is_inside(step.points)
                goes_on = ~is_done & (step.lengths <= np.maximum(before, 2.0))
                if not (live := live[goes_on]).size:
                    return
                before = step.lengths[goes_on]

    def _first_order(self, target: Target, copies: int) -> list[Array]:
        """Each entry's slope, estimate and error, and the held fit's move for one such error."""
        centre, axes = self.nearby.centre, self.nearby.model.axes
        whitened = (rows := target.jacobian(centre)) @ axes
        units = np.sqrt(np.vecdot(whitened, whitened))
        found = rows, target.value(centre), units, whitened @ axes.T / units[:, None]
        return [one.repeat(copies, axis=0) for one in found]

    def _is_inside(self, points: Array) -> Array:
        if (edges := self._edges) is None:
            return np.ones(len(points), dtype=bool)
        return np.asarray((points @ edges.matrix.T < edges.bound).all(axis=1))


class _Step:
    """The quadratic models at `points`, in which a held fit's statistic is  floor + reach^2.

    Attributes:
        sd: Each target's standard error in its model, which is the unit of `reach`.
        pull: The reach at which the target stays as it is.
        gap: By how much the statistic falls if it does.
    """

    def __init__(self, fits: Together, target: Target, points: Array, rows: Array) -> None:
        self.points, self.rows, self.values, bend = points, rows, np.vecdot(rows, points), None
        if target.matrix is None:
            self.values = np.array([target.value(one)[0] for one in points])
            self.rows, bend = np.array([target.jacobian(one)[0] for one in points]), target.hessian
        self.local = local = fits.nearby.local(points, self.rows, bend)
        whole, self.sd = local.products[:, 0, 0], np.sqrt(local.products[:, 1, 1])
        self.floor = 2 * (local.losses - fits.least) - whole
        self.pull = local.products[:, 0, 1] / self.sd
        self.gap = np.abs(whole - self.pull**2)

    @property
    def log_held(self) -> Array:
        """The log determinant of each Hessian on its hypothesis, against the optimum's whole one."""
        return np.asarray(self.local.log_dets + 2 * np.log(self.sd))

    def take(self, reach: Array) -> Array:
        """The next points. It keeps their statistics, their losses' slopes and the lengths."""
        self.reach, self.statistics, self.slopes = reach, self.floor + reach**2, reach / self.sd
        self.lengths, solved = np.sqrt(self.gap + (reach - self.pull) ** 2), self.local.solved
        return np.asarray(self.points + self.slopes[:, None] * solved[:, 1] - solved[:, 0])


class _Aim:
    """The signed roots at which the adjusted ones will be `wanted`, by Broyden's secants."""

    def __init__(self, wanted: Array, adjust: Adjust) -> None:
        self.wanted, self.adjust, self.seen = wanted, adjust, np.zeros((4, wanted.size))
        self.seen[2:] = [[np.inf], [1.0]]

    def __call__(self, live: Array, step: _Step) -> Array:
        signs, statistics = np.sign(step.pull), step.floor + step.pull**2
        roots = signs * np.sqrt(np.where(statistics > LEAST_ROOT**2, statistics, np.nan))
        outward = signs[:, None] * step.rows
        adjusted = signs * self.adjust(step.points, outward, statistics, step.log_held)
        last_roots, last_adjusted, last_gaps, slopes = self.seen[:, live]
        move = roots - last_roots
        # Part of the change came from the other parameters, which had not settled.
        slopes += (adjusted - last_adjusted - slopes * move) * move / (move**2 + last_gaps + 1e-20)
        slopes = np.minimum(np.maximum(slopes, 0.4), 2.5)
        self.seen[:, live] = roots, adjusted, step.gap, slopes
        return np.asarray(roots + (self.wanted[live] - adjusted) / slopes)
