"""Normal responses."""

from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.models.families.exponential import ExponentialFamily
from cigopt.models.links import Derivatives, Identity, Link
from cigopt.util import validation as check
from cigopt.util.validation import Array


class Normal(ExponentialFamily):
    """y ~ N(mean, sd^2). With `sd=None` it is estimated on n - p degrees of freedom."""

    argument = "sd"
    links = ("identity", "log", "sqrt")
    bounds = (-np.inf, np.inf)
    sd: Any

    def __init__(self, sd: ArrayLike | None = None) -> None:
        self._take(sd)

    def check_argument(self, value: Any) -> Any:
        if value is None:
            return None
        return check.positive("sd", check.numbers("sd", value, infinite=True))

    def is_concave(self, link: Link) -> bool:
        return isinstance(link, Identity)

    def informative(self) -> Any:
        return True if self.sd is None else self.sd < np.inf

    def with_dispersion(self, dispersion: float) -> Self:
        return self._replace(sd=np.asarray(np.sqrt(dispersion)))

    def with_precision(self, precision: Array) -> tuple[Self, Any]:
        return self._replace(sd=self.sd / np.sqrt(precision)), 1.0

    def working_dispersion(self, y: Array) -> float:
        return float(y.var() or np.square(y).mean()) or 1.0

    def guess(self, y: Array) -> Array:
        return y

    def saturated(self, y: Array) -> Array:
        return np.broadcast_to(-np.log(self.sd * np.sqrt(2 * np.pi)), y.shape)

    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        return ((link.mean(eta) - y) / self.sd) ** 2 / 2

    def loss_derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        miss, (first, second) = link.mean(eta) - y, link.mean_derivatives(eta)
        return miss * first / self.sd**2, (first**2 + miss * second) / self.sd**2

    def loss_expression(
        self, y: Array, weights: Array, link: Link, eta: cp.Expression
    ) -> cp.Expression:
        return cp.sum_squares(cp.multiply(np.sqrt(weights / 2) / self.sd, eta - y))

    def variance(self, link: Link, eta: Array) -> Array:
        return np.broadcast_to(self.sd**2, eta.shape)

    def natural(self, link: Link, eta: Array) -> Array:
        return link.mean(eta) / self.sd**2

    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        first, second = link.mean_derivatives(eta)
        return first / self.sd**2, second / self.sd**2

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        return rng.normal(mean, self.sd)
