"""Sandwich covariances, which hold whatever the variance of the responses (White 1980)."""

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.data.levels import levels_of
from cigopt.errors import InputError
from cigopt.models.parts import Cases
from cigopt.util.linalg import expanded
from cigopt.util.validation import Array

ROBUST = ("robust", "HC0", "HC1", "HC3")
# A case whose leverage is this near 1 fits itself, so its residual says nothing of its variance.
FULL_LEVERAGE = 1 - 1e-8
FITTED_EXACTLY = "robust errors need residuals, and every case is fitted exactly"


def leverages(cases: Cases, axes: Design) -> Array:
    """Each case's share in its own fitted value, where the information is 1 along `axes`."""
    if cases.roots is None:
        return np.full(cases.frequencies.size, 1 / cases.frequencies.sum())
    return (
        np.concatenate([design.lengths(part, 1) for part in design.images(cases.roots, axes)]) ** 2
    )


class Sandwich:
    """The covariance of one of the `ROBUST` kinds (MacKinnon and White 1985).

    With `clusters`, a code for each case, scores are summed within each of the G clusters and the
    result is multiplied by G / (G - 1), as in R's vcovCL. "robust" is then HC1, and otherwise HC3.

    Attributes:
        scores: Rows whose cross-product is the filling.
        unknown: The parameters that depend on a case of leverage 1, which HC3 cannot leave out.
    """

    def __init__(self, cases: Cases, axes: Design, kind: str, clusters: Array | None) -> None:
        self.axes, self.unknown = axes, np.zeros(axes.shape[0], dtype=bool)
        frequencies, total = cases.frequencies, cases.frequencies.sum()
        if clusters is None and kind in ("robust", "HC3"):
            self._leave_out(cases)
            return
        if kind == "HC3":
            raise InputError("kind must be 'robust', 'HC0' or 'HC1' with a cluster; got 'HC3'")
        if (left := total - axes.shape[1]) <= 0:
            raise InputError(FITTED_EXACTLY)
        correction = 1.0 if kind == "HC0" else (total - (clusters is not None)) / left
        if clusters is None:
            self.scores = design.scale_rows(cases.scores, np.sqrt(correction * frequencies))
        else:
            weights = frequencies * np.sqrt(correction * (1 + 1 / clusters.max()))
            members = sparse.csr_array((weights, (clusters, np.arange(clusters.size))))
            self.scores = members @ cases.scores

    def _leave_out(self, cases: Cases) -> None:
        """HC3: each score is that of a fit that leaves its case out."""
        leverage = leverages(cases, self.axes)
        if (alone := leverage > FULL_LEVERAGE).all():
            raise InputError(FITTED_EXACTLY)
        scales = np.sqrt(cases.frequencies) / np.where(alone, np.inf, 1 - leverage)
        self.scores = design.scale_rows(cases.scores, scales)
        if alone.any():
            pulls = _variances(cases.roots[alone], self.axes)
            self.unknown = pulls > 1e-12 * design.lengths(self.axes, 1) ** 2

    def covariance(self) -> Array:
        """The whole matrix."""
        basis = expanded(self.axes)
        covariance = basis @ _filling(self.scores, basis) @ basis.T
        covariance[self.unknown] = covariance[:, self.unknown] = np.nan
        return covariance

    def variances(self) -> Array:
        """Its diagonal."""
        return np.where(self.unknown, np.nan, _variances(self.scores, self.axes).clip(0))


def _filling(scores: Design, basis: Array) -> Array:
    if sparse.issparse(scores):
        return basis.T @ design.dense(scores.T @ scores) @ basis
    return np.asarray(sum(part.T @ part for part in design.images(scores, basis)))


def _variances(scores: Design, axes: Design) -> Array:
    """The diagonal of the sandwich. A parameter has at most one of the axes that are levels."""
    if (levels := levels_of(axes)) is None:
        basis = expanded(axes)
        return np.vecdot(basis @ _filling(scores, basis), basis)
    own, shared = levels.members, design.dense(levels.others)
    by_level = scores @ own
    variances = own.power(2) @ design.lengths(by_level, 0) ** 2
    across, filling, done = np.zeros((own.shape[1], shared.shape[1])), 0.0, 0
    for part in design.images(scores, shared):
        across += by_level[done : (done := done + len(part))].T @ part
        filling = filling + part.T @ part
    return variances + np.vecdot(2 * (own @ across) + shared @ filling, shared)
