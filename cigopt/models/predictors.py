"""One linear predictor for every row, as a function of a run of the parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from cigopt.data.design import Design
from cigopt.util.validation import Array


@dataclass(frozen=True)
class Predictor:
    """matrix @ alpha[first : first + its width] + offset."""

    matrix: Design
    first: int
    offset: Array

    @property
    def columns(self) -> slice:
        """The parameters that it reads."""
        return slice(self.first, self.first + self.matrix.shape[1])

    def at(self, alpha: Any) -> Any:
        """Its values, as an array or as a cvxpy expression."""
        return self.matrix @ alpha[self.columns] + self.offset

    def rows(self, size: int, is_sparse: bool = False) -> Design:
        """Its derivatives in all `size` parameters."""
        if is_sparse or sparse.issparse(self.matrix):
            own = sparse.csr_array(self.matrix)
            parts = own.data, own.indices + self.first, own.indptr
            return sparse.csr_array(parts, shape=(own.shape[0], size))
        return np.pad(self.matrix, ((0, 0), (self.first, size - self.columns.stop)))
