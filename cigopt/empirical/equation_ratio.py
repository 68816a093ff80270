"""-2 log R for any equations and constraints, with other parameters profiled out."""

from bisect import bisect_left
from contextlib import suppress
from math import inf, nan, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy.linalg import null_space

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.solution import Solution
from cigopt.empirical.equations import Means
from cigopt.empirical.parameter_loss import ParameterLoss
from cigopt.empirical.ratio import LikelihoodRatio
from cigopt.empirical.reweighting import Reweighting
from cigopt.empirical.search import LOCAL, Optimum, Search
from cigopt.errors import SolverFailure
from cigopt.inference.curve import Measure, Point, plain
from cigopt.inference.search import find_end
from cigopt.inference.target import Linear, Target
from cigopt.smooth.path import DECISIVE
from cigopt.smooth.profile import ProfileCurve
from cigopt.solvers import table
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.empirical.likelihood import EmpiricalLikelihood

# Observations for each parameter.
SMALL_SAMPLE = 10
# The most directions along which a small sample's search is started again.
RESTARTED = 8
# Over a straight step, the slopes of the statistic's root differ by no more than this factor.
STRAIGHT = 1.5
# How many times the search for an end may find itself on another branch.
BRANCHES = 6


class _Node(NamedTuple):
    """A held fit on the way out from the estimate, and how steeply the statistic's root rises there."""

    theta: Array
    point: Point
    rate: float


class WholeRatio(LikelihoodRatio):
    """The whole parameter, so that nothing is profiled out."""

    def __init__(self, problem: "EmpiricalLikelihood", target: Target, options: Options) -> None:
        super().__init__(problem, target, options)
        self.search = Search(problem, options)
        self.caveats = self.search.caveats

    @property
    def estimate(self) -> Any:
        return self.search.estimate

    def evaluate(self, value: Any) -> Point:
        statistic, self.df = self.search.test(value)
        return Point(value, statistic)


class ContrastRatio(WholeRatio):
    """One linear function of the parameter, with the rest profiled out."""

    def __init__(self, problem: "EmpiricalLikelihood", target: Target, options: Options) -> None:
        super().__init__(problem, target, options)
        assert target.matrix is not None
        self.contrast = target.matrix[0]
        self._path: list[_Node] = []

    @property
    def estimate(self) -> float:
        return float(self.contrast @ self.search.estimate)

    @property
    def unit(self) -> float:  # type: ignore[override]
        return float(np.linalg.norm(self.contrast @ self.search.errors))

    def evaluate(self, value: Any, ceiling: float = inf) -> Point:
        """With a `ceiling` there are no restarts, and a value past where it is met is impossible."""
        search, contrast = self.search, self.contrast
        if search.plane.fixes(contrast):
            loss = search.least_loss if search.plane.is_level(contrast, value) else inf
            return Point(value, search.against_best(loss), 0.0)
        if contrast.size > 1:
            return self._follow(value, ceiling)
        loss, answer = search.loss_at(value / contrast)
        if answer is None:
            return Point(value)
        return self._point(value, (value / contrast, loss, answer), 1 / contrast)

    def _point(self, value: float, found: Optimum, forward: Array) -> Point:
        slope = 2 * float(self.search.gradient(found[0], found[2]) @ forward)
        return Point(value, self.search.against_best(found[1]), slope)

    def _follow(self, value: float, ceiling: float) -> Point:
        """The best fit at `value`, by continuation from the nearest point found so far."""
        search, unit, stride = self.search, self.unit, inf
        lean = self.contrast @ search.errors
        forward, sideways = search.errors @ lean / unit**2, search.errors @ null_space(lean[None])
        known = [_Node(search.estimate, Point(self.estimate, 0.0), 1 / unit), *self._path]
        here, heading = min(known, key=lambda node: abs(node.point.value - value)), forward
        for _ in range(400):
            left = value - self.contrast @ here.theta
            if here.point.statistic > ceiling and left * (value - self.estimate) > 0:
                return Point(value)
            move = np.sign(left) * min(abs(left), stride)
            found = search.descend(here.theta + move * heading, sideways, final=move == left)
            if found is None:
                if (stride := abs(move) / 4) < 1e-6 * unit:
                    return Point(value)
                continue
            if move == left and ceiling == inf and self._is_small:
                found = self._with_restarts(found, sideways)
            point = self._point(value - (left - move), found, forward)
            root, before = sqrt(point.statistic), here.point.statistic
            node = _Node(found[0], point, abs(point.slope) / (2 * root) if root else 1 / unit)
            # A long rise that is not straight may be a leap to a worse branch.
            rise, length = root - sqrt(before), abs(move)
            climbs = rise, length * here.rate, length * node.rate
            is_bent = rise > 1 and max(climbs) > STRAIGHT * min(climbs)
            if is_bent and before < DECISIVE and length > unit / 20:
                stride = length * max(0.8 / rise, 0.02)
                continue
            self._path.append(node)
            if move == left:
                return point
            here, heading, stride = node, (node.theta - here.theta) / move, 2 * stride
        raise SolverFailure("the profile could not be followed to this value")

    @property
    def _is_small(self) -> bool:
        """With few observations for each parameter, the loss has several local minima."""
        return bool(np.count_nonzero(self.problem.counts) <= SMALL_SAMPLE * self.contrast.size)

    def _with_restarts(self, found: Optimum, directions: Array) -> Optimum:
        for nudge in (size * way for size in (-2, -1, 1, 2) for way in directions.T[:RESTARTED]):
            with suppress(SolverFailure):
                other = self.search.descend(found[0] + nudge, directions)
                if other is not None and other[1] < found[1] - self.options.tolerance:
                    found = other
            self.options.time_left()
        return found

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        """A search, unless its solves are conic: then the end for a mean is one cone program."""
        search, options = self.search, self.options
        if search.plane.fixes(self.contrast):
            return self.estimate
        has_cone_form = isinstance(self.problem.equations, Means) and options.solver != table.DIRECT
        has_cone_form &= measure is plain

        def watched(point: Point) -> tuple[float, float]:
            if has_cone_form and (point.statistic == inf or search.used_cones):
                raise _NeedsCone
            return measure(point)

        with suppress(_NeedsCone):
            if not (has_cone_form and (search.used_cones or not options.refine)):
                return self._searched_end(side, cut, watched)
        ceiling = search.least_loss + cut / 2
        return search.solve(_ExtremeMean(self.problem.at(None), side, ceiling)).value

    def _searched_end(self, side: int, cut: float, measure: Measure) -> float:
        """If the curve only jumps past `cut`, or restarts lower it there, a better branch goes on."""
        centre, guess, end, sizes = self.estimate, self.guess(side, cut), nan, []

        def curve(value: float, ceiling: float = 2 * cut + 1) -> tuple[float, float]:
            sizes.append(found := measure(self.evaluate(value, ceiling)))
            return found

        for _ in range(BRANCHES):
            before, end = end, find_end(curve, centre, guess, side * inf, cut, self.options)
            if not self._path or abs(end) == inf or abs(end - before) < 1e-6 * self.unit:
                break
            if self._is_small:
                curve(end, inf)
            if abs(sizes[-1][0] - cut) <= 10 * self.options.tolerance:
                break
            near = [node for node in self._path if abs(node.point.value - end) < 1e-3 * self.unit]
            self._path = sorted(near, key=lambda node: node.point.statistic)[:1]
            guess = end + side * self.unit / 10
        return end


class StepRatio(ContrastRatio):
    """One equation whose terms jump, so that the curve has no slope and its ends are at jumps."""

    def evaluate(self, value: Any, ceiling: float = inf) -> Point:
        return Point(value, self.search.test(value / self.contrast)[0])

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        centre, curve = self.estimate, self.measured(measure)
        jumps = np.sort(side * self.contrast * self.problem.equations.jumps)
        if jumps.size:
            beyond = side * jumps[jumps > side * centre]
            inside = bisect_left(beyond, True, key=lambda value: curve(value)[0] >= cut)
            return float(beyond[inside - 1]) if inside else centre
        unit = self.unit if 0 < self.unit < inf else abs(centre) or 1.0
        return find_end(curve, centre, centre + side * unit, side * inf, cut, self.options)


class ProfiledRatio(LikelihoodRatio):
    """A curved or joint target, or constraints on theta: its loss is profiled as a likelihood is."""

    def __init__(self, problem: "EmpiricalLikelihood", target: Target, options: Options) -> None:
        super().__init__(problem, target, options)
        search = Search(problem, options)
        loss, self.caveats = ParameterLoss(search, search.estimate, search.errors), search.caveats
        self.caveats[LOCAL] = None
        inner: Target = target.after(loss.origin, loss.directions)
        self._shift: Any = 0.0
        if target.matrix is not None:  # It stays linear, so that a bound on it can be proved.
            inner = Linear(target.matrix @ loss.directions, target.name)
            self._shift = target.value(loss.origin).squeeze()
        start = loss.start()
        self._profile = ProfileCurve(loss.problem(), inner, start, -loss.loss(start), options)
        self.estimate, self.unit = self._profile.estimate + self._shift, self._profile.unit

    def evaluate(self, value: Any) -> Point:
        found = self._profile.evaluate(value - self._shift)
        return Point(value, found.statistic, found.slope)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        end = self._profile.end(side, cut, measure) + self._shift
        self.caveats |= self._profile.caveats
        return 0.0 if abs(end) <= 1e-9 * self.unit else float(end)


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
