"""A likelihood at several points near its optimum, so that one Newton iteration serves them all."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cigopt.data import design
from cigopt.errors import SolverFailure
from cigopt.util.linalg import Quadratic, cholesky
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm_likelihood import GLMLikelihood
    from cigopt.models.likelihood import Likelihood

# Up to this many products of two entries in a row of X, a point costs less than numpy's calls do.
FEW_PRODUCTS = 150_000
# Gives the Hessian of a target at a point, times a multiplier.
Bend = Callable[[Array, Array], Array]


class Local(NamedTuple):
    """At each point, with gradient g, Hessian H and a target's slope c. NaN where there are none.

    Attributes:
        solved: H^-1 g and H^-1 c, in two rows.
        products: Their products with g and c, two by two.
        log_dets: log(det H), less that at the optimum. NaN unless H is positive definite.
    """

    losses: Array
    solved: Array
    products: Array
    log_dets: Array


class Nearby:
    """`likelihood` around `centre`, where its derivatives are `model`. This takes each point in turn.

    Attributes:
        is_batched: Whether many points cost little more than one.
    """

    is_batched = False

    def __init__(self, likelihood: "Likelihood", centre: Array, model: Quadratic) -> None:
        self.likelihood, self.centre, self.model = likelihood, centre, model

    def local(self, points: Array, rows: Array, bend: Bend | None = None) -> Local:
        """With `bend`, H is the Lagrangian's, at the multiplier that best balances g."""
        size, width = points.shape
        shapes = (size,), (size, 2, width), (size, 2, 2), (size,)
        found = Local(*(np.full(shape, np.nan) for shape in shapes))
        for i, point in enumerate(points):
            with suppress(SolverFailure, np.linalg.LinAlgError):
                model = self.likelihood.derivatives(point)
                vectors = np.array([model.gradient, rows[i]])
                if bend is not None:
                    model = _lagrangian(model, point, rows[i], bend)
                whitened = vectors @ model.axes
                found.solved[i], found.products[i] = whitened @ model.axes.T, whitened @ whitened.T
                found.losses[i] = self.likelihood.loss(point)
                if model.indefinite is None:
                    found.log_dets[i] = 2 * np.log(model.pivots / self._pivots).sum()
        return found

    def score_covariances(self, points: Array) -> tuple[Array, Array] | None:
        """`ExponentialForm.score_covariances` of the centre with each point, stacked."""
        form, found = self.likelihood.exponential, []
        for point in points:
            if form is None or (one := form.score_covariances(self.centre, point)) is None:
                return None
            found.append(one)
        covariances, changes = map(np.array, zip(*found, strict=True))
        return covariances, changes

    @cached_property
    def _pivots(self) -> Array:
        return self.model.pivots


class NearbyGLM(Nearby):
    """A convex GLM, whose predictors at all the points are one array."""

    likelihood: "GLMLikelihood"

    def __init__(self, likelihood: "GLMLikelihood", centre: Array, model: Quadratic) -> None:
        super().__init__(likelihood, centre, model)
        size, width = likelihood.X.shape
        self.is_batched = size * width**2 <= FEW_PRODUCTS

    def local(self, points: Array, rows: Array, bend: Bend | None = None) -> Local:
        if bend is not None or not self.is_batched:
            return super().local(points, rows, bend)
        glm, basis, eta = self.likelihood, self.model.basis, self._predictors(points)
        losses = glm.family.loss(glm.y, glm.link, eta) @ glm.weights
        if glm.low > -np.inf or glm.high < np.inf:
            losses[(eta.min(axis=1) < glm.low) | (eta.max(axis=1) > glm.high)] = np.nan
        first, second = glm.family.loss_derivatives(glm.y, glm.link, eta)
        # Where the information at the centre is 1, the Hessians lose no digits.
        vectors = np.empty((*points.shape, 2))
        vectors[..., 0], vectors[..., 1] = (glm.weights * first) @ self._whitened, rows @ basis
        hessians = self._grams(np.multiply(glm.weights, second, out=np.empty_like(eta)))
        solved = np.linalg.solve(hessians, vectors).mT
        return Local(losses, solved @ basis.T, solved @ vectors, np.linalg.slogdet(hessians)[1])

    def score_covariances(self, points: Array) -> tuple[Array, Array] | None:
        glm = self.likelihood
        if glm.uncurved:
            return None
        changes, slopes = glm.covariance_weights(self.centre, self._predictors(points))
        if self.is_batched:
            return self.model.root.T @ self._grams(slopes) @ self.model.root, changes @ glm.X
        return np.array([design.gram(glm.X, one) for one in slopes]), changes @ glm.X

    def _predictors(self, points: Array) -> Array:
        return points @ self.likelihood.X.T + self.likelihood.offset

    def _grams(self, weights: Array) -> Array:
        return (weights @ self._products).reshape(len(weights), self.centre.size, -1)

    @cached_property
    def _whitened(self) -> Array:
        return self.likelihood.X @ self.model.basis

    @cached_property
    def _products(self) -> Array:
        rows = self._whitened
        return np.einsum("ij,ik->ijk", rows, rows).reshape(len(rows), -1)


def _lagrangian(model: Quadratic, point: Array, row: Array, bend: Bend) -> Quadratic:
    basis = model.basis
    along = row @ basis
    multiplier = np.array([model.gradient @ basis @ along / (along @ along)])
    root = cholesky(np.eye(row.size) - basis.T @ bend(point, multiplier) @ basis, 1e-3)
    if root is None:
        raise SolverFailure("the Lagrangian is not convex")
    return Quadratic(model.gradient, root @ model.root, model.indefinite)
