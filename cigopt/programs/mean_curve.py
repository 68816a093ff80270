"""The search behind `ProfileLikelihood`: the best fit in a family at each value of the mean.

The mean is not linear in the natural parameters, so this is not a convex problem. But where the
mean is m, the cumulant function equals

    log sum_i base_i exp(S_i' alpha) (1 + lam (s_i - m)),

which is convex if no cell's last factor is negative. A stationary point whose multiplier keeps
every factor non-negative is therefore the global optimum. Otherwise some far cell may carry the
mean more cheaply than the bulk does, so the search starts again from the cells beyond the mean.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from math import inf, nan, sqrt
from typing import Any, NamedTuple, Self

import cvxpy as cp
import numpy as np

from cigopt.core import inference
from cigopt.core.constraints import Constraint
from cigopt.core.diagnosis import diagnose
from cigopt.core.smooth import SmoothProblem
from cigopt.errors import Infeasible, SolverFailure
from cigopt.frozen import Lazy
from cigopt.linalg import Quadratic
from cigopt.models.base import Geometry, Likelihood
from cigopt.models.finite_likelihood import FiniteLikelihood, normalise, safe_share
from cigopt.programs.matching import match_means, tilt
from cigopt.solvers.records import Answer, Options, OutOfTime
from cigopt.solvers.steps import PINNED, Pin
from cigopt.validation import Array

# How many cells are tried as the carrier of the mean.
CARRIERS = 8


class State(NamedTuple):
    """A member of the family, with d alpha / d (mean, nuisance) and each cell's factor."""

    alpha: Array
    log_pi: Array
    jacobian: Array
    scores: Array
    factors: Array


class MixedLikelihood(Likelihood):
    """A finite likelihood in x = (mean less the sample's, nuisance), for one thread's search."""

    linearised = frozenset({"alpha", "pi"})

    def __init__(self, natural: FiniteLikelihood) -> None:
        self.natural, self.names, self.size = natural, natural.names, natural.size
        self.saturated, self.interest = natural.saturated, natural.centred[:, 0].copy()
        self.least, self.greatest = float(self.interest.min()), float(self.interest.max())
        self._last: dict[str, Any] = {"x": None, "theta": 0.0}

    def state(self, x: Array) -> State:
        """The member at `x`. The last one is kept, and starts the search for the next."""
        last, centred = self._last, self.natural.centred
        if last["x"] == x.tobytes():
            return last["state"]
        offsets, log_weights = self.interest - x[0], self.natural.log_base + centred[:, 1:] @ x[1:]
        theta = float(tilt(log_weights, offsets, last["theta"]))
        log_pi = normalise(log_weights + theta * offsets)
        pi, jacobian = np.exp(log_pi), np.eye(x.size)
        deviations, variance = centred - pi @ centred, pi @ offsets**2
        jacobian[0] = -(pi * offsets) @ deviations / variance
        jacobian[0, 0] = 1 / variance
        alpha, factors = np.append(theta, x[1:]), 1 - x[0] / variance * offsets
        state = State(alpha, log_pi, jacobian, deviations @ jacobian, factors)
        last.update(x=x.tobytes(), theta=theta if np.isfinite(theta) else 0.0, state=state)
        return state

    def loss(self, alpha: Array) -> float:
        if not self.least < alpha[0] < self.greatest:
            return inf
        return float(self.natural.loss_of(self.state(alpha).log_pi))

    def derivatives(self, alpha: Array) -> Quadratic:
        """Exact in the nuisance parameters. The mean is held, so its curvature only sets a scale."""
        state, data = self.state(alpha), self.natural.data
        gradient, root = -data.counts @ state.scores, np.zeros((alpha.size, alpha.size))
        root[0, 0] = sqrt(data.total * state.jacobian[0, 0])
        if alpha.size == 1:
            return Quadratic(gradient, root)
        weights = data.total * np.exp(state.log_pi) * state.factors
        weights += self.natural.least_weights(state.log_pi)
        rest = Quadratic.from_rows(gradient[1:], state.scores[:, 1:], weights)
        root[1:, 1:] = rest.root
        if rest.indefinite is None:
            return Quadratic(gradient, root)
        hessian = root.T @ root
        hessian[1:, 1:] = rest.indefinite
        return Quadratic(gradient, root, hessian)

    def step_limit(self, alpha: Array, step: Array) -> float:
        state = self.state(alpha)
        return float(safe_share(state.log_pi, state.scores @ step))

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        state, natural = self.state(at), self.natural
        tangent = state.jacobian @ (alpha - at) + state.alpha
        origin = natural.model.statistics[0, 0] - self.interest[0]
        mean = Lazy(lambda: alpha[0] + origin)
        return {**natural.variables(tangent, state.alpha), "alpha": tangent, "mean": mean}

    def start(self) -> Array:
        return np.zeros(len(self.names))

    def fitted(self, alpha: Array) -> Array:
        return np.exp(self.state(alpha).log_pi)

    def geometry(self, alpha: Array) -> Geometry:
        raise NotImplementedError("take the geometry in the natural parameters")

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Any:
        return self.natural.simulate(self.state(alpha).alpha, rng)

    def with_data(self, data: Any) -> Self:
        return type(self)(self.natural.with_data(data))


class Fitting(SmoothProblem[Any]):
    """A likelihood under constraints, from a start, with a contrast held or not."""

    def __init__(
        self,
        likelihood: Likelihood,
        constraints: Mapping[str, Constraint],
        start: Array | None = None,
        pin: Pin | None = None,
    ) -> None:
        self.likelihood, self.constraints, self.start, self.pin = (
            likelihood,
            constraints,
            start,
            pin,
        )

    def routes(self, options: Options) -> Any:
        routes = super().routes(options)
        if self.pin is None:
            return routes
        if (
            not self.constraints
        ):  # If a descent fails, another start helps and another solver does not.
            return replace(routes, sequential=None) if options.refine else routes
        # With one parameter the tangent constraints are exact. With more they speak for this start.
        return replace(routes, diagnose=lambda: diagnose(self.pose(), options))


class MeanCurve:
    """The fits along the mean, which is measured from the sample's. It serves one call.

    Attributes:
        best: The fit with the mean free. Where that is a limit, it is within rounding of it.
        binding: The constraints that have held any fit back.
    """

    def __init__(
        self, natural: FiniteLikelihood, constraints: Mapping[str, Constraint], options: Options
    ) -> None:
        self.natural, self.constraints, self.options = natural, constraints, options
        self.mixed = MixedLikelihood(natural)
        self._plain_start = natural.start()
        self.best = Fitting(natural, constraints, self._plain_start).answer(options)
        alpha, interest = self.best.point["alpha"], self.mixed.interest
        pi, total = natural.fitted(alpha), natural.data.total
        self.estimate = float(pi @ interest) if constraints else 0.0
        distances = np.abs(interest - self.estimate)
        nearest = distances[distances > 1e-9 * distances.max()].min()
        self.unit = max(sqrt(pi @ distances**2 / total), nearest / (total + 4))
        self.binding = dict.fromkeys(self.best.binding)
        self._least_loss, self._path = natural.loss(alpha), {self.estimate: alpha[1:]}

    def problem(self, mean: float, nuisance: Array) -> Fitting:
        """The local problem with the mean held."""
        start = np.append(mean, nuisance)
        return Fitting(self.mixed, self.constraints, start, Pin(np.eye(start.size)[0], mean))

    def holds(self, mean: float) -> bool:
        """Whether `mean` is strictly between the least and greatest values of the statistic."""
        return self.mixed.least < mean < self.mixed.greatest

    def solve(self, mean: float, thorough: bool = True) -> Answer:
        """The best fit that is found at `mean`. Its point has `alpha` and its `loss`."""
        done = min(self._path, key=lambda done: abs(done - mean))
        nearest = self._path[done]
        if done == self.estimate and nearest.size:  # A limit's parameters may suit no other mean.
            starts = nearest, self._plain_start[1:]
            nearest = min(starts, key=lambda start: self._loss_at(mean, start))
        found = self._descend(mean, nearest)
        failed = isinstance(found, SolverFailure)
        settled = isinstance(found, Answer) and found.point["convex"]
        if nearest.size and (thorough or failed) and not settled:
            x = np.append(mean, nearest) if isinstance(found, Exception) else found.point["x"]
            rivals = [self._descend(mean, start) for start in self._rival_starts(x)]
            found = min([found, *rivals], key=_rank)
        if isinstance(found, Exception):
            raise found
        self._path[mean] = found.point["x"][1:]
        return found

    def evaluate(self, mean: float, thorough: bool = True) -> tuple[float, float]:
        """-2 log R and its slope; infinite where nothing is feasible."""
        if not self.holds(mean):
            return (0.0, nan) if mean == self.estimate else (inf, nan)
        try:
            answer = self.solve(mean, thorough)
        except Infeasible:
            return inf, nan
        self.binding |= dict.fromkeys(answer.binding)
        return self.statistic(answer), -2 * float(answer.duals[PINNED])

    def statistic(self, answer: Answer) -> float:
        """-2 log R of a fit that `solve` gave."""
        return max(2 * (answer.point["loss"] - self._least_loss), 0.0)

    def ends(self, cut: float) -> tuple[float, float]:
        """The least and greatest means whose statistic is at most `cut`.

        They bound the image of a convex set, so the curve crosses `cut` once on each side.
        """
        return self._end(self.mixed.least, -1.0, cut), self._end(self.mixed.greatest, 1.0, cut)

    def _end(self, limit: float, side: float, cut: float) -> float:
        estimate, reached, refused = self.estimate, self.estimate, limit
        if side * (limit - estimate) <= 1e-9 * self.unit:
            return limit

        def curve(mean: float, thorough: bool) -> tuple[float, float]:
            nonlocal reached, refused
            if refused != limit and abs(refused - reached) < 1e-7 * self.unit:
                return inf, nan  # No solver could place the edge of the constraints more finely.
            statistic, slope = self.evaluate(mean, thorough)
            reached = mean if statistic < cut else reached
            refused = mean if statistic == inf else refused
            return statistic, slope

        guess = estimate + side * sqrt(cut) * self.unit
        search = partial(inference.find_end, limit=limit, cut=cut, options=self.options)
        end = search(partial(curve, thorough=False), estimate, guess)
        beyond = end if refused == limit else refused
        if self.evaluate(beyond)[0] < cut - 10 * self.options.tolerance:  # On another branch.
            self._path = {estimate: self._path[estimate], beyond: self._path[beyond]}
            reached, refused = estimate, limit
            end = search(partial(curve, thorough=True), estimate, beyond)
        if refused != limit and abs(refused - end) < 1e-6 * self.unit:
            self.binding |= dict.fromkeys(self.constraints)
        return end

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
