"""The least or greatest expectation of a function, over the distributions that constraints allow."""

from typing import Any

import cvxpy as cp

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.data import Counts
from cigopt.programs.simplex import Distribution, simplex_for
from cigopt.solvers.records import Answer
from cigopt.validation import Array


class Extremum(Problem[Distribution]):
    """minimise or maximise  sum_i pi_i function_i,  measured in multiples of `unit`."""

    def __init__(self, data: Counts, function: Array, greatest: bool, unit: float) -> None:
        self.data, self.function, self.greatest, self.unit = data, function, greatest, unit

    def formulate(self) -> Formulation:
        simplex = simplex_for(self.data, self.constraints)
        centre = self.function[self.data.counts.argmax()]
        standard = (self.function - centre) / self.unit

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            pi = simplex.tidy(point["pi"])
            return {"pi": pi}, pi @ standard

        sense = cp.Maximize if self.greatest else cp.Minimize
        objective = sense(simplex.expectation(standard))
        return Formulation(
            objective, simplex.variables, {}, simplex.domain, self.unit, centre, read
        )

    def solution(self, answer: Answer) -> Distribution:
        return Distribution(**answer.report(), data=self.data, pi=answer.point["pi"])
