"""A finite likelihood in mixed parameters, and its local fit with the mean held."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from math import inf, isfinite, sqrt
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint, Variables
from cigopt.core.diagnosis import diagnose
from cigopt.errors import Infeasible, SolverFailure, Unsupported
from cigopt.inference.target import Linear
from cigopt.models.finite_likelihood import FiniteLikelihood, normalise, safe_share
from cigopt.models.likelihood import Likelihood
from cigopt.sensitivity.matching import tilt
from cigopt.smooth.hypothesis import Hypothesis
from cigopt.smooth.problem import SmoothProblem
from cigopt.smooth.variables import parameter_variables
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Options, OutOfTime
from cigopt.solvers.table import Solver
from cigopt.util.frozen import Lazy
from cigopt.util.linalg import Quadratic
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

# A descent that starts outside the constraints is given up after this many trial points.
PATIENCE = 60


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
        self._last: dict[str, Any] = {"x": None, "state": None, "left": inf}

    def state(self, x: Array) -> State:
        """The member at `x`. The last one is kept, and starts the search for the next."""
        last, centred = self._last, self.natural.centred
        if last["x"] == x.tobytes():
            return last["state"]
        offsets, log_weights = self.interest - x[0], self.natural.log_base + centred[:, 1:] @ x[1:]
        theta = float(tilt(log_weights, offsets, self._guess(x)))
        log_pi = normalise(log_weights + theta * offsets)
        pi, jacobian = np.exp(log_pi), np.eye(x.size)
        deviations, variance = centred - pi @ centred, pi @ offsets**2
        jacobian[0] = -(pi * offsets) @ deviations / variance
        jacobian[0, 0] = 1 / variance
        alpha, factors = np.append(theta, x[1:]), 1 - x[0] / variance * offsets
        state = State(alpha, log_pi, jacobian, deviations @ jacobian, factors)
        last.update(x=x.tobytes(), state=state)
        return state

    def _guess(self, x: Array) -> float:
        """The first natural parameter at `x`, along the last member's tangent if that is near."""
        state: State | None = self._last["state"]
        if state is None or not isfinite(state.alpha[0]):
            return 0.0
        move = state.jacobian[0] @ (x - np.frombuffer(self._last["x"]))
        return float(state.alpha[0] + (move if move**2 < 100 * state.jacobian[0, 0] else 0.0))

    def allow(self, evaluations: float) -> None:
        """Make the descent that is about to start fail after this many trial points."""
        self._last["left"] = evaluations

    def loss(self, alpha: Array) -> float:
        self._last["left"] -= 1
        if self._last["left"] < 0:
            raise SolverFailure("the Newton steps did not reach the constraints")
        if not self.least < alpha[0] < self.greatest:
            return inf
        return float(self.natural.loss_of(self.state(alpha).log_pi))

    def derivatives(self, alpha: Array) -> Quadratic:
        """Exact in the nuisance parameters. The mean is held, so its curvature only sets a scale."""
        state, data = self.state(alpha), self.natural.data
        gradient, root = -data.counts @ state.scores, np.zeros((alpha.size, alpha.size))
        # Near a limit there is no curvature to stop rounding from passing for a slope.
        sizes = (data.counts + data.total * np.exp(state.log_pi)) @ np.abs(self.natural.centred)
        gradient[np.abs(gradient) < 8 * EPS * sizes @ np.abs(state.jacobian)] = 0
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


class HeldMean(SmoothProblem):
    """One descent from x = (mean, nuisance), with the mean held there.

    `Infeasible` is a proof if there is no nuisance parameter. Otherwise it speaks for this start.
    """

    likelihood: MixedLikelihood
    start: Array

    def __init__(
        self, likelihood: MixedLikelihood, constraints: Mapping[str, Constraint], x: Array
    ):
        super().__init__(likelihood, constraints, x)
        self.hypothesis = Hypothesis(Linear(np.eye(x.size)[0]), x[0])

    def routes(self, options: Options) -> Routes:
        routes = super().routes(options)
        # Without constraints, if a descent fails another start may help, and another solver cannot.
        if options.refine and not self.constraints:
            return replace(routes, sequential=None)
        return replace(routes, diagnose=lambda: diagnose(self._build(), options))

    def sequential(self, options: Options, solver: Solver) -> Answer:
        stuck = bool(self.constraints) and self.breach(self.start) > 0
        self.likelihood.allow(PATIENCE if stuck else inf)
        try:
            answer = super().sequential(options, solver)
        except (OutOfTime, Unsupported):
            raise
        except SolverFailure:
            if not stuck:
                raise
        else:
            if not (stuck and answer.gap > 1 and self.breach(answer.point["alpha"]) > 0):
                return answer
        finally:
            self.likelihood.allow(inf)
        diagnose(self._build(), options)
        names = ", ".join(map(repr, self.constraints))
        raise Infeasible(
            f"no member with this mean was found that satisfies {names}", list(self.constraints)
        )

    def breach(self, x: Array) -> float:
        """By how much the member at `x` breaks the constraints, in their own units."""
        state, (leaves, parts) = self.likelihood.state(x), self._on_leaves
        pi = np.exp(state.log_pi)
        mean = pi @ self.likelihood.natural.model.statistics[:, 0]
        for leaf, value in zip(leaves, (state.alpha, pi, mean), strict=True):
            leaf.save_value(np.asarray(value))
        return sum(float(np.sum(part.violation())) for part in parts)

    @cached_property
    def _on_leaves(self) -> tuple[list[cp.Variable], list[cp.Constraint]]:
        """The constraints that can be evaluated: those with no variables of their own."""
        natural = self.likelihood.natural
        size = len(natural.names)
        leaves = {
            "alpha": cp.Variable(size),
            "pi": cp.Variable(len(natural.data)),
            "mean": cp.Variable(),
        }
        seen = parameter_variables(natural, leaves["alpha"], np.zeros(size))
        seen |= {name: leaves[name] for name in natural.linearised}
        built = rules.build(self.constraints, Variables(seen, set()))
        known = {one.id for one in leaves.values()}
        parts = [part for parts in built.values() for part in parts]
        return list(leaves.values()), [
            p for p in parts if all(v.id in known for v in p.variables())
        ]
