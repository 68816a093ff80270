"""Design matrices, dense or sparse. A sparse one is never expanded to its full size."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from scipy import linalg, sparse

from cigopt.data.levels import Arrow, Levels, levels_of
from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import read_only
from cigopt.util.linalg import (
    Quadratic,
    cholesky,
    dependent_columns,
    has_full_rank,
    require_room,
    triangular_factor,
    triangular_inverse,
    with_diagonal,
)
from cigopt.util.linalg import dense as dense
from cigopt.util.linalg import lengths as lengths
from cigopt.util.linalg import scale_columns as scale_columns
from cigopt.util.linalg import scale_rows as scale_rows
from cigopt.util.tolerances import DAMPING, EPS, RANK_TOLERANCE, TIE, WEAK_PIVOT
from cigopt.util.validation import Array

Design: TypeAlias = Any  # A numpy array or a scipy csr_array.

# The entries of a sparse matrix that are expanded at one time.
BLOCK = 1_000_000
# The most columns of a design that has a factor to eliminate.
MOST_LEVELS = 1_000_000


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
    matrix = matrix.astype(float, copy=False)
    read_only(matrix.data)
    return matrix


def _from_sparse_frame(table: Any) -> Any:
    """A pandas table with sparse columns, such as `get_dummies(sparse=True)` makes."""
    if not any(hasattr(dtype, "fill_value") for dtype in table.dtypes):
        return table
    columns = (check.matrix(f"column {label!r}", column) for label, column in table.items())
    return sparse.hstack([sparse.csc_array(column) for column in columns])


def require_width(name: str, matrix: Design) -> None:
    """Refuse a design with too many columns. Those of its largest factor count apart."""
    width = matrix.shape[1]
    if width <= limits.DESIGN_COLUMNS or (levels := levels_of(matrix)) is None:
        check.within_limit(name, width, limits.DESIGN_COLUMNS, "columns")
    else:
        require_border(name, levels.block.size, levels.border.size)


def require_border(name: str, levels: float, others: float, advice: str = "") -> None:
    """Refuse a factor of so many levels beside so many other columns, if that is too large."""
    check.within_limit(name, levels, MOST_LEVELS, "levels in one factor", advice)
    most = min(limits.DESIGN_COLUMNS, int(limits.DESIGN_COLUMNS**2 // levels))
    check.within_limit(name, others, most, f"columns beside {levels:,.0f} levels", advice)


def identity(size: int, like: Design) -> Design:
    """The identity matrix; sparse if `like` is."""
    return sparse.eye_array(size, format="csr") if sparse.issparse(like) else np.eye(size)


def stack(blocks: Sequence[Design]) -> Design:
    """The blocks one above another; sparse if the first is."""
    if sparse.issparse(blocks[0]):
        return sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
    return np.vstack([dense(block) for block in blocks])


def images(rows: Design, axes: Design) -> Iterator[Design]:
    """rows @ axes in blocks of rows, since it may be dense even if `rows` is not."""
    step = 1 + BLOCK * axes.shape[0] // max(axes.size, 1)
    return (rows[start : start + step] @ axes for start in range(0, rows.shape[0], step))


def exact_product(rows: Design, columns: Design, tolerance: float) -> Design:
    """rows @ columns, with zeros where it cancels to this share of its terms."""
    image, terms = rows @ columns, abs(rows) @ abs(columns)
    return image * (abs(image) > tolerance * terms)


def gram(matrix: Design, weights: Array) -> Array:
    """matrix' diag(weights) matrix."""
    require_room(matrix.shape[1], matrix.shape[1])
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
    if (levels := levels_of(rows)) is not None:
        return _arrow(gradient, rows, levels, weights)
    if weights.min() < 0:
        return Quadratic.from_hessian(gradient, gram(rows, weights))
    factor = root(rows, weights)
    is_tall = rows.shape[0] >= len(factor)
    if is_tall and has_full_rank(factor):
        return Quadratic(gradient, factor)
    few = factor if is_tall else dense(scale_rows(rows, np.sqrt(weights)))
    return Quadratic.from_scaled_rows(gradient, few, few)


def _arrow(gradient: Array, rows: Design, levels: Levels, weights: Array) -> Arrow:
    """With the safeguards of the dense model: QR for weak columns, and damping for flat ones."""
    moments = levels.moments(weights)
    if moments.root is not None and moments.totals.min() > 0:
        return Arrow(gradient, levels, moments.totals, moments.means, moments.root)
    sizes = np.abs(weights)
    if is_bent := weights.min() < 0:
        moments = levels.moments(sizes)
    if (corner := moments.root) is None:
        corner = compress(scale_rows(levels.centred(sizes, moments), np.sqrt(sizes)))
    own = np.sqrt(levels.joined(moments.totals, moments.squares))
    damping = DAMPING * np.where(own > 0, own, np.where((whole := lengths(rows, 0)) > 0, whole, 1))
    if is_flat := not (np.abs(corner.diagonal()) > RANK_TOLERANCE * own[levels.border]).all():
        corner = with_diagonal(corner, damping[levels.border])
    is_definite = not (is_bent or is_flat) and moments.totals.min() > 0
    totals = np.where(moments.totals > 0, moments.totals, damping[levels.block] ** 2)
    hessian = None if is_definite else rows.T @ scale_rows(rows, weights)
    return Arrow(gradient, levels, totals, moments.means, corner, hessian)


def dependent(matrix: Design) -> list[int]:
    """Columns that are combinations of the others, which are independent: the latest, as a rule."""
    if (levels := levels_of(matrix)) is not None:
        is_whole = levels.unweighted.root is not None and levels.unweighted.totals.all()
        return [] if is_whole else sorted(Span(matrix).others.tolist())
    is_sparse = sparse.issparse(matrix)
    return dependent_columns(root(matrix, np.ones(matrix.shape[0])) if is_sparse else matrix)


def has_unused_levels(matrix: Design) -> bool:
    """Whether levels of a large factor that have no rows are its only `dependent` columns."""
    if (levels := levels_of(matrix)) is None:
        return False
    unused = np.bincount(levels.members.indices, minlength=levels.block.size) == 0
    return bool(unused.any()) and len(dependent(matrix)) == np.count_nonzero(unused)


class Span:
    """The row space of a matrix, as independent columns and a basis of what the rows annul.

    Args:
        rows: The matrix.
        floor: A column shorter than this is measured against it, and not against itself.

    Attributes:
        basic: Columns that span the rest, in increasing order.
        others: The rest.
        null: A column for each of `others`, 1 there and 0 at the other `others`, with
            rows @ null = 0. Entries that are only rounding are exact zeros. It is sparse if the
            rows have a large factor.
    """

    null: Design

    def __init__(self, rows: Design, floor: float = 0.0) -> None:
        levels = levels_of(rows)
        found = _relations(rows, floor) if levels is None else _relations_within(levels, floor)
        self.basic, self.others, self.null = found

    def images(self, rows: Design) -> Design:
        """rows @ null, with exact zeros. A row is in the span exactly when its image is zero."""
        null = sparse.csr_array(self.null) if sparse.issparse(rows) else self.null
        return exact_product(rows, null, 10 * TIE)

    def contains(self, rows: Design) -> Array:
        """Which of `rows` are combinations of the matrix's rows."""
        return lengths(self.images(rows), 1) == 0


def _relations(rows: Design, floor: Array | float) -> tuple[Array, Array, Array]:
    """The attributes of a `Span`, by pivoted factorisation."""
    require_room(width := rows.shape[1], width)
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
    return np.sort(order[:rank]), order[rank:], null / unit[:, None] * unit[order[rank:]]


def _relations_within(levels: Levels, floor: float) -> tuple[Array, Array, Design]:
    """The same, from the levels that have no rows and the other columns' relations within levels."""
    moments, ones = levels.unweighted, np.ones(levels.members.shape[0])
    is_empty = moments.totals <= (TIE * floor) ** 2
    moments = replace(
        moments, totals=moments.totals * ~is_empty, means=scale_rows(moments.means, ~is_empty)
    )
    units = sparse.eye_array(levels.block.size + levels.border.size, format="csc")
    others = levels.block[is_empty]
    null = units[:, others]
    if moments.root is None or (moments.root.diagonal() <= WEAK_PIVOT * floor).any():
        floors = np.maximum(np.sqrt(moments.squares), floor)
        _, surplus, relations = _relations(levels.centred(ones, moments), floors)
        # From the rows, since a mean that is only rounding would not show as such.
        sums = exact_product(
            levels.members.T, exact_product(levels.others, relations, 10 * TIE), 10 * TIE
        )
        offsets = scale_rows(sums, -1 / np.where(is_empty, np.inf, moments.totals))
        parts = zip((levels.block, levels.border), (offsets, relations), strict=True)
        null = sparse.hstack([null, sum(units[:, at] @ sparse.csc_array(one) for at, one in parts)])
        others = np.append(others, levels.border[surplus])
    return np.delete(np.arange(units.shape[0]), others), others, sparse.csr_array(null)


def _null_space(rows: Design, root: Array, order: Array) -> Array:
    """From the leading rows of a pivoted triangular factor."""
    rank, width = root.shape
    null = np.zeros((width, width - rank))
    null[order[rank:]] = np.eye(width - rank)
    if rank in (0, width):
        return null
    basic, inverse = order[:rank], triangular_inverse(root[:, :rank])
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
