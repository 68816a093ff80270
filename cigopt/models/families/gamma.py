"""Gamma responses."""

from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.models.families.exponential import ExponentialFamily
from cigopt.models.families.terms import log_poisson_at_mean, stirling_remainder
from cigopt.models.links import LINKS, Derivatives, Inverse, Link, Log
from cigopt.util import validation as check
from cigopt.util.validation import Array


class Gamma(ExponentialFamily):
    """y ~ Gamma with variance mean^2 / shape. `shape=None` takes Pearson's estimate, as glm does."""

    argument = "shape"
    links = ("inverse", "log", "identity", "sqrt")
    shape: Any

    def __init__(self, shape: ArrayLike | None = None) -> None:
        self._take(shape)

    def check_argument(self, value: Any) -> Any:
        return None if value is None else check.positive("shape", check.numbers("shape", value))

    def is_concave(self, link: Link) -> bool:
        return isinstance(link, Inverse | Log)

    has_cone_form = is_concave

    def informative(self) -> Any:
        return True

    def with_dispersion(self, dispersion: float) -> Self:
        return self._replace(shape=np.asarray(1 / dispersion if dispersion else np.inf))

    def with_precision(self, precision: Array) -> tuple[Self, Any]:
        return self._replace(shape=self.shape * precision), 1.0

    def likeliest_dispersion(self, deviance: Any, frequencies: Array, precision: Array) -> Any:
        """The root of  sum w (log(a) - digamma(a)) = deviance / 2,  with  a = w / dispersion."""
        # The sum is convex in the dispersion, and this is beyond the root, so Newton's steps close in.
        dispersion = super().likeliest_dispersion(deviance, frequencies, precision)
        for _ in range(100):
            shape = precision / np.asarray(dispersion)[..., None]
            total = (0.5 / shape - stirling_remainder(shape, 1)) @ (frequencies * precision)
            information = self.precision_information(dispersion, frequencies, precision)
            share = dispersion * (total - deviance / 2) / information
            dispersion = dispersion * (1 - share)
            if not np.abs(share).max() > 1e-6:
                break
        return dispersion

    def precision_information(self, dispersion: Any, frequencies: Array, precision: Array) -> Any:
        shape = precision / np.asarray(dispersion)[..., None]
        return (0.5 / shape**2 + stirling_remainder(shape, 2)) @ (frequencies * precision**2)

    def check_response(self, name: str, y: Array) -> None:
        check.require(name, y, y > 0, "be positive for a gamma response")

    def guess(self, y: Array) -> Array:
        return (y + np.median(y)) / 2

    def saturated(self, y: Array) -> Array:
        return log_poisson_at_mean(self.shape) + np.log(self.shape / y)

    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        log_ratio = np.log(y) - link.log_mean(eta)
        return self.shape * (np.expm1(log_ratio) - log_ratio)

    def loss_derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        ratio, (first, second) = y / link.mean(eta), link.log_mean_derivatives(eta)
        return self.shape * (1 - ratio) * first, self.shape * (
            ratio * first**2 + (1 - ratio) * second
        )

    def loss_expression(
        self, y: Array, weights: Array, link: Link, eta: cp.Expression
    ) -> cp.Expression:
        # The loss is convex in the rate, 1 / mean, whose link this is.
        link, eta = (link, -eta) if link.name == "log" else (LINKS["identity"], eta)
        each = link.mean_expression(eta, y) - link.log_mean_expression(eta, y) - 1
        return (weights * self.shape) @ each

    def variance(self, link: Link, eta: Array) -> Array:
        return link.mean(eta) ** 2 / self.shape

    def natural(self, link: Link, eta: Array) -> Array:
        return -self.shape / link.mean(eta)

    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        rate, (first, second) = self.shape / link.mean(eta), link.log_mean_derivatives(eta)
        return rate * first, rate * (second - first**2)

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shape, mean / self.shape)
