"""The ridge, the norm and the lasso."""

from collections.abc import Mapping
from copy import copy
from math import sqrt
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.labels import by_name
from cigopt.errors import InputError
from cigopt.models.likelihood import Likelihood
from cigopt.solvers.newton.curvature import Curvature
from cigopt.solvers.newton.signs import Elastic, settle
from cigopt.terms.penalty import Graded, Penalty
from cigopt.util import validation as check
from cigopt.util.linalg import Quadratic, triangular_factor, with_diagonal
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

# The weights that a summary lists.
SHOWN = 6


class _Weighted(Graded):
    """c times a function of weights * alpha.

    A zero weight leaves a parameter unpenalized. Weights by name, in a dictionary or a Series,
    are 1 for the parameters that are not named.
    """

    def __init__(
        self, c: float = 1.0, weights: ArrayLike | Mapping[Any, float] | None = None
    ) -> None:
        self.c = check.scalar("c", c, low=0)
        self.weights = None
        self._named: Any = None
        self._unsaid: Any = weights is None
        if weights is not None:
            if isinstance(weights, Mapping):
                self._named, weights = dict(weights), list(weights.values())
            elif labels_of(weights) is not None:
                self._named = copy(weights)
            self.weights = check.non_negative("weights", check.vector("weights", weights))

    def bind(self, likelihood: Likelihood) -> Self:
        if self._named is None:
            self.weights_for(len(likelihood.names))
            return self
        weights = by_name("the penalty's weights", self._named, likelihood.names, np.nan)
        return self._replace(weights=np.nan_to_num(weights, nan=1.0), _unsaid=np.isnan(weights))

    def sparing(self, spared: Array) -> Penalty:
        return self._replace(
            weights=np.where(spared & self._unsaid, 0.0, self.weights_for(spared.size))
        )

    def unpenalized(self, size: int) -> Array:
        return self.weights_for(size) == 0

    def weights_for(self, size: int) -> Array:
        """The weight of each of `size` parameters."""
        if self.weights is None:
            return np.ones(size)
        if self.weights.size != size:
            raise InputError(
                f"the penalty has {self.weights.size} weights, but the model has {size} parameters"
            )
        return self.weights

    def _weighted(self, alpha: cp.Expression) -> cp.Expression:
        return alpha if self.weights is None else cp.multiply(self.weights_for(alpha.size), alpha)

    def __repr__(self) -> str:
        if self.weights is None:
            return f"{self.name}({self.c:g})"
        shown = [str(weight) for weight in self.weights[:SHOWN].tolist()]
        more = ", ..." * (self.weights.size > SHOWN)
        return f"{self.name}({self.c:g}, weights=[{', '.join(shown)}{more}])"


class Ridge(_Weighted):
    """s = c sum_j (w_j alpha_j)^2."""

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return cp.sum_squares(np.sqrt(self.c) * self._weighted(alpha))

    def value(self, alpha: Array) -> float:
        return float(alpha @ self.gradient(alpha)) / 2

    def gradient(self, alpha: Array) -> Array:
        return 2 * self.c * self.weights_for(alpha.size) ** 2 * alpha

    def hessian(self, alpha: Array) -> Array:
        return np.diag(2 * self.c * self.weights_for(alpha.size) ** 2)

    def proximal(self, alpha: Array, model: Quadratic) -> Array:
        roots = np.sqrt(2 * self.c) * self.weights_for(alpha.size)
        return alpha + _with_ridge(alpha, model, roots).newton_step

    def elastic(self, size: int) -> tuple[Array, Array]:
        return np.zeros(size), 2 * self.c * self.weights_for(size) ** 2

    @property
    def is_quadratic(self) -> bool:
        return True


class Norm(_Weighted):
    """s = c sqrt(sum_j (w_j alpha_j)^2), Efron (4.2). It has a kink where that sum is 0."""

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return self.c * cp.norm(self._weighted(alpha), 2)

    def value(self, alpha: Array) -> float:
        weighted = alpha if self.weights is None else self.weights_for(alpha.size) * alpha
        return self.c * sqrt(weighted @ weighted)

    def gradient(self, alpha: Array) -> Array:
        """At the kink, the subgradient 0."""
        squares = 1.0 if self.weights is None else self.weights_for(alpha.size) ** 2
        return squares * self.c**2 / (self.value(alpha) or 1.0) * alpha

    def hessian(self, alpha: Array) -> Array:
        """At the kink, that of the face on which the penalized parameters stay 0."""
        value, gradient = self.value(alpha), self.gradient(alpha)
        squares = np.diag((self.c * self.weights_for(alpha.size)) ** 2)
        return (squares - gradient[:, None] * gradient) / (value or np.inf)

    def proximal(self, alpha: Array, model: Quadratic) -> Array:
        """Off the kink this is a ridge step, whose strength solves strength * |w alpha| = 1."""
        weights = self.c * self.weights_for(alpha.size)
        kink = np.where(free := weights == 0, alpha, 0.0)
        if free.any():
            root = triangular_factor(model.root[:, free])
            kink[free] += Quadratic(_slope(alpha, model, kink)[free], root).newton_step
        pull = _slope(alpha, model, kink)[~free] / weights[~free]
        if np.linalg.norm(pull) <= 1:
            return kink
        strength = 1 / (self.value(alpha) or 1.0)
        for _ in range(200):
            ridged = _with_ridge(alpha, model, np.sqrt(strength) * weights)
            target = alpha + ridged.newton_step
            length = np.linalg.norm(weights * target)
            # 1 / length is concave in the strength, so Newton's method is safe from above.
            miss = 1 / length - strength
            slope = np.square((weights**2 * target) @ ridged.basis).sum() / length**3 - 1
            if abs(miss) <= 1e-14 * strength or not length:
                break
            change = -miss / slope if slope < 0 else np.inf
            strength = np.clip(strength + change, strength / 1e3, strength * 1e3)
        return target


class Lasso(_Weighted):
    """s = c sum_j w_j |alpha_j|."""

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return self.c * cp.norm1(self._weighted(alpha))

    def value(self, alpha: Array) -> float:
        return float(alpha @ self.gradient(alpha))

    def gradient(self, alpha: Array) -> Array:
        """At a zero, the subgradient 0."""
        return self.c * self.weights_for(alpha.size) * np.sign(alpha)

    def hessian(self, alpha: Array) -> Array:
        return np.zeros((alpha.size, alpha.size))

    def elastic(self, size: int) -> tuple[Array, Array]:
        return self.c * self.weights_for(size), np.zeros(size)

    def proximal(self, alpha: Array, model: Quadratic) -> Array:
        curvature = Curvature(model.root.T, np.ones(alpha.size))
        return settle(curvature, model.gradient, Elastic(*self.elastic(alpha.size)), alpha)[0]


def _with_ridge(alpha: Array, model: Quadratic, roots: Array) -> Quadratic:
    """`model` plus |roots * alpha|^2 / 2."""
    return Quadratic(model.gradient + roots**2 * alpha, with_diagonal(model.root, roots))


def _slope(alpha: Array, model: Quadratic, point: Array) -> Array:
    """The gradient at `point` of `model`, a quadratic about `alpha`."""
    return model.gradient + (model.root @ (point - alpha)) @ model.root
