"""The least and greatest variance at the sample mean: Anaya-Izquierdo et al. (7)."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.bounds.few_runs import EveryRun
from cigopt.bounds.within_band import extreme_variance
from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.simplex import Distribution, simplex_for
from cigopt.data.counts import Counts, tabulate
from cigopt.inference.resampling import ByCase
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Options
from cigopt.terms import regions
from cigopt.terms.band import WRITTEN_OUT, CDFBand
from cigopt.util.validation import Array

# Up to this many cells, a solver takes every run of (8) as fast as a chosen few.
FEW_CELLS = 3
CENTRES = 2**36


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VarianceBound(Distribution):
    """The extreme variance, as `value`, and the distribution `pi` that attains it.

    `region` says in words what the built-in regions are on these data.
    """

    extreme: str
    region: tuple[str, ...]

    @property
    def caveats(self) -> tuple[str, ...]:
        """`region`, and what the result cannot claim if the cells come from the sample."""
        raw = "The cells are the sample's own values, so this is not a confidence bound on the variance"
        return (*self.region, raw) if self.region and regions.is_raw(self.data) else self.region

    def headline(self) -> list[str]:
        return [
            f"{self.extreme} variance at the sample mean {self.data.mean:.7g}: {self.value:.7g} "
            f"(the data's own is {self.data.variance:.7g})",
            *self.caveats,
        ]


class _Variance(Problem[VarianceBound], ByCase):
    sense: ClassVar[type[cp.Minimize] | type[cp.Maximize]]
    extreme: ClassVar[str]

    def __init__(self, data: Counts | ArrayLike) -> None:
        self.data = tabulate(data)

    def formulate(self) -> Formulation:
        simplex = simplex_for(self.data, self.constraints, cdf=True)
        centred, unit = self.data.centred, self._unit()

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            pi = simplex.tidy(point["pi"])
            return {"pi": pi}, pi @ centred**2 / unit

        return Formulation(
            self.sense(simplex.expectation(centred**2 / unit)),
            simplex.variables,
            {"mean": cp.Zero(simplex.expectation(centred))},
            simplex.domain,
            scale=unit,
            read=read,
        )

    def answer(self, options: Options) -> Answer:
        every = len(self.data) > FEW_CELLS and EveryRun.among(self.constraints, self.data)
        if not every:
            return super().answer(options)
        nested = self._nested_runs(every)
        return every.solve(
            lambda some: self._replace(constraints=some).answer(options),
            lambda _: nested,
            options.tolerance,
        )

    def routes(self, options: Options) -> Routes:
        routes, data = super().routes(options), self.data
        if len(self.constraints) == 1 and len(data) > WRITTEN_OUT and data.variance:
            ((name, band),) = self.constraints.items()
            if type(band) is CDFBand:
                width, greatest = band.half_width(data.total), self.sense is cp.Maximize
                return replace(
                    routes, direct=partial(extreme_variance, data, width, greatest, name)
                )
        return routes

    def solution(self, answer: Answer) -> VarianceBound:
        return VarianceBound(
            **answer.report(),
            data=self.data,
            pi=answer.point["pi"],
            extreme=self.extreme,
            region=regions.describe(self.constraints, self.data),
        )

    def _nested_runs(self, every: EveryRun) -> Array:
        """The positions of the runs that bind when (8) is the only region.

        With a multiplier on the mean, the objective is the squared distance from some centre. The
        centre whose greedy vertex has the sample's mean is found by bisection.
        """
        centred, sign = self.data.centred, 1 if self.sense is cp.Maximize else -1
        # Among evenly spaced cells the vertex changes only at every half step.
        steps = CENTRES if np.ptp(np.diff(self.data.values)) else 2 * (centred.size - 1)

        @cache
        def vertex(step: int) -> tuple[Array, ...]:
            centre = centred[0] + (centred[-1] - centred[0]) * (step + 0.5) / steps
            return every.greedy(sign * np.abs(centred - centre))

        past = bisect_left(range(steps), True, key=lambda k: sign * vertex(k)[0] @ centred <= 0)
        return np.union1d(vertex(past - 1)[1], vertex(past)[1])

    def _unit(self) -> float:
        return self.data.variance or float(np.ptp(self.data.values)) ** 2 or 1.0

    def _on_two_cells(self, low: int, high: int) -> Answer:
        """The distribution on these cells, with the dual's bound: the chord through both."""
        centred, pi = self.data.centred, np.zeros(len(self.data))
        span = centred[high] - centred[low]
        pi[high] = -centred[low] / span if span else 0.0
        pi[low] = centred[high] / span if span else 1.0
        value, slope = pi @ centred**2, centred[low] + centred[high]
        lagrangian: Array = centred * (centred - slope)
        bound = lagrangian.max() if self.sense is cp.Maximize else lagrangian.min()
        unit = max(self._unit(), value)
        gap, violation = abs(value - bound) / unit, abs(pi @ centred) / np.sqrt(unit)
        return Answer({"pi": pi}, value, gap, violation, {"mean": float(slope)})


class MaxVariance(_Variance):
    """maximise  sum_i pi_i (t_i - mean)^2  over distributions pi with the sample's mean.

    The cells t_i are the data's values, including those declared with a zero count. Alone, it
    puts all the mass at the two ends: add a region of interest to keep pi near the data.
    """

    sense, extreme = cp.Maximize, "Greatest"

    def direct(self, options: Options) -> Answer:
        return self._on_two_cells(0, len(self.data) - 1)


class MinVariance(_Variance):
    """`MaxVariance`, minimised. Alone, it puts all the mass on the mean's two neighbours."""

    sense, extreme = cp.Minimize, "Least"

    def direct(self, options: Options) -> Answer:
        high = min(int(np.searchsorted(self.data.centred, 0)), len(self.data) - 1)
        return self._on_two_cells(max(high - 1, 0), high)
