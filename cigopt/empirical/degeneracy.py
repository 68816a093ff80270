"""Equations that every observation satisfies exactly, such as that of a group with one member.

No reweighting moves such an equation. It fixes the parameter to a plane, and the others decide
within it.
"""

from typing import Any, Self

import numpy as np
from scipy.linalg import null_space

from cigopt.empirical.base import Equations, LinearEquations
from cigopt.errors import InputError
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import dependent_columns
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

# A sum is zero when it cancels to this share of its terms.
CANCELLED = 1e-7


class Plane(Frozen):
    """The equations that vary at `origin`, and the values  origin + directions x  that meet the rest.

    Args:
        equations: All of them.
        origin: A value of the parameter.
        pi: A distribution on the observations.
        cells: Those that may take mass.
    """

    def __init__(self, equations: Equations, origin: Array, pi: Array, cells: Any) -> None:
        cells = slice(None) if cells.all() else cells  # A mask would copy the terms, row by row.
        self.origin, self.equations, self.directions = origin, equations, np.eye(origin.size)
        tangent = equations.tangent(origin)
        slope = tangent.slope(pi)
        largest = np.abs(slope).max(axis=1, keepdims=True)
        columns = np.abs(slope / np.where(largest > 0, largest, 1)).max(axis=0)
        self._units = 1 / np.where(columns > 0, columns, 1)
        self._extent = self._units * (np.abs(origin) / self._units).max()
        # A parameter that should be zero holds a trace of the others' rounding.
        size = np.abs(origin) + 1e4 * EPS * self._extent
        terms, offsets = (tangent.terms(theta)[cells] for theta in (origin, 0 * origin))
        rounding = 4 * EPS * (np.abs(offsets).mean(axis=0) + np.abs(slope) @ size)
        terms *= np.abs(terms).mean(axis=0) > rounding
        if not (idle := dependent_columns(terms)):
            return
        kept = np.delete(np.arange(len(slope)), idle)
        self.equations = _Some(equations, kept)
        normals = _unexplained(terms, slope, kept, idle) * self._units
        normals = normals[normals.any(axis=1)]
        if normals.size:
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
            self.directions = self._units[:, None] * null_space(normals, CANCELLED)
        if tangent is not equations and equations.jumps is None and self.dimension:
            _require_flat(equations, self._nearby(slope[kept], terms[:, kept]), cells, idle)

    def _nearby(self, slope: Array, terms: Array) -> Array:
        """A point of the plane at which the equations that vary have moved by a tenth of their size."""
        scaled = slope @ self.directions / np.sqrt(np.square(terms).mean(axis=0))[:, None]
        move = np.linalg.lstsq(scaled, 0.1 * np.cos(np.arange(len(scaled))))[0]
        return self.origin + self.directions @ move

    @property
    def dimension(self) -> int:
        """How many parameters are free."""
        return self.directions.shape[1]

    @property
    def surplus(self) -> int:
        """How many more equations vary than parameters are free."""
        return max(self.equations.shape[1] - self.dimension, 0)

    def fixes(self, contrast: Array) -> bool:
        """Whether this contrast is the same all over the plane."""
        lean, length = contrast @ self.directions, np.linalg.norm(contrast * self._units)
        return bool(np.linalg.norm(lean) <= CANCELLED * length)

    def is_level(self, contrast: Array, value: float) -> bool:
        """Whether the contrast has this value at the origin, to within rounding."""
        return bool(abs(contrast @ self.origin - value) <= 1e-12 * np.abs(contrast) @ self._extent)


def _require_flat(equations: Equations, theta: Array, cells: Array, idle: list[int]) -> None:
    """Refuse equations that hold exactly along a curve, which the plane only touches."""
    terms = equations.terms(theta)[cells]
    scales = np.abs(equations.tangent(theta).terms(0 * theta)[cells]).max(axis=0)
    terms = terms * (np.abs(terms).max(axis=0) > 1e-9 * scales)
    if not np.isfinite(terms).all() or len(dependent_columns(terms)) < len(idle):
        raise InputError(
            "on these data the equations tie the parameters to one another exactly, as two distinct "
            "values tie a variance to the mean; leave one out, and ask about a function of the rest"
        )


def _unexplained(terms: Array, slope: Array, kept: Array, idle: list[int]) -> Array:
    """The slope of each idle equation, less that of the combination of the others that it equals."""
    lengths = np.linalg.norm(terms, axis=0)
    shares = np.linalg.lstsq(terms[:, kept] / lengths[kept], terms[:, idle])[0]
    shares = (shares * (np.abs(shares) > CANCELLED * lengths[idle])).T / lengths[kept]
    left, size = slope[idle] - shares @ slope[kept], np.abs(shares) @ np.abs(slope[kept])
    return left * (np.abs(left) > CANCELLED * size)


class _Some(LinearEquations):
    """Those of the equations that are `kept`. Only a tangent's slopes are asked for."""

    def __init__(self, whole: Any, kept: Array) -> None:
        self.whole, self.kept, self.shape = whole, kept, (whole.shape[0], kept.size)
        self.names, self.values, self.rows = whole.names, whole.values, whole.rows

    def terms(self, theta: Array) -> Array:
        return self.whole.terms(theta)[:, self.kept]

    def tangent(self, theta: Array) -> Self:
        return self._replace(whole=self.whole.tangent(theta))

    def curvature(self, theta: Array, weights: Array, multiplier: Array, basis: Array) -> Array:
        return self.whole.curvature(theta, weights, self._padded(multiplier), basis)

    def slope(self, weights: Array) -> Array:
        return self.whole.slope(weights)[self.kept]

    def pulled(self, multiplier: Array) -> Array:
        return self.whole.pulled(self._padded(multiplier))

    def _padded(self, multiplier: Array) -> Array:
        padded = np.zeros(self.whole.shape[1])
        padded[self.kept] = multiplier
        return padded
