"""Exponential families on finitely many cells: Anaya-Izquierdo et al., Definition 8."""

from collections.abc import Hashable, Mapping
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cigopt import validation as check
from cigopt.data import Counts, tabulate
from cigopt.frozen import read_only
from cigopt.linalg import Quadratic, dependent_columns
from cigopt.models.base import Geometry, Likelihood, Model
from cigopt.validation import Array


class FiniteFamily(Model):
    """pi_i proportional to  base_i exp(statistics_i' alpha).

    Args:
        base: A positive weight for each cell.
        statistics: A row per cell and a column per statistic. The first's mean is of interest.
        values: What the data call each cell, in increasing order; by default 0, 1, ...
    """

    def __init__(
        self, base: ArrayLike, statistics: ArrayLike, values: ArrayLike | None = None
    ) -> None:
        self.log_base = read_only(np.log(check.positive("base", check.vector("base", base))))
        size = self.log_base.size
        self.statistics = check.matrix("statistics", statistics, size)
        self.names = check.column_labels(statistics, self.statistics.shape[1], "alpha")
        self.values = check.vector("values", np.arange(size) if values is None else values, size)
        check.require("values", self.values[1:], np.diff(self.values) > 0, "increase")

    @classmethod
    def binomial(cls, trials: int) -> Self:
        """The binomial family on 0, ..., `trials`."""
        count = np.arange(check.integer("trials", trials, 1) + 1.0)
        log_base = -special.gammaln(count + 1) - special.gammaln(count[::-1] + 1)
        return cls(np.ones(count.size), count).replace(log_base=read_only(log_base))

    def log_probabilities(self, alpha: Array) -> Array:
        """log pi at the natural parameter `alpha`."""
        return special.log_softmax(self.log_base + (self.statistics - self.statistics[0]) @ alpha)

    def tabulate(self, data: Any) -> Counts:
        """The data as counts over the model's cells."""
        return Counts(tabulate(data).on(self.values), self.values)

    def likelihood(self, data: Any) -> "FiniteLikelihood":
        return FiniteLikelihood(self, data)


class FiniteLikelihood(Likelihood):
    """A `FiniteFamily` with its counts."""

    convex = has_cone_form = True

    def __init__(self, model: FiniteFamily, data: Any) -> None:
        self.model, self.data, self.names = model, model.tabulate(data), model.names
        self.centred = model.statistics - self.data.frequencies @ model.statistics
        self.size = self.centred.size
        self.saturated = float(special.xlogy(self.data.counts, self.data.frequencies).sum())

    def start(self) -> Array:
        """Weighted least squares on the log frequencies."""
        weights = self.data.counts + 0.5 / len(self.data)
        rows = self.centred - weights @ self.centred / weights.sum()
        miss = self.model.log_base - np.log(weights)
        return Quadratic.from_rows((weights * miss) @ rows, rows, weights).newton_step

    def loss(self, alpha: Array) -> float:
        data, log_pi = self.data, self.model.log_probabilities(alpha)
        seen = data.counts > 0
        log_ratio = log_pi[seen] - np.log(data.frequencies[seen])
        unseen = data.total * np.exp(log_pi[~seen]).sum()
        return float(data.counts[seen] @ (np.expm1(log_ratio) - log_ratio) + unseen)

    def derivatives(self, alpha: Array) -> Quadratic:
        pi, total = self.fitted(alpha), self.data.total
        mean = pi @ self.centred
        return Quadratic.from_rows(total * mean, self.centred - mean, total * pi)

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        log_base = self.model.log_base - self.data.frequencies @ self.model.log_base
        return self.data.total * cp.log_sum_exp(self.centred @ alpha + log_base) + self.saturated

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        return {"names": self.names, "values": self.data.values, "data": self.data}

    def fitted(self, alpha: Array) -> Array:
        return np.exp(self.model.log_probabilities(alpha))

    def geometry(self, alpha: Array) -> Geometry:
        pi = self.fitted(alpha)
        rows, root = self.centred - pi @ self.centred, np.sqrt(self.data.total * pi)
        covariance = (rows.T * pi) @ rows
        return Geometry(
            root[:, None] * rows,
            lambda chunk: -root[chunk, None, None] * covariance,
            self.data.total * pi,
            root,
            np.sqrt(pi),
        )

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Counts:
        return Counts(rng.multinomial(round(self.data.total), self.fitted(alpha)), self.data.values)

    def with_data(self, data: Any) -> Self:
        return type(self)(self.model, data)

    def aliased(self) -> list[Hashable]:
        statistics = self.model.statistics
        return [self.names[j] for j in dependent_columns(statistics - statistics[0])]
