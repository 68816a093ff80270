"""The adjustment of p-values for the number of directions tried."""

import numpy as np

from cigopt.util.validation import Array


def holm(pvalues: Array) -> Array:
    """Holm's (1979) adjustment along the last axis. NaN marks a test that was not made."""
    order = np.argsort(pvalues, axis=-1)
    left = np.isfinite(pvalues).sum(axis=-1, keepdims=True) - np.arange(pvalues.shape[-1])
    adjusted = np.maximum.accumulate(left * np.take_along_axis(pvalues, order, -1), axis=-1)
    return np.take_along_axis(np.minimum(adjusted, 1), np.argsort(order, axis=-1), -1)
