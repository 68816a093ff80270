"""A polyhedral cone, in units that suit floating point."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array


@dataclass(frozen=True)
class Cone:
    """The set  {b : rows @ b <= 0, with equality in the `tight` rows}."""

    rows: Design
    tight: Array

    @cached_property
    def units(self) -> Array:
        """The factors that give the columns entries of order 1: powers of two, so ties stay exact."""
        return _reciprocal(_typical_entries(self.rows))

    @cached_property
    def standard(self) -> tuple[Design, Array, Array]:
        """The rows with entries of order 1, and the factors of the rows and of the columns."""
        scaled = design.scale_columns(self.rows, self.units)
        rows = _reciprocal(design.lengths(scaled, 1))
        return design.scale_rows(scaled, rows), rows, self.units

    def restrict(self, rows: Design, tight: Array) -> "Cone":
        """This cone with more rows. Columns beyond its own are new variables."""
        own, extra = self.rows, rows.shape[1] - self.rows.shape[1]
        if extra:
            own = sparse.hstack([sparse.csr_array(own), sparse.csr_array((own.shape[0], extra))])
            own = own if sparse.issparse(self.rows) or extra > 100 else own.toarray()
        return Cone(design.stack([own, rows]), np.append(self.tight, tight))


def _typical_entries(rows: Design) -> Array:
    """For each column, a size that neither outliers nor zeros affect much."""
    if sparse.issparse(rows):
        columns = rows.indices.astype(np.intp)
        squares, counts = (np.bincount(columns, one, rows.shape[1]) for one in (rows.data**2, None))
        return np.sqrt(squares / np.maximum(counts, 1))
    whole, sample = design.lengths(rows, 0), np.sort(np.abs(rows[:: 1 + len(rows) // 200]), axis=0)
    # An orthogonal contrast can be mostly the rounding of zeros.
    counts = np.count_nonzero(sample > 16 * EPS * whole, axis=0)
    typical = sample[len(sample) - 1 - counts // 4, np.arange(rows.shape[1])]
    return np.where(counts, typical, whole)


def _reciprocal(sizes: Array) -> Array:
    return np.ldexp(1.0, -np.frexp(sizes)[1])
