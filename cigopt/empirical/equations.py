"""The estimating equations that users give, which define a parameter without a model."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.counts import Counts
from cigopt.data.labels import Rows, column_labels
from cigopt.empirical.base import Affine, Equations, Instrumented, LinearEquations
from cigopt.empirical.nonlinear import FunctionEquations
from cigopt.empirical.scores import scores_of
from cigopt.empirical.statistics import Correlation, Quantile, Variance
from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.validation import Array


class EstimatingEquations(Affine):
    """E(a - B theta) = 0. A ratio of means E(y) / E(x) is `EstimatingEquations(y, x)`.

    The static methods give equations that are not linear in theta.

    Args:
        a: n by m, or a vector if m is 1. Constraints see it as `v.values`.
        B: n by m by p. If m is 1, n by p or a vector will do.
        names: A label for each of the p parameters.
    """

    def __init__(self, a: ArrayLike, B: ArrayLike, names: Sequence[Hashable] | None = None) -> None:
        self.values, self.origin = check.matrix("a", a), 0.0
        self.rows, B = Rows("a", a).align("B", B)
        size, count = self.shape = self.values.shape
        self.B = check.numbers("B", B)
        if count == 1 and self.B.ndim in (1, 2):
            self.B = self.B.reshape(len(self.B), 1, -1)
        if self.B.ndim != 3 or self.B.shape[:2] != self.shape:
            raise InputError(f"B must have shape ({size}, {count}, p); got shape {np.shape(B)}")
        width = self.B.shape[2]
        self.names = column_labels(None, width, "theta") if names is None else tuple(names)
        if len(self.names) != width:
            raise InputError(f"names must have length {width}; got length {len(self.names)}")
        self._check_shape("a")

    @staticmethod
    def from_function(g: Callable[[Any, Any], Any], data: Any, start: Any) -> Equations:
        """E g(data, theta) = 0, for any `g` written in numpy.

        Args:
            g: Gives a row for each case and a column for each equation. Names can index theta.
            data: Whatever `g` takes. If it is all numbers, constraints see it as `v.values`.
            start: Where the search for theta begins: a list, or a dictionary that names each.
        """
        return FunctionEquations(g, data, start)

    @staticmethod
    def variance(x: Counts | ArrayLike) -> Equations:
        """The "variance" of a sample, with its "mean" profiled out."""
        return Variance(x)

    @staticmethod
    def quantile(x: Counts | ArrayLike, q: float = 0.5) -> Equations:
        """The quantile at level `q`. Ties are allowed for."""
        return Quantile(x, q)

    @staticmethod
    def correlation(x: ArrayLike, y: ArrayLike) -> Equations:
        """Pearson's "correlation", with "mean x", "mean y", "sd x" and "sd y" profiled out."""
        return Correlation(x, y)

    @staticmethod
    def glm(model: Any, data: Any = None) -> Equations:
        """A regression's score equations, which do not assume its family's variance.

        Args:
            model: A fit, a problem such as `cg.glm(...)`, or a `GLM`. Its constraints, offset and
                weights hold; a penalty does not.
            data: The responses, for a `GLM`.
        """
        return scores_of(model, data)


class RegressionEquations(Instrumented):
    """E(z (y - x'theta)) = 0: least squares when z is x, and otherwise instrumental variables.

    Args:
        X: The design, a row per observation. No intercept is added. Constraints see `v.values`.
        y: The responses.
        instruments: z, with at least as many columns as X; by default X itself.
    """

    def __init__(self, X: ArrayLike, y: ArrayLike, instruments: ArrayLike | None = None) -> None:
        design = check.matrix("X", X)
        rows, y = Rows("X", X).align("y", y)
        self.rows, instruments = rows.align("instruments", instruments)
        (size, width), given = design.shape, instruments is not None
        y, names = check.vector("y", y, size), column_labels(X, width, "theta")
        z = check.matrix("instruments", instruments, size) if given else design
        super().__init__(design, y, z, names)
        self._check_shape("instruments" if given else "X")


class Means(LinearEquations):
    """E(x - theta) = 0, for the `columns` x of a table whose rows are `values`."""

    def __init__(
        self,
        columns: Array,
        names: tuple[Hashable, ...],
        values: Array,
        rows: Rows = Equations.rows,
    ) -> None:
        # Sums over the observations run several times faster down contiguous columns.
        self.columns, self.names, self.values = np.asfortranarray(columns), names, values
        self.shape, self.rows = columns.shape, rows
        self._check_shape("data")

    def terms(self, theta: Array) -> Array:
        return self.columns - theta

    def slope(self, weights: Array) -> Array:
        return weights.sum() * np.eye(self.shape[1])

    def pulled(self, multiplier: Array) -> Array:
        return np.broadcast_to(multiplier, self.shape)
