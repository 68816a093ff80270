"""The p-value of a score along one direction, and its adjustment for the number tried."""

import numpy as np
from scipy import special

from cigopt.util.validation import Array


def holm(pvalues: Array) -> Array:
    """Holm's (1979) adjustment along the last axis. NaN marks a test that was not made."""
    order = np.argsort(pvalues, axis=-1)
    left = np.isfinite(pvalues).sum(axis=-1, keepdims=True) - np.arange(pvalues.shape[-1])
    adjusted = np.maximum.accumulate(left * np.take_along_axis(pvalues, order, -1), axis=-1)
    return np.take_along_axis(np.minimum(adjusted, 1), np.argsort(order, axis=-1), -1)


def two_sided(total: Array, variance: Array | float, third: Array | float) -> Array:
    """The p-value of a sum with mean 0 and these moments.

    The tail is a gamma's with three moments matched, or the normal's if that is heavier: a gamma
    has an end, which the sum need not have.
    """
    sd = np.sqrt(np.where(np.greater(variance, 0), variance, np.nan))
    size, skewness = np.abs(total) / sd, np.maximum(np.sign(total) * third / sd**3, 1e-4)
    shape = 4 / skewness**2
    tail = np.maximum(special.gammaincc(shape, shape + size * np.sqrt(shape)), special.ndtr(-size))
    return np.minimum(2 * tail, 1.0)
