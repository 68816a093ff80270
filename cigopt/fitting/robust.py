"""Sandwich covariances, which hold whatever the variance of the responses (White 1980)."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.errors import InputError
from cigopt.models.parts import Cases
from cigopt.util.validation import Array

ROBUST = ("robust", "HC0", "HC1", "HC3")
# A case whose leverage is this near 1 fits itself, so its residual says nothing of its variance.
FULL_LEVERAGE = 1 - 1e-8
FITTED_EXACTLY = "robust errors need residuals, and every case is fitted exactly"


def leverages(cases: Cases, basis: Array) -> Array:
    """Each case's share in its own fitted value, where the information is 1 along `basis`."""
    if cases.roots is None:
        return np.full(cases.frequencies.size, 1 / cases.frequencies.sum())
    return np.concatenate([np.square(part).sum(axis=1) for part in _images(cases.roots, basis)])


def sandwich(cases: Cases, basis: Array, kind: str = "HC3", clusters: Array | None = None) -> Array:
    """The covariance of one of the `ROBUST` kinds (MacKinnon and White 1985).

    With `clusters`, a code for each case, scores are summed within each of the G clusters and the
    result is multiplied by G / (G - 1), as in R's vcovCL. "robust" is then HC1, and otherwise HC3.
    """
    frequencies, total = cases.frequencies, cases.frequencies.sum()
    if clusters is None and kind in ("robust", "HC3"):
        return _leaving_out(cases, basis)
    if kind == "HC3":
        raise InputError("kind must be 'robust', 'HC0' or 'HC1' with a cluster; got 'HC3'")
    if total <= basis.shape[1]:
        raise InputError(FITTED_EXACTLY)
    correction = (
        1.0 if kind == "HC0" else (total - (clusters is not None)) / (total - basis.shape[1])
    )
    if clusters is None:
        return correction * _spread(design.scale_rows(cases.scores, np.sqrt(frequencies)), basis)
    members = sparse.csr_array((frequencies, (clusters, np.arange(clusters.size))))
    count = members.shape[0]
    return correction * count / (count - 1) * _spread(members @ cases.scores, basis)


def _leaving_out(cases: Cases, basis: Array) -> Array:
    """HC3: each score is that of a fit that leaves its case out.

    A parameter that depends on a case of leverage 1 has no such estimate, and gets NaN.
    """
    leverage = leverages(cases, basis)
    alone = leverage > FULL_LEVERAGE
    if alone.all():
        raise InputError(FITTED_EXACTLY)
    scales = np.sqrt(cases.frequencies) / np.where(alone, np.inf, 1 - leverage)
    covariance = _spread(design.scale_rows(cases.scores, scales), basis)
    if alone.any():
        pulls = np.abs(cases.roots[alone] @ basis @ basis.T).max(axis=0)
        unknown = pulls > 1e-6 * np.linalg.norm(basis, axis=1)
        covariance[unknown] = covariance[:, unknown] = np.nan
    return covariance


def _spread(scores: Design, basis: Array) -> Array:
    if sparse.issparse(scores):
        return basis @ (basis.T @ design.dense(scores.T @ scores) @ basis) @ basis.T
    return basis @ sum(part.T @ part for part in _images(scores, basis)) @ basis.T


def _images(rows: Design, basis: Array) -> Iterator[Array]:
    """rows @ basis in blocks, since it is dense even if `rows` is not."""
    step = 1 + design.BLOCK // max(basis.shape[1], 1)
    return (rows[start : start + step] @ basis for start in range(0, rows.shape[0], step))
