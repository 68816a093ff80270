"""Linear estimating equations  E(a - B theta) = 0,  which define a parameter without a model."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.labels import Rows, column_labels
from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import dependent_columns
from cigopt.util.validation import Array


class Equations(Frozen):
    """m equations in p parameters, with a term  a_i - B_i theta  for each of n observations.

    Attributes:
        names: A label for each parameter.
        shape: n and m.
        values: What constraints see as `v.values`, a row per observation.
        rows: The order of the observations, for whatever else has a row for each.
    """

    names: tuple[Hashable, ...]
    shape: tuple[int, int]
    values: Array
    rows: Rows = Rows("data", None)

    @abstractmethod
    def terms(self, theta: Array) -> Array:
        """a_i - B_i theta, n by m."""

    @abstractmethod
    def slope(self, weights: Array) -> Array:
        """sum_i weights_i B_i, m by p."""

    @abstractmethod
    def pulled(self, multiplier: Array) -> Array:
        """B_i' multiplier, n by p."""

    @property
    def surplus(self) -> int:
        """How many more equations there are than parameters."""
        return self.shape[1] - len(self.names)

    def root(self, pi: Array) -> Array:
        """The theta that solves the equations under `pi`; by least squares if there is a surplus."""
        slope, theta = self.slope(pi), np.zeros(len(self.names))
        rows = np.abs(slope).max(axis=1, keepdims=True)
        slope = slope / np.where(rows > 0, rows, 1)
        if aliased := [self.names[j] for j in dependent_columns(slope)]:
            raise InputError(
                f"the equations do not tell {', '.join(map(repr, aliased))} from earlier parameters"
            )
        columns = np.abs(slope).max(axis=0)
        for _ in range(3):  # Refinement wins back the digits that forming the slope lost.
            miss = pi @ self.terms(theta) / np.where(rows > 0, rows, 1)[:, 0]
            theta = theta + np.linalg.lstsq(slope / columns, miss)[0] / columns
        return theta

    def _check_shape(self, name: str) -> None:
        check.within_limit(name, self.shape[1], limits.EQUATIONS, "equations")
        if self.surplus < 0:
            raise InputError(
                f"{name} gives {self.shape[1]} equations, too few for {len(self.names)} parameters"
            )


class EstimatingEquations(Equations):
    """E(a - B theta) = 0. A ratio of means E(y) / E(x) is `EstimatingEquations(y, x)`.

    Args:
        a: n by m, or a vector if m is 1. Constraints see it as `v.values`.
        B: n by m by p. If m is 1, n by p or a vector will do.
        names: A label for each of the p parameters.
    """

    def __init__(self, a: ArrayLike, B: ArrayLike, names: Sequence[Hashable] | None = None) -> None:
        self.values = check.matrix("a", a)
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

    def terms(self, theta: Array) -> Array:
        return self.values - self.B @ theta

    def slope(self, weights: Array) -> Array:
        return np.tensordot(weights, self.B, 1)

    def pulled(self, multiplier: Array) -> Array:
        return multiplier @ self.B


class RegressionEquations(Equations):
    """E(z (y - x'theta)) = 0: least squares when z is x, and otherwise instrumental variables.

    Args:
        X: The design, a row per observation. No intercept is added. Constraints see `v.values`.
        y: The responses.
        instruments: z, with at least as many columns as X; by default X itself.
    """

    def __init__(self, X: ArrayLike, y: ArrayLike, instruments: ArrayLike | None = None) -> None:
        self.values = check.matrix("X", X)
        rows, y = Rows("X", X).align("y", y)
        self.rows, instruments = rows.align("instruments", instruments)
        size, width = self.values.shape
        self.y, self.names = check.vector("y", y, size), column_labels(X, width, "theta")
        given = instruments is not None
        self.instruments = check.matrix("instruments", instruments, size) if given else self.values
        self.shape = self.instruments.shape
        self._check_shape("instruments" if given else "X")

    def terms(self, theta: Array) -> Array:
        return self.instruments * (self.y - self.values @ theta)[:, None]

    def slope(self, weights: Array) -> Array:
        return (self.instruments.T * weights) @ self.values

    def pulled(self, multiplier: Array) -> Array:
        return (self.instruments @ multiplier)[:, None] * self.values


class Means(Equations):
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
