"""Leave-one-out sandwich variances, with Bell and McCaffrey's (2002) degrees of freedom."""

from functools import cached_property

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.data.levels import levels_of
from cigopt.models.parts import Cases
from cigopt.util.validation import Array

# What is left of a direction's information without one case or cluster is nothing below this.
NOTHING = 1e-8
# A target rests on such a direction if this share of it lies that way.
RESTS = 1e-6


class Jackknife:
    """The scores and leverages of `cases`, in coordinates in which the information is 1.

    Args:
        axes: Columns along which the information is 1.
        clusters: A code 0, 1, ... for each case, or None if each stands alone.
    """

    def __init__(self, cases: Cases, axes: Design, clusters: Array | None) -> None:
        self.cases, self.axes, self.frequencies = cases, axes, cases.frequencies
        self.roots = None if cases.roots is None else cases.roots @ axes
        self.clusters = clusters

    def covariance(self, rows: Array) -> tuple[Array, float]:
        """That of these combinations of the coordinates, and its degrees of freedom.

        It is infinite for what rests on one case or cluster, whose variance the data cannot show.
        """
        # Several rows share the mean degrees of freedom of an orthonormal set (Tipton 2015).
        units, factor = np.linalg.qr(rows.T)
        along = self._alone if self.clusters is None else self._clustered
        moves, df = zip(*map(along, units.T), strict=True)
        if np.isnan(df).any():
            return np.full((len(rows), len(rows)), np.inf), 1.0
        spread = np.transpose(moves) @ factor
        return spread.T @ spread, float(1 / np.mean(1 / np.maximum(df, 1.0)))

    def _alone(self, unit: Array) -> tuple[Array, float]:
        """How far leaving out each case moves one coordinate; and the df, or NaN for no variance."""
        count, roots, total = self.frequencies, self.roots, self.frequencies.sum()
        moves = np.sqrt(count) * (self.cases.scores @ (self.axes @ unit))
        if roots is None:
            return moves * total / (left := max(total - unit.size, 1.0)), left
        kept, along = self._kept, roots @ unit
        if (np.abs(along[kept < NOTHING]) > RESTS).any():
            return moves, np.nan
        inflation = _gain(kept)
        weights = np.square(along * inflation)
        cross = _squared_norm(roots.T @ design.scale_rows(roots, count * weights))
        spread = count @ (weights**2 * (2 * kept - 1)) + cross
        return moves * inflation, (count @ (weights * kept)) ** 2 / (spread or 1.0)

    def _clustered(self, unit: Array) -> tuple[Array, float]:
        """The same for each cluster."""
        if self.roots is None:
            moves = self._totals @ unit
            return moves * moves.size / (moves.size - 1), moves.size - 1.0
        parts = self._parts
        of_cells, of_border, is_unknown = parts.solve(unit)
        moves = (self._totals[:, parts.border] * of_border).sum(axis=1)
        moves += (self._totals[:, parts.block] * parts.by_level(of_cells)).sum(axis=1)
        images = parts.cells @ of_cells + np.vecdot(parts.shared, of_border[parts.clusters])
        levels = parts.by_level(images @ parts.cells)
        border = parts.members @ design.scale_rows(parts.shared, images)
        own = parts.members @ images**2
        lengths = design.lengths(levels, 1) ** 2 + design.lengths(border, 1) ** 2
        narrow = levels if levels.shape[1] < levels.shape[0] else levels.T
        products = narrow.T @ narrow, np.sqrt(2) * (levels.T @ border), border.T @ border
        spread = own @ (own - 2 * lengths) + sum(map(_squared_norm, products))
        return moves, np.nan if is_unknown else (own - lengths).sum() ** 2 / (
            spread if spread > 0 else 1.0
        )

    @cached_property
    def _kept(self) -> Array:
        return 1 - design.lengths(self.roots, 1) ** 2

    @cached_property
    def _totals(self) -> Design:
        assert self.clusters is not None
        return (
            _members(self.clusters)
            @ design.scale_rows(self.cases.scores, self.frequencies)
            @ self.axes
        )

    @cached_property
    def _parts(self) -> "_Clusters":
        assert self.clusters is not None
        return _Clusters(design.scale_rows(self.roots, np.sqrt(self.frequencies)), self.clusters)


class _Clusters:
    """The information that is left without each cluster: 1 less the cross-product of its `roots`.

    Any large factor is eliminated first. A *cell* is the rows that a cluster has in one level.

    Attributes:
        cells: The factor's columns of `roots`, with a column for each cell.
        shared: The other columns, at the positions `border`.
    """

    def __init__(self, roots: Design, clusters: Array) -> None:
        self.clusters, self.members = clusters, _members(clusters)
        if (levels := levels_of(roots)) is None:
            self.block, self.border = np.arange(0), np.arange(roots.shape[1])
            own, self.shared = sparse.coo_array((clusters.size, 0)), design.dense(roots)
        else:
            self.block, self.border = levels.block, levels.border
            own, self.shared = levels.members.tocoo(), design.dense(levels.others)
        pairs, cell = np.unique(clusters[own.row] * roots.shape[1] + own.col, return_inverse=True)
        self._cluster, self._level = np.divmod(pairs, roots.shape[1])
        self.cells = sparse.csr_array((own.data, (own.row, cell)), (clusters.size, pairs.size))
        kept = 1 - np.bincount(cell, own.data**2, pairs.size)
        self._gain, self._across = _gain(kept), self.cells.T @ self.shared
        rows = np.vstack([self.shared, design.scale_rows(self._across, np.sqrt(self._gain))])
        owners = _members(np.append(clusters, self._cluster))
        sizes, self._spectra = np.diff(owners.indptr), []
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            stack = rows[owners.indices[owners.indptr[alike, None] + np.arange(size)]]
            _, values, vectors = np.linalg.svd(stack, full_matrices=False)
            self._spectra.append((alike, _gain(1 - values**2), vectors))

    def solve(self, unit: Array) -> tuple[Array, Array, bool]:
        """Each inverse times `unit`, by cell and by cluster; and whether it rests on one cluster."""
        own = unit[self.block[self._level]]
        border = unit[self.border] + self.by_cluster @ design.scale_rows(
            self._across, own * self._gain
        )
        is_unknown = (np.abs(own[self._gain == 0]) > RESTS).any()
        for alike, gain, vectors in self._spectra:
            along = np.vecdot(vectors, border[alike, None])
            border[alike] += np.einsum("gj,gjk->gk", (gain - 1) * along, vectors)
            is_unknown |= (np.abs(along[gain == 0]) > RESTS).any()
        return (
            self._gain * (own + np.vecdot(self._across, border[self._cluster])),
            border,
            is_unknown,
        )

    @cached_property
    def by_cluster(self) -> Design:
        """Sums cells within clusters."""
        return _members(self._cluster, self.members.shape[0])

    def by_level(self, values: Array) -> Design:
        """A value for each cell, in a row for each cluster and a column for each level."""
        shape = self.members.shape[0], self.block.size
        return sparse.csr_array((values, (self._cluster, self._level)), shape)


def _gain(kept: Array) -> Array:
    """A direction that one cluster alone informs, such as its own intercept, is left out."""
    return 1 / np.where(kept < NOTHING, np.inf, kept)


def _members(codes: Array, count: int | None = None) -> Design:
    shape = count or codes.max() + 1, codes.size
    return sparse.csr_array((np.ones(codes.size), (codes, np.arange(codes.size))), shape)


def _squared_norm(matrix: Design) -> float:
    return float((matrix * matrix).sum())
