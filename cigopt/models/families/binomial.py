"""Binomial responses."""

import reprlib
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.batch import Streams
from cigopt.errors import InputError
from cigopt.models.families.exponential import ExponentialFamily, Slopes
from cigopt.models.families.levels import declared_levels, is_categorical, read_levels
from cigopt.models.families.terms import divergence, log_poisson_at_mean, times, weighted_logs
from cigopt.models.links import Derivatives, Link
from cigopt.util import validation as check
from cigopt.util.validation import Array


class Binomial(ExponentialFamily):
    """y successes out of `trials`, each with probability `mean`."""

    argument = "trials"
    links = ("logit", "probit", "cloglog", "log", "identity", "sqrt")
    bounds = (0.0, 1.0)
    ratios: ClassVar = {"logit": "odds ratio", "cloglog": "hazard ratio", "log": "risk ratio"}
    is_discrete = True
    trials: Any

    def __init__(self, trials: ArrayLike = 1) -> None:
        self._take(trials)

    def check_argument(self, value: Any) -> Array:
        trials = super().check_argument(value)
        check.require("trials", trials, trials % 1 == 0, "be whole numbers")
        return trials

    def read(self, name: str, values: Any) -> tuple[Self, Array]:
        """Text or categories have two levels, of which the second is a success."""
        if not is_categorical(values):
            return super().read(name, values)
        declared = declared_levels(values)
        levels, y, _ = read_levels(name, values, declared if len(declared) == 2 else self.levels)
        if set(levels) <= {0, 1}:
            return self, np.array(levels, dtype=float)[y.astype(int)]
        if len(levels) != 2 or (self.trials > 1).any():
            raise InputError(
                f"{name} must hold numbers of successes, or two categories of one trial each; got "
                f"the categories {reprlib.repr(levels)}"
            )
        return self._replace(levels=levels), y

    def is_concave(self, link: Link) -> bool:
        return link.log_concave

    def at_bounds(self, y: Array) -> tuple[Array, Array]:
        return y == 0, y == self.trials

    def expectation(self, mean: Array) -> Array:
        return self.trials * mean

    def reported(self, mean: Array) -> Array:
        return mean

    def check_response(self, name: str, y: Array) -> None:
        check.non_negative(name, y)
        check.require(name, y, y <= self.trials, "count successes, so not exceed trials")

    def check_counts(self, name: str, y: Array, weights: Array) -> None:
        """With one trial a fraction is a proportion. With more, it could be either."""
        if self._is_binary:
            return
        totals = weights * y
        counted = (np.abs(totals - np.rint(totals)) <= 1e-9 * totals) | (self.trials <= 1)
        rule = "hold counts of successes, not proportions (multiply those by trials)"
        check.require(name, y, counted | (y % 1 == 0), rule)

    def guess(self, y: Array) -> Array:
        return (y + 0.5) / (self.trials + 1)

    def saturated(self, y: Array) -> Array:
        mixed = (y > 0) & (y < self.trials)
        if not np.count_nonzero(mixed):
            return np.zeros(y.shape)
        trials, saturated = np.broadcast_to(self.trials, y.shape)[mixed], np.zeros(y.shape)
        saturated[mixed] = (
            log_poisson_at_mean(y[mixed])
            + log_poisson_at_mean(trials - y[mixed])
            - log_poisson_at_mean(trials)
        )
        return saturated

    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        if (signs := self._signs(y, link)) is not None:
            return -link.log_mean(signs * eta)
        log_trials = np.log(self.trials)
        successes = divergence(y, link.log_mean(eta) + log_trials)
        return successes + divergence(self.trials - y, link.log_rest(eta) + log_trials)

    def loss_derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        if (signs := self._signs(y, link)) is not None:
            return _binary_slopes(link, signs, eta, slice(None))
        pairs = zip(link.log_mean_derivatives(eta), link.log_rest_derivatives(eta), strict=True)
        first, second = (-times(y, hit) - times(self.trials - y, miss) for hit, miss in pairs)
        return first, second

    def slopes(self, y: Array, link: Link) -> Slopes:
        if (signs := self._signs(y, link)) is None:
            return super().slopes(y, link)
        return partial(_binary_slopes, link, signs)

    def loss_expression(
        self, y: Array, weights: Array, link: Link, eta: cp.Expression
    ) -> cp.Expression:
        sides = (y, link.log_mean_expression), (self.trials - y, link.log_rest_expression)
        hits, misses = (
            weighted_logs(weights * count, log, eta, self.trials / np.where(count > 0, count, 1))
            for count, log in sides
        )
        return -hits - misses

    def variance(self, link: Link, eta: Array) -> Array:
        return self.trials * np.exp(link.log_mean(eta) + link.log_rest(eta))

    def natural(self, link: Link, eta: Array) -> Array:
        return link.log_mean(eta) - link.log_rest(eta)

    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        hit, miss = link.log_mean_derivatives(eta), link.log_rest_derivatives(eta)
        return hit[0] - miss[0], hit[1] - miss[1]

    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        if self._is_binary:
            return _bernoulli(mean, rng.random(mean.shape))
        return np.asarray(rng.binomial(self.trials.astype(np.int64), mean), dtype=float)

    def draws(self, mean: Array, streams: Streams) -> Array:
        if self._is_binary:
            return _bernoulli(mean, np.array([rng.random(mean.size) for rng in streams]))
        return super().draws(mean, streams)

    @cached_property
    def _is_binary(self) -> bool:
        return not np.count_nonzero(self.trials != 1)

    def _signs(self, y: Array, link: Link) -> Array | None:
        """+1 for a success and -1 for a failure, if one pass through the link then serves both."""
        if not (link.is_symmetric and self._is_binary):
            return None
        signs = 2.0 * y - 1
        return None if np.count_nonzero(signs * signs != 1) else signs


def _binary_slopes(link: Link, signs: Array, eta: Array, rows: slice) -> Derivatives:
    first, second = link.log_mean_derivatives((signs := signs[rows]) * eta)
    return -signs * first, -second


def _bernoulli(mean: Array, uniform: Array) -> Array:
    """The outcomes that numpy's binomial gives from these uniforms, in a tenth of its time."""
    return 1.0 * ((uniform > np.maximum(mean, 1 - mean)) ^ (mean > 0.5))
