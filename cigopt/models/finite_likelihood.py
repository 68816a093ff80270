"""The likelihood of a finite exponential family."""

from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np
from scipy import special

from cigopt.data.counts import Counts, resample_counts
from cigopt.models.parts import Geometry
from cigopt.models.recession import CellCone
from cigopt.models.tables import TableLikelihood
from cigopt.util.frozen import Lazy, read_only
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.finite import FiniteFamily

# A trial step may lift no cell's log-probability, to first order, above this.
HEADROOM = 5.0
# A table is sparse if less than this share of its cells were seen.
SPARSE = 0.01


class FiniteLikelihood(TableLikelihood):
    """A `FiniteFamily` with its counts. `centred` is the statistics less their sample means."""

    convex = True
    linearised = frozenset({"pi", "mean"})

    def __init__(self, model: "FiniteFamily", data: Any) -> None:
        self.model, self.data, self.names = model, model.tabulate(data), model.names
        frequencies = self.data.frequencies
        shifted = model.statistics - model.statistics[frequencies.argmax()]
        self.centred = read_only(shifted - frequencies @ shifted)
        self.log_base = read_only(model.log_base - model.log_base[frequencies.argmax()])
        self.size = self.centred.size
        self.saturated = float(special.xlogy(self.data.counts, frequencies).sum())
        self._seen = np.flatnonzero(frequencies)
        self._unseen = self.data.total * (frequencies == 0)
        self._counts = self.data.counts[self._seen]
        self._log_frequencies = np.log(frequencies[self._seen])

    def start(self) -> Array:
        """Weighted least squares on the log frequencies, unless the base itself fits better."""
        weights = self.data.counts + 0.5 / len(self.data)
        starts = [np.zeros(len(self.names)), self._regression(slice(None), weights).newton_step]
        # Where nearly every cell is empty, the far ones would decide that regression.
        if self._seen.size < SPARSE * len(self.data):
            seen = self._regression(self._seen, self._counts)
            starts += [seen.newton_step] * (seen.indefinite is None)
        return min(starts, key=self.loss)

    def _regression(self, cells: Any, weights: Array) -> Quadratic:
        rows = self.centred[cells] - weights @ self.centred[cells] / weights.sum()
        miss = self.log_base[cells] - np.log(weights)
        return Quadratic.from_rows((weights * miss) @ rows, rows, weights)

    def log_fitted(self, alpha: Array) -> Array:
        """log pi at `alpha`, or at each of its rows."""
        return normalise(self.log_base + alpha @ self.centred.T)

    def mean_at(self, offsets: Array) -> Array:
        """Means of the first statistic from their `centred` form, exact at its own values."""
        centred, own = self._levels
        cell = np.searchsorted((centred[1:] + centred[:-1]) / 2, offsets)
        return own[cell] + (offsets - centred[cell])

    @cached_property
    def _levels(self) -> tuple[Array, Array]:
        order = np.argsort(self.centred[:, 0])
        return self.centred[order, 0], self.model.statistics[order, 0]

    def loss_of(self, log_pi: Array) -> Any:
        """Half the deviance of a distribution, or of each of a stack of them."""
        log_ratio = log_pi[..., self._seen] - self._log_frequencies
        return (np.expm1(log_ratio) - log_ratio) @ self._counts + np.exp(log_pi) @ self._unseen

    def loss(self, alpha: Array) -> float:
        return float(self.loss_of(self.log_fitted(alpha)))

    def derivatives(self, alpha: Array) -> Quadratic:
        log_pi, total = self.log_fitted(alpha), self.data.total
        pi = np.exp(log_pi)
        mean, weights = pi @ self.centred, total * pi + self.least_weights(log_pi)
        return Quadratic.from_rows(total * mean, self.centred - mean, weights)

    def least_weights(self, log_pi: Array) -> Array:
        """A trace of curvature for each cell, so that a step stays finite where mass has gone.

        Far from the fit one cell may hold it all. Near a limit, a step that gains only rounding
        must not be free to bring a vanished cell back.
        """
        return 1e-10 * self.data.counts + 1e-14 / (1 + log_pi**2)

    def step_limit(self, alpha: Array, step: Array) -> float:
        return float(safe_share(self.log_fitted(alpha), self.centred @ step))

    def conic(self, alpha: cp.Expression) -> cp.Expression:
        log_base = self.log_base - self.data.frequencies @ self.log_base
        return self.data.total * cp.log_sum_exp(self.centred @ alpha + log_base) + self.saturated

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        pi, interest = self.fitted(at), self.model.statistics[:, 0]
        jacobian = pi[:, None] * (self.centred - pi @ self.centred)
        tangent = partial(_tangent, alpha, at)
        return {
            "pi": Lazy(partial(tangent, pi, jacobian)),
            "mean": Lazy(partial(tangent, pi @ interest, self.centred[:, 0] @ jacobian)),
            "values": self.data.values,
            "data": self.data,
            "best_fit": self.data.frequencies,
        }

    def fitted(self, alpha: Array) -> Array:
        return np.exp(self.log_fitted(alpha))

    def geometry(self, alpha: Array) -> Geometry:
        pi = self.fitted(alpha)
        rows, root = self.centred - pi @ self.centred, np.sqrt(self.data.total * pi)
        covariance = (rows.T * pi) @ rows
        return Geometry(
            root[:, None] * rows,
            lambda chunk, basis: -root[chunk, None, None] * (basis.T @ covariance @ basis),
            self.data.total * pi,
            root,
            np.sqrt(pi),
        )

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Counts:
        counts = rng.multinomial(max(round(self.data.total), 1), self.fitted(alpha))
        return Counts(counts, self.data.values)._replace(labels=self.data.labels)

    def score_covariances(self, alpha: Array, other: Array) -> None:
        """The family is canonical, given its total."""

    def observed(self) -> Array:
        return self.data.counts

    def tally(self) -> Array:
        return self.data.counts

    def with_tally(self, tally: Array) -> Self:
        return self.with_data(self.data._replace(counts=tally))

    def resample(self, rng: np.random.Generator) -> Self:
        return self.with_data(resample_counts(self.data, rng))

    @property
    def recession(self) -> CellCone:  # type: ignore[override]
        return CellCone(self)

    def with_data(self, data: Any) -> Self:
        return type(self)(self.model, data)

    def aliased(self) -> list[Hashable]:
        return self.model.aliased()


def normalise(log_weights: Array) -> Array:
    """Log-probabilities from log weights along the last axis."""
    shifted = log_weights - log_weights.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def safe_share(log_pi: Array, change: Array) -> Any:
    """The share, at most 1, of a change in the log weights that stays where a model can see."""
    rise = change - np.vecdot(np.exp(log_pi), change)[..., None]
    return 1 / np.maximum((rise / (HEADROOM - log_pi)).max(-1), 1)


def _tangent(x: cp.Expression, at: Array, value: Any, jacobian: Array) -> cp.Expression:
    return jacobian @ (x - at) + value
