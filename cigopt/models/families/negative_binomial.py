"""Over-dispersed counts.

The density is in the saddle-point form of Loader (2000), which keeps its digits for large counts,
and all the way to the Poisson limit.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cigopt.data.design import Design
from cigopt.errors import InputError
from cigopt.models.families.argument import WithArgument
from cigopt.models.families.terms import divergence, log_poisson_at_mean, stirling_remainder
from cigopt.models.links import LINKS
from cigopt.models.parts import Domain
from cigopt.util import validation as check
from cigopt.util.linalg import Polyhedron
from cigopt.util.validation import Array

# Stands in for an infinite size; its fourth power is finite.
POISSON = 1e60
# A size this many times the largest count gains nothing over infinity that rounding would not hide.
INDISTINCT = 1e7
SMALLEST_SIZE = 1e-12


class NegativeBinomial(WithArgument):
    """Counts with  log(mean) = eta  and variance  mean + mean^2 / size.

    With `size=None` it is the last parameter, "size". Its estimate is infinite, and the fit is the
    Poisson one, if the counts are not over-dispersed.
    """

    argument, ratio, mean_link = "size", "rate ratio", LINKS["log"]
    size: Any

    def __init__(self, size: ArrayLike | None = None) -> None:
        self._take(size)
        self.concave = size is not None
        self.parameters = ("log mean",) if self.concave else ("log mean", "size")

    def check_argument(self, value: Any) -> Any:
        return None if value is None else check.positive("size", check.numbers("size", value))

    def with_link(self, link: Any) -> Self:
        check.choice("link", link, ("log",))
        return self

    def check_response(self, name: str, y: Array) -> None:
        check.non_negative(name, y)

    def start(self, y: Array) -> list[Any]:
        return [np.log(y + 0.5)]

    def first_guess(self, X: Design, y: Array, weights: Array, offset: Array) -> Array:
        alpha = super().first_guess(X, y, weights, offset)
        if not self.is_estimated:
            return alpha
        if not y.any():
            raise InputError("size cannot be estimated, since every count is 0; use cg.Poisson()")
        mean = np.exp(X @ alpha + offset)
        excess = weights @ ((y - mean) ** 2 - mean) / (weights @ mean**2)
        return np.append(alpha, 1 / np.clip(excess, 0.01, 10))

    def domain(self, y: Array, size: int) -> Domain:
        positive = Polyhedron(-np.eye(1, size, size - 1), np.zeros(1))
        return Domain(barrier=positive if self.is_estimated else None)

    def log_density(self, y: Array, *eta: Array) -> Array:
        size, mean = self._size(eta), np.exp(eta[0])
        log_ratio, excess = _log_ratio(y, mean, size)
        return self.saturated(y, *eta) - divergence(y, eta[0] + log_ratio) - size * excess

    def derivatives(self, y: Array, *eta: Array) -> tuple[Any, Any]:
        size, mean = self._size(eta), np.exp(eta[0])
        total = mean + size
        miss = (y - mean) / total
        own = -(mean / total) * size * ((y + size) / total)
        if not self.is_estimated:
            return [size * miss], [[own]]
        across = miss * mean / total
        bend = _by_count(_count_bend, y, size) + miss**2 / (y + size)
        slope = _by_count(_count_score, y, size) - _log_ratio(y, mean, size)[1]
        return [size * miss, slope], [[own, across], [across, bend]]

    @property
    def expression(self) -> Any:  # type: ignore[override]
        return None if self.is_estimated else self._expression

    def recedes(self, y: Array) -> Array:
        return -1.0 * (y == 0)

    def is_coercive(self, y: Array) -> bool:
        return True

    @property
    def likeliest(self) -> Any:  # type: ignore[override]
        return self._likeliest_size if self.is_estimated else None

    def saturated(self, y: Array, *eta: Array) -> Array:
        return _by_count(_count_term, y, self._size(eta))

    def fitted(self, *eta: Array) -> Array:
        return np.exp(eta[0])

    def variance(self, *eta: Array) -> Array:
        mean = np.exp(eta[0])
        return mean + mean**2 / self._size(eta)

    def sample(self, rng: np.random.Generator, *eta: Array) -> Array:
        size = self._size(eta)
        return rng.poisson(rng.gamma(size, np.exp(eta[0]) / size)).astype(float)

    def _size(self, eta: tuple[Any, ...]) -> Any:
        """One number if it is common to the rows, so that its gamma functions are taken once."""
        size = np.asarray(eta[1] if self.is_estimated else self.size)
        size = size.flat[0] if size.size and (size == size.flat[0]).all() else size
        return np.where(size > 0, np.minimum(size, POISSON), np.nan)

    def _expression(self, y: Array, eta: Any) -> Any:
        size, log_odds = self.size, eta - np.log(self.size)
        ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
        return ways + cp.multiply(y, log_odds) - cp.multiply(y + size, cp.logistic(log_odds))

    def _likeliest_size(self, y: Array, weights: Array, eta: Array) -> float:
        """The likelihood may have several maxima in the size, so every decade is looked at."""
        from scipy import optimize

        mean = np.exp(eta)
        if not mean.max() < POISSON:
            return 1.0

        counts, where = np.unique(y, return_inverse=True)
        tally = np.bincount(where, weights)

        @cache
        def score(log_size: float) -> float:
            size = np.exp(log_size)
            slope = tally @ _count_score(counts, size) - weights @ _log_ratio(y, mean, size)[1]
            return float(slope * size * (1 + size))

        top = np.log(INDISTINCT * max(y.max(), 1.0))
        grid = np.concatenate([[np.log(SMALLEST_SIZE)], np.arange(-5, top - 11, 2.3), [top]])
        points = [(at, score(at)) for at in grid]
        peaks = [
            float(np.exp(optimize.brentq(score, low, high, xtol=1e-13)))
            for (low, before), (high, after) in pairwise(points)
            if before > 0 >= after
        ]
        peaks = [np.inf, *peaks] if points[-1][1] > 0 else peaks or [SMALLEST_SIZE]
        if len(peaks) == 1:
            return peaks[0]
        return max(peaks, key=lambda size: weights @ self.log_density(y, eta, np.array(size)))


def _log_ratio(y: Array, mean: Array, size: Any) -> tuple[Array, Array]:
    """log(1 + u)  and  u - log(1 + u),  where  1 + u = (y + size) / (mean + size)."""
    u = (y - mean) / (mean + size)
    log_ratio = np.log1p(np.maximum(u, -0.5))
    if (low := np.flatnonzero(u < -0.5)).size:
        log_ratio[low] = np.log(((y + size) / (mean + size))[low])
    excess = u - log_ratio
    if (small := np.flatnonzero(np.abs(u) < 2e-3)).size:
        u = u[small]
        excess[small] = u * u * (1 / 2 - u * (1 / 3 - u * (1 / 4 - u * (1 / 5 - u / 6))))
    return log_ratio, excess


def _by_count(term: Callable[[Array, Any], Array], y: Array, size: Any) -> Array:
    """term(y, size). Counts repeat, so under one size they are looked up in a table."""
    if np.ndim(size) or not y.size or (top := y.max()) > y.size / 2:
        return term(y, size)
    whole = y.astype(np.intp)
    return term(y, size) if (whole != y).any() else term(np.arange(top + 1), size)[whole]


def _count_term(y: Array, size: Any) -> Array:
    """The log density where the mean is the count."""
    remainders = stirling_remainder(y + size) - stirling_remainder(size)
    return log_poisson_at_mean(y) + remainders - np.log1p(y / size) / 2


def _count_score(y: Array, size: Any) -> Array:
    """Its derivative in the size."""
    remainders = stirling_remainder(y + size, 1) - stirling_remainder(size, 1)
    return remainders + y / (2 * size * (y + size))


def _count_bend(y: Array, size: Any) -> Array:
    """Its second derivative."""
    remainders = stirling_remainder(y + size, 2) - stirling_remainder(size, 2)
    return remainders - y * (y + 2 * size) / (2 * (size * (y + size)) ** 2)
