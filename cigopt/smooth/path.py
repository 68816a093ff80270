"""A profile that is not convex, followed outward from the estimate in steps that leap nothing.

A step is kept if the statistic changes as its slopes at both ends say that it should, and is
shortened if not. So a fit that fails, or lands on another branch, is never taken for a crossing.
"""

from bisect import bisect_left, insort
from enum import Enum
from math import inf, isnan, nan, sqrt, ulp
from operator import attrgetter

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.inference.curve import Measure, Point
from cigopt.inference.search import find_end
from cigopt.smooth.held import HeldFits
from cigopt.smooth.nodes import LEVEL, NOISY, Node, guesses, neighbours, passes_infinity
from cigopt.solvers.records import Answer
from cigopt.util.validation import Array

# A step aims to raise the root of the statistic by this much.
STRIDE = 1.3
# Past this statistic every test rejects, and no step is checked.
DECISIVE = 40.0
# A level profile is followed until the target is so many times further out, another parameter has
# grown or shrunk by this factor, or the loss is noisy.
FAR, ASTRONOMICAL = 1e6, 1e30
# The largest gap, as a share of the statistic, of a held fit whose other parameters run off.
ROUGH = 1e-3
MAX_SOLVES = 400
RUN_OFF = "other parameters run off, so a held fit is only near its optimum"


class Stop(Enum):
    """Why a path goes no further."""

    EDGE = "an end is set by the constraints or the domain"
    LEVEL = "the profile levels off below the cut-off, as far out as it can be computed"
    LOST = "the profile could not be followed to an end, which is given as NaN"


class Path:
    """The held fits at  base + t direction,  as t rises from `first`, where the estimate is.

    Args:
        unit: Roughly a standard error in t.
        is_smooth: Whether the profile leaves the estimate with a slope of 0.
        is_inward: Whether the estimate is infinite, so that the path comes back from far out.
    """

    def __init__(
        self,
        fits: HeldFits,
        base: Array,
        direction: Array,
        first: float,
        unit: float,
        is_smooth: bool,
        is_inward: bool,
    ) -> None:
        self.fits, self.base, self.direction, self.unit = fits, base, direction, unit
        self.nodes = [Node(first, fits.alpha, Point(nan, 0.0), 0.0 if is_smooth else nan)]
        self.stop: Stop | None = None
        self.caveats: dict[str, None] = {}
        self.limit = direction[0] * fits.bound(int(direction[0])) if base.size == 1 else inf
        self._step, self._is_inward, self._is_irregular = STRIDE * unit, is_inward, False
        self._is_wary = False
        self._solves, self._tried, self._has_asked_limit = 0, 0.0, base.size > 1

    def at(self, t: float) -> Point:
        """The held fit at `t`, on the branch that the path is on or a better one."""
        self._solves = 0
        with np.errstate(all="ignore"):
            while self.stop is None and self.nodes[-1].t < t <= self._furthest:
                self._advance(t)
            last = self.nodes[-1]
            if t > self._furthest:
                return Point(self._value(t))
            if t > last.t and self.stop is Stop.LEVEL:
                return Point(self._value(t), last.statistic, 0.0, last.point.answer)
            node = self._best_at(t, self._inner(t) if t <= last.t else None)
        if node is None and t > last.t and self.stop is Stop.EDGE:
            return Point(self._value(t))
        return self._trusted(node, t).point

    def end(self, cut: float, measure: Measure, after: float = -inf) -> tuple[float, Point | None]:
        """The first t past `after` at which `measure` reaches `cut`, and any held fit there."""
        self._solves, inside = 0, self.nodes[0]
        with np.errstate(all="ignore"):
            if after > inside.t:
                inside = self._trusted(self._inner(after), after, strictly=False)
            size, slope = 0.0, 0.0
            while (node := self._next(inside, size, slope, cut)) is not None:
                size, slope = self._measured(node, measure)
                if size >= cut:
                    t, node = self._crossing(inside, node, cut, measure)
                    better = self._best_at(node.t, node) or node
                    if better is node or (size := self._measured(better, measure)[0]) >= cut:
                        return t, self._trusted(node, t).point
                    node, slope = better, 0.0
                inside = node
        assert self.stop is not None
        self.caveats[self.stop.value] = None
        if self.stop is Stop.LOST:
            return nan, None
        if self.stop is Stop.LEVEL:
            self._ask_limit(inside.t + FAR * (inside.t - self.nodes[0].t))
            return self.limit, None
        is_near = self.limit - inside.t <= 1e-5 * self._scale
        edge = 0.0 if abs(inside.t) <= 1e-9 * self._scale else inside.t
        return self.limit if is_near else edge, inside.point

    def _next(self, inside: Node, size: float, slope: float, cut: float) -> Node | None:
        """The node after `inside`. A new one aims a little past where the cut-off seems to be."""
        reach = 2 * sqrt(size) * (sqrt(cut) - sqrt(size)) / slope if size > 0 < slope else inf
        while self.stop is None and self.nodes[-1].t <= inside.t:
            # The likelihood may vanish at the limit, where no solver is at ease.
            edge = self.limit - 1e-7 * (self.limit - self.nodes[0].t) if self.limit < inf else inf
            if inside.t >= edge - 1e-9 * self.unit:
                self.stop = Stop.EDGE
                break
            self._advance(min(inside.t + max(1.05 * reach, self._step / 20), edge))
        return next((node for node in self.nodes if node.t > inside.t), None)

    def _crossing(
        self, inside: Node, outside: Node, cut: float, measure: Measure
    ) -> tuple[float, Node]:
        if outside.t - inside.t <= 2 * self._resolution(inside.t):
            return inside.t, outside if inside is self.nodes[0] else inside
        last = outside

        def curve(t: float) -> tuple[float, float]:
            nonlocal last
            last = self._trusted(self._inner(t), t, strictly=False)
            return self._measured(last, measure)

        (size, slope), middle = self._measured(outside, measure), (inside.t + outside.t) / 2
        guess = outside.t + 2 * sqrt(size) * (sqrt(cut) - sqrt(size)) / slope if slope > 0 else nan
        guess = guess if inside.t < guess < outside.t else middle
        return find_end(curve, inside.t, guess, outside.t, cut, self.fits.options), last

    def _advance(self, goal: float) -> None:
        """Try one step toward `goal`."""
        last, self._solves = self.nodes[-1], self._solves + 1
        if self._solves > MAX_SOLVES:
            self.stop = Stop.LOST
            return
        is_decided = last.statistic > DECISIVE
        t = min(goal, last.t + max(self._step, self._resolution(last.t)))
        # The search may have stopped astronomically far out, and a pole often lies at 0.
        is_gentle = last.statistic > 0.1 and -last.t * last.slope < 0.3 * last.statistic
        if self._is_inward and last.t < 1e-30 * self.nodes[0].t < 0 and not is_gentle:
            t = min(t, last.t / 4)
        node, length = self._solve(t), t - last.t
        if node is None and self._ask_limit(t):
            return
        if node is not None and (is_decided or self._follows(last, node)) and not self._leaps(node):
            rise = abs(sqrt(node.statistic) - sqrt(last.statistic))
            growth = 8 if is_decided else min(max(STRIDE / (rise + 1e-9), 0.5), 6)
            was_cut = self._step < 0.99 * self._tried
            self._step = self._tried = max(
                length * (min(growth, 1.5) if was_cut else growth),
                min(self._step, self.unit) if t == goal else 0,
            )
            self._keep(node)
            return
        self._step, self._tried, self._is_irregular = length / 3, length, True
        if length <= 1.5 * self._resolution(last.t) or (is_decided and length < 1e-2 * self._scale):
            self._meet_wall(t, node)

    def _leaps(self, node: Node) -> bool:
        """Whether the step to `node` may have crossed a ridge at 0, to the plateau beyond a pole."""
        first = self.nodes[0].t
        if self._is_inward or not self.nodes[-1].t < 1e-3 * first < 0 < node.t:
            return False
        self._is_wary |= sqrt(node.statistic) < 0.3 * (node.t - first) / self.unit
        return self._is_wary and node.statistic < DECISIVE

    def _follows(self, last: Node, node: Node) -> bool:
        length, rise = node.t - last.t, node.statistic - last.statistic
        if rise > 3 * (last.statistic + 4 * STRIDE):
            return False
        if node.point.answer and node.point.answer.value > self.fits.value + LEVEL:
            return length < 1e-2 * self.unit
        if not self.fits.is_unbounded.all() and passes_infinity(self.nodes, node):
            return False
        # Curved edges may meet at an angle of 0, and then no slope is to be believed.
        if isnan(self.nodes[0].slope) and self.fits.likelihood.domain.tangents:
            return rise >= -0.05
        if isnan(last.slope):
            return -0.05 <= rise <= 1.2 * length * node.slope + 0.05
        # On a plateau, or where the best branch changes, the slopes say little.
        if (abs(rise) <= 0.02 and length * last.slope <= 0.5) or (
            rise < 0 and length < 1e-2 * self.unit
        ):
            return True
        return abs(rise - length * (last.slope + node.slope) / 2) <= 0.05 + 0.15 * abs(rise)

    def _keep(self, node: Node) -> None:
        self._accept(node)
        distance = node.t - self.nodes[0].t
        if distance > FAR**10 * self.unit or (
            self._is_level
            and (
                distance > FAR * max(self.unit, abs(self.nodes[0].t))
                or self._growth > ASTRONOMICAL
                or node.noise > NOISY
            )
        ):
            self.stop = Stop.LEVEL

    def _meet_wall(self, t: float, node: Node | None) -> None:
        """No step is short enough: the profile jumps here, or ends, or can no longer be computed."""
        is_spent = self._growth > sqrt(ASTRONOMICAL) or self.nodes[-1].noise > NOISY
        node = None if is_spent else self._best_at(t, node, keep=False)
        if node is not None and node.gap <= ROUGH * max(node.statistic, 1):
            self._step = self._tried = 1e-2 * self._scale
            self._accept(node)
        elif node is None and not (is_spent or self._overflows(t)):
            # No cone program can prove a value to be outside a set that it sees to first order.
            problem = self.fits.problem
            is_curved = problem.linearised or self.fits.target.matrix is None or self.base.size > 1
            is_edge = (problem.constraints and is_curved) or self._start(t) is None
            self.stop = Stop.EDGE if is_edge else Stop.LOST
        else:
            self.stop = Stop.LEVEL if node is None and self._is_level else Stop.LOST

    def _inner(self, t: float) -> Node | None:
        """The held fit at a `t` that the path has reached."""
        after = self.nodes[place := bisect_left(self.nodes, t, key=attrgetter("t"))]
        if after.t == t and place:
            return after
        around, node = self.nodes[max(place - 1, 0) : place + 1], self._solve(t)
        for near in around:
            if node is None or node.statistic > max(one.statistic for one in around) + 0.05:
                start = self.fits.onto(near.alpha, self._held(t))
                found = node, self._solve(t, near.alpha if start is None else start)
                node = min(filter(None, found), key=attrgetter("statistic"), default=None)
        if node is not None and t > self.nodes[0].t:
            self._accept(node)
        return node

    def _best_at(self, t: float, node: Node | None, keep: bool = True) -> Node | None:
        """`node`, unless the path has been irregular and another start does better."""
        fits, best = self.fits, node
        straight = (t - self.nodes[0].t) / self.unit
        is_regular = (
            node is not None and abs(sqrt(node.statistic) - straight) <= 0.3 * straight + 0.1
        )
        if is_regular and not (self._is_irregular or fits.problem.restarts):
            return node
        for answer in fits.elsewhere(self._held(t), (node or self.nodes[-1]).alpha):
            other = self._node(t, answer)
            if best is None or other.statistic < best.statistic - 1e-4 - 1e-6 * best.statistic:
                best = best if other.is_drowned else other
        if (
            keep
            and best is not node
            and best is not None
            and self.nodes[0].t < t <= self.nodes[-1].t
        ):
            self.nodes, self.stop = [one for one in self.nodes if one.t < t], None
            self._accept(best)
        return best

    def _accept(self, node: Node) -> None:
        assert node.point.answer is not None
        self.fits.refuse_if_better(node.point.answer)
        insort(self.nodes, node, key=attrgetter("t"))

    def _trusted(self, node: Node | None, t: float, strictly: bool = True) -> Node:
        if node is None or (strictly and not node.gap <= ROUGH * max(node.statistic, 1)):
            raise Lost(f"the profile could not be followed to {self._value(t)}")
        if strictly and node.gap > self.fits.options.tolerance:
            self.caveats[RUN_OFF] = None
        return node

    def _solve(self, t: float, start: Array | None = None) -> Node | None:
        if start is None and (start := self._start(t)) is None:
            # From inside the domain, a Newton step may yet slide along its edge to the value.
            last = neighbours(self.nodes, t)[0].alpha
            if self.fits.likelihood.domain.near(last) is None and self.fits.target.matrix is None:
                return None
            start = last
        answer = self.fits.attempt(self._held(t), start)
        return None if answer is None or (node := self._node(t, answer)).is_drowned else node

    def _node(self, t: float, answer: Answer) -> Node:
        fits, alpha = self.fits, answer.point["alpha"]
        slope = float(fits.slopes(answer) @ self.direction)
        return Node(t, alpha, fits.point(self._value(t), answer), slope, fits.noise(alpha))

    def _start(self, t: float) -> Array | None:
        """The best of several guesses at the held fit, if any is in the domain."""
        fits, near, best, least = self.fits, neighbours(self.nodes, t)[0], None, inf
        expected = (sqrt(near.statistic) + STRIDE) ** 2 * fits.shortfall / 2
        for guess in guesses(self.nodes, t, fits.tangent @ self.direction):
            start = fits.onto(guess, self._held(t)) if np.isfinite(guess).all() else None
            if start is not None and (loss := fits.problem.objective(start) - fits.least) < least:
                # Where the loss has lost its digits, it may seem to be anything.
                if (loss := loss + 1e6 * fits.noise(start)) < least:
                    best, least = start, loss
                if least <= expected and not self._is_irregular:
                    break
        return best

    def _ask_limit(self, t: float) -> bool:
        """Whether the constraints and the domain prove to stop the target short of `t`."""
        if self._has_asked_limit:
            return False
        side = int(self.direction[0])
        limit = self.fits.limit(side, side * t)
        if limit is None or side * limit >= t - 1e-7 * (t - self.nodes[0].t):
            return False
        self.limit, self._has_asked_limit = min(side * limit, self.limit), True
        return True

    def _overflows(self, t: float) -> bool:
        start = self.fits.onto(self.nodes[-1].alpha, self._held(t))
        pilot = self.fits.likelihood.pilot
        return start is not None and pilot is not None and pilot.overflows(start)

    def _measured(self, node: Node, measure: Measure) -> tuple[float, float]:
        if self.base.size > 1:
            return node.statistic, node.slope
        size, slope = measure(node.point)
        return size, slope * self.direction[0]

    def _resolution(self, t: float) -> float:
        near = min(self._scale, abs(self.nodes[0].t) or inf)
        return max(1e-7 * min(self._scale, abs(t) + 1e-3 * near), 8 * ulp(t))

    def _held(self, t: float) -> Array:
        return self.base + t * self.direction

    def _value(self, t: float) -> float | Array:
        return self._held(t) if self.base.size > 1 else float(self._held(t)[0])

    @property
    def _furthest(self) -> float:
        return self.limit + 1e-12 * (abs(self.limit) + self.unit)

    @property
    def _scale(self) -> float:
        last = self.nodes[-1].t
        return abs(last) or self.unit if self._is_inward else max(self.unit, last - self.nodes[0].t)

    @property
    def _is_level(self) -> bool:
        first, last = self.nodes[0], self.nodes[-1]
        half = max(bisect_left(self.nodes, (first.t + last.t) / 2, key=attrgetter("t")) - 1, 0)
        rise = max(abs(last.statistic - node.statistic) for node in self.nodes[half:])
        return not self._is_inward and rise <= LEVEL and (half > 0 or last.t - first.t >= self.unit)

    @property
    def _growth(self) -> float:
        """The greatest factor by which a parameter has grown or shrunk."""
        ratios = np.abs(self.nodes[-1].alpha / self.fits.alpha)
        ratios = ratios[(ratios > 0) & (np.abs(self.fits.alpha) > 1e-6 * self.fits.errors)]
        return float(np.maximum(ratios, 1 / ratios).max(initial=1))


class Lost(SolverFailure):
    """No held fit could be found at a value."""
