"""The least and greatest value of a functional, over the distributions that constraints allow."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cigopt.bayes.bounds import refinement
from cigopt.bayes.bounds.functionals import Functional, Term, as_functional
from cigopt.bayes.mixture.model import Mixture, describe_grid
from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.npmle.constrained import over_priors
from cigopt.bayes.prior import adapted, constrained_grid
from cigopt.bounds.few_runs import EveryRun
from cigopt.bounds.fractional import Fraction, Search
from cigopt.bounds.ranges import Band, Extreme, Range, joint_report
from cigopt.core.constraints import Constraint
from cigopt.core.diagnosis import diagnose
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.hints import hints_of
from cigopt.core.problem import Problem
from cigopt.core.simplex import Simplex, simplex_for
from cigopt.data import grid as on_grid
from cigopt.data.counts import Counts, tabulate
from cigopt.data.labels import by_name
from cigopt.errors import InputError, SolverFailure
from cigopt.inference.resampling import ByCase
from cigopt.solvers import policy
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import DIRECT, HIGHS, Solver
from cigopt.terms import regions
from cigopt.util import validation as check
from cigopt.util.progress import progress
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

# Up to this many cells, a solver takes every run of (8) as fast as a chosen few.
FEW_CELLS = 60


class Bounds(Problem[Any], ByCase):
    """minimise and maximise  E a(t),  or  E a(t) / E b(t),  over distributions of t.

    Alone, it ranges over all distributions: add a region of interest, such as `CDFBand`, or
    (8)-(10) of Anaya-Izquierdo et al. If the region holds the truth with some probability, then
    with at least that probability all the bounds drawn from it hold together.

    Args:
        data: Observations, or `Counts`.
        functional: A function of the values, a vector over them, a `Ratio`, or a `PosteriorMean`.
        mixture: If given, t is theta and the distribution is its prior, `v.g` over `v.grid`.
            Regions of interest then hold the marginal, `v.pi`, near the data. A default grid is
            widened and refined until the bounds settle.

    `solve` returns a `Range`, or a `Band` for a curve. `to_cvxpy` gives the problem of the
    greatest value; for a ratio, the first of Dinkelbach's linear problems.
    """

    _machinery = frozenset({"of"})

    def __init__(self, data: Any, functional: Functional | Term, mixture: Mixture | None = None):
        self.functional = as_functional(functional)
        self.mixture = mixture
        if mixture is None:
            self.data = tabulate(data)
            self._values = self.data.values
            # A vector as long as the observations could follow either their order or the values'.
            raw = None if isinstance(data, Counts) else check.vector("data", data)
            self._shuffled = (
                raw is not None and raw.size == len(self.data) and (np.diff(raw) < 0).any()
            )
        else:
            check.instance(
                "mixture", mixture, Mixture, "a mixture, such as cg.Mixture(cg.Normal(1))"
            )
            units = mixture.units(data)
            self._sample = Sample(mixture, units, mixture.grid_for(units))
            self._values = self._sample.grid
        self._terms(self._values)  # A functional that does not suit the data is refused at once.

    @classmethod
    def of(cls, sample: Sample, functional: Functional) -> Self:
        """The problem for data that are already bound to their grid, which is kept."""
        mixture, bare = sample.mixture.fixed_on(sample.grid), cls.__new__(cls)
        return bare._replace(
            functional=functional,
            mixture=mixture,
            _sample=sample,
            _values=sample.grid,
            _sealed=True,
        )

    def formulate(self) -> Formulation:
        values = self._adapted(self._values)
        (simplex, form), fraction = self._space(values), self._fractions(values)[1]
        weight = np.abs(fraction.b).mean()
        objective = cp.Maximize(simplex.expectation(fraction.a / weight / fraction.unit))
        return replace(form, objective=objective, scale=fraction.unit, offset=fraction.centre)

    def solve_with(self, options: Options) -> Range | Band:
        solve, mixture = partial(self._solve_on, options), self.mixture
        conditional = mixture is None or mixture.grid is not None
        count = 2 * len(self._terms(self._values)[0])
        if mixture is None or conditional:
            ends = list(solve(self._values, dict.fromkeys(range(count))).values())
        else:
            core = np.union1d(
                self._values, constrained_grid(self._values, mixture, self.constraints)
            )
            grid = refinement.first_grid(self._sample, core, self.functional)
            terms = partial(self._terms, strict=False)
            ends = refinement.settle(mixture.kernel, grid, count, terms, solve)
        shared = {
            **joint_report(list(zip(ends[::2], ends[1::2], strict=True))),
            "name": self.functional.name,
            "conditional": conditional,
            "scope": (*self._scope(ends), *regions.describe(self.constraints, self._table)),
        }
        if self.functional.x is not None:
            return Band(**shared, x=self.functional.x, least=(*ends[::2],), greatest=(*ends[1::2],))
        data = self.data if mixture is None else None
        return Range(**shared, least=ends[0], greatest=ends[1], data=data)

    def resample(self, solution: Any, rng: np.random.Generator, method: str) -> Self:
        """The same problem on cases drawn with replacement, each with its own kernel."""
        if self.mixture is None:
            return super().resample(solution, rng, method)
        return self._replace(_sample=self._sample.resample(rng))

    def _solve_on(
        self, options: Options, values: Array, hints: dict[int, float | None]
    ) -> dict[int, Extreme]:
        """The numbered ends, over the distributions on `values`."""
        values = self._adapted(values)
        fractions, greatest = self._fractions(values), self._optimiser(values, options)
        every = self.mixture is None and values.size > FEW_CELLS
        runs = EveryRun.among(self.constraints, self.data) if every else None
        optimise = greatest if runs is None else partial(self._on_few_runs, runs, options)
        ends, order = {}, sorted(hints, key=lambda end: end % 2)
        for end in progress(order, "bounding") if len(order) > 2 else order:
            fraction = fractions[end]
            if fraction.least < 0:
                flat = np.ones(values.size)
                least = optimise(Fraction.of(fraction.b, flat, -1.0, flat), None).value
                if least <= 0:
                    raise InputError(
                        f"the ratio's denominator must be positive wherever the constraints hold; "
                        f"it can be {least:.6g}"
                    )
                fraction = replace(fraction, least=least)
            answer = optimise(fraction, hints[end])
            ends[end] = Extreme(**answer.report(), values=values, pi=answer.point["pi"])
        return dict(sorted(ends.items()))

    def _on_few_runs(
        self, every: EveryRun, options: Options, fraction: Fraction, hint: float | None
    ) -> Answer:
        own = self.data.frequencies
        if (
            len(self.constraints) == 1
            and options.solver in (None, DIRECT)
            and fraction.b.min() >= 0
        ):
            routes = Routes(partial(every.greatest, fraction, own), None, None, lambda: None)
            with suppress(SolverFailure):
                return policy.solve(routes, options)

        def under(some: Mapping[str, Constraint]) -> Answer:
            return self._replace(constraints=some)._optimiser(self._values, options)(fraction, hint)

        def likely(last: Answer | None) -> Array:
            return every.level_sets(fraction.gains(own if last is None else last.point["pi"]))

        return every.solve(under, likely, options.tolerance)

    def _optimiser(
        self, values: Array, options: Options
    ) -> Callable[[Fraction, float | None], Answer]:
        """Gives any fraction's greatest value, from a hint. Each solver's program is compiled once."""
        searches: dict[str, Search] = {}

        @cache
        def built() -> tuple[BuiltProblem, Simplex]:
            simplex, form = self._space(values)
            return BuiltProblem(form, self.constraints), simplex

        def greatest(fraction: Fraction, hint: float | None) -> Answer:
            def conic(solver: Solver) -> Answer:
                if repr(solver) not in searches:
                    searches[repr(solver)] = Search(*built(), solver, options)
                return searches[repr(solver)].greatest(fraction, hint)

            direct = None if self.constraints else fraction.on_one_cell
            routes = Routes(direct, conic, None, lambda: diagnose(built()[0], options))
            if self.constraints and self.mixture is not None and not built()[0].curved:
                # Neighbouring grid points all but tie, which only a vertex resolves.
                routes = replace(routes, prefers=HIGHS)
            return policy.solve(routes, options)

        return greatest

    @property
    def _table(self) -> Counts:
        """The data in the cells that regions of interest see."""
        if self.mixture is None:
            return self.data
        if self.mixture.cells is None and not self.mixture.has_kernel:
            return Counts(self._sample.units.counts)
        return self._sample.on(self._values[:1]).marginal.data

    def _adapted(self, values: Array) -> Array:
        mixture = self.mixture
        return values if mixture is None else adapted(values, mixture, self.constraints.values())

    def _space(self, values: Array) -> tuple[Simplex, Formulation]:
        """The distributions on `values`, with no objective yet."""
        if self.mixture is None:
            simplex = simplex_for(self.data, self.constraints)
            return simplex, Formulation(cp.Maximize(0), simplex.variables, domain=simplex.domain)
        sample = self._sample.on(values)
        simplex, form = over_priors(sample)
        variables, domain = dict(form.variables), list(form.domain)
        if self.mixture.grid is None:
            # Mass may be any distance away, and the outermost points stand for all of it.
            variables["open_ends"] = np.isinf(self.mixture.kernel.family.bounds)
        if any(hints_of(one).reach for one in self.constraints.values()):
            # A region gets the marginal as a variable on its own scale, tied to the prior once.
            variables["pi"] = simplex_for(sample.marginal.data, self.constraints).pi
            domain.append(variables["pi"] == sample.marginal.matrix @ simplex.pi)
        return simplex, Formulation(cp.Maximize(0), variables, domain=domain)

    def _terms(self, values: Array, strict: bool = True) -> tuple[Array, Array]:
        """The functional's numerators and denominators at these values."""
        if self.mixture is not None:
            return self.functional.over(self.mixture, values, strict)

        def evaluate(name: str, term: Any) -> Array:
            if labels_of(term) is not None:
                term = by_name(name, term, self.data.labels or self.data.values)
            elif self._shuffled and np.ndim(term):
                raise InputError(
                    f"{name} as a vector runs over the sorted distinct values, and data are "
                    f"not sorted; pass a function of the values instead"
                )
            return on_grid.evaluate(name, term, values)

        return self.functional.terms(evaluate, values, None)

    def _fractions(self, values: Array) -> list[Fraction]:
        """Each ratio's two ends, scaled by their spread over the data or the grid's core."""
        core = (values >= self._values[0]) & (values <= self._values[-1])
        reference = self.data.frequencies if self.mixture is None else core.astype(float)
        terms = zip(*self._terms(values, strict=core.all()), strict=True)
        return [Fraction.of(a, b, sign, reference) for a, b in terms for sign in (-1.0, 1.0)]

    def _scope(self, ends: list[Extreme]) -> tuple[str, ...]:
        named = ", ".join(self.constraints)
        region = f"subject to {named}" if named else "with no constraint"
        if self.mixture is None:
            return (f"Over all distributions on the data's {len(self.data)} values, {region}",)
        if self.mixture.grid is not None:
            grid = f"Conditional on the {describe_grid(self._values)}: a wider grid may widen them"
        else:
            last = max((end.values for end in ends), key=len)
            grid = f"The grid was widened and refined until they settled, at {describe_grid(last)}"
            if not all(np.isfinite(end.value) for end in ends):
                grid += "; an infinite end grew without slowing"
        return f"Over all priors, {region}", grid
