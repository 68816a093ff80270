"""The nonparametric maximum likelihood estimate of a prior (Kiefer and Wolfowitz 1956)."""

from dataclasses import replace
from functools import cached_property, partial
from time import perf_counter
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cigopt.bayes.mixture.model import Mixture
from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.npmle import off_grid
from cigopt.bayes.npmle.constrained import closed_points, cone_steps, over_priors, prior_variables
from cigopt.bayes.npmle.off_grid import Candidate
from cigopt.bayes.npmle.peaked import Peak, PeakedLoss
from cigopt.bayes.npmle.penalty import on_masses
from cigopt.bayes.npmle.result import NonparametricPrior
from cigopt.bayes.npmle.steps import MixtureLoss, WorkingSetLoss
from cigopt.bayes.prior import adapted, constrained_grid
from cigopt.core.constraints import Constraint
from cigopt.core.diagnosis import diagnose
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.problem import Problem
from cigopt.errors import InputError, SolverFailure
from cigopt.solvers.newton import loop as newton
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Effort, Options
from cigopt.solvers.table import Solver
from cigopt.terms.penalty import Penalty
from cigopt.util import validation as check
from cigopt.util.validation import Array

# Past this many rows, Newton steps beat one cone program, which has a cone for each row.
ORDINARY_ROWS = 200
# Past this many units, that program would need more digits than a solver gives.
ORDINARY_TOTAL = 10_000
# A default grid is refined until no point off it could add this much log-likelihood.
OFF_GRID = 5e-7


class NPMLE(Problem[NonparametricPrior]):
    """maximise  sum_i log sum_j p(x_i | theta_j) g_j  over all priors g on the mixture's grid.

    Constraints see the prior as `v.g` over `v.grid`, and its marginal as `v.pi` over `v.values`.
    A default grid is refined until points off it add nothing; every solver gets that same grid.

    Args:
        mixture: The kernel and the grid.
        data: An observation for each unit, or `Counts`. None if the mixture is a matrix with a
            row for each unit.
        penalty: Subtracted from the log-likelihood. Its `expression` is given the masses over
            `grid`, the sorted points, which are then not refined.
    """

    _machinery = frozenset({"can_take", "of", "sequential"})

    resampling = ("case", "parametric")
    _start: Array | None = None
    penalty: Any = None

    def __init__(self, mixture: Mixture, data: Any = None, penalty: Any = None) -> None:
        check.instance("mixture", mixture, Mixture, "a mixture, such as cg.Mixture(cg.Normal(1))")
        self.mixture, self.units = mixture, mixture.units(data)
        self.grid = mixture.grid_for(self.units)
        self._given: Sample | None = None
        if penalty is not None:
            self.penalty, self._given = penalty, Sample(mixture, self.units, self.grid)
            _ = self._penalty  # A penalty that does not suit the grid is refused at once.

    @classmethod
    def of(cls, sample: Sample) -> Self:
        """The problem for data that are already bound to their grid."""
        problem = cls.__new__(cls)
        return problem._replace(_given=sample, _sealed=True)

    @cached_property
    def sample(self) -> Sample:
        """The data against the grid. A default one is refined, which takes solving."""
        if not self.constraints or self._peak:
            return self._bound
        return self._bound.closing(np.any(list(self._closed(self._bound).values()), axis=0))

    @cached_property
    def _bound(self) -> Sample:
        if self._given is None and self.mixture.grid is None:
            return self._refined(Options())[0]._bound
        return self._given or Sample(self.mixture, self.units, self.grid)

    @cached_property
    def _penalty(self) -> Penalty | None:
        return None if self._given is None else on_masses(self.penalty, self._given)

    @cached_property
    def _peak(self) -> Peak | None:
        if len(self.constraints) != 1:
            return None
        g = cp.Variable(self._bound.grid.size)
        form = Formulation(cp.Maximize(0), prior_variables(self._bound, g))
        return Peak.of(BuiltProblem(form, self.constraints), g)

    def _charge(self, g: Array) -> float:
        """The penalty at `g`, without a solver's negative dust."""
        return 0.0 if self._penalty is None else self._penalty.value(np.maximum(g, 0))

    def _term(self, g: cp.Expression) -> Any:
        return 0.0 if self._penalty is None else self._penalty.term(g)

    def solve_with(self, options: Options) -> NonparametricPrior:
        if self._given is not None or self.mixture.grid is not None:
            return super().solve_with(options)
        problem, gap, is_bound = self._refined(Options(deadline=options.deadline))
        fit = problem.solve_with(options)
        # The bound was for a prior on this grid, which is better than `fit` by its gap at most.
        return replace(fit, off_grid_gap=gap + is_bound * fit.gap, off_grid_certified=is_bound)

    def can_take(self, constraint: Constraint) -> bool:
        """Whether `constraint` is written in variables that a prior has."""
        try:
            BuiltProblem(over_priors(self.sample)[1], {"constraint": constraint})
        except InputError:
            return False
        return True

    def formulate(self) -> Formulation:
        sample = self.sample
        loss = MixtureLoss(sample)
        # Dividing by a marginal near the best one makes this a deviance, with terms of order 1.
        near = loss.marginal(self._first(loss))
        simplex, form = over_priors(self.sample)
        ratios = (sample.matrix * simplex.unit[:, None] / near).T @ simplex.weights

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            g = simplex.tidy(point["g"])
            gain = float(sample.counts @ np.log(loss.marginal(g) / near))
            return {"g": g}, gain - self._charge(g)

        return replace(
            form,
            objective=cp.Maximize(sample.counts @ cp.log(ratios) - self._term(simplex.pi)),
            offset=sample.offset + sample.counts @ np.log(near),
            read=read,
        )

    def direct(self, options: Options) -> Answer:
        peak = self._peak
        loss = WorkingSetLoss(self.sample) if peak is None else PeakedLoss(self.sample, peak)
        sketch = self.sample.sketch() if self._start is None else None
        rough = sketch and self._replace(_given=sketch).direct(options)
        g = loss.admitted(loss.start(rough.point["g"]) if rough else self._first(loss))
        effort = Effort()
        # The Newton decrement sees only the working set, so the certificate has the last word.
        for _ in range(5):
            found = newton.minimize(loss, self._charge, g, loss.step, options, 1e-12)
            g, effort = found.x / found.x.sum(), effort + found.effort
            if not (gap := loss.gap(g)) > options.tolerance / 100:
                break
        value = self.sample.offset + self.sample.total - loss.loss(g)
        duals, binding = loss.multipliers(g)
        return Answer({"g": g}, value, gap, 0.0, duals, effort=effort, binding=binding)

    def sequential(self, options: Options, solver: Solver) -> Answer:
        """Newton steps on the whole grid, each solved by `solver` under the constraints."""
        sample, started = self.sample, perf_counter()
        loss = MixtureLoss(sample)
        stepper = cone_steps(sample, self.constraints, self._term, solver, options)
        target = options.tolerance * (1e-6 if options.refine else 1e-2)
        found = newton.minimize(loss, self._charge, self._first(loss), stepper, options, target)
        if not np.isfinite(found.value):
            raise SolverFailure("the Newton steps did not reach a prior that allows the data")
        g = np.where(found.x > 1e-9 / sample.total, found.x, 0.0)
        g /= g.sum()
        duals, binding = found.last.multipliers()
        # Clearing the solver's dust must not move the value unseen.
        moved = abs(loss.loss(g) + self._charge(g) - found.value) - 1e-14 * abs(found.value)
        effort = replace(
            found.effort, solve_time=perf_counter() - started - found.effort.compile_time
        )
        return Answer(
            {"g": g},
            sample.loglik(g) - self._charge(g),
            found.gap + max(moved, 0),
            found.last.violation,
            duals,
            effort=effort,
            binding=binding,
        )

    def routes(self, options: Options) -> Routes:
        ordinary = self.sample.counts.size <= ORDINARY_ROWS and self.sample.total <= ORDINARY_TOTAL
        is_plain = self._penalty is None and (not self.constraints or self._peak is not None)
        base = super().routes(options)
        return replace(
            base,
            direct=partial(self.direct, options) if is_plain else None,
            conic=base.conic if ordinary else None,
            sequential=partial(self.sequential, options),
            diagnose=partial(self._diagnose, options),
        )

    def solution(self, answer: Answer) -> NonparametricPrior:
        if self.sample.is_capped:
            closed = self._closed(self.sample)
            # Dust on a closed point would take the whole posterior of an observation beside it.
            g = answer.point["g"] * ~np.any(list(closed.values()), axis=0)
            g /= g.sum()
            # The true multipliers are too large to have been computed.
            unknown = {name: np.nan for name in closed if closed[name].any()}
            duals = {**answer.duals, **unknown}
            answer = replace(
                answer, point={"g": g}, value=self.sample.loglik(g) - self._charge(g), duals=duals
            )
        return NonparametricPrior(
            **answer.report(),
            g=answer.point["g"],
            sample=self.sample,
            constraints=self.constraints,
            penalty=self._penalty,
        )

    def resample(self, solution: NonparametricPrior, rng: np.random.Generator, method: str) -> Self:
        """The same problem on the same grid, for data drawn by case or from the fitted prior."""
        sample = solution.sample
        if method == "case":
            return self._replace(_given=sample.resample(rng))
        return self._replace(_given=sample.with_data(sample.simulate(solution.g, rng)))

    def _refined(self, options: Options) -> tuple[Self, float, bool]:
        """This problem on a refined grid, its `off_grid_gap`, and whether that is a bound."""

        def solve(problem: NPMLE, sample: Sample, start: Array | None) -> Candidate:
            fit = problem._replace(_given=sample, _start=start).solve_with(options)
            return Candidate(fit.sample, fit.g)

        free, sample = self._replace(constraints={}), Sample(self.mixture, self.units, self.grid)
        best, gap = off_grid.exchange(sample, partial(solve, free), OFF_GRID)
        if not self.constraints:
            return self._from(best), gap, True
        adapt = partial(adapted, mixture=self.mixture, constraints=self.constraints.values())
        grid = adapt(best.sample.grid)
        if np.isin(best.sample.grid[best.g > 0], grid).all() and self._allows(
            best := best.on(grid)
        ):
            return self._from(best), gap, True
        sample = sample.on(constrained_grid(self.grid, self.mixture, self.constraints))
        fit, moved = off_grid.settle(solve(self, sample, None), partial(solve, self), adapt)
        return self._from(fit), moved, False

    def _allows(self, prior: Candidate) -> bool:
        """Whether `prior` plainly meets the constraints."""
        simplex, form = over_priors(prior.sample)
        simplex.weights.value = prior.g / simplex.unit
        try:
            parts = [
                part for own in BuiltProblem(form, self.constraints).named.values() for part in own
            ]
            with np.errstate(all="ignore"):
                return all(part.value(1e-12) for part in parts)
        except (InputError, ValueError):  # It needs the first grid, or has variables of its own.
            return False

    def _from(self, start: Candidate) -> Self:
        return self._replace(_given=start.sample, _start=start.g)

    def _first(self, loss: MixtureLoss) -> Array:
        g = loss.start() if self._start is None else self._start
        # A penalty such as entropy has no slope at 0.
        return g if self._penalty is None else (g + 1 / g.size) / 2

    def _closed(self, sample: Sample) -> dict[str, Array]:
        """For each constraint, the grid points that it leaves no mass."""
        g = cp.Variable(sample.grid.size)
        return closed_points(self.constraints, g, prior_variables(sample, g))

    def _diagnose(self, options: Options) -> None:
        if not self.constraints:
            return
        simplex, form = over_priors(self.sample)
        # Rows that rule out the same grid points have zero likelihood together.
        matrix = self.sample.matrix
        patterns = np.unique(np.packbits(matrix > 0, axis=0), axis=1)
        allowed = np.unpackbits(patterns, axis=0, count=len(matrix)).T.astype(float)
        diagnose(
            BuiltProblem(replace(form, positive=allowed @ simplex.weights), self.constraints),
            options,
        )
