"""How far a problem's constraints and domain let a linear function of the parameters go."""

import cvxpy as cp
import numpy as np

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.sequential import Coordinates
from cigopt.core.solution import Solution
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Options
from cigopt.util.validation import Array


def furthest(
    problem: SmoothProblem, centre: Array, contrast: Array, cap: float, options: Options
) -> Array:
    """A feasible alpha that maximises  contrast' alpha,  up to `cap`."""
    return _Reach(problem, centre, contrast, cap).answer(options).point["alpha"]


class _Reach(Problem[Solution]):
    def __init__(self, problem: SmoothProblem, centre: Array, contrast: Array, cap: float):
        self.problem, self.centre, self.contrast, self.cap = problem, centre, contrast, cap
        self.constraints = problem.constraints

    def formulate(self) -> Formulation:
        likelihood = self.problem.likelihood
        coordinates = Coordinates(self.centre, likelihood.derivatives(self.centre))
        alpha, row = coordinates.x, self.contrast @ coordinates.basis
        edges = (likelihood.domain.near(self.centre), likelihood.domain.barrier)
        return Formulation(
            cp.Maximize(row / np.linalg.norm(row) @ coordinates.z),
            self.problem.variables(coordinates),
            domain=[
                self.contrast @ alpha <= self.cap,
                *(one.matrix @ alpha <= one.bound for one in edges if one is not None),
            ],
        )
