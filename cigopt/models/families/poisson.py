"""Poisson responses."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cigopt.models.families.exponential import ExponentialFamily, Slopes
from cigopt.models.families.terms import divergence, log_poisson_at_mean, times, weighted_logs
from cigopt.models.links import LINKS, Derivatives, Link
from cigopt.util import validation as check
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array


class Poisson(ExponentialFamily):
    """y ~ Poisson(exposure * mean), conditioned on y > 0 if `truncated`."""

    argument = "exposure"
    links: tuple[str, ...] = ("log", "identity", "sqrt")
    ratios: ClassVar = {"log": "rate ratio"}
    is_discrete = True
    exposure: Any

    def __init__(self, exposure: ArrayLike = 1, truncated: bool = False) -> None:
        self._take(exposure)
        self.truncated = check.choice("truncated", truncated, (False, True))
        if truncated:
            self.links = ("log",)

    @property
    def arguments(self) -> Mapping[str, Any]:
        return {**super().arguments, "truncated": self.truncated}

    def is_concave(self, link: Link) -> bool:
        return link.log_concave and link.convex

    def has_cone_form(self, link: Link) -> bool:
        return not self.truncated and super().has_cone_form(link)

    def at_bounds(self, y: Array) -> tuple[Array, Array]:
        return y == int(self.truncated), np.zeros(y.shape, dtype=bool)

    def expectation(self, mean: Array) -> Array:
        count = self.exposure * mean
        return 1 / special.exprel(-count) if self.truncated else count

    def check_response(self, name: str, y: Array) -> None:
        check.non_negative(name, y)
        check.require(name, y, (y == 0) | (self.exposure > 0), "be 0 where the exposure is 0")
        if self.truncated:
            check.require(name, y, y >= 1, "be at least 1 for a truncated Poisson")

    def guess(self, y: Array) -> Array:
        return (y + 0.5) / self.exposure

    def saturated(self, y: Array) -> Array:
        return log_poisson_at_mean(y)

    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        log_count = link.log_mean(eta) + np.log(self.exposure)
        loss = divergence(y, log_count)
        if self.truncated:
            loss += log_count + np.log(special.exprel(-np.exp(log_count)))
        return loss

    def least_loss(self, y: Array) -> Array:
        """A truncated Poisson's loss is measured from that of an untruncated one."""
        if not self.truncated:
            return super().least_loss(y)
        count = np.maximum(y + special.lambertw(-y * np.exp(-y) * (1 - EPS)).real, EPS)
        return np.where(y == 1, -1.0, self.loss(y, LINKS["log"], np.log(count / self.exposure)))

    def loss_derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        if self.truncated:
            return self.expectation(link.mean(eta)) - y, self.variance(link, eta)
        if link is LINKS["log"]:
            return _log_slopes(y, self.exposure, eta, ...)
        (first, second), (log_first, log_second) = (
            link.mean_derivatives(eta),
            link.log_mean_derivatives(eta),
        )
        return (
            self.exposure * first - times(y, log_first),
            self.exposure * second - times(y, log_second),
        )

    def slopes(self, y: Array, link: Link) -> Slopes:
        if self.truncated or link is not LINKS["log"]:
            return super().slopes(y, link)
        return partial(_log_slopes, y, self.for_units(y.size).exposure)

    def loss_expression(
        self, y: Array, weights: Array, link: Link, eta: cp.Expression
    ) -> cp.Expression:
        unit = np.where(y > 0, y, 1.0)
        scale = self.exposure / unit
        means = (weights * unit) @ link.mean_expression(eta, scale) - weights @ y
        return means - weighted_logs(weights * y, link.log_mean_expression, eta, scale)

    def variance(self, link: Link, eta: Array) -> Array:
        mean = link.mean(eta)
        count, expected = self.exposure * mean, self.expectation(mean)
        return expected * np.maximum(count + (1 - expected), 0) if self.truncated else count

    def natural(self, link: Link, eta: Array) -> Array:
        return link.log_mean(eta)

    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        return link.log_mean_derivatives(eta)

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        count = self.exposure * mean
        if not self.truncated:
            return rng.poisson(count).astype(float)
        # Given that there is an event, draw the time of the first and then count the rest.
        first = -np.log1p(rng.random(count.shape) * np.expm1(-count))
        return 1.0 + rng.poisson(np.maximum(count - first, 0))


def _log_slopes(y: Array, exposure: Array, eta: Array, rows: Any) -> Derivatives:
    count = exposure[rows] * np.exp(eta)
    return count - y[rows], count
