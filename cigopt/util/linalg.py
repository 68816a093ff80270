"""Linear algebra that does not depend on the units of the columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from cigopt.errors import InputError, SolverFailure
from cigopt.util.limits import DESIGN_COLUMNS
from cigopt.util.tolerances import DAMPING, EPS, RANK_TOLERANCE, WEAK_PIVOT
from cigopt.util.validation import Array

# The columns that a QR factorisation takes at one time.
BLOCK = 32


@dataclass(frozen=True)
class Quadratic:
    """The convex model  gradient'd + |root d|^2 / 2  of a function near a point.

    `root` is upper triangular and invertible. Where the Hessian is not positive definite it is
    kept in `indefinite`, and `root` comes from the absolute values of its eigenvalues.

    `root`, `basis` and `hessian` are dense. A model with structure makes them only when asked, and
    refuses if they are too large; the other members cost no more than its structure does.
    """

    gradient: Array
    root: Array
    indefinite: Array | None = None

    @classmethod
    def from_hessian(cls, gradient: Array, hessian: Array) -> Self:
        root = cholesky(hessian, 1e-7)
        if root is not None:
            return cls(gradient, root)
        scale = _nonzero(np.sqrt(np.abs(hessian.diagonal())))
        values, vectors = np.linalg.eigh(hessian / np.outer(scale, scale))
        rows = np.maximum(np.sqrt(np.abs(values)), DAMPING)[:, None] * vectors.T
        return cls(gradient, triangular_factor(rows) * scale, hessian)

    @classmethod
    def from_rows(cls, gradient: Array, rows: Array, weights: Array) -> Self:
        """For the Hessian rows' diag(weights) rows, which is not formed if that loses accuracy."""
        if weights.min() < 0:
            return cls.from_hessian(gradient, (rows.T * weights) @ rows)
        return cls.from_scaled_rows(gradient, rows * np.sqrt(weights)[:, None], rows)

    @classmethod
    def from_scaled_rows(cls, gradient: Array, scaled: Array, rows: Array) -> Self:
        """For the Hessian scaled'scaled. `rows` gives a unit to a column with no curvature."""
        hessian = gram(scaled)
        root = cholesky(hessian, WEAK_PIVOT) if len(scaled) >= len(hessian) else None
        if root is not None:
            return cls(gradient, root)
        if has_full_rank(root := triangular_factor(scaled)):
            return cls(gradient, root)
        sizes = np.sqrt(hessian.diagonal())
        damping = DAMPING * _nonzero(np.where(sizes > 0, sizes, np.abs(rows).max(axis=0)))
        return cls(gradient, with_diagonal(root, damping), hessian)

    @property
    def hessian(self) -> Array:
        """The function's own Hessian."""
        return self.root.T @ self.root if self.indefinite is None else self.indefinite

    @cached_property
    def basis(self) -> Array:
        """Columns along which the model has unit curvature: the inverse of `root`."""
        return triangular_inverse(self.root)

    @property
    def newton_step(self) -> Array:
        """The model's minimiser."""
        return -self.solve(self.gradient)

    def solve(self, vector: Array) -> Array:
        """The inverse of root'root, times `vector`."""
        return self.axes @ (vector @ self.axes)

    @property
    def factor(self) -> Any:
        """A matrix that serves as `root` does, but may be sparse, and triangular in another order."""
        return self.root

    @property
    def axes(self) -> Any:
        """The inverse of `factor`, which serves as `basis` does. Their columns need not agree."""
        return self.basis

    def curvature(self, move: Array) -> float:
        """|root move|^2."""
        image = self.factor @ move
        return float(image @ image)

    @property
    def scale(self) -> Array:
        """Each parameter's standard error if the others are known."""
        return 1 / lengths(self.factor, 0)

    @property
    def errors(self) -> Array:
        """Each parameter's standard error: the roots of the diagonal of the inverse Hessian."""
        return lengths(self.axes, 1)

    @property
    def pivots(self) -> Array:
        """Positive numbers whose product is the root of the Hessian's determinant."""
        return np.abs(self.factor.diagonal())


class Structured(Quadratic):
    """A model that a subclass gives by a sparse `factor` and `axes`. `indefinite` is sparse too."""

    def __init__(self, gradient: Array, indefinite: Any = None) -> None:
        vars(self).update(gradient=gradient, indefinite=indefinite)

    @cached_property
    def root(self) -> Array:
        root = cholesky(self._products, WEAK_PIVOT)
        return triangular_factor(self.factor.toarray()) if root is None else root

    @property
    def hessian(self) -> Array:
        return self._products if self.indefinite is None else expanded(self.indefinite)

    @property
    def _products(self) -> Array:
        require_room(self.gradient.size, self.gradient.size)
        return dense(self.factor.T @ self.factor)


@dataclass(frozen=True)
class Polyhedron:
    """The set  {x : matrix x <= bound}."""

    matrix: Array
    bound: Array

    def excess(self, x: Array) -> Array:
        """By how much `x` breaks each row, beyond rounding; negative where it has room."""
        rounding = 8 * EPS * (np.abs(self.matrix) @ np.abs(x) + np.abs(self.bound))
        return self.matrix @ x - self.bound - rounding

    def nearest(self, point: Array, basis: Array) -> Array | None:
        """The set's nearest point in the coordinates of `basis`, or None if the set is empty.

        A least-distance problem is dual to non-negative least squares (Lawson and Hanson 1974,
        chapter 23). Only the rows that get in the way are passed to it.
        """
        held, nearest = np.zeros(0, dtype=int), point
        while (crossed := self.crossed(nearest, held)).size:
            held = np.append(held, crossed)
            matrix, bound = self.matrix[held], self.bound[held]
            sizes = _nonzero(lengths(rows := expanded(matrix @ basis), 1))
            rows, over = rows / sizes[:, None], (matrix @ point - bound) / sizes
            system = np.vstack([rows.T, over / over.max()])
            weights, residual = nnls(system, np.eye(len(system))[-1])
            if residual < 1e-12:
                return None
            binding, nearest = weights > 0, point
            for _ in range(2):  # The second pass removes the rounding of a long first move.
                miss = (matrix @ nearest - bound) / sizes
                nearest = nearest - basis @ np.linalg.lstsq(rows[binding], miss[binding])[0]
        return nearest

    def crossed(self, x: Array, held: Array) -> Array:
        """A batch of the rows outside `held` that `x` breaks, worst first."""
        excess = self.excess(x)
        excess[held] = 0
        broken = np.flatnonzero(excess > 0)
        return broken[np.argsort(-excess[broken])[: 4 * x.size + 20]]


def cholesky(matrix: Array, weakest_pivot: float) -> Array | None:
    """The upper Cholesky factor, or None if a pivot is weaker than that share of its column."""
    root, failed = lapack.dpotrf(matrix)
    if failed or not (root.diagonal() ** 2 > weakest_pivot**2 * matrix.diagonal()).all():
        return None
    return root


def nnls(matrix: Array, target: Array) -> tuple[Array, float]:
    """Non-negative least squares. Importing scipy.optimize costs a third of importing cvxpy."""
    from scipy import optimize

    try:
        return optimize.nnls(matrix, target, maxiter=50 * matrix.shape[1] + 100)
    except (RuntimeError, ValueError) as error:
        raise SolverFailure(f"non-negative least squares failed: {error}") from error


def dense(matrix: Any) -> Array:
    """`matrix` as a numpy array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def expanded(matrix: Any) -> Array:
    """`dense`, for a matrix that may be too large for it."""
    if sparse.issparse(matrix):
        require_room(*matrix.shape)
    return dense(matrix)


def require_room(rows: int, parameters: int) -> None:
    """Refuse work that needs a dense matrix of this shape, where a large factor makes it huge."""
    if parameters > DESIGN_COLUMNS and rows * parameters > DESIGN_COLUMNS**2:
        raise InputError(
            f"this needs a dense matrix of {rows:,} by {parameters:,}, and the limit is "
            f"{DESIGN_COLUMNS:,} parameters. Past it a fit gives standard errors, predictions, and "
            f"intervals and tests of a few parameters at a time, with no penalty or constraint"
        )


def scale_rows(matrix: Any, factors: Array) -> Any:
    """diag(factors) matrix."""
    if not sparse.issparse(matrix):
        return matrix * factors[:, None]
    scaled = sparse.csr_array(matrix, dtype=float, copy=True)
    scaled.data *= np.repeat(factors, np.diff(scaled.indptr))
    return scaled


def scale_columns(matrix: Any, factors: Array) -> Any:
    """matrix diag(factors)."""
    if not sparse.issparse(matrix):
        return matrix * factors
    scaled = sparse.csr_array(matrix, dtype=float, copy=True)
    scaled.data *= factors[scaled.indices]
    return scaled


def lengths(matrix: Any, axis: int) -> Array:
    """The Euclidean length of each column (axis 0) or row (axis 1) of a dense or sparse matrix."""
    if isinstance(matrix, np.ndarray):
        return np.sqrt(np.einsum("ij,ij->i" if axis else "ij,ij->j", matrix, matrix))
    rows = matrix.tocsr()
    squares = sparse.csr_array((rows.data**2, rows.indices, rows.indptr), rows.shape)
    return np.sqrt((squares if axis else squares.T) @ np.ones(rows.shape[axis]))


def gram(matrix: Array) -> Array:
    """matrix'matrix. For a few contiguous columns, their dot products beat BLAS's blocked product."""
    if matrix.shape[1] <= 6 and matrix.flags.f_contiguous:
        return np.vecdot(matrix.T[:, None], matrix.T)
    return matrix.T @ matrix


def triangular_factor(rows: Array) -> Array:
    """R of the QR factorisation."""
    # LAPACK works in blocks only if it is given room for them.
    factored = lapack.dgeqrf(rows, lwork=max(BLOCK * rows.shape[1], 1))[0]
    return np.triu(factored[: rows.shape[1]])


def triangular_inverse(root: Array) -> Array:
    """The inverse of an upper triangle."""
    return lapack.dtrtri(root)[0] if root.size else root


def has_full_rank(root: Array) -> bool:
    """Whether the columns whose triangular factor this is are independent."""
    is_square = root.shape[0] == root.shape[1]
    return is_square and bool((np.abs(root.diagonal()) > RANK_TOLERANCE * lengths(root, 0)).all())


def with_diagonal(root: Array, diagonal: Array) -> Array:
    """`triangular_factor` of `root` over diag(diagonal), at a cost that is linear in root's rows."""
    block = min(BLOCK, diagonal.size)
    return lapack.dtpqrt(len(root), block, np.diag(diagonal).T, root, overwrite_a=True)[0]


def dependent_columns(matrix: Array) -> list[int]:
    """The columns that are linear combinations of earlier ones."""
    if cholesky(gram(matrix), WEAK_PIVOT) is not None:
        return []
    columns = triangular_factor(matrix / _nonzero(np.linalg.norm(matrix, axis=0)))
    dependent = []
    for j in range(columns.shape[1]):
        length = np.linalg.norm(columns[:, j])
        if length <= RANK_TOLERANCE:
            dependent.append(j)
            continue
        unit, later = columns[:, j] / length, columns[:, j + 1 :]
        later -= np.outer(unit, unit @ later)
    return dependent


def _nonzero(scale: Array) -> Array:
    return np.where(scale > 0, scale, 1.0)
