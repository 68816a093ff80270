"""What empirical likelihood asks of estimating equations  E g(x, theta) = 0."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cigopt.core.constraints import Constraint
from cigopt.data.labels import Rows
from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, FrozenMap
from cigopt.util.linalg import dependent_columns
from cigopt.util.validation import Array


class Equations(Frozen):
    """m equations in p parameters, with a term  g_i(theta)  for each of n observations.

    Attributes:
        names: A label for each parameter.
        shape: n and m.
        values: What constraints see as `v.values`, a row per observation.
        rows: The order of the observations, for whatever else has a row for each.
        frequencies: How many observations each row stands for, if not one.
        interest: The parameter that is meant when none is named; None for all of them.
        constraints: Those on the parameter, which see it as `v.alpha`.
        linearised: The `variables` that are right only to first order.
        jumps: None if the terms are smooth. Otherwise the values of the one parameter at which
            they are known to jump.
    """

    names: tuple[Hashable, ...]
    shape: tuple[int, int]
    values: Array
    rows: Rows = Rows("data", None)
    frequencies: Array | None = None
    interest: Hashable = None
    constraints: Mapping[str, Constraint] = FrozenMap()
    linearised: frozenset[str] = frozenset()
    jumps: Array | None = None

    @abstractmethod
    def terms(self, theta: Array) -> Array:
        """g_i(theta), n by m."""

    @abstractmethod
    def tangent(self, theta: Array) -> "LinearEquations":
        """The linear equations that have the same terms and slopes at `theta`."""

    @abstractmethod
    def root(self, pi: Array) -> Array:
        """The theta that solves the equations under `pi`; by least squares if there is a surplus."""

    def curvature(self, theta: Array, weights: Array, multiplier: Array, basis: Array) -> Array:
        """The Hessian of  sum_i weights_i multiplier'g_i  along `basis`, in standard errors."""
        return np.zeros((basis.shape[1],) * 2)

    def under(self, pi: Array) -> Self:
        """These equations where `pi` is the best distribution, for those that it helps to define."""
        return self

    def variables(self, theta: cp.Expression, at: Array) -> Mapping[str, Any]:
        """What `constraints` see besides `v.alpha`."""
        return {}

    @property
    def surplus(self) -> int:
        """How many more equations there are than parameters."""
        return self.shape[1] - len(self.names)

    def _check_shape(self, name: str) -> None:
        check.within_limit(name, self.shape[1], limits.EQUATIONS, "equations")
        if self.surplus < 0:
            raise InputError(
                f"{name} gives {self.shape[1]} equations, too few for {len(self.names)} parameters"
            )


class LinearEquations(Equations):
    """Those whose terms are  a_i - B_i theta."""

    @abstractmethod
    def slope(self, weights: Array) -> Array:
        """sum_i weights_i B_i, m by p."""

    @abstractmethod
    def pulled(self, multiplier: Array) -> Array:
        """B_i' multiplier, n by p."""

    def tangent(self, theta: Array) -> Self:
        return self

    def root(self, pi: Array) -> Array:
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


class Affine(LinearEquations):
    """Terms  a_i - B_i (theta - origin),  from `a`, n by m, and `B`, n by m by p."""

    def __init__(self, a: Array, B: Array, names: tuple[Hashable, ...], origin: Any = 0.0) -> None:
        self.values, self.B, self.names, self.origin, self.shape = a, B, names, origin, a.shape

    def terms(self, theta: Array) -> Array:
        return self.values - self.B @ (theta - self.origin)

    def slope(self, weights: Array) -> Array:
        return np.einsum("i,ijk->jk", weights, self.B)

    def pulled(self, multiplier: Array) -> Array:
        return multiplier @ self.B


class Instrumented(LinearEquations):
    """Terms  z_i (y_i - gain_i x_i'theta),  whose B need not be formed."""

    def __init__(
        self, X: Array, y: Array, instruments: Array, names: tuple[Hashable, ...], gain: Any = 1.0
    ) -> None:
        self.values, self.y, self.names, self.shape = X, y, names, instruments.shape
        # Sums over the observations run several times faster down contiguous columns.
        self.instruments, self.gain = np.asfortranarray(instruments), gain

    def terms(self, theta: Array) -> Array:
        return self.instruments * (self.y - self.gain * (self.values @ theta))[:, None]

    def slope(self, weights: Array) -> Array:
        return (self.instruments.T * (self.gain * weights)) @ self.values

    def pulled(self, multiplier: Array) -> Array:
        return (self.gain * (self.instruments @ multiplier))[:, None] * self.values
