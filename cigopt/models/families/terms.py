"""Pieces of log densities, computed so that large counts and zeros keep their digits."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy import special

from cigopt.util.validation import Array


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


def log_poisson_at_mean(count: Array) -> Array:
    """count log(count) - count - log(count!), by Stirling's series where those terms cancel."""
    big = np.maximum(count, 1e3)
    series = -np.log(2 * np.pi * big) / 2 - (1 - 1 / (30 * big**2)) / (12 * big)
    exact = special.xlogy(count, count) - count - special.gammaln(count + 1)
    return np.where(count < 1e3, exact, series)
