"""A product of cones, in the row order that cvxpy gives Clarabel."""

from collections.abc import Iterator
from copy import copy
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from cigopt.util.frozen import read_only
from cigopt.util.validation import Array


class Cones:
    """Zero, non-negative, second-order, semidefinite, exponential and power cones, in that order."""

    def __init__(self, dims: Any) -> None:
        self.dims = dims
        self.soc_sizes = np.array(dims.soc, dtype=int)
        self.exponents = [np.array([a, 1 - a]) for a in dims.p3d] + [np.array(a) for a in dims.pnd]
        self._psd_sizes = [order * (order + 1) // 2 for order in dims.psd]
        self._power_sizes = [exponents.size + 1 for exponents in self.exponents]
        sizes = (dims.zero, dims.nonneg, sum(dims.soc), sum(self._psd_sizes), 3 * dims.exp)
        ends = accumulate((*sizes, sum(self._power_sizes)), initial=0)
        self.zero, self.nonneg, self.soc, self.psd, self.exp, self.power = (
            slice(start, stop) for start, stop in pairwise(ends)
        )
        self.linear = slice(0, self.nonneg.stop)
        self.soc_heads = self.soc.start + self.soc_sizes.cumsum() - self.soc_sizes

    def resized(self, **rows: int) -> "Cones":
        """The same cones, but with so many `zero` or `nonneg` rows."""
        dims = copy(self.dims)
        vars(dims).update(rows)
        return Cones(dims)

    def blocks(self) -> Array:
        """For each row, the number of the cone that it belongs to."""
        sizes: list[Any] = [np.ones(self.linear.stop), self.soc_sizes, self._psd_sizes]
        sizes += [np.full(self.dims.exp, 3), self._power_sizes]
        repeats: Array = np.concatenate(sizes)
        return np.repeat(np.arange(repeats.size), repeats.astype(int))

    def psd_rows(self) -> Iterator[tuple[slice, int]]:
        """The rows and order of each semidefinite cone."""
        return zip(_split(self.psd, self._psd_sizes), self.dims.psd, strict=True)

    def power_rows(self) -> Iterator[tuple[slice, Array]]:
        """The rows and exponents of each power cone."""
        return zip(_split(self.power, self._power_sizes), self.exponents, strict=True)

    def soc_tails(self, vector: Array) -> Array:
        """For each second-order cone, the length of `vector` over all but its first row."""
        squares = vector[: self.soc.stop] ** 2
        squares[self.soc_heads] = 0
        return np.sqrt(np.add.reduceat(squares, self.soc_heads))

    def enter(self, vector: Array, *, dual: bool = False) -> Array:
        """A point of the cone, or of its dual, that is close to `vector` if any is."""
        point = vector.copy()
        if not dual:
            point[self.zero] = 0
        np.maximum(point[self.nonneg], 0, out=point[self.nonneg])
        if self.soc_sizes.size:
            point[self.soc_heads] = np.maximum(point[self.soc_heads], self.soc_tails(point))
        for rows, order in self.psd_rows():
            row, column, weight = triangle(order)
            square = (point[rows] / weight)[positions(order)]
            point[rows][row == column] -= min(np.linalg.eigvalsh(square)[0], 0)
        if self.dims.exp:
            x, y, z = point[self.exp].reshape(-1, 3).T
            if dual:
                # (u, v, w) is in the dual cone exactly when (u - v, -u, w) is in the cone.
                a, b, c = _enter_exponential(x - y, -x, z)
                x[:], y[:], z[:] = -b, -b - a, c
            else:
                x[:], y[:], z[:] = _enter_exponential(x, y, z)
        for rows, exponents in self.power_rows():
            base = np.maximum(point[rows][:-1], 0)
            reach = np.prod((base / exponents if dual else base) ** exponents)
            point[rows] = np.append(base, np.clip(point[rows][-1], -reach, reach))
        return point


@cache
def triangle(order: int) -> tuple[Array, Array, Array]:
    """The row, column and weight of each entry of a semidefinite cone's vector."""
    row, column = np.tril_indices(order)
    return read_only(row), read_only(column), read_only(np.where(row == column, 1.0, np.sqrt(2)))


def positions(order: int) -> Array:
    """Where each entry of a symmetric matrix lies in that vector."""
    row, column, _ = triangle(order)
    position = np.zeros((order, order), dtype=int)
    position[row, column] = position[column, row] = np.arange(row.size)
    return position


def _split(rows: slice, sizes: list[int]) -> Iterator[slice]:
    return (slice(*ends) for ends in pairwise(accumulate(sizes, initial=rows.start)))


def _enter_exponential(x: Array, y: Array, z: Array) -> tuple[Array, Array, Array]:
    """Reach  y exp(x / y) <= z  by the shortest of: raising z, lowering x, the face y = 0."""
    positive_z = np.maximum(z, 0)
    raise_z = np.where(y > 0, np.maximum(y * np.exp(x / y) - z, 0), np.inf)
    lower_x = np.where((y > 0) & (z > 0), np.maximum(x - y * np.log(z / y), 0), np.inf)
    face = np.maximum(x, 0) + np.abs(y) + (positive_z - z) < np.minimum(raise_z, lower_x)
    by_z = raise_z <= lower_x
    return (
        np.where(face, np.minimum(x, 0), np.where(by_z, x, x - lower_x)),
        np.where(face, 0, y),
        np.where(face, positive_z, np.where(by_z, z + raise_z, z)),
    )
