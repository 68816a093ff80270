"""Theorem 2 of Anaya-Izquierdo et al. for a regression: the change that most hurts one estimate."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.sensitivity.residuals import Residuals, gradient_of, row_labels
from cigopt.solvers.records import Answer, Options
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RowDirection(Solution):
    """The change `omega` of each row's law; `value` is what it adds to the estimate's variance.

    Attributes:
        name: The target's.
        rows: The labels of the rows that carry information.
        values: For each of them, the points that stand for its law, which has the masses `fitted`.
        fitted_variance: Each response's variance under the model, and `variance` after the change.
        working_variance: The estimate's variance under the model.
    """

    name: str
    rows: Any
    values: Array
    fitted: Array
    omega: Array
    fitted_variance: Array
    variance: Array
    working_variance: float

    def headline(self) -> list[str]:
        return [
            f"Most sensitive direction for {self.name}: its variance, {self.working_variance:.7g}, "
            f"gains {self.value:.7g}"
        ]

    def to_frame(self) -> "pd.DataFrame":
        columns = {"fitted_variance": self.fitted_variance, "variance": self.variance}
        return frame(columns, self.rows, "row")


class RegressionDirection(Problem[RowDirection]):
    """maximise  sum_i a_i^2 sum_y z_iy^2 omega_iy  subject to  sum_iy omega_iy^2 / p_iy <= epsilon^2.

    The estimate errs by  sum_i a_i z_i,  where z_i is row i's standardised response, whose law is
    p_i. The change omega_i keeps that law's total and mean. The answer is proportional to
    a_i^2 q_i(y) p_iy,  with q the residual of z^2 off 1 and z, and gains
    epsilon sqrt(sum_i a_i^4 var q_i).

    Each law is held as five points that share its first moments. Constraints see `v.variance` and
    `v.fitted_variance`, with an entry per row, and `v.omega`, `v.pi` and `v.values`, with five.

    Args:
        fit: A regression with normal, Poisson, binomial or gamma responses.
        target: One number, given as for `fit.interval`.
        epsilon: The Fisher length of omega, over all the observations together.
    """

    def __init__(self, fit: Fit, target: Any = None, epsilon: float = 1.0) -> None:
        check.instance("fit", fit, Fit, "a fit, such as cg.glm(...).solve()")
        self._rows = rows = Residuals.of(fit)
        read, gradient = gradient_of(fit, target, Options())
        self.name = read.name
        self.epsilon = check.positive_scalar("epsilon", epsilon)
        self._labels = row_labels(fit, fit.fitted.size)[rows.rows]
        squares = rows.loadings(gradient) ** 2
        self._working = float(rows.frequencies @ squares)
        if not self._working:
            raise InputError(f"the fit's constraints hold {self.name} fixed, so it has no variance")
        self._shares = squares / self._working
        self._unit = float(np.sqrt(rows.frequencies @ self._shares**2))

    @cached_property
    def _laws(self) -> tuple[Array, Array]:
        return self._rows.quadrature()

    def formulate(self) -> Formulation:
        rows, (z, fitted) = self._rows, self._laws
        root, copies = np.sqrt(fitted), np.sqrt(rows.frequencies)
        move = cp.Variable(z.shape, name="move")  # omega sqrt(f / fitted) / epsilon

        def moment(power: int) -> cp.Expression:
            return cp.sum(cp.multiply(root * z**power, move), axis=1)

        omega = cp.multiply(self.epsilon * root / copies[:, None], move)
        variables = {
            "omega": omega,
            "pi": omega + fitted,
            "values": rows.mean[:, None] + rows.sd[:, None] * z,
            "variance": rows.sd**2 + cp.multiply(self.epsilon * rows.sd**2 / copies, moment(2)),
            "fitted_variance": rows.sd**2,
        }
        return Formulation(
            cp.Maximize((copies * self._shares / self._unit) @ moment(2)),
            variables,
            {"epsilon": self.epsilon * cp.norm(move, "fro") <= self.epsilon},
            [moment(0) == 0, moment(1) == 0],
            scale=self.epsilon * self._unit * self._working,
        )

    def direct(self, options: Options) -> Answer:
        rows, (z, fitted), shares = self._rows, self._laws, self._shares
        spread, counts = rows.quadratic.variance, rows.frequencies
        # Cauchy-Schwarz: no unit move gains more.
        gain = float(np.sqrt(counts @ (shares**2 * spread)))
        statistic = (z**2 - 1 - rows.skewness[:, None] * z) * (shares * (spread > 0))[:, None]
        statistic /= gain or 1.0
        move = fitted * statistic
        kept = np.abs([move.sum(axis=1), np.vecdot(move, z)]).max()
        return Answer(
            {"omega": self.epsilon * move},
            self.epsilon * gain * self._working,
            abs(float((counts * shares) @ np.vecdot(move, z**2)) - gain) / self._unit,
            max(kept, np.sqrt(counts @ np.vecdot(move, statistic)) - 1),
            {"epsilon": gain * self._working},
            binding=("epsilon",) if gain else (),
        )

    def solution(self, answer: Answer) -> RowDirection:
        rows, (z, fitted), omega = self._rows, self._laws, answer.point["omega"]
        return RowDirection(
            **answer.report(),
            name=self.name,
            rows=self._labels,
            values=rows.mean[:, None] + rows.sd[:, None] * z,
            fitted=fitted,
            omega=omega,
            fitted_variance=rows.sd**2,
            variance=rows.sd**2 * (1 + np.vecdot(omega, z**2)),
            working_variance=self._working,
        )
