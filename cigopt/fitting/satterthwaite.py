"""Leave-one-out sandwich variances, with Bell and McCaffrey's (2002) degrees of freedom."""

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.errors import InputError
from cigopt.models.parts import Cases
from cigopt.util.validation import Array

# What is left of a direction's information without one case or cluster is nothing below this.
NOTHING = 1e-8


class Jackknife:
    """The scores and leverages of `cases`, in coordinates in which the information is 1.

    Args:
        basis: Columns along which the information is 1.
        clusters: A code for each case, or None if each stands alone.
    """

    def __init__(self, cases: Cases, basis: Array, clusters: Array | None) -> None:
        self.scores, self.frequencies = design.dense(cases.scores @ basis), cases.frequencies
        self.roots = None if cases.roots is None else design.dense(cases.roots @ basis)
        self.clusters = None if clusters is None else np.unique(clusters, return_inverse=True)[1]
        if self.clusters is not None and not self.clusters.any():
            raise InputError("cluster must have at least two groups")

    def covariance(self, rows: Array) -> tuple[Array, float]:
        """That of these combinations of the coordinates, and its degrees of freedom.

        It is infinite for what rests on one case or cluster, whose variance the data cannot show.
        """
        # Several rows share the mean degrees of freedom of an orthonormal set (Tipton 2015).
        axes, factor = np.linalg.qr(rows.T)
        moves, df, unknown = self._alone(axes) if self.clusters is None else self._clustered(axes)
        if unknown:
            return np.full((len(rows), len(rows)), np.inf), 1.0
        moves = moves @ factor
        return moves.T @ moves, float(1 / np.mean(1 / df))

    def _alone(self, axes: Array) -> tuple[Array, Array, bool]:
        count, roots, total = self.frequencies, self.roots, self.frequencies.sum()
        if roots is None:
            left = max(total - len(axes), 1.0)
            return (
                np.sqrt(count)[:, None] * self.scores @ axes * total / left,
                np.array(left),
                False,
            )
        kept, along = 1 - np.square(roots).sum(axis=1), roots @ axes
        alone = kept < NOTHING
        inflation = 1 / np.where(alone, np.inf, kept)
        df = []
        for weights in np.square(along.T * inflation):
            cross = design.gram(roots, count * weights)
            spread = count @ (weights**2 * (2 * kept - 1)) + np.square(cross).sum()
            df.append((count @ (weights * kept)) ** 2 / (spread or 1.0))
        moves = (np.sqrt(count) * inflation)[:, None] * (self.scores @ axes)
        return moves, np.maximum(df, 1.0), bool((np.abs(along[alone]) > 1e-6).any())

    def _clustered(self, axes: Array) -> tuple[Array, Array, bool]:
        assert self.clusters is not None
        cases = np.arange(self.clusters.size)
        members = sparse.csr_array((self.frequencies, (self.clusters, cases)))
        totals, count = members @ self.scores, members.shape[0]
        if self.roots is None:
            return totals @ axes * count / (count - 1), np.array(count - 1.0), False
        solved, unknown = np.empty((2, count, *axes.shape)), False
        for g, own in enumerate(np.split(members.indices, members.indptr[1:-1])):
            rows = self.roots[own] * np.sqrt(self.frequencies[own])[:, None]
            _, values, vectors = np.linalg.svd(rows, full_matrices=False)
            along, kept = vectors @ axes, 1 - values**2
            # A direction that this cluster alone informs, such as its own intercept, is left out.
            gain = np.where(kept < NOTHING, -1.0, values**2 / np.maximum(kept, NOTHING))
            solved[0, g] = axes + vectors.T @ (gain[:, None] * along)
            solved[1, g] = rows.T @ (rows @ solved[0, g])
            unknown |= bool((np.abs(along[kept < NOTHING]) > 1 - 1e-6).any())
        weights, pulled = solved
        own, lengths = (weights * pulled).sum(axis=1), np.square(pulled).sum(axis=1)
        cross = np.square(np.einsum("gjk,glk->jlk", pulled, pulled)).sum(axis=(0, 1))
        spread = (own**2 - 2 * own * lengths).sum(axis=0) + cross
        df = (own - lengths).sum(axis=0) ** 2 / np.where(spread > 0, spread, 1.0)
        return np.einsum("gj,gjk->gk", totals, weights), np.maximum(df, 1.0), unknown
