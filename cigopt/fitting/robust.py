"""Sandwich covariances, which hold whatever the variance of the responses (White 1980)."""

import numpy as np

from cigopt.errors import InputError
from cigopt.models.parts import Cases
from cigopt.util.validation import Array

# A case whose leverage is this near 1 fits itself, so its residual says nothing of its variance.
FULL_LEVERAGE = 1 - 1e-8


def leverages(cases: Cases, basis: Array) -> Array:
    """Each case's share in its own fitted value, where the information is 1 along `basis`."""
    if cases.roots is None:
        return np.full(cases.frequencies.size, 1 / cases.frequencies.sum())
    return np.square(cases.roots @ basis).sum(axis=1)


def sandwich(cases: Cases, basis: Array) -> Array:
    """HC3 (MacKinnon and White 1985): each score is that of a fit that leaves its case out.

    A parameter that depends on a case of leverage 1 has no such estimate, and gets NaN.
    """
    leverage = leverages(cases, basis)
    alone = leverage > FULL_LEVERAGE
    if alone.all():
        raise InputError("robust errors need residuals, and every case is fitted exactly")
    scales = np.sqrt(cases.frequencies) / np.where(alone, np.inf, 1 - leverage)
    moves = (cases.scores @ basis) * scales[:, None]
    covariance = basis @ (moves.T @ moves) @ basis.T
    if alone.any():
        pulls = np.abs(cases.roots[alone] @ basis @ basis.T).max(axis=0)
        unknown = pulls > 1e-6 * np.linalg.norm(basis, axis=1)
        covariance[unknown] = covariance[:, unknown] = np.nan
    return covariance
