"""The perturbation that most changes the variance: Anaya-Izquierdo et al., Theorem 2."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data.counts import Counts
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.inference.resampling import ByCase
from cigopt.models.finite import FiniteFamily
from cigopt.solvers.records import Answer, Options
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# A residual this much smaller than what was regressed is rounding: the model is an exact cut.
NO_GAIN = 1e-10
MAX_POWER = 12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Direction(Solution):
    """The perturbation `omega` of the `fitted` distribution; `value` is its gain in variance.

    `added_statistic` is omega / fitted: adding it to the model has the same effect to first
    order (Definition 5).
    """

    data: Counts
    power: int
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
        moment = "variance" if self.power == 2 else f"central moment {self.power}"
        return [f"Most sensitive direction: gain in {moment} {self.value:.7g}"]

    def to_frame(self) -> "pd.DataFrame":
        columns = {
            "fitted": self.fitted,
            "omega": self.omega,
            "added_statistic": self.added_statistic,
        }
        return frame(columns, self.data.index, "value")


class SensitiveDirection(Problem[Direction], ByCase):
    """maximise  sum_i s_i^2 omega_i  subject to  sum_i omega_i^2 / fitted_i <= epsilon^2.

    Here s is the model's first statistic, and omega keeps the total and the mean of each of the
    model's statistics. The answer is the Fisher residual of s^2 off those statistics.

    Args:
        model: The working model, at whose fit the Fisher metric is taken.
        data: Observations, or `Counts`.
        epsilon: The Fisher length of omega.
        power: Once the square is in the model it has no gain left. The directions after it
            maximise the gain in the central moment of this order: 3, 4, ...
    """

    def __init__(
        self, model: FiniteFamily, data: Any, epsilon: float = 1.0, power: int = 2
    ) -> None:
        check.instance("model", model, FiniteFamily, "a FiniteFamily")
        self.model, self.data = model, model.tabulate(data)
        self.epsilon = check.positive_scalar("epsilon", epsilon)
        self.power = check.integer("power", power, 2, MAX_POWER)
        self._fit: list[Array] = []

    def with_data(self, data: Counts) -> Self:
        return self._replace(data=data, _fit=[])

    def fitted(self, options: Options) -> Array:
        """The working model's fit, found once and by the default route whatever the solver."""
        if not self._fit:
            plain = Options(deadline=options.deadline)
            self._fit.append(PenalizedMLE(self.model, self.data).solve_with(plain).fitted)
        return self._fit[0]

    def answer(self, options: Options) -> Answer:
        self.fitted(options)
        return super().answer(options)

    def formulate(self) -> Formulation:
        fitted = self.fitted(Options())
        root, (held, residual, unit) = np.sqrt(fitted), self._regression(fitted)
        move = cp.Variable(root.size, name="move")  # omega / (epsilon sqrt(fitted))
        omega = cp.multiply(self.epsilon * root, move)
        variables = {
            "omega": omega,
            "pi": Lazy(lambda: omega + fitted),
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
        fitted = self.fitted(options)
        held, residual, unit = self._regression(fitted)
        # Cauchy-Schwarz: no unit move gains more.
        gain = unit * float(np.sqrt(fitted @ (residual / unit) ** 2))
        statistic = self.epsilon * residual / (gain or 1.0)
        omega, move = fitted * statistic, np.sqrt(fitted) * statistic / self.epsilon
        return Answer(
            {"omega": omega, "added_statistic": statistic},
            self.epsilon * gain,
            float(abs(omega @ residual / self.epsilon - gain)) / unit,
            max(np.abs(move @ held).max(), np.linalg.norm(move) - 1),
            {"epsilon": float(gain)},
            binding=("epsilon",) if gain else (),
        )

    def solution(self, answer: Answer) -> Direction:
        omega, fitted = answer.point["omega"], self.fitted(Options())
        ratio = np.divide(omega, fitted, out=np.zeros(omega.size), where=fitted > 0)
        statistic = answer.point.get("added_statistic", ratio)
        return Direction(
            **answer.report(),
            data=self.data,
            power=self.power,
            fitted=fitted,
            omega=omega,
            added_statistic=statistic,
        )

    def _regression(self, fitted: Array) -> tuple[Array, Array, float]:
        """An orthonormal basis of what omega must keep, the residual of s^power, and its unit."""
        root = np.sqrt(fitted)
        centred = self.model.statistics - self.model.statistics[fitted.argmax()]
        centred -= fitted @ centred
        spread = np.sqrt(fitted @ centred**2)
        columns = np.column_stack([np.ones(root.size), centred / np.where(spread > 0, spread, 1)])
        left, sizes, right = np.linalg.svd(root[:, None] * columns, full_matrices=False)
        kept = sizes > NO_GAIN
        target = columns[:, 1] ** self.power
        residual = target - columns @ ((root * target) @ left[:, kept] / sizes[kept] @ right[kept])
        if np.linalg.norm(root * residual) <= NO_GAIN * np.linalg.norm(root * target):
            residual = np.zeros(root.size)
        unit = float(spread[0] ** self.power) or 1.0
        return left[:, kept], unit * residual, unit
