"""One-parameter subfamilies: Efron, Theorems 1, 2 and 4."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.result import Result, frame
from cigopt.data.labels import by_name, positions_of
from cigopt.errors import InputError
from cigopt.stability.curvature import Curvature
from cigopt.stability.spectrahedron import pack_squares
from cigopt.util import validation as check
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array, Labels

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Subfamily(Result):
    """The family along the direction `u`, or along each of its rows.

    Vectors are in the standardised coordinates (3.2); `original` gives them in the data's units.
    Where the family is flat along `u`, `distance` is infinite and the vectors are NaN.

    Attributes:
        curvature: gamma_u (3.15).
        angle: theta_u (3.20), in radians.
        offset: c_u (4.18), which is 1 / curvature if there is no penalty.
        distance: d_u, (3.18) and (4.24).
    """

    u: Array
    curvature: Any
    angle: Any
    offset: Any
    distance: Any
    standardised: bool = True
    _at: Curvature
    _coefficients: Array
    _lean: Array

    @property
    def original(self) -> "Subfamily":
        """The same subfamily, with its vectors in the data's own coordinates (Remark K)."""
        return replace(self, standardised=False)

    @property
    def direction(self) -> Array:
        """v_u (3.16)."""
        at = self._at
        return self._shown(_unit(self._outward() + self._lean @ at.tangent[:, at.held :].T))

    @property
    def normal(self) -> Array:
        """w_u (3.21): the normal of the half-space that this direction allows."""
        return self._shown(_unit(self._outward()))

    @property
    def critical_point(self) -> Array:
        """centre + d_u w_u: the nearest data at which the information along `u` is zero."""
        point = self._at.centre + np.reshape(self.distance, (-1, 1)) * _unit(self._outward())
        shown = self._shown(point)
        return shown if self.standardised else shown + self._at.expansion.geometry.mean

    def describe(self) -> list[str]:
        return ["Curvature along u, with the angle in radians"]

    def to_frame(self) -> "pd.DataFrame":
        names = ("curvature", "angle", "offset", "distance")
        return frame({name: np.atleast_1d(getattr(self, name)) for name in names})

    def _outward(self) -> Array:
        at, flat = self._at, np.isinf(np.reshape(self.distance, (-1, 1)))
        if at.is_flat:
            return np.zeros((len(flat), len(at.live)))
        return np.where(flat, 0.0, at.spread(pack_squares(self._coefficients)))

    def _shown(self, rows: Array) -> Array:
        rows = rows if self.standardised else self._at.expansion.geometry.restore(rows)
        return rows if self.u.ndim == 2 else rows[0]


def subfamily(at: Curvature, u: ArrayLike) -> Subfamily:
    """The one-parameter subfamilies (3.6) through the estimate."""
    given, width = _directions(u, at.expansion.likelihood.names), len(at.basis)
    if given.ndim > 2 or given.shape[-1] != width:
        raise InputError(f"u must have {width} entries, or be rows of {width}; got {given.shape}")
    b = at.coefficients(np.atleast_2d(given))
    speed, (slope, hessian) = b @ at.velocity[at.held :].T, at.expansion.penalty_derivatives
    information = np.square(speed).sum(axis=1)
    lean, out = np.zeros(speed.shape), np.zeros(len(b))
    if at.inward.size:
        squares = pack_squares(b)
        lean, out = (
            squares @ at.inward[at.held :].T,
            np.linalg.norm(squares @ at.A.T, axis=1),
        )
    tilt = np.einsum("ij,ij->i", lean, speed) / information
    lean = lean - tilt[:, None] * speed
    lean[np.linalg.norm(lean, axis=1) <= at.noise] = 0
    out[(out <= at.noise) | at.is_flat] = 0
    sideways, moves = np.linalg.norm(lean, axis=1), b @ at.basis.T
    level = information - tilt * (moves @ slope)
    if at.penalized:
        level += np.einsum("ij,ij->i", moves @ hessian, moves)
    length = np.hypot(out, sideways)
    with np.errstate(all="ignore"):
        columns = length / information, np.arctan2(sideways, out), level / length, 1 / out
    curvature, angle, offset, distance = (c if given.ndim == 2 else float(c[0]) for c in columns)
    return Subfamily(
        u=given,
        curvature=curvature,
        angle=angle,
        offset=offset,
        distance=distance,
        _at=at,
        _coefficients=b,
        _lean=lean,
    )


def _directions(u: Any, names: Labels) -> Array:
    """`u` in the order of `names`. A frame has a direction in each row."""
    if not isinstance(u, Mapping) and labels_of(u) is None:
        return np.atleast_1d(check.numbers("u", u))
    if np.ndim(u) < 2:
        return by_name("u", u, names)
    return check.numbers("u", u)[:, np.argsort(positions_of("u", u.columns, names))]


def _unit(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(lengths > 0, lengths, np.nan)
