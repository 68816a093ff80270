"""The Hessian of a working set of columns, and solves with any subset of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.errors import SolverFailure
from cigopt.util.linalg import cholesky, require_room
from cigopt.util.tolerances import DAMPING, WEAK_PIVOT
from cigopt.util.validation import Array

# A factor is updated, and not made again, if it has this many columns
WORTH_UPDATING = 150
# and no more than this share of them are to be held at zero.
MOST_HELD = 0.08
# Past this many sparse columns, most may be the levels of a factor, whose block is diagonal.
MOST_EXPANDED = 500

Solve = Callable[[Array], Array]


@dataclass(frozen=True)
class _Factor:
    """The Cholesky `root` of the Hessian of `columns`, in that order, plus diag(ridge[columns])."""

    columns: Array
    ridge: Array
    root: Array

    def solver(self, chosen: Array) -> Solve:
        """For some of its columns. The others are held at zero by a projection."""
        root, place = self.root, np.zeros(self.columns.max() + 1, dtype=np.intp)
        place[self.columns] = np.arange(len(root))
        at, is_held = place[chosen], np.ones(len(root), dtype=bool)
        is_held[at] = False
        held = np.zeros((len(root), is_held.sum()), order="F")
        if held.size:
            held[is_held, np.arange(held.shape[1])] = 1
            held = lapack.dorgqr(*lapack.dgeqrf(lapack.dtrtrs(root, held, trans=1)[0])[:2])[0]

        def solve(right: Array) -> Array:
            spread = np.zeros(len(root))
            spread[at] = right
            half = lapack.dtrtrs(root, spread, trans=1)[0]
            return lapack.dtrtrs(root, half - held @ (half @ held))[0][at]

        return solve


class Curvature:
    """The Hessian  C diag(weights) C'  of some `columns`, the rows of C, to which more may be added.

    It is formed only while there are at most about as many columns as weights.
    """

    def __init__(self, columns: Design, weights: Array) -> None:
        self.columns = self._room = columns
        self.reweigh(weights)

    def reweigh(self, weights: Array) -> None:
        """Take other weights."""
        self.weights, self._gram = weights, np.zeros((0, 0))
        self._factor: _Factor | None = None
        self._last: tuple[bytes, Solve] | None = None

    def add(self, columns: Design) -> None:
        """Take in more columns. Dense ones are kept with room to spare, so that few are copied."""
        old, count = self.columns.shape[0], self.columns.shape[0] + columns.shape[0]
        if not old or sparse.issparse(columns):
            self.columns = self._room = design.stack([self.columns, columns]) if old else columns
            return
        if count > len(self._room):
            self._room = np.empty((count + old, columns.shape[1]))
            self._room[:old] = self.columns
        self._room[old:count] = columns
        self.columns = self._room[:count]

    def keep(self, kept: Array, weights: Array) -> None:
        """Drop the columns outside this mask, and `reweigh`."""
        if not kept.all():
            self.columns = self._room = self.columns[kept.nonzero()[0]]
        self.reweigh(weights)

    def times(self, vector: Array) -> Array:
        """The Hessian times `vector`."""
        if (gram := self._whole()) is None:
            return self.columns @ (self.weights * (vector @ self.columns))
        return gram @ vector

    @property
    def _is_large(self) -> bool:
        return self.columns.shape[0] > MOST_EXPANDED and sparse.issparse(self.columns)

    def _whole(self) -> Array | None:
        old, (count, height) = len(self._gram), self.columns.shape
        if count > 2 * height + 100 or self._is_large:
            return None
        if count > old:
            gram, new = np.empty((count, count)), self.columns[old:]
            gram[:old, :old], gram[old:, old:] = self._gram, _products(new, new, self.weights)
            if old:
                gram[old:, :old] = _products(new, self.columns[:old], self.weights)
                gram[:old, old:] = gram[old:, :old].T
            self._gram = gram
        return self._gram

    def solver(self, chosen: Array, ridge: Array) -> Solve:
        """What solves with the rows and columns `chosen` of the Hessian plus diag(ridge)."""
        key = chosen.tobytes() + ridge[chosen].tobytes()
        if self._last is None or self._last[0] != key:
            if np.count_nonzero(ridge[chosen]) > 1.5 * self.weights.size:
                self._last = key, self._by_rows(chosen, ridge[chosen])
            elif self._is_large and design.levels_of(rows := self._rows(chosen, ridge)) is not None:
                self._last = key, design.quadratic(chosen, rows, np.ones(rows.shape[0])).solve
            else:
                self._factor = factor = self._updated(chosen, ridge)
                solve = factor.solver(chosen) if factor else self._by_columns(chosen, ridge)
                self._last = key, solve
        return self._last[1]

    def block(self, rows: Array, columns: Array) -> Array:
        """A copy of part of the Hessian."""
        if (gram := self._whole()) is None:
            require_room(rows.size, columns.size)
            return _products(self.columns[rows], self.columns[columns], self.weights)
        return gram.take(rows, 0).take(columns, 1)

    def _scaled(self, chosen: Array) -> Design:
        return design.scale_columns(self.columns[chosen], np.sqrt(self.weights))

    def _rows(self, chosen: Array, ridge: Array) -> Design:
        """A matrix whose cross-product is that part of the Hessian plus diag(ridge)."""
        diagonal = sparse.diags_array(np.sqrt(own := ridge[chosen]), format="csr")
        return design.stack([self._scaled(chosen).T, diagonal[own > 0]])

    def _updated(self, chosen: Array, ridge: Array) -> _Factor | None:
        """The last factor, bordered by the chosen columns that it lacks, if that is sound and pays."""
        if (old := self._factor) is None or chosen.size < WORTH_UPDATING:
            return None
        has = np.zeros(ridge.size, dtype=bool)
        has[old.columns] = True
        new, size = chosen[~has[chosen]], old.columns.size
        if size + new.size > (1 + MOST_HELD) * chosen.size:
            return None
        if (old.ridge[old.columns] != ridge[old.columns]).any():
            return None
        if not new.size:
            return old
        border = lapack.dtrtrs(old.root, self.block(new, old.columns).T, trans=1)[0]
        corner = self.block(new, new) + np.diag(ridge[new])
        tail = cholesky(corner - border.T @ border, 0.0)
        if tail is None or (tail.diagonal() ** 2 <= WEAK_PIVOT**2 * corner.diagonal()).any():
            return None
        root = np.zeros((size + new.size, size + new.size), order="F")
        root[:size, :size], root[:size, size:], root[size:, size:] = old.root, border, tail
        return _Factor(np.append(old.columns, new), ridge, root)

    def _by_columns(self, chosen: Array, ridge: Array) -> Solve:
        hessian, own = self.block(chosen, chosen), ridge[chosen]
        hessian.flat[:: chosen.size + 1] += own
        if (root := cholesky(hessian.T, WEAK_PIVOT)) is not None:
            self._factor = _Factor(chosen, ridge, root)
        elif np.count_nonzero(own == 0) > self.weights.size:  # Singular, until a column leaves.
            root = cholesky(hessian + np.diag(DAMPING**2 * hessian.diagonal()), 0.0)
        if root is None:  # Nearly dependent columns keep their digits only in a QR factor.
            rows = self._rows(chosen, ridge)
            root = design.quadratic(own, rows, np.ones(rows.shape[0])).root
        return partial(_solve, root)

    def _by_rows(self, chosen: Array, ridge: Array) -> Solve:
        """Woodbury's identity, and a Schur complement for the columns that have no ridge."""
        require_room(self.weights.size, self.weights.size)
        held = ridge > 0
        wide, flat = self._scaled(chosen[held]), design.dense(self._scaled(chosen[~held]))
        spread = design.scale_rows(wide, ridge[held] ** -0.5)
        root = cholesky(design.dense(spread.T @ spread) + np.eye(self.weights.size), 1e-7)
        if root is None:
            raise SolverFailure("the ridge is too faint to tell so many columns apart")
        whitened = lapack.dtrtrs(root, flat.T, trans=1)[0] if flat.size else flat.T
        schur = design.quadratic(ridge, whitened, np.ones(len(root))).root if flat.size else root

        def solve(right: Array) -> Array:
            answer, fitted = np.zeros(right.size), (right[held] / ridge[held]) @ wide
            if flat.size:
                answer[~held] = _solve(schur, right[~held] - flat @ _solve(root, fitted))
            fitted = _solve(root, fitted + answer[~held] @ flat)
            answer[held] = (right[held] - wide @ fitted) / ridge[held]
            return answer

        return solve


def _solve(root: Array, right: Array) -> Array:
    return lapack.dtrtrs(root, lapack.dtrtrs(root, right, trans=1)[0])[0]


def _products(one: Design, other: Design, weights: Array) -> Array:
    """one diag(weights) other'. BLAS halves the work if both of its factors are one array."""
    if weights[0] == weights[-1] and (weights == weights[0]).all():
        return weights[0] * design.dense(one @ other.T)
    if one is other:
        one = other = design.scale_columns(one, np.sqrt(weights))
        return design.dense(one @ other.T)
    return design.dense(design.scale_columns(one, weights) @ other.T)
