"""Design matrices, dense or sparse. A sparse one is never expanded to its full size."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, sparse

from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.frozen import read_only
from cigopt.util.linalg import Quadratic, cholesky, dependent_columns, triangular_factor
from cigopt.util.linalg import lengths as lengths
from cigopt.util.tolerances import EPS, RANK_TOLERANCE, TIE, WEAK_PIVOT
from cigopt.util.validation import Array

Design: TypeAlias = Any  # A numpy array or a scipy csr_array.

# The entries of a sparse matrix that are expanded at one time.
BLOCK = 1_000_000


def design(name: str, value: Any) -> Design:
    """`value` as a private, read-only matrix that is sparse if `value` is."""
    if hasattr(value, "columns") and hasattr(value, "dtypes"):
        value = _from_sparse_frame(value)
    if not sparse.issparse(value):
        return check.matrix(name, value)
    if value.ndim != 2 or 0 in value.shape:
        raise InputError(f"{name} must be two-dimensional and not empty; got shape {value.shape}")
    matrix = sparse.csr_array(value, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if matrix.nnz:
        check.numbers(f"the stored entries of {name}", matrix.data)
    matrix = matrix.astype(float)
    read_only(matrix.data)
    return matrix


def _from_sparse_frame(table: Any) -> Any:
    """A pandas table with sparse columns, such as `get_dummies(sparse=True)` makes."""
    if not any(hasattr(dtype, "fill_value") for dtype in table.dtypes):
        return table
    columns = (check.matrix(f"column {label!r}", column) for label, column in table.items())
    return sparse.hstack([sparse.csc_array(column) for column in columns])


def dense(matrix: Design) -> Array:
    """`matrix` as a numpy array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def stack(blocks: Sequence[Design]) -> Design:
    """The blocks one above another; sparse if the first is."""
    if sparse.issparse(blocks[0]):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.vstack([dense(block) for block in blocks])


def scale_rows(matrix: Design, factors: Array) -> Design:
    """diag(factors) matrix."""
    if sparse.issparse(matrix):
        return sparse.csr_array(sparse.diags_array(factors) @ matrix)
    return matrix * factors[:, None]


def scale_columns(matrix: Design, factors: Array) -> Design:
    """matrix diag(factors)."""
    if sparse.issparse(matrix):
        return sparse.csr_array(matrix @ sparse.diags_array(factors))
    return matrix * factors


def gram(matrix: Design, weights: Array) -> Array:
    """matrix' diag(weights) matrix."""
    return dense(matrix.T @ scale_rows(matrix, weights))


def compress(matrix: Design) -> Array:
    """A square upper triangle with the same inner products between its columns, by QR."""
    height, width = matrix.shape
    root, step = np.zeros((width, width)), max(BLOCK // width, width)
    for start in range(0, height, step):
        root = triangular_factor(np.vstack([root, dense(matrix[start : start + step])]))
    return root


def root(rows: Design, weights: Array) -> Array:
    """An upper triangle R with  R'R = rows' diag(weights) rows."""
    factor = cholesky(gram(rows, weights), WEAK_PIVOT)
    return compress(scale_rows(rows, np.sqrt(weights))) if factor is None else factor


def quadratic(gradient: Array, rows: Design, weights: Array) -> Quadratic:
    """`Quadratic.from_rows`, for either kind of matrix."""
    if not sparse.issparse(rows):
        return Quadratic.from_rows(gradient, rows, weights)
    if weights.min() < 0:
        return Quadratic.from_hessian(gradient, gram(rows, weights))
    factor = root(rows, weights)
    if (np.abs(factor.diagonal()) > RANK_TOLERANCE * lengths(factor, 0)).all():
        return Quadratic(gradient, factor)
    return Quadratic.from_rows(gradient, factor, np.ones(len(factor)))


def dependent(matrix: Design) -> list[int]:
    """`dependent_columns`, for either kind of matrix."""
    is_sparse = sparse.issparse(matrix)
    return dependent_columns(root(matrix, np.ones(matrix.shape[0])) if is_sparse else matrix)


class Span:
    """The row space of a matrix, as independent columns and a basis of what the rows annul.

    Args:
        rows: The matrix.
        floor: A column shorter than this is measured against it, and not against itself.

    Attributes:
        basic: Columns that span the rest, in increasing order.
        others: The rest.
        null: A column for each of `others`, 1 there and 0 at the other `others`, with
            rows @ null = 0. Entries that are only rounding are exact zeros.
    """

    def __init__(self, rows: Design, floor: float = 0.0) -> None:
        width = rows.shape[1]
        products = dense(rows.T @ rows)
        unit = np.maximum(np.sqrt(products.diagonal()), floor)
        unit[unit == 0] = 1
        products = products / unit / unit[:, None]
        root, order, rank, _ = linalg.lapack.dpstrf(products, tol=WEAK_PIVOT**2)
        order, null = order - 1, np.zeros((width, 0))
        rank *= products.diagonal().max() > WEAK_PIVOT**2  # LAPACK takes any first pivot.
        if rank < width:
            rows = scale_columns(rows, 1 / unit)
            null = _null_space(rows, np.triu(root[:rank]), order)
            if not _annuls(rows, null).all():  # Nearly dependent columns: only QR can tell.
                root, order = linalg.qr(compress(rows), mode="r", pivoting=True)
                rank = np.count_nonzero(np.abs(root.diagonal()) > TIE)
                null = _null_space(rows, root[:rank], order)
        self.basic, self.others = np.sort(order[:rank]), order[rank:]
        self.null = null / unit[:, None] * unit[self.others]

    def images(self, rows: Design) -> Design:
        """rows @ null, with exact zeros. A row is in the span exactly when its image is zero."""
        null = sparse.csr_array(self.null) if sparse.issparse(rows) else self.null
        image, terms = rows @ null, abs(rows) @ abs(null)
        return image * (abs(image) > 10 * TIE * terms)

    def contains(self, rows: Design) -> Array:
        """Which of `rows` are combinations of the matrix's rows."""
        return lengths(self.images(rows), 1) == 0


def _null_space(rows: Design, root: Array, order: Array) -> Array:
    """From the leading rows of a pivoted triangular factor."""
    rank, width = root.shape
    null = np.zeros((width, width - rank))
    null[order[rank:]] = np.eye(width - rank)
    if rank in (0, width):
        return null
    basic, inverse = order[:rank], linalg.lapack.dtrtri(root[:, :rank])[0]
    null[basic] = -inverse @ root[:, rank:]
    for _ in range(2):
        pull = np.hstack([rows.T @ (rows @ part) for part in _parts(rows, null)])
        null[basic] -= inverse @ (inverse.T @ pull[basic])
    noise = np.zeros(null.shape)
    noise[basic] = 16 * EPS * np.outer(lengths(inverse, 1), np.abs(null).sum(axis=0))
    tidy = np.where(np.abs(null) > noise, null, 0.0)
    return np.where(_annuls(rows, tidy), tidy, null)


def _annuls(rows: Design, null: Array) -> Array:
    residuals = np.concatenate([lengths(rows @ part, 0) for part in _parts(rows, null)])
    return residuals <= TIE * lengths(null, 0)


def _parts(rows: Design, null: Array) -> list[Array]:
    """Groups of the columns of `null` whose products with `rows` are of bounded size."""
    return np.array_split(null, 1 + rows.shape[0] * null.shape[1] // BLOCK, axis=1)
