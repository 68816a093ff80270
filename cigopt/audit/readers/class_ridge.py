"""scikit-learn's ridge on every class's coefficients, as a penalty on their differences."""

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.terms.penalty import Penalty
from cigopt.util.linalg import Quadratic, triangular_factor
from cigopt.util.validation import Array


class ClassRidge(Penalty):
    """s = c sum_k |weights * (alpha_k - mean alpha)|^2, where the first class has alpha_0 = 0.

    The likelihood is the same whatever is added to all the classes' coefficients, so a ridge on
    them is least when they sum to 0.
    """

    def __init__(self, c: float, classes: int, weights: Array) -> None:
        centred = (np.eye(classes) - 1 / classes)[:, 1:]
        self.root = np.sqrt(2 * c) * sparse.kron(centred, sparse.diags_array(weights), "csr")
        self.free = np.tile(weights == 0, classes - 1)

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return cp.sum_squares(self.root @ alpha) / 2

    def value(self, alpha: Array) -> float:
        return float(alpha @ self.gradient(alpha)) / 2

    def gradient(self, alpha: Array) -> Array:
        return self.root.T @ (self.root @ alpha)

    def hessian(self, alpha: Array) -> Array:
        return (self.root.T @ self.root).toarray()

    def proximal(self, alpha: Array, model: Quadratic) -> Array:
        root = triangular_factor(np.vstack([model.root, self.root.toarray()]))
        return alpha + Quadratic(model.gradient + self.gradient(alpha), root).newton_step

    def unpenalized(self, size: int) -> Array:
        return self.free

    @property
    def is_quadratic(self) -> bool:
        return True
