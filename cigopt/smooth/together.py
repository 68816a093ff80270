"""Newton's method on several held fits together, for a likelihood with nothing added.

Where the value to hold is an interval's end, it is found along with the other parameters (Venzon
and Moolgavkar 1988). There are no safeguards: wherever the loss is not close to quadratic the
answer is NaN or None, and the caller searches instead.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from math import sqrt
from typing import Any

import numpy as np

from cigopt.inference.target import Linear, Target
from cigopt.models.nearby import Bend, Nearby
from cigopt.smooth.hypothesis import HYPOTHESIS
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

STEPS = 12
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
        if not self.nearby.is_batched or row is None or not np.count_nonzero(row) == row.max() == 1:
            return solve(target)[0]
        if key not in self._tables:
            self._tables[key] = solve(Linear(np.eye(row.size)))
        return self._tables[key][row.argmax()]

    def _ends(self, target: Target, roots: Array, adjust: Adjust | None, options: Options) -> Array:
        centre, ends, live = self.nearby.centre, np.full(roots.size, np.nan), np.arange(roots.size)
        rows, origins, units, tangents = self._first_order(target, 2)
        moves = roots[:, None] * tangents
        # An edge within reach may change the calibration beyond the first crossing.
        points = np.where(self._is_inside(centre + 1.5 * moves)[:, None], centre + moves, np.nan)
        is_linear, before = target.matrix is not None, np.full(roots.size, np.inf)
        aim = None if adjust is None else _Aim(roots)
        for _ in range(STEPS):
            options.time_left()
            here, slopes = points[live], rows[live]
            if is_linear:
                values = np.vecdot(slopes, here)
            else:
                values = np.array([target.value(one)[0] for one in here])
                slopes = np.array([target.jacobian(one)[0] for one in here])
            try:
                step = _Step(self, here, slopes, None if is_linear else target.hessian)
                goals = roots[live] if aim is None or adjust is None else aim(live, step, adjust)
            except np.linalg.LinAlgError:
                break
            reach = np.copysign(np.sqrt(goals**2 - step.floor), goals)
            points[live], length = step.taken(reach)
            # A plain end's error is of the third order in the step. An adjusted one shrinks
            # by at least the factor that the step did.
            error = 30 * length**3 if aim is None else length**2 / np.minimum(5 * before, 0.5)
            if (is_done := error <= options.tolerance).any():
                found = values + step.sd * (reach - step.pull)
                is_sound = is_done & np.isfinite(step.local.log_dets) & self._is_inside(here)
                if not (self.likelihood.convex and is_linear):
                    distance = (found - origins[live]) / goals
                    bends = distance / units[live], distance * reach / (step.sd * goals)
                    is_sound &= (np.abs(np.subtract(bends, 1)) <= BENT).all(axis=0)
                ends[live[is_sound]] = found[is_sound]
            goes_on = ~is_done & (length <= np.maximum(before, 1.0 if aim is None else 3.0))
            if not (live := live[goes_on]).size:
                break
            before = length[goes_on]
        return ends

    def _held(self, target: Target, values: Array, options: Options) -> list[Answer | None]:
        rows, origins, units, tangents = self._first_order(target, values.size // len(target))
        points = self.nearby.centre + ((values - origins) / units)[:, None] * tangents
        found: list[Answer | None] = [None] * values.size
        live, before = np.arange(values.size), np.full(values.size, np.inf)
        with suppress(np.linalg.LinAlgError):
            for _ in range(STEPS):
                options.time_left()
                step = _Step(self, here := points[live], rows[live])
                reach = step.pull + (values[live] - np.vecdot(step.rows, here)) / step.sd
                points[live], length = step.taken(reach)
                # The determinant is from before the step, and changes as little as the step shrank.
                error = length * np.minimum(length / np.minimum(before, 0.1) ** 2, 1)
                if (is_done := error <= options.tolerance).any():
                    log_held, least = step.log_held, self.likelihood.saturated - self.least
                    for i in np.flatnonzero(is_done & ~np.isnan(log_held) & self._is_inside(here)):
                        point = {"alpha": points[live[i]], LOG_HELD: log_held[i]}
                        loglik = least - float(step.floor[i] + reach[i] ** 2) / 2
                        duals = {HYPOTHESIS: -reach[i] / step.sd[i]}
                        found[live[i]] = Answer(point, loglik, float(length[i] ** 2), 0.0, duals)
                goes_on = ~is_done & (length <= np.maximum(before, 1.0))
                if not (live := live[goes_on]).size:
                    break
                before = length[goes_on]
        return found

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

    def __init__(self, fits: Together, points: Array, rows: Array, bend: Bend | None = None):
        self.points, self.rows = points, rows
        self.local = local = fits.nearby.local(points, rows, bend)
        whole, self.sd = local.products[:, 0, 0], np.sqrt(local.products[:, 1, 1])
        self.floor = 2 * (local.losses - fits.least) - whole
        self.pull = local.products[:, 0, 1] / self.sd
        self.gap = np.abs(whole - self.pull**2)

    @property
    def log_held(self) -> Array:
        """The log determinant of each Hessian on its hypothesis, against the optimum's whole one."""
        return np.asarray(self.local.log_dets + 2 * np.log(self.sd))

    def taken(self, reach: Array) -> tuple[Array, Array]:
        """The next points, and the steps' lengths in standard errors."""
        solved = self.local.solved
        points = self.points + (reach / self.sd)[:, None] * solved[:, 1] - solved[:, 0]
        return points, np.sqrt(self.gap + (reach - self.pull) ** 2)


class _Aim:
    """The signed roots at which the adjusted ones will be `wanted`, by Broyden's secants."""

    def __init__(self, wanted: Array) -> None:
        self.wanted, self.seen = wanted, np.zeros((4, wanted.size))
        self.seen[2:] = [[np.inf], [1.0]]

    def __call__(self, live: Array, step: _Step, adjust: Adjust) -> Array:
        signs, statistics = np.sign(step.pull), step.floor + step.pull**2
        roots = signs * np.sqrt(np.where(statistics > LEAST_ROOT**2, statistics, np.nan))
        outward = signs[:, None] * step.rows
        adjusted = signs * adjust(step.points, outward, statistics, step.log_held)
        last_roots, last_adjusted, last_gaps, slopes = self.seen[:, live]
        move = roots - last_roots
        # Part of the change came from the other parameters, which had not settled.
        slopes += (adjusted - last_adjusted - slopes * move) * move / (move**2 + last_gaps + 1e-20)
        slopes = np.minimum(np.maximum(slopes, 0.4), 2.5)
        self.seen[:, live] = roots, adjusted, step.gap, slopes
        return np.asarray(roots + (self.wanted[live] - adjusted) / slopes)
