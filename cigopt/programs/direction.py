"""The perturbation that most changes the variance: Anaya-Izquierdo et al., Theorem 2."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from cigopt import validation as check
from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data import Counts
from cigopt.frozen import Lazy
from cigopt.models.finite import FiniteFamily
from cigopt.programs.penalized import PenalizedMLE
from cigopt.solvers.records import Answer, Options
from cigopt.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# A residual this much smaller than what was regressed is rounding: the model is an exact cut.
NO_GAIN = 1e-10


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Direction(Solution):
    """The perturbation `omega` of the `fitted` distribution; `value` is its gain in variance.

    `added_statistic` is omega / fitted: adding it to the model has the same effect to first
    order (Definition 5).
    """

    data: Counts
    fitted: Array
    omega: Array
    added_statistic: Array

    @property
    def values(self) -> Array:
        """The cells that the arrays run over."""
        return self.data.values

    @property
    def pi(self) -> Array:
        """fitted + omega, which is a distribution only if epsilon is small enough."""
        return self.fitted + self.omega

    def headline(self) -> list[str]:
        return [f"Most sensitive direction: gain in variance {self.value:.7g}"]

    def to_frame(self) -> "pd.DataFrame":
        columns = {
            "fitted": self.fitted,
            "omega": self.omega,
            "added_statistic": self.added_statistic,
        }
        return frame(columns, self.data.index, "value")


class SensitiveDirection(Problem[Direction]):
    """maximise  sum_i s_i^2 omega_i  subject to  sum_i omega_i^2 / fitted_i <= epsilon^2.

    Here s is the model's first statistic, and omega keeps the total and the mean of each of the
    model's statistics. The answer is the Fisher residual of s^2 off those statistics.
    """

    def __init__(self, model: FiniteFamily, data: Any, epsilon: float = 1.0) -> None:
        check.instance("model", model, FiniteFamily, "a FiniteFamily")
        self.model, self.data = model, model.tabulate(data)
        self.epsilon = check.positive_scalar("epsilon", epsilon)

    @cached_property
    def fitted(self) -> Array:
        """The working model's fit, at which the Fisher metric is taken."""
        return PenalizedMLE(self.model, self.data).solve().fitted

    def formulate(self) -> Formulation:
        root, (held, residual, unit) = np.sqrt(self.fitted), self._regression()
        move = cp.Variable(root.size, name="move")  # omega / (epsilon sqrt(fitted))
        omega = cp.multiply(self.epsilon * root, move)
        variables = {
            "omega": omega,
            "pi": Lazy(lambda: omega + self.fitted),
            "values": self.data.values,
            "data": self.data,
            "best_fit": self.data.frequencies,
        }
        return Formulation(
            cp.Maximize((root * residual / unit) @ move),
            variables,
            {"epsilon": self.epsilon * cp.norm(move) <= self.epsilon},
            [held.T @ move == 0],
            scale=self.epsilon * unit,
        )

    def direct(self, options: Options) -> Answer:
        held, residual, unit = self._regression()
        gain = np.sqrt(self.fitted @ residual**2)  # Cauchy-Schwarz: no unit move gains more.
        statistic = self.epsilon * residual / (gain or 1.0)
        omega, move = self.fitted * statistic, np.sqrt(self.fitted) * statistic / self.epsilon
        return Answer(
            {"omega": omega, "added_statistic": statistic},
            self.epsilon * gain,
            abs(omega @ residual / self.epsilon - gain) / unit,
            max(np.abs(move @ held).max(), np.linalg.norm(move) - 1),
            {"epsilon": float(gain)},
            binding=("epsilon",) if gain else (),
        )

    def solution(self, answer: Answer) -> Direction:
        omega, fitted = answer.point["omega"], self.fitted
        ratio = np.divide(omega, fitted, out=np.zeros(omega.size), where=fitted > 0)
        statistic = answer.point.get("added_statistic", ratio)
        return Direction(
            **answer.report(), data=self.data, fitted=fitted, omega=omega, added_statistic=statistic
        )

    def _regression(self) -> tuple[Array, Array, float]:
        """An orthonormal basis of what omega must keep, the residual of s^2, and its unit."""
        fitted, root = self.fitted, np.sqrt(self.fitted)
        centred = self.model.statistics - self.model.statistics[fitted.argmax()]
        centred -= fitted @ centred
        spread = np.sqrt(fitted @ centred**2)
        columns = np.column_stack([np.ones(root.size), centred / np.where(spread > 0, spread, 1)])
        left, sizes, right = np.linalg.svd(root[:, None] * columns, full_matrices=False)
        kept = sizes > NO_GAIN
        square = centred[:, 0] ** 2
        residual = square - columns @ ((root * square) @ left[:, kept] / sizes[kept] @ right[kept])
        if np.linalg.norm(root * residual) <= NO_GAIN * np.linalg.norm(root * square):
            residual = np.zeros(root.size)
        return left[:, kept], residual, float(spread[0] ** 2) or 1.0
