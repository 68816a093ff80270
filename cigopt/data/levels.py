"""A sparse design's largest factor, found from its pattern, and eliminated from a Hessian.

Columns that share no row, as the levels of a factor do, have a diagonal block in X'WX. Its Schur
complement is the cross-product of the other columns about their weighted means within the levels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cigopt.util.linalg import (
    Quadratic,
    Structured,
    cholesky,
    dense,
    lengths,
    scale_columns,
    scale_rows,
)
from cigopt.util.tolerances import WEAK_PIVOT
from cigopt.util.validation import Array

# A block is worth eliminating if it has so many columns, and this share of them all.
FEWEST, LEAST_SHARE = 50, 0.25
# The other columns are held as an array if this share of their entries is filled.
FILLED = 0.25
# The rows in a block that stays in the processor's cache.
CACHED = 4096


@dataclass(frozen=True)
class Moments:
    """A weighted cross-product with the levels eliminated.

    Attributes:
        totals: The diagonal block.
        means: The coefficients of the other columns on the levels; 0 where the total is.
        within: The Schur complement.
        squares: The diagonal that it was subtracted from.
    """

    totals: Array
    means: Any
    within: Array
    squares: Array

    @cached_property
    def root(self) -> Array | None:
        """The Cholesky factor of `within`, unless the subtraction has cost half its digits."""
        root = cholesky(self.within, 0.0)
        is_sound = root is not None and (root.diagonal() ** 2 > WEAK_PIVOT**2 * self.squares).all()
        return root if is_sound else None


class Levels:
    """A matrix as `members`, its columns `block` that share no row, and `others`, the `border`."""

    def __init__(self, matrix: Any, in_block: Array) -> None:
        self.block, self.border = np.flatnonzero(in_block), np.flatnonzero(~in_block)
        self.members, others = matrix[:, self.block], matrix[:, self.border]
        is_filled = others.nnz >= FILLED * others.shape[0] * others.shape[1]
        self.others = others.toarray() if is_filled else others
        self._rows = np.flatnonzero(np.diff(self.members.indptr))
        self._transposed = self.others.T.copy() if is_filled else others.T.tocsr()

    def moments(self, weights: Array) -> Moments:
        """Those of  matrix' diag(weights) matrix."""
        members, weighted = self.members, self._weighted(weights)
        totals = np.bincount(members.indices, weighted.data * members.data, self.block.size)
        sums, products = weighted @ self.others, self._products(weights)
        means = scale_rows(sums, _reciprocal(totals))
        return Moments(totals, means, products - dense(sums.T @ means), products.diagonal())

    def _products(self, weights: Array) -> Array:
        """others' diag(weights) others."""
        columns = self._transposed
        if sparse.issparse(columns):
            return dense(scale_columns(columns, weights) @ self.others)
        parts = (slice(first, first + CACHED) for first in range(0, weights.size, CACHED))
        each = ((columns[:, at] * weights[at]) @ columns[:, at].T for at in parts)
        return sum(each, np.zeros((len(columns),) * 2))

    def _weighted(self, weights: Array) -> Any:
        """members' diag(weights)."""
        members = self.members
        entries = members.data * weights[self._rows]
        return sparse.csc_array((entries, members.indices, members.indptr), members.shape[::-1])

    @cached_property
    def unweighted(self) -> Moments:
        """`moments` with every weight 1."""
        return self.moments(np.ones(self.members.shape[0]))

    def centred(self, weights: Array, moments: Moments) -> Any:
        """The other columns less their fit on the levels. A second pass removes its rounding."""
        left = self.others - self.members @ moments.means
        sums = self._weighted(weights) @ left
        return left - self.members @ scale_rows(sums, _reciprocal(moments.totals))

    @property
    def codes(self) -> Array:
        """Each row's level. The rows that have none, as the reference level's, count as one more."""
        codes = np.full(self.members.shape[0], self.block.size)
        codes[self._rows] = self.members.indices
        return codes

    def pooled(self, values: Array) -> Array:
        """For each row, the mean of `values` over its level."""
        codes = self.codes
        return (np.bincount(codes, values) / np.maximum(np.bincount(codes), 1))[codes]

    def joined(self, of_block: Array, of_border: Array) -> Array:
        """A vector for all the columns, from its two parts."""
        whole = np.empty(self.block.size + self.border.size)
        whole[self.block], whole[self.border] = of_block, of_border
        return whole


def levels_of(matrix: Any) -> Levels | None:
    """The matrix split about its largest factor; None if it is dense, or has none worth the work."""
    if not sparse.issparse(matrix) or matrix.shape[1] < FEWEST:
        return None
    if "_levels" not in vars(matrix):  # Each Newton step asks again, and no design is ever edited.
        rows = matrix.tocsr()
        found = _longest_run(rows if rows.has_sorted_indices else rows.sorted_indices())
        if np.count_nonzero(~found) > FEWEST:
            found = max(found, _rarest(rows), key=np.count_nonzero)
        is_large = np.count_nonzero(found) >= max(FEWEST, LEAST_SHARE * found.size)
        vars(matrix)["_levels"] = Levels(rows, found) if is_large else None
    levels: Levels | None = vars(matrix)["_levels"]
    return levels


def _longest_run(rows: Any) -> Array:
    """The most neighbouring columns that share no row, which is how a factor is usually laid out."""
    columns, before = np.arange(rows.shape[1]), np.append(np.int32(-1), rows.indices)
    before[rows.indptr] = -1
    clash = np.full(columns.size, -1, dtype=before.dtype)
    np.maximum.at(clash, rows.indices, before[:-1])
    first = np.maximum.accumulate(clash) + 1
    last = (columns - first).argmax()
    return (columns >= first[last]) & (columns <= last)


def _rarest(rows: Any) -> Array:
    """The columns that are the rarest in every row that they have, in whatever order they stand."""
    counts, sizes = np.bincount(rows.indices, minlength=rows.shape[1]), np.diff(rows.indptr)
    ranks = np.argsort(np.argsort(counts, kind="stable"))[rows.indices]
    least = np.minimum.reduceat(ranks, rows.indptr[:-1][sizes > 0])
    beaten = rows.indices[ranks > np.repeat(least, sizes[sizes > 0])]
    return np.bincount(beaten, minlength=counts.size) == 0


class Arrow(Structured):
    """The model whose curvature is  totals (d_block + means d_border)^2 + |corner d_border|^2."""

    def __init__(
        self,
        gradient: Array,
        levels: Levels,
        totals: Array,
        means: Any,
        corner: Array,
        indefinite: Any = None,
    ) -> None:
        super().__init__(gradient, indefinite)
        self.levels, self.totals, self.means = levels, totals, means
        self.corner = Quadratic(gradient[levels.border], corner)

    def solve(self, vector: Array) -> Array:
        own = vector[self.levels.block]
        border = self.corner.solve(vector[self.levels.border] - own @ self.means)
        return self.levels.joined(own / self.totals - self.means @ border, border)

    def curvature(self, move: Array) -> float:
        border = move[self.levels.border]
        block = move[self.levels.block] + self.means @ border
        return float(self.totals @ block**2) + self.corner.curvature(border)

    @property
    def scale(self) -> Array:
        border = (
            lengths(scale_rows(self.means, np.sqrt(self.totals)), 0) ** 2 + self.corner.scale**-2
        )
        return self.levels.joined(self.totals, border) ** -0.5

    @property
    def errors(self) -> Array:
        block = 1 / self.totals + lengths(self.means @ self.corner.basis, 1) ** 2
        return self.levels.joined(np.sqrt(block), self.corner.errors)

    @property
    def pivots(self) -> Array:
        return self.levels.joined(np.sqrt(self.totals), self.corner.pivots)

    @cached_property
    def factor(self) -> Any:
        roots = np.sqrt(self.totals)
        return self._assembled(roots, scale_rows(self.means, roots), self.corner.root)

    @cached_property
    def axes(self) -> Any:
        inverse = self.corner.basis
        return self._assembled(self.totals**-0.5, -(self.means @ inverse), inverse)

    def _assembled(self, diagonal: Array, side: Any, corner: Array) -> Any:
        block, border = self.levels.block, self.levels.border
        right, below = sparse.coo_array(side), sparse.coo_array(corner)
        rows = np.concatenate([block, block[right.row], border[below.row]])
        columns = np.concatenate([block, border[right.col], border[below.col]])
        entries = np.concatenate([diagonal, right.data, below.data])
        return sparse.csr_array((entries, (rows, columns)), shape=(self.gradient.size,) * 2)


def _reciprocal(totals: Array) -> Array:
    return 1 / np.where(np.abs(totals) > np.finfo(float).tiny, totals, np.inf)
