"""The curvature of a family at one point: Efron, sections 3 and 4, in the coordinates (3.5)."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from cigopt.errors import InputError
from cigopt.fitting.information import Expansion, hessian_on
from cigopt.models.likelihood import Likelihood
from cigopt.models.parts import need
from cigopt.solvers.records import Options
from cigopt.stability.spectrahedron import pack, unpack
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import has_full_rank, triangular_factor
from cigopt.util.validation import Array

# The numbers that are held at once, whatever n is.
CHUNK = 1_000_000
# Factoring the second derivatives takes about a minute at this value of n p^4.
MOST_WORK = 2e12


def data_vector(likelihood: Likelihood) -> Array:
    """The likelihood's data, whose expectation its geometry gives."""
    return need(likelihood.exponential, "exponential", "stability").observed()


class Curvature(Frozen):
    """How J-hat depends on the data that leave an estimate unchanged.

    With W = `basis`, the data  centre + z  have  W' J-hat W = I - unpack(z' normal),  where the n
    rows of `normal` are W' eta'' W, packed, less their part along `tangent`. Only chunks of it are
    formed; `A` is its triangular factor.

    Attributes:
        tangent: Orthonormal columns that span eta', after the direction of a fixed total.
        centre: y_alpha of (4.6).
        velocity: eta' W, in the coordinates of `tangent`.
        inward: W' eta'' W, packed, in the same coordinates.
    """

    def __init__(
        self, expansion: Expansion, fixed: bool, penalized: bool, options: Options
    ) -> None:
        self.expansion, self.penalized = expansion, penalized
        basis, order = expansion.basis, expansion.basis.shape[1]
        entries = expansion.likelihood.fitted(expansion.alpha).size * len(basis)
        check.within_limit("the model", entries, limits.STABILITY_ENTRIES, "first derivatives")
        geometry = expansion.geometry
        if geometry.acceleration is not None:
            check.within_limit(
                "a curved model", order, limits.STABILITY_PARAMETERS, "free parameters"
            )
            work = len(geometry.velocity) * float(order) ** 4
            check.within_limit(
                "a curved model", work, MOST_WORK, "multiplications to do (rows times parameters^4)"
            )
        with np.errstate(all="ignore"):
            velocity = geometry.velocity @ basis
        # A response with no variance is a constant, and no part of the sample space.
        self.live = np.isfinite(velocity).all(axis=1)
        if geometry.root_variance is not None and geometry.root_variance.ndim == 1:
            self.live &= geometry.root_variance > 0
        velocity[~self.live] = 0
        total = [geometry.total] if fixed and geometry.total is not None else []
        self.tangent, root = np.linalg.qr(np.column_stack([*total, velocity]))
        if not has_full_rank(root):
            raise InputError(
                "the expected information is singular, and Efron's Theorem 5 needs it to be positive"
            )
        self.held = held = len(total)
        self.dimension = int(self.live.sum()) - held - order
        slope, hessian = expansion.penalty_derivatives
        offset = solve_triangular(root[held:, held:], slope @ basis, trans="T")
        self.centre = self.tangent[:, held:] @ offset
        expected = velocity.T @ velocity + (basis.T @ hessian @ basis if penalized else 0)
        inward, outward = self._factor(basis, options)
        tilt = unpack(offset @ inward[held:]) if inward.size else 0
        values, vectors = np.linalg.eigh(expected - tilt)
        if values[0] <= 1e-12 * np.abs(values).max():
            raise InputError(
                f"{'J' if penalized else 'I'}-hat is not positive definite at the centre (4.6), so "
                f"that point is outside the region and there is no distance from it to the boundary"
            )
        whiten = vectors / np.sqrt(values)
        self.basis, self.velocity = basis @ whiten, root[:, held:] @ whiten
        self.expected = whiten.T @ expected @ whiten
        self.inward, self.A = (
            pack(whiten.T @ unpack(rows) @ whiten) if rows.size else rows
            for rows in (inward, outward)
        )
        self.noise = 1e-13 + 1e-11 * float(np.linalg.norm(self.inward))
        self.is_flat = self.dimension == 0 or np.linalg.norm(self.A) <= self.noise

    def normal(self) -> Iterator[tuple[slice, Array]]:
        """Slices of the n rows, each with those rows of `normal`."""
        for rows, packed in self._acceleration(self.basis):
            yield rows, packed - self.tangent[rows] @ self.inward

    def hessian_change(self, z: Array) -> Array:
        """z' normal for each row z of standardised data."""
        return np.asarray(sum(z[:, rows] @ chunk for rows, chunk in self._chunks()))

    def hessian_change_of(self, likelihood: Likelihood) -> Array:
        """`hessian_change` of a likelihood's data, if unbinned from (2.10) and (2.13) alone."""
        if self.expansion.geometry.mean is not None:
            return self.hessian_change(self.standardise(data_vector(likelihood)[None]))[0]
        with np.errstate(all="ignore"):
            model = likelihood.derivatives(self.expansion.alpha)
        velocity, held = self.velocity, self.held
        along = np.linalg.solve(velocity[held:].T, -model.gradient @ self.basis)
        return (
            pack(velocity.T @ velocity - hessian_on(model, self.basis)) - along @ self.inward[held:]
        )

    def spread(self, packed: Array) -> Array:
        """normal times each row of `packed`, as rows of length n."""
        check.within_limit(
            "the result", len(packed) * len(self.live), limits.STABILITY_ENTRIES, "entries"
        )
        return np.hstack([packed @ chunk.T for _, chunk in self._chunks()])

    def project(self, z: Array) -> Array:
        """Each row's part in the directions that leave the estimate unchanged: (3.19)."""
        return z - (z @ self.tangent) @ self.tangent.T

    def standardise(self, y: Array) -> Array:
        """(3.2), for rows of data."""
        geometry = self.expansion.geometry
        with np.errstate(all="ignore"):
            z = geometry.standardise(y if geometry.mean is None else y - geometry.mean)
        return z if self.live.all() else np.where(self.live, z, 0.0)

    def coefficients(self, u: Array) -> Array:
        """The rows of `u` in `basis`, scaled so that J-hat at the centre is 1 along each."""
        scale = self.expansion.face.scale
        columns, target = self.basis / scale[:, None], (u / scale).T
        lengths = np.linalg.norm(target, axis=0)
        if not lengths.all():
            raise InputError("u must not be zero")
        span, root = np.linalg.qr(columns)
        inside = span.T @ (target / lengths)
        if np.abs(span @ inside - target / lengths).max() > 1e-7:
            raise InputError(
                "u must keep to the face on which the constraints and kinks hold the fit"
            )
        found = solve_triangular(root, inside).T
        return found / np.linalg.norm(found, axis=1, keepdims=True)

    def _chunks(self) -> Any:
        return self._cached if len(self.live) * self.A.shape[1] <= CHUNK else self.normal()

    @cached_property
    def _cached(self) -> tuple[tuple[slice, Array], ...]:
        return tuple(self.normal())

    def _acceleration(self, basis: Array) -> Iterator[tuple[slice, Array]]:
        acceleration, width = self.expansion.geometry.acceleration, basis.shape[1] ** 2
        if acceleration is None:
            return
        step = max(CHUNK // width, width // 2)
        for start in range(0, len(self.live), step):
            rows = slice(start, start + step)
            with np.errstate(all="ignore"):
                packed = pack(acceleration(rows, basis))
            # A mean so small that its square underflows has no weight in any sum.
            packed[~(self.live[rows] & np.isfinite(packed.sum(axis=1)))] = 0
            yield rows, packed

    def _factor(self, basis: Array, options: Options) -> tuple[Array, Array]:
        """One pass of QR, which keeps the digits that a cross-product would lose."""
        root, width = None, self.tangent.shape[1]
        for rows, packed in self._acceleration(basis):
            options.time_left()
            block = np.hstack([self.tangent[rows], packed])
            root = triangular_factor(block if root is None else np.vstack([root, block]))
        if root is None:
            return np.zeros((width, 0)), np.zeros((0, 0))
        return root[:width, :width].T @ root[:width, width:], root[width:, width:]
