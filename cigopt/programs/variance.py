"""The least and greatest variance at the sample mean: Anaya-Izquierdo et al. (7)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.data import Counts, tabulate
from cigopt.programs.simplex import Distribution, Simplex
from cigopt.solvers.records import Answer, Options
from cigopt.validation import Array


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class VarianceBound(Distribution):
    """The extreme variance, as `value`, and the distribution `pi` that attains it."""

    extreme: str

    def headline(self) -> list[str]:
        return [
            f"{self.extreme} variance at the sample mean {self.data.mean:.7g}: {self.value:.7g} "
            f"(the data's own is {self.data.variance:.7g})"
        ]


class _Variance(Problem[VarianceBound]):
    sense: ClassVar[type[cp.Minimize] | type[cp.Maximize]]
    extreme: ClassVar[str]

    def __init__(self, data: Counts | ArrayLike) -> None:
        self.data = tabulate(data)

    def formulate(self) -> Formulation:
        simplex, centred, unit = Simplex(self.data), self.data.centred, self._unit()

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            pi = simplex.tidy(point["pi"])
            return {"pi": pi}, pi @ centred**2 / unit

        return Formulation(
            self.sense(simplex.expectation(centred**2 / unit)),
            simplex.variables,
            {"mean": simplex.expectation(centred) == 0},
            simplex.domain,
            scale=unit,
            read=read,
        )

    def solution(self, answer: Answer) -> VarianceBound:
        pi = answer.point["pi"]
        return VarianceBound(**answer.report(), data=self.data, pi=pi, extreme=self.extreme)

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
