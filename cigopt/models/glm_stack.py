"""A GLM on many resampled data sets at once."""

from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.linalg import null_space

from cigopt.core.batch import Streams
from cigopt.data import design
from cigopt.models.links import LINKS, Derivatives
from cigopt.solvers.conic.cones import positions, triangle
from cigopt.solvers.newton.stack import FLAT, PRECISION, Stack, minimize_each
from cigopt.solvers.records import Options
from cigopt.util.linalg import Quadratic
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm_likelihood import GLMLikelihood

# Past this many products of two entries in a row of X, a refit's time is all arithmetic anyway.
MOST_PRODUCTS = 4_000_000
# Larger arrays would leave the cache, and have their memory mapped afresh each time.
CACHED_ENTRIES = 16_000


class GLMStack(Stack):
    """The loss of `glm` plus  ridge' alpha^2 / 2,  at  alpha = centre + basis x.

    A row of data holds the responses of a "parametric" draw, or the weights of a "case" one.
    """

    def __init__(
        self, glm: "GLMLikelihood", centre: Array, basis: Array, ridge: Array, method: str
    ) -> None:
        self.glm, self.centre, self.basis = glm, centre, basis
        self.ridge, self.method = ridge, method
        self.Z, self.eta = np.asfortranarray(glm.X @ basis), glm.predictor(centre)
        size, width = self.Z.shape
        self.start, self.size = np.zeros(width), 1 + CACHED_ENTRIES // (size + width**2)
        row, column, _ = triangle(width)
        self._products, self._entry = self.Z[:, row] * self.Z[:, column], positions(width)
        self._is_unweighted = (glm.frequencies == 1).all() and (glm.precision == 1).all()
        self._pull, self._bend = (ridge * centre) @ basis, (basis.T * ridge) @ basis

    @classmethod
    def of(cls, glm: "GLMLikelihood", alpha: Array, penalty: Any, method: str) -> Self | None:
        """The stack about `alpha`, if the problem is small, smooth and strictly convex."""
        zeros, size = np.zeros(alpha.size), glm.y.size
        elastic = (zeros, zeros) if penalty is None else penalty.elastic(alpha.size)
        is_small = (size + alpha.size) * alpha.size**2 <= MOST_PRODUCTS
        if not (is_small and glm.convex and glm.link in LINKS.values()) or elastic is None:
            return None
        absolute, ridge = elastic
        # Against a penalty, each refit's own dispersion would move its estimate.
        if absolute.any() or (ridge.any() and glm.dispersion is not None):
            return None
        X, roots = design.dense(glm.X), np.sqrt(glm.fisher_weights(glm.predictor(alpha)))
        rows = np.vstack([X * roots[:, None], np.diag(np.sqrt(ridge))])
        model = Quadratic.from_scaled_rows(zeros, rows, X)
        return cls(glm, alpha, model.basis, ridge, method) if model.indefinite is None else None

    def draw(self, streams: Streams, method: str) -> Array:
        glm = self.glm
        if method == "case":
            tally = glm.tally()
            used, drawn = tally > 0, np.zeros((len(streams), tally.size))
            total, chances = int(tally.sum()), tally[used] / tally.sum()
            drawn[:, used] = [rng.multinomial(total, chances) for rng in streams]
            return drawn[:, glm.rows] * glm.precision
        if self._is_unweighted:
            return glm.family.draws(glm.link.mean(self.eta), streams)
        return np.vstack([glm.draw(self.centre, rng, 1) for rng in streams])

    def derivatives(self, data: Array, x: Array) -> tuple[Array, Array]:
        first, second = self._row_derivatives(data, self._predictors(x))
        hessian = (second @ self._products)[:, self._entry] + self._bend
        return first @ self.Z + self._pull + x @ self._bend, hessian

    def is_attained(self, data: Array, x: Array) -> Array:
        """Whether the means are inside their range, and no direction of recession is left.

        Along such a direction only rows with an extreme response move, and their slopes all have
        one sign. So if each one's curvature is at most K times its slope, the whole curvature is
        at most K times the gradient's length. That cannot be if this is below `FLAT`.
        """
        glm, eta, lengths = self.glm, self._predictors(x), np.linalg.norm(self.Z, axis=1)
        margin = 2 * np.sqrt(PRECISION / FLAT) * lengths
        is_sound = (eta > glm.low + margin) & (eta < glm.high - margin)
        first, second = self._row_derivatives(data, eta)
        slopes = np.abs(first)
        gradient = np.linalg.norm(first @ self.Z + self._pull + x @ self._bend, axis=1)
        gradient += 8 * EPS * slopes @ lengths
        low, high = glm.family.at_bounds(self._observed(data)[0])
        is_steep = second * lengths * (2 * gradient / FLAT)[:, None] > slopes
        return (is_sound & ~(is_steep & (low | high))).all(axis=1)

    def parameters(self, x: Array) -> Array:
        return self.centre + x @ self.basis.T

    def ratios(self, data: Array, rows: Array, options: Options) -> Array:
        if self.glm.dispersion is not None:
            return super().ratios(data, rows, options)
        whitened = rows @ self.basis
        free = self.basis @ null_space(whitened / np.linalg.norm(whitened, axis=1)[:, None])
        held = GLMStack(self.glm, self.centre, free, self.ridge, self.method)
        return np.maximum(2 * (held._least(data, options) - self._least(data, options)), 0)

    def _least(self, data: Array, options: Options) -> Array:
        x, (y, weights) = minimize_each(self, data, options), self._observed(data)
        losses = self.glm.family.loss(y, self.glm.link, self._predictors(x))
        return np.vecdot(losses, weights) + self.parameters(x) ** 2 @ self.ridge / 2

    def _observed(self, data: Array) -> tuple[Array, Array]:
        return (self.glm.y, data) if self.method == "case" else (data, self.glm.weights)

    def _predictors(self, x: Array) -> Array:
        eta = x @ self.Z.T
        eta += self.eta
        return eta

    def _row_derivatives(self, data: Array, eta: Array) -> Derivatives:
        y, weights = self._observed(data)
        first, second = self.glm.family.loss_derivatives(y, self.glm.link, eta)
        if self.method == "case" or not self._is_unweighted:
            first, second = weights * first, weights * second
        return first, second if second.shape == eta.shape else np.broadcast_to(second, eta.shape)
