"""Pieces of log densities, computed so that large counts and zeros keep their digits."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy import sparse, special

from cigopt.util.validation import Array

# Stirling's series in 1 / x^2, and those of its derivatives. They are exact to rounding from here.
SERIES_FROM = 20.0
_TERMS, _POWERS = 1 / np.array([12, -360, 1260, -1680, 1188]), np.arange(1, 10, 2)
STIRLING = _TERMS, -_TERMS * _POWERS, _TERMS * _POWERS * (_POWERS + 1)


def times(count: Array, term: Any) -> Array:
    """count * term, where a zero count cancels even an infinite term."""
    product = count * term
    return np.where(count > 0, product, 0.0) if np.isnan(product.sum()) else product


def divergence(count: Array, log_mean: Array) -> Array:
    """mean - count - count log(mean / count), without the cancellation of its large terms."""
    unit = count + (count == 0)
    log_ratio = log_mean - np.log(unit)
    return unit * np.expm1(log_ratio) - times(count, log_ratio) + (unit - count)


def weighted_logs(weights: Array, log: Any, eta: cp.Expression, scale: Array) -> Any:
    """Terms of weight zero are left out, since their logarithm may not exist."""
    rows = np.flatnonzero(weights)
    if rows.size == weights.size:
        return weights @ log(eta, scale)
    return weights[rows] @ log(eta[rows], scale[rows]) if rows.size else 0.0


def scattered(mask: Array, term: Callable[[Array], Any]) -> Any:
    """The cvxpy `term` of the rows in `mask`, and 0 in the others, where it may not exist."""
    rows = np.flatnonzero(mask)
    return sparse.eye_array(mask.size, format="csc")[:, rows] @ term(rows) if rows.size else 0.0


def log_poisson_at_mean(count: Array) -> Array:
    """count log(count) - count - log(count!)."""
    whole = np.fmin(count, len(_AT_MEAN) - 1).astype(np.intp)
    values = np.asarray(_AT_MEAN[whole])
    if np.count_nonzero(others := whole != count):
        values[others] = _log_poisson_at_mean(count[others])
    return values


def _log_poisson_at_mean(count: Array) -> Array:
    """By Stirling's series where the terms cancel."""
    big = np.maximum(count, 1e3)
    series = -np.log(2 * np.pi * big) / 2 - (1 - 1 / (30 * big**2)) / (12 * big)
    exact = special.xlogy(count, count) - count - special.gammaln(count + 1)
    return np.where(count < 1e3, exact, series)


_AT_MEAN = _log_poisson_at_mean(np.arange(1000.0))


def stirling_remainder(x: Any, order: int = 0) -> Array:
    """log Gamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2,  or its first or second derivative."""
    x = np.atleast_1d(x)
    small = x < SERIES_FROM
    if x.size <= 200 and small.all():
        return _exact_remainder(x, order)
    inverse = 1 / np.maximum(x, SERIES_FROM)
    result: Array = polyval(inverse * inverse, STIRLING[order]) * inverse ** (1 + order)
    if small.any():
        # Counts repeat, and the special functions are slow.
        z, where = np.unique(x[small], return_inverse=True)
        result[small] = _exact_remainder(z, order)[where]
    return result


def _exact_remainder(z: Array, order: int) -> Array:
    if order == 0:
        return special.gammaln(z) - (z - 0.5) * np.log(z) + z - np.log(2 * np.pi) / 2
    if order == 1:
        return special.digamma(z) - np.log(z) + 0.5 / z
    return special.zeta(2, z) - (1 + 0.5 / z) / z
