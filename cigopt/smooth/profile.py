"""The profile of any target of a smooth problem."""

from collections.abc import Callable, Iterable
from functools import cached_property
from math import inf, isfinite, isnan, nan, sqrt
from typing import Any

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.inference.curve import Curve, Measure, Point, plain
from cigopt.inference.search import find_end
from cigopt.inference.target import Target
from cigopt.models.dispersion import KNOWN
from cigopt.smooth.active_set import binds
from cigopt.smooth.held import HeldFits
from cigopt.smooth.path import Lost, Path, Stop
from cigopt.smooth.problem import SmoothProblem
from cigopt.smooth.together import Together
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

# The values of a grid whose held fits are found together.
BATCH = 64


class ProfileCurve(Curve):
    """Twice the fall in the objective when the target is held.

    A convex profile is solved wherever it is asked. Any other is followed there along a `Path`.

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
        self._is_smooth = not self.caveats
        likelihood, self.fits = problem.likelihood, HeldFits(problem, target, alpha, value, options)
        self._domain, dispersion = likelihood.domain, likelihood.dispersion or KNOWN
        self.residual_df, self.shortfall = dispersion.df, dispersion.shortfall
        self.target, origin = self.fits.target, self.fits.origin
        self.estimate = float(origin[0]) if self.df == 1 else origin
        self._is_convex = likelihood.convex and target.matrix is not None
        is_bare = self._is_smooth and not problem.constraints and self.shortfall == 1
        self._is_direct = is_bare and options.refine and self.df == 1
        self._solved = [(origin, alpha)]
        self._paths: dict[int, Path] = {}
        self._ends: dict[tuple[float, bool], Array] = {}
        self._ahead: dict[float, Answer | None] = {}
        self._last: Point | None = None

    @cached_property
    def unit(self) -> float:  # type: ignore[override]
        return float(self.fits.units[0])

    @property
    def centre(self) -> float:
        return float(self.fits.origin[0])

    def evaluate(self, value: Any) -> Point:
        held, fits = np.atleast_1d(value), self.fits
        if not self.shortfall and (np.abs(held - fits.origin) > 1e-6 * fits.units).any():
            return Point(value)
        if self.df == 1 and not self.limits[0] <= value <= self.limits[1]:
            return Point(value)
        if self._is_convex or not self.shortfall or (held == fits.origin).all():
            point = fits.point(value, self._solve(held))
        else:
            side = 1 if held[0] > self.centre else -1
            path = self._path(side) if self.df == 1 else self.ray(held - fits.origin)
            point = path.at(side * float(held[0]) if self.df == 1 else 1.0)
            self.caveats |= path.caveats
        self._last = point if point.answer else self._last
        return point

    def sweep(self, grid: Array, read: Callable[[Point], Any]) -> Array:
        if self._is_convex and self._is_direct and self.together.nearby.is_batched:
            for part in np.array_split(grid, 1 + grid.size // BATCH):
                self._ahead |= zip(part.tolist(), self._held_together(part), strict=True)
        return super().sweep(grid, read)

    @cached_property
    def together(self) -> Together:
        """The direct route to held fits and ends."""
        likelihood = self.problem.likelihood
        return Together(likelihood.nearby(self.alpha, self.fits.model), self.fits.least)

    def direct_end(self, side: int, cut: float, adjusted: bool = False) -> float | None:
        if not self._is_direct:
            return None
        if (ends := self._ends.get((cut, adjusted))) is None:
            adjust = self.adjust if adjusted else None
            with np.errstate(all="ignore"):
                ends = self.together.ends(self.target, cut, adjust, self.options)
            self._ends[cut, adjusted] = ends
        return None if isnan(end := float(ends[int(side > 0)])) else end

    def adjust(self, points: Array, rows: Array, statistics: Array, log_held: Array) -> Array:
        """A `together.Adjust`, for a curve that has one."""
        return np.full(len(points), nan)

    def ray(self, direction: Array) -> Path:
        """The profile of a joint target from its estimate, where t is 0, along `direction`."""
        fits = self.fits
        unit = sqrt(self.shortfall) / sqrt(fits.model.curvature(fits.tangent @ direction))
        return Path(fits, fits.origin, direction, 0.0, float(unit), self._is_smooth, False)

    def _path(self, side: int) -> Path:
        if side not in self._paths:
            self._paths[side] = Path(
                self.fits,
                np.zeros(1),
                np.array([float(side)]),
                side * self.centre,
                self.unit * sqrt(self.shortfall),
                self._is_smooth,
                self.estimate == -side * inf,
            )
        return self._paths[side]

    def note(self, point: Point) -> None:
        problem, answer = self.problem, point.answer
        if answer is None:
            return
        alpha = answer.point["alpha"]
        is_news = not self.caveats.keys() >= set(map(binds, problem.constraints))
        if is_news or self._domain.near(alpha) is not None:
            # The last fit before a limit stops just short of it, however small its gap.
            face = problem.face(alpha, max(answer.gap, 1e-12), answer.binding)
            self.caveats |= dict.fromkeys(face.reasons)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        if self.estimate == side * inf:
            return side * inf
        if not self.shortfall:
            return self.centre
        if measure is plain and (end := self.direct_end(side, cut)) is not None:
            return end
        return self.end_beyond(self.centre, self.guess(side, cut * self.shortfall), cut, measure)

    def end_beyond(self, inside: float, guess: float, cut: float, measure: Measure) -> float:
        """The end that lies beyond `inside` on the side of `guess`. NaN if it cannot be found."""
        side = 1 if guess > inside else -1
        if self._is_convex:
            return self._convex_end(side, inside, guess, cut, measure)
        path = self._path(side)
        try:
            t, point = path.end(cut, measure, side * inside)
        except Lost:
            t, point, path.caveats[Stop.LOST.value] = nan, None, None
        self.caveats |= path.caveats
        if isnan(t):
            self.rules[Stop.LOST.value] = None
        if point is not None:
            self.note(point)
        return side * t + 0.0

    def _convex_end(
        self, side: int, inside: float, guess: float, cut: float, measure: Measure
    ) -> float:
        self._last, measured = None, self.measured(measure)

        def curve(held: float) -> tuple[float, float]:
            statistic, slope = measured(held)
            if statistic == inf and (limit := self.fits.limit(side, held)) is not None:
                raise _Limited(limit)
            return statistic, slope

        try:
            end = find_end(curve, inside, guess, side * inf, cut, self.options)
        except _Limited as limit:
            end, (low, high) = limit.args[0], self.limits
            beyond = end + side * 1e-6 * self.unit
            self.limits = (low, beyond) if side > 0 else (beyond, high)
            # No solver is at ease where the likelihood or the room vanishes: close in by steps.
            span = end - inside if side * (end - inside) > 1e-9 * self.unit else 0.0
            nears = (inside + share * span for share in (0.9, 0.999, 1 - 1e-7) if span)
            near = next((one for one in nears if measured(one)[0] > cut), None)
            if near is None:
                self.caveats[Stop.EDGE.value] = None
            else:
                end = find_end(measured, inside, (inside + near) / 2, near, cut, self.options)
        if isfinite(end) and self._last is not None:
            self.note(self._last)
        return end

    def _solve(self, held: Array) -> Answer | None:
        """The best fit with the target at `held`, or None if there is no such point."""
        is_direct = self._is_convex and self._is_direct
        if is_direct and (answer := self._ahead.get(held[0]) or self._held_together(held)[0]):
            self._solved.append((held, answer.point["alpha"]))
            return answer
        fits, loss = self.fits, self.problem.likelihood.loss
        distance, start, ahead = self._predict(held)
        with np.errstate(all="ignore"):
            is_better = loss(ahead) - loss(start) < 1e3 + distance
        try:
            answer = fits.certified(held, ahead if is_better else start)
        except SolverFailure:
            self.options.time_left()
            # No cone program can prove a value to be beyond a curved edge.
            edges = self._domain.near(ahead) if self._domain.tangents else None
            if edges and edges.excess(ahead).max() > 0:
                return None
            raise
        if answer is not None:
            fits.refuse_if_better(answer)
            self._solved.append((held, answer.point["alpha"]))
        return answer

    def _held_together(self, values: Array) -> list[Answer | None]:
        with np.errstate(all="ignore"):
            return self.together.held(self.target, values, self.options)

    def _predict(self, held: Array) -> tuple[float, Array, Array]:
        """The nearest fit's squared distance in standard errors, that fit, and a guess at `held`.

        The guess is Newton's polynomial through the nearest fits, for as long as its terms shrink.
        """
        fits, (values, alphas) = self.fits, zip(*reversed(self._solved), strict=True)
        offsets = (np.array(values) - held) / fits.units
        first, *others = np.argsort(distances := np.vecdot(offsets, offsets), kind="stable")
        used, start = [first], alphas[first]
        for i in others[:8] if self.df == 1 else ():
            used += [i] * bool(len(used) < 4 and np.abs(offsets[used] - offsets[i]).min() > 1e-4)
        terms, nodes, table = list[Array](), offsets[used, :1], np.array([alphas[i] for i in used])
        for k in range(1, len(used)):
            table = np.diff(table, axis=0) / (nodes[k:] - nodes[:-k])
            term = np.prod(-nodes[:k]) * table[0]
            if terms and not fits.model.curvature(term) < fits.model.curvature(terms[-1]) / 10:
                break
            terms.append(term)
        return (
            distances[first],
            start,
            start + sum(terms or [fits.tangent @ (held - values[first])]),
        )


class _Limited(Exception):
    """The search has met a value, its argument, that the end cannot lie beyond."""
