"""The prior with the most mass at a null value, among those that fit the data."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.bayes.npmle.constrained import over_priors
from cigopt.bayes.npmle.problem import NPMLE
from cigopt.bayes.npmle.result import NonparametricPrior
from cigopt.bayes.prior import PriorEstimate, constrained_grid
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.problem import Problem
from cigopt.data import grid as on_grid
from cigopt.errors import InputError, SolverFailure
from cigopt.solvers import policy
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Effort, Options
from cigopt.solvers.table import Solver
from cigopt.util import validation as check
from cigopt.util.frozen import FrozenMap
from cigopt.util.validation import Array

# The 95% point of chi-square on one degree of freedom.
DEVIANCE = 3.841458820694124
MAX_WEIGHTS = 60


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NullHeavyPrior(NonparametricPrior):
    """The solution of `MostNullPrior`. `value` is the mass at `null`."""

    at: float

    @property
    def null(self) -> float:
        return self.at

    @property
    def loglik(self) -> float:
        return self.sample.loglik(self.g)

    def headline(self) -> list[str]:
        return [
            f"At most {self.value:.4g} of the prior is at {self.at:g}, if it is to fit the data"
        ]


class MostNullPrior(Problem[NullHeavyPrior]):
    """maximise  g(null)  over priors g with  2 (loglik of the NPMLE - loglik(g)) <= deviance.

    No data can tell mass at the null value from mass very near it, so only an upper bound on that
    mass is identified. This is the upper end of its likelihood interval.

    Args:
        fit: Any fitted prior. Its data and its constraints on `v.g` and `v.pi` are kept, and the
            null value joins its grid. The NPMLE is that under the fit's constraints.
        null: By default the fit's own.
        deviance: How much worse than the NPMLE the prior may fit.
    """

    def __init__(
        self, fit: PriorEstimate, null: float | None = None, deviance: float = DEVIANCE
    ) -> None:
        check.instance("fit", fit, PriorEstimate, "the solution of an NPMLE or of a GModel")
        self.null = fit.null if null is None else check.scalar("null", null)
        self.deviance = check.positive_scalar("deviance", deviance)
        sample, self.constraints = fit.sample, FrozenMap(fit.prior_constraints)
        if on_grid.find(sample.grid, self.null) is None:
            mixture = sample.mixture
            if not mixture.allows(self.null):
                raise InputError(f"null must be a value that theta can take; got {self.null:g}")
            grid = on_grid.including(sample.grid, self.null)
            if self.constraints and mixture.grid is not None:
                raise InputError(
                    f"the fit's constraints are written over a grid that lacks the null value "
                    f"{self.null:g}; add it to the mixture's grid"
                )
            sample = sample.on(
                on_grid.including(constrained_grid(grid, mixture, self.constraints), self.null)
            )
        self.sample = sample
        # Only an NPMLE is near the answer: a g-model's prior would make every point a candidate.
        self._start = fit.g if sample is fit.sample and not fit.g.all() else None
        self._position = int(on_grid.nearest(sample.grid, np.array([self.null]))[0])

    @cached_property
    def _best(self) -> NPMLE:
        return NPMLE.of(self.sample)._replace(constraints=self.constraints, _start=self._start)

    def formulate(self) -> Formulation:
        form = self._best.formulate()
        floor = self._best.solve().loglik - self.deviance / 2

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            g = np.maximum(point["g"], 0) / np.maximum(point["g"], 0).sum()
            return {"g": g}, g[self._position]

        return Formulation(
            cp.Maximize(form.variables["g"][self._position]),
            form.variables,
            {"fit": form.objective.expr >= floor - form.offset},
            form.domain,
            read=read,
        )

    def routes(self, options: Options) -> Routes:
        base, own = super().routes(options), self._best.routes(options)
        return replace(
            base,
            direct=own.direct and partial(self._by_weight, options, None),
            conic=own.conic and base.conic,
            sequential=partial(self._by_weight, options),
        )

    def solution(self, answer: Answer) -> NullHeavyPrior:
        return NullHeavyPrior(
            **answer.report(),
            g=answer.point["g"],
            sample=self.sample,
            constraints=self.constraints,
            at=self.null,
        )

    def _by_weight(self, options: Options, solver: Solver | None) -> Answer:
        """Maximise  loglik + w log g(null),  an NPMLE with w units known to be null, and tune w.

        Each w bounds the answer by duality. The likelihood is concave, so a mixture of priors on
        either side of the floor, in the proportions that interpolate it, is feasible.
        """
        sample, null = self._best.sample, self._position
        best = self._best.answer(replace(options, solver=None))
        floor = best.value - self.deviance / 2
        inside, outside = best.point["g"], self._heaviest(options)
        with np.errstate(divide="ignore"):
            room, lack = self.deviance / 2, floor - sample.loglik(outside)
        bound, violation, effort = outside[null], best.violation, Effort()
        weight, low, high, start = np.sqrt(sample.total), 0.0, np.inf, inside
        for _ in range(MAX_WEIGHTS):
            share = 1.0 if lack <= 0 else room / (room + lack)
            g = inside + share * (outside - inside)
            if bound - g[null] <= options.tolerance / 2:
                gap = max(bound - g[null], 0.0)
                return Answer({"g": g}, g[null], gap, violation, effort=effort)
            start = (
                0.99 * start + 0.01 * (np.arange(start.size) == null) if not start[null] else start
            )
            tilted = self._best._replace(sample=sample.with_known(null, weight), _start=start)
            # An error in the likelihood moves the mass by that error over the weight.
            inner = replace(options, tolerance=options.tolerance * max(weight / 10, 1))
            found = tilted.direct(inner) if solver is None else tilted.sequential(inner, solver)
            start, effort = found.point["g"], effort + found.effort
            violation, spare = max(violation, found.violation), sample.loglik(start) - floor
            bound = min(bound, start[null] * np.exp(min((spare + found.gap) / weight, 50)))
            if spare >= 0:
                inside, room, low = start, spare, weight
            else:
                outside, lack, high = start, -spare, weight
            # The loss grows about as the square of the weight.
            lost = max(self.deviance / 2 - spare, self.deviance / 200)
            weight *= np.sqrt(self.deviance / 2 / lost)
            if low and high < np.inf:
                ends = np.sqrt(np.maximum(self.deviance / 2 + np.array([-room, 0, lack]), 0))
                share = np.clip((ends[1] - ends[0]) / (ends[2] - ends[0]), 0.05, 0.95)
                weight = low + share * (high - low)
            else:
                weight *= 1.2 if spare >= 0 else 0.8
        raise SolverFailure("the weight on the null value did not settle")

    def _heaviest(self, options: Options) -> Array:
        """A prior with as much mass at the null value as the constraints allow, whatever the data."""
        if not self.constraints:
            return 1.0 * (np.arange(self.sample.grid.size) == self._position)
        simplex, form = over_priors(self.sample)
        form = replace(form, objective=cp.Maximize(simplex.pi[self._position]))
        built = partial(BuiltProblem, form, self.constraints)
        options = replace(options, solver=None)
        routes = Routes(None, lambda solver: built().solve(solver, options), None, lambda: None)
        return simplex.tidy(policy.solve(routes, options).point["g"])
