"""The set  {z : I - sum_a z_a A_a is positive definite},  and how far its boundary is from 0.

A symmetric matrix is held packed, as a vector of the same length, and the A_a as the rows of one
matrix `A`. The reciprocal of the distance is the greatest |A pack(uu')| over unit vectors u.
"""

from dataclasses import replace
from functools import cache
from math import isqrt
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.linalg import eigh

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.solution import Solution
from cigopt.solvers import table
from cigopt.solvers.conic.cones import positions, triangle
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Options
from cigopt.stability.eigenvalues import largest_eigenvalues
from cigopt.util.validation import Array


def order_of(packed: Array) -> int:
    """The number of rows of the matrices that are packed along the last axis."""
    return isqrt(2 * packed.shape[-1])


def pack(matrices: Array) -> Array:
    """Symmetric matrices as vectors with the same inner products."""
    row, column, weight = triangle(matrices.shape[-1])
    return matrices[..., row, column] * weight


def pack_squares(vectors: Array) -> Array:
    """`pack` of uu' for each row u."""
    row, column, weight = triangle(vectors.shape[-1])
    return vectors[..., row] * vectors[..., column] * weight


def unpack(packed: Array) -> Array:
    """The inverse of `pack`."""
    order = order_of(packed)
    return (packed / triangle(order)[2])[..., positions(order)]


def top_eigenvalue(packed: Array) -> Array:
    """The largest eigenvalue of each packed matrix."""
    order = order_of(packed)
    if packed.ndim != 2 or len(packed) < 500 or not 2 <= order <= 12:
        return np.linalg.eigvalsh(unpack(packed))[..., -1]
    stacks = np.array_split(packed / triangle(order)[2], len(packed) // 2048 + 1)
    position = positions(order)
    return np.concatenate([largest_eigenvalues(np.array(s.T, order="C")[position]) for s in stacks])


def leading(gram: Array, count: int) -> tuple[float, Array]:
    """The largest eigenvalue of `gram`, and the u that its first `count` eigenvectors suggest."""
    size = len(gram)
    values, vectors = eigh(gram, subset_by_index=(max(size - count, 0), size - 1))
    axes = np.linalg.eigh(unpack(vectors.T))[1]
    return float(values[-1]), np.vstack([axes[:, :, 0], axes[:, :, -1]])


def climb(gram: Array, starts: Array, options: Options) -> tuple[float, Array]:
    """The greatest  pack(uu')' gram pack(uu')  reached from `starts`, and its unit vector u.

    Given u, the best z is along A pack(uu'); given z, the best u is an eigenvector.
    """
    u = starts / np.linalg.norm(starts, axis=1, keepdims=True)
    for turn in range(2000):
        options.time_left()
        squares = pack_squares(u)
        pulls = squares @ gram
        values = np.einsum("ij,ij->i", pulls, squares)
        if turn and turn % 10 == 0:
            kept = np.argsort(-values)[: max(len(u) // 3, 1)]
            u, pulls, values = u[kept], pulls[kept], values[kept]
        ahead = np.linalg.eigh(unpack(pulls))[1][:, :, -1]
        ahead *= np.where(np.einsum("ij,ij->i", ahead, u) < 0, -1, 1)[:, None]
        if np.abs(ahead - u).max() <= 1e-11:
            break
        u = ahead
    values = np.einsum("ij,ij->i", pack_squares(u) @ gram, pack_squares(u))
    return float(values.max()), u[values.argmax()]


@cache
def _silent_forms(order: int) -> Any:
    """Columns that span the symmetric N for which  pack(uu')' N pack(uu') = 0  for every u."""
    row, column, weight = triangle(order)
    size = row.size
    first, second = np.triu_indices(size)
    factors = np.sort([row[first], column[first], row[second], column[second]], axis=0)
    monomial = np.ravel_multi_index(tuple(factors), (order,) * 4)
    ranked = np.argsort(monomial, kind="stable")
    repeats = np.flatnonzero(np.diff(monomial[ranked]) == 0)
    # Each column puts 1 on a monomial through one pair of entries, and takes it off through another.
    pairs = np.concatenate([ranked[repeats], ranked[repeats + 1]])
    a, b, form = first[pairs], second[pairs], np.tile(np.arange(repeats.size), 2)
    entry = np.repeat([0.5, -0.5], repeats.size) / (weight[a] * weight[b])
    places = np.concatenate([a * size + b, b * size + a]), np.tile(form, 2)
    return sparse.csc_array((np.tile(entry, 2), places), (size**2, repeats.size))


class QuarticBound(Problem[Solution]):
    """minimise  the largest eigenvalue of gram + N  over the N that leave the quartic unchanged.

    This is the sum-of-squares bound of degree 4 on what `climb` seeks. The eigenvalue is recomputed
    from the solver's N, so that it is a bound however accurate the solver was.
    """

    def __init__(self, gram: Array) -> None:
        self.gram, self.forms = gram, _silent_forms(order_of(gram))

    def shifted(self, weights: Any) -> Any:
        """gram + N."""
        return self.gram + (self.forms @ weights).reshape(self.gram.shape, order="C")

    def formulate(self) -> Formulation:
        weights, top = cp.Variable(self.forms.shape[1]), cp.Variable()

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            return point, float(np.linalg.eigvalsh(self.shifted(point["weights"]))[-1])

        above = top * np.eye(len(self.gram)) - self.shifted(weights) >> 0
        return Formulation(
            cp.Minimize(top), {"weights": weights, "top": top}, domain=[above], read=read
        )

    def routes(self, options: Options) -> Routes:
        # An interior-point step costs the twelfth power of p.
        large = order_of(self.gram) > 5
        return replace(super().routes(options), prefers=table.SCS if large else table.CLARABEL)


class DeepestRay(Problem[Solution]):
    """maximise  the least eigenvalue of -S  over the S of trace -1 in the span of `rows`.

    The set is unbounded along S exactly when that is not negative.
    """

    def __init__(self, rows: Array) -> None:
        self.matrices = unpack(rows)

    def formulate(self) -> Formulation:
        count, order = self.matrices.shape[:2]
        weights, least = cp.Variable(count), cp.Variable()
        matrix = -(self.matrices.reshape(count, -1).T @ weights).reshape((order, order), order="C")
        domain = [matrix - least * np.eye(order) >> 0, cp.trace(matrix) == 1]
        return Formulation(cp.Maximize(least), {"weights": weights, "least": least}, domain=domain)
