"""The search behind `ProfileLikelihood`: the best fit in a family at each value of the mean.

The mean is not linear in the natural parameters, so this is not a convex problem. But where the
mean is m, the cumulant function equals

    log sum_i base_i exp(S_i' alpha) (1 + lam (s_i - m)),

which is convex if no cell's last factor is negative. A stationary point whose multiplier keeps
every factor non-negative is therefore the global optimum. Otherwise some far cell may carry the
mean more cheaply than the bulk does, so the search starts again from the cells beyond the mean.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from math import inf, nan, sqrt
from typing import Any

import numpy as np

from cigopt.core.constraints import Constraint
from cigopt.errors import Infeasible, SolverFailure
from cigopt.inference.curve import Curve, Measure, Point, plain
from cigopt.inference.resampling import Task
from cigopt.inference.search import find_end
from cigopt.models.finite_likelihood import FiniteLikelihood
from cigopt.sensitivity.matching import match_means
from cigopt.sensitivity.mixed_fit import HeldMean, MixedLikelihood, State
from cigopt.smooth.active_set import binds
from cigopt.smooth.hypothesis import HYPOTHESIS
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Answer, Options, OutOfTime
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

# How many cells are tried as the carrier of the mean.
CARRIERS = 8
BRANCHES = 10
# Under constraints: the points of a scan along each axis, and the descents made from the best.
SCAN, ALLOWED = 41, 3


class MeanCurve(Curve):
    """The fits along the mean, which is measured from the sample's.

    Attributes:
        best: The fit with the mean free. Where that is a limit, it is within rounding of it.
    """

    def __init__(
        self, natural: FiniteLikelihood, constraints: Mapping[str, Constraint], options: Options
    ) -> None:
        super().__init__(options)
        self.natural, self.constraints = natural, constraints
        self.mixed = MixedLikelihood(natural)
        self._plain_start = natural.start()
        self.best = SmoothProblem(natural, constraints, self._plain_start).answer(options)
        alpha, interest = self.best.point["alpha"], self.mixed.interest
        pi, total = natural.fitted(alpha), natural.data.total
        self.estimate = float(pi @ interest) if constraints else 0.0
        distances = np.abs(interest - self.estimate)
        nearest = distances[distances > 1e-9 * distances.max()].min()
        self.unit = max(sqrt(pi @ distances**2 / total), nearest / (total + 4))
        self.limits = self.mixed.least, self.mixed.greatest
        self._note_binding(self.best.binding)
        self._least_loss, self._path = natural.loss(alpha), {self.estimate: alpha[1:]}

    def problem(self, mean: float, nuisance: Array) -> HeldMean:
        """The local problem with the mean held."""
        return HeldMean(self.mixed, self.constraints, np.append(mean, nuisance))

    def holds(self, mean: float) -> bool:
        """Whether `mean` is strictly between the least and greatest values of the statistic."""
        return self.mixed.least < mean < self.mixed.greatest

    def solve(self, mean: float, thorough: bool = True) -> Answer:
        """The best fit that is found at `mean`. Its point has `alpha` and its `loss`."""
        done = min(self._path, key=lambda done: abs(done - mean))
        nearest = self._path[done]
        if done == self.estimate and nearest.size:  # A limit's parameters may suit no other mean.
            nearest = min(nearest, self._plain_start[1:], key=partial(self._loss_at, mean))
        found = self._descend(mean, nearest)
        failed = isinstance(found, SolverFailure)
        settled = isinstance(found, Answer) and found.point["convex"] and not found.binding
        if nearest.size and (thorough or failed) and not settled:
            x = np.append(mean, nearest) if isinstance(found, Exception) else found.point["x"]
            starts = self._rival_starts(x)
            if self.constraints:
                starts = self._allowed_starts(mean, [nearest, *starts])
            rivals = [self._descend(mean, start) for start in starts]
            found = min([found, *rivals], key=_rank)
        if isinstance(found, Exception):
            raise found
        self._path[mean] = found.point["x"][1:]
        return found

    def evaluate(self, value: Any, thorough: bool = True) -> Point:
        if not self.holds(value):
            return Point(value, 0.0 if value == self.estimate else inf)
        try:
            answer = self.solve(value, thorough)
        except Infeasible:
            return Point(value)
        self._note_binding(answer.binding)
        return Point(value, self.statistic(answer), -2 * answer.duals[HYPOTHESIS].item(), answer)

    def shown(self, value: Any) -> float:
        return float(self.natural.mean_at(np.array(value)))

    def held(self, value: Any) -> float:
        """The mean less the sample's, rounded just as the statistic's own values were."""
        natural, cell = self.natural, self.natural.data.frequencies.argmax()
        return float(value - natural.model.statistics[cell, 0] + natural.centred[cell, 0])

    def replicate(self, null: Point | None) -> Task:
        answer, mean = self.best, self.shown(self.estimate)
        if null is not None and null.answer is not None:
            answer, mean = null.answer, self.shown(null.value)
        natural, constraints, alpha = self.natural, self.constraints, answer.point["alpha"]

        def statistic(rng: np.random.Generator, options: Options) -> float:
            drawn = MeanCurve(natural.with_data(natural.simulate(alpha, rng)), constraints, options)
            return drawn.evaluate(drawn.held(mean)).statistic

        return statistic

    def _note_binding(self, names: Iterable[str]) -> None:
        self.caveats |= dict.fromkeys(map(binds, names))

    def statistic(self, answer: Answer) -> float:
        """-2 log R of a fit that `solve` gave."""
        return max(2 * (answer.point["loss"] - self._least_loss), 0.0)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        """Follow one branch to the cut-off, and go on from there if a search finds a lower one.

        The means within `cut` are the image of a convex set, so the curve crosses it once.
        """
        limit = self.limits[side > 0]
        if side * (limit - self.estimate) <= 1e-9 * self.unit:
            return limit
        guess = self.guess(side, cut)
        for _ in range(BRANCHES):
            end, beyond = self._follow(guess, limit, cut, measure)
            if measure(self.evaluate(beyond))[0] >= cut - 10 * self.options.tolerance:
                if beyond != end:
                    self._note_binding(self.constraints)
                return end
            self._path = {mean: self._path[mean] for mean in (self.estimate, beyond)}
            guess = beyond
        raise SolverFailure("the search for an end of the interval kept finding new branches")

    def _follow(
        self, guess: float, limit: float, cut: float, measure: Measure
    ) -> tuple[float, float]:
        """The end on this branch, and the mean just past it if the curve jumps there."""
        inside, outside, jumps = self.estimate, limit, False

        def curve(mean: float) -> tuple[float, float]:
            nonlocal inside, outside, jumps
            if jumps:  # No solver could place the edge of the constraints more finely.
                return inf, nan
            statistic, slope = measure(self.evaluate(mean, thorough=False))
            inside, outside = (mean, outside) if statistic < cut else (inside, mean)
            close = outside != limit and abs(outside - inside) < 1e-6 * self.unit
            jumps = close and bool(self.constraints) and abs(statistic - cut) > 1e-3
            return statistic, slope

        end = find_end(curve, self.estimate, guess, limit, cut, self.options)
        return end, outside if jumps else end

    def _loss_at(self, mean: float, nuisance: Array) -> float:
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(self.mixed.loss(np.append(mean, nuisance)), nan=inf))

    def _descend(self, mean: float, nuisance: Array) -> Answer | Infeasible | SolverFailure:
        try:
            answer = self.problem(mean, nuisance).answer(self.options)
        except OutOfTime:
            raise
        except (Infeasible, SolverFailure) as error:
            self.options.time_left()
            return error
        x = np.append(mean, answer.point["alpha"][1:])
        with np.errstate(all="ignore"):
            state, loss = self.mixed.state(x), self.mixed.loss(x)
        convex = bool(state.factors.min() >= -1e-12)
        proved = x.size == 1 or (convex and not self.constraints)
        return replace(
            answer,
            point={"x": x, "alpha": state.alpha, "loss": loss, "convex": convex},
            value=self.natural.saturated - loss,
            status="optimal" if proved else "local",
        )

    def _rival_starts(self, x: Array) -> list[Array]:
        """The fits to the data plus just enough cases in one far cell to give the mean."""
        centred, interest = self.natural.centred, self.mixed.interest
        cells = np.flatnonzero((interest - x[0]) * x[0] > 0)
        starts = [self._plain_start[1:], self._path[self.estimate]]
        if not cells.size:
            return starts
        with np.errstate(all="ignore"):
            if cells.size > CARRIERS:
                cells = self._cheapest_carriers(self.mixed.state(x), cells, x[0])
            means = (x[0] / interest[cells])[:, None] * centred[cells]
            log_pi = self.natural.log_fitted(self._plain_start)
            moves = match_means(log_pi, centred - means[:, None], self.options)
        return starts + [
            (self._plain_start + move)[1:] for move in moves if np.isfinite(move).all()
        ]

    def _allowed_starts(self, mean: float, starts: list[Array]) -> list[Array]:
        """The best few that meet the constraints, among `starts` and a scan along each axis.

        If none does, there is only the one that comes nearest.
        """
        spans = np.ptp(self.natural.centred[:, 1:], axis=0)
        moves = np.sinh(np.linspace(-6, 6, SCAN))[:, None, None] * np.diag(1 / spans)
        points = [*starts, *(self._plain_start[1:] + moves.reshape(-1, spans.size))]
        breach, scores = self.problem(mean, starts[0]).breach, []
        with np.errstate(all="ignore"):
            for point in points:
                self.options.time_left()
                loss = self._loss_at(mean, point)
                scores.append((breach(np.append(mean, point)) if loss < inf else inf, loss))
        order = sorted(range(len(points)), key=scores.__getitem__)
        return [
            points[i]
            for i in order[:ALLOWED]
            if i == order[0] or scores[i] <= (0, scores[order[0]][1] + 10)
        ]

    def _cheapest_carriers(self, state: State, cells: Array, mean: float) -> Array:
        """The farthest cell, those that the family can lift most freely, and some of every kind."""
        interest, scores = self.mixed.interest[cells], state.scores[:, 1:]
        basis = Quadratic.from_rows(scores[0], scores, np.exp(state.log_pi)).basis
        lift = np.maximum(np.log(mean / interest) - state.log_pi[cells], 1.0)
        freest = np.argsort(lift / np.linalg.norm(scores[cells] @ basis, axis=1))
        spaced = np.argsort(interest)[np.linspace(0, cells.size - 1, CARRIERS // 2).astype(int)]
        return cells[np.union1d(freest[: CARRIERS // 2], spaced)]


def _rank(found: Answer | Infeasible | SolverFailure) -> tuple[int, float]:
    """Fits by their loss, and then a failure before a start that was merely infeasible."""
    if isinstance(found, Answer):
        return 0, found.point["loss"] - 1e-9 * (found.status == "optimal")
    return 1 + isinstance(found, Infeasible), 0.0
