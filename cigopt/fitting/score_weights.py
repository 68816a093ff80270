"""The weights of a debiased estimate, as a convex program."""

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.solution import PlainSolution
from cigopt.models.families.normal import Normal
from cigopt.models.glm import GLM
from cigopt.smooth.wide import WideProblem
from cigopt.solvers.records import Answer, Options
from cigopt.terms.penalties import Lasso
from cigopt.util import validation as check


class ScoreWeights(Problem[PlainSolution]):
    """minimise  |z - column|^2 / 2  subject to  |others' z| <= bound.

    Divided by z' column, the answer is the shortest vector that has product 1 with `column` and
    products as small as its own with the `others`: the program of Javanmard and Montanari (2014).
    In this form it is feasible for every bound, and is dual to a lasso of `column` on the `others`.
    Constraints see `v.z`.
    """

    def __init__(self, column: ArrayLike, others: ArrayLike, bound: float) -> None:
        self.column = check.vector("column", column)
        self.others = check.matrix("others", others, self.column.size)
        self.bound = check.positive_scalar("bound", bound)

    def formulate(self) -> Formulation:
        z = cp.Variable(self.column.size)
        return Formulation(
            cp.Minimize(cp.sum_squares(z - self.column) / 2),
            {"z": z},
            constraints={
                "bias": [self.others.T @ z <= self.bound, self.others.T @ z >= -self.bound]
            },
        )

    def direct(self, options: Options) -> Answer:
        likelihood = GLM(self.others, Normal(1)).likelihood(self.column)
        lasso = WideProblem(likelihood, {}, penalty=Lasso(self.bound)).direct(options)
        coefficients = lasso.point["alpha"]
        fitted = self.others @ coefficients
        products = (self.column - fitted) @ self.others
        gap = abs(self.bound * np.abs(coefficients).sum() - products @ coefficients)
        violation = max(np.abs(products).max() / self.bound - 1, 0.0)
        point = {"z": self.column - fitted}
        return Answer(point, fitted @ fitted / 2, gap, violation, effort=lasso.effort)
