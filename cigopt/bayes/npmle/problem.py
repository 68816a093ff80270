"""The nonparametric maximum likelihood estimate of a prior (Kiefer and Wolfowitz 1956)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np

from cigopt.bayes import goodness
from cigopt.bayes.goodness import GoodnessOfFit
from cigopt.bayes.mixture.marginal import Marginal, marginal_variables
from cigopt.bayes.mixture.model import Mixture
from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.npmle import off_grid
from cigopt.bayes.npmle.off_grid import Candidate
from cigopt.bayes.npmle.peaked import Peak, PeakedLoss
from cigopt.bayes.npmle.penalty import on_masses
from cigopt.bayes.npmle.steps import MixtureLoss, WorkingSetLoss
from cigopt.bayes.prior import PriorEstimate, adapted, constrained_grid
from cigopt.core.constraints import Constraint
from cigopt.core.diagnosis import diagnose
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.presolve import forced_to_zero
from cigopt.core.problem import Problem
from cigopt.core.result import frame
from cigopt.core.simplex import Simplex
from cigopt.core.solution import Solution
from cigopt.data.counts import Counts
from cigopt.errors import InputError, SolverFailure
from cigopt.inference.curve import Curve
from cigopt.inference.target import Target
from cigopt.inference.verbs import Verbs
from cigopt.solvers.newton import loop as newton
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Effort, Options
from cigopt.solvers.table import Solver
from cigopt.terms.penalty import Penalty
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array, Labels

if TYPE_CHECKING:
    import pandas as pd

# Past this many rows, Newton steps beat one cone program, which has a cone for each row.
ORDINARY_ROWS = 200
# Past this many units, that program would need more digits than a solver gives.
ORDINARY_TOTAL = 10_000
# A solver gives way to the next after this many steps that are smaller than their own error.
MOST_UNSURE = 2
# A default grid is refined until no point off it could add this much log-likelihood.
OFF_GRID = 5e-7


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NonparametricPrior(Solution, PriorEstimate, Verbs):
    """The NPMLE `g`, over `grid`, which is mostly zeros. `value` is `loglik`, less any penalty.

    The verbs take a function of theta, for its expectation, or a `Ratio` or a `PosteriorMean`.

    Attributes:
        off_grid_gap: On a default grid, the log-likelihood that points off it could add. Where a
            constraint binds, it is what the last refinement changed. NaN on a given grid.
        off_grid_certified: Whether that gap is a bound, and not just such a change.
    """

    g: Array
    sample: Sample
    constraints: Mapping[str, Constraint]
    off_grid_gap: float = np.nan
    off_grid_certified: bool = False
    penalty: Penalty | None = None

    @property
    def prior_constraints(self) -> Mapping[str, Constraint]:
        """The constraints that the prior was fitted under."""
        return self.constraints

    @property
    def loglik(self) -> float:
        """The sum of the observations' log marginal densities."""
        return self.value if self.penalty is None else self.sample.loglik(self.g)

    @property
    def fitted(self) -> Array:
        """The marginal probability of each cell, or for unbinned data its density at each unit."""
        return self.sample.fitted(self.g)

    def goodness_of_fit(self) -> GoodnessOfFit:
        """Whether the fitted marginal could have given the data."""
        free = self.penalty is None and not goodness.is_held(self.duals)
        return goodness.of_prior(self.sample, self.g, self._parameters_seen if free else None)

    def _parameters_seen(self, cells: Array) -> float:
        """How many free masses `cells` can see: their information over that of the whole data."""
        sample, held = self.sample, self.g > 0
        whole = sample.at(np.flatnonzero(held)) * self.g[held, None] / sample.mixed(self.g)
        coarse = cells[:, held] * self.g[held] / np.sqrt(cells @ self.g)[:, None]
        seen = sample.total * coarse.T @ coarse
        shares = np.linalg.eigvals(
            np.linalg.lstsq((whole * sample.counts) @ whole.T, seen, 1e-9)[0]
        )
        return max(float(shares.real.clip(0, 1).sum()) - 1, 0.0)

    @property
    def names(self) -> Labels:
        """The grid's points, as the labels of `g`."""
        return tuple(self.grid.tolist())

    def subject(self, options: Options) -> Self:
        return self

    def locate(self, options: Options) -> Array:
        return self.g

    def read_target(self, given: Any, options: Options) -> Target:
        from cigopt.bayes.floor import OfPrior

        return OfPrior(given, self)

    def curve(self, target: Target, options: Options) -> Curve:
        from cigopt.bayes.floor import FloorCurve, OfPrior

        if not isinstance(target, OfPrior):
            raise InputError(
                "target must say what of the prior is meant, as cg.PosteriorMean(2) does"
            )
        return FloorCurve(self, target, options)

    def estimates(self) -> dict[Any, float]:
        """What a bootstrap records: the CDF, since single masses jump between neighbours."""
        return dict(zip(self.grid.tolist(), self.cdf.tolist(), strict=True))

    def headline(self) -> list[str]:
        less = "" if self.penalty is None else f", less penalty {self.penalty!r}: {self.value:.10g}"
        return [
            f"NPMLE on {np.count_nonzero(self.g)} points: log-likelihood {self.loglik:.10g}{less}",
            *self.sample.describe(self.g),
            *self._off_grid(),
        ]

    def _off_grid(self) -> list[str]:
        gap = self.off_grid_gap
        if np.isnan(gap):
            return []
        if np.isinf(gap):
            return ["The grid could not be refined, so the certificate holds only on it"]
        if not self.off_grid_certified:
            return [f"The last refinement within its ends moved the log-likelihood by {gap:.1e}"]
        return [f"Points off the grid could add {gap:.1e} to the log-likelihood"]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each point that has mass."""
        held = self.g > 0
        return frame({"g": self.g[held], "cdf": self.cdf[held]}, self.grid[held], "theta")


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
        form = Formulation(cp.Maximize(0), _variables(self._bound, g))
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
            return {"g": g}, float(sample.counts @ np.log(loss.marginal(g) / near)) - self._charge(
                g
            )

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

        unsure: list[float] = []

        def stepper(at: Array, model: Quadratic) -> newton.Step:
            # Posed afresh about `at`, the step's objective is small, and so is the solver's error.
            units = 1 / np.sqrt(np.square(model.root).sum(axis=0) + 1e-6 * sample.total)
            z = cp.Variable(at.size)
            g = at + cp.multiply(units, z)
            change = (model.gradient * units) @ z + cp.sum_squares((model.root * units) @ z) / 2
            objective, domain = cp.Maximize(-change - self._term(g)), [cp.sum(g) == 1, g >= 0]
            form = Formulation(objective, _variables(sample, g), domain=domain)
            found = BuiltProblem(form, self.constraints).solve(solver, options)
            if not found.point:
                raise SolverFailure(f"a Newton step came back {found.claimed}")
            target, held = found.point["g"], (found.duals, found.binding)
            if found.gap > max(options.tolerance, model.curvature(target - at)):
                unsure.append(found.gap)
            if len(unsure) > MOST_UNSURE:
                raise SolverFailure(f"the steps are lost in the solver's error, {min(unsure):.1e}")
            return newton.Step(target, found.gap, found.violation, lambda: held, found.effort)

        loss = MixtureLoss(sample)
        target = options.tolerance * (1e-6 if options.refine else 1e-2)
        found = newton.minimize(loss, self._charge, self._first(loss), stepper, options, target)
        if not np.isfinite(found.value):
            raise SolverFailure("the Newton steps did not reach a prior that allows the data")
        g = np.where(found.x > 1e-9 / sample.total, found.x, 0.0)
        g /= g.sum()
        duals, binding = found.last.multipliers()
        # Clearing the solver's dust must not move the value unseen.
        gap = found.gap + max(
            abs(loss.loss(g) + self._charge(g) - found.value) - 1e-14 * abs(found.value), 0
        )
        effort = replace(
            found.effort, solve_time=perf_counter() - started - found.effort.compile_time
        )
        return Answer(
            {"g": g},
            sample.loglik(g) - self._charge(g),
            gap,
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
        return _closed_by(self.constraints, *over_priors(sample))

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


def prior_variables(
    mixture: Mixture, grid: Array, marginal: Callable[[], Marginal], g: cp.Expression
) -> dict[str, Any]:
    """What constraints see of a prior `g`. `best_fit` is the NPMLE's marginal over the cells."""

    def best_fit() -> Array:
        matrix, data = marginal().matrix, marginal().data
        return matrix @ NPMLE(Mixture.from_matrix(matrix), data).answer(Options()).point["g"]

    seen = marginal_variables(mixture, marginal, lambda: g)
    return {"g": g, "grid": grid, "best_fit": Lazy(best_fit), **seen}


def _variables(sample: Sample, g: cp.Expression) -> dict[str, Any]:
    return prior_variables(sample.mixture, sample.grid, lambda: sample.marginal, g)


def over_priors(sample: Sample) -> tuple[Simplex, Formulation]:
    simplex = Simplex(Counts(np.ones(sample.grid.size), sample.grid))
    variables = _variables(sample, simplex.pi)
    return simplex, Formulation(cp.Maximize(0), variables, domain=simplex.domain)


def closed_points(grid: Array, constraints: Mapping[str, Constraint]) -> dict[str, Array]:
    """For each constraint on `v.g` alone, the points of `grid` that it leaves no mass."""
    if not constraints:
        return {}
    simplex = Simplex(Counts(np.ones(grid.size), grid))
    form = Formulation(cp.Maximize(0), {"g": simplex.pi, "grid": grid}, domain=simplex.domain)
    return _closed_by(constraints, simplex, form)


def _closed_by(
    constraints: Mapping[str, Constraint], simplex: Simplex, form: Formulation
) -> dict[str, Array]:
    built = BuiltProblem(form, constraints)
    return {name: forced_to_zero(built, name, simplex.weights) for name in built.named}
