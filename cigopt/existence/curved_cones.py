"""Curved cones, as the planes that bound their directions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.solvers.conic.cones import Cones, triangle
from cigopt.util.validation import Array

NEGLIGIBLE = 1e-10


class Block(ABC):
    """A curved cone, held as planes: each row p of a matrix says that p' slack >= 0.

    Attributes:
        A: Its rows of the program, so that a direction d has slack -A d.
        planes: Supporting planes.
        implications: Pairs of a plane, and the planes that hold if it is always met with equality.
            No finite number of supporting planes could stand in for these.
        growth: The coordinate that, by going to infinity, lifts the implications.
    """

    planes: Array
    implications: list[tuple[Array, Array]]
    growth: Array

    def __init__(self, A: Any) -> None:
        self.A, self.axes = A, np.eye(A.shape[0])
        self.implied, self.released = self.axes[:0], False

    def halfspaces(self) -> Any:
        return sparse.csr_array(np.vstack([self.planes, self.implied])) @ self.A

    def narrow(self, images: Array) -> bool:
        """Add what follows from the planes that no direction leaves. Returns whether any did."""
        met = [_vanishes(plane, images) for plane, _ in self.implications]
        implied = [planes for _, planes in compress(self.implications, met)]
        self.implications = list(compress(self.implications, np.logical_not(met)))
        self.implied = np.vstack([self.implied, *implied])
        return any(met)

    def cut(self, direction: Array) -> bool:
        """Add a plane that cuts `direction` off, if its slack is outside the cone."""
        slack = -(self.A @ direction)
        slack[np.abs(slack) <= NEGLIGIBLE * abs(self.A).sum(axis=1) * np.abs(direction).max()] = 0
        if self.released or not slack.any():
            return False
        plane = self.tangent(slack / np.abs(slack).max())
        outside = bool(plane @ slack < -NEGLIGIBLE * np.abs(plane).max() * np.abs(slack).max())
        self.planes = np.vstack([self.planes, plane]) if outside else self.planes
        return outside

    def release(self, images: Array) -> bool:
        """Under x^2 <= y no ray moves x, but once y can go to infinity a curve does."""
        if not len(self.implied) or _vanishes(self.growth, images):
            return False
        self.planes, self.implied = self.growth[None], self.axes[:0]
        self.implications, self.released = [], True
        return True

    @abstractmethod
    def tangent(self, point: Array) -> Array:
        """A supporting plane that cuts `point` off if it is outside."""

    def _vanishing(self, coordinates: Any) -> Array:
        return np.vstack([self.axes[coordinates], -self.axes[coordinates]])


def _vanishes(plane: Array, images: Array) -> bool:
    return bool((np.abs(plane @ images) <= NEGLIGIBLE * np.abs(plane) @ np.abs(images)).all())


class _SecondOrder(Block):
    """|tail| <= head."""

    def __init__(self, A: Any) -> None:
        if A.shape[0] > 2 * A.shape[1] + 2:  # A norm over all observations needs only p rows.
            A = design.stack([A[:2], design.compress(A[2:])])
        super().__init__(A)
        self.growth = head = self.axes[0]
        self.planes = np.vstack([head, head + self.axes[1:], head - self.axes[1:]])
        # cvxpy writes a square as a cone whose first two rows differ by a constant.
        rest = self._vanishing(slice(2, None))
        self.implications = [(head + axis, rest) for axis in self._vanishing(slice(1, 2))]

    def tangent(self, point: Array) -> Array:
        return np.append(np.linalg.norm(point[1:]), -point[1:])


class _Exponential(Block):
    """y exp(x / y) <= z."""

    def __init__(self, A: Any) -> None:
        super().__init__(A)
        x, y, z = self.axes
        self.planes, self.growth = np.array([y, z]), z
        self.implications = [(y, np.array([-x])), (z, np.array([-x, -y]))]

    def tangent(self, point: Array) -> Array:
        x, y, _ = point
        ratio = np.clip(x / y, -30, 30) if y > 0 else np.copysign(30.0, x)
        return np.array([-1.0, ratio - 1, np.exp(-ratio)])


class _Semidefinite(Block):
    def __init__(self, A: Any, order: int) -> None:
        super().__init__(A)
        self.order, (row, column, _) = order, triangle(order)
        self.planes = self.axes[row == column]
        self.growth = self.planes.sum(axis=0)
        self.implications = [
            (plane, self._vanishing((row == j) != (column == j)))
            for j, plane in enumerate(self.planes)
        ]

    def tangent(self, point: Array) -> Array:
        row, column, weight = triangle(self.order)
        square = np.zeros((self.order, self.order))
        square[row, column] = point / weight
        lowest = np.linalg.eigh(square)[1][:, 0]
        return lowest[row] * lowest[column] * weight


class _Power(Block):
    """|last| <= prod base^exponents."""

    def __init__(self, A: Any, exponents: Array) -> None:
        super().__init__(A)
        self.exponents = exponents
        self.planes = self.axes[:-1]
        self.growth = self.planes.sum(axis=0)
        self.implications = [(plane, self._vanishing([-1])) for plane in self.planes]

    def tangent(self, point: Array) -> Array:
        base = np.maximum(point[:-1], 1e-12)
        derivatives = self.exponents * np.prod(base**self.exponents) / base
        return np.append(derivatives, -np.sign(point[-1]))


def curved_blocks(A: Any, cones: Cones) -> Iterator[Block]:
    for head, size in zip(cones.soc_heads, cones.soc_sizes, strict=True):
        yield _SecondOrder(A[head : head + size])
    yield from (_Semidefinite(A[rows], order) for rows, order in cones.psd_rows())
    for start in range(cones.exp.start, cones.exp.stop, 3):
        yield _Exponential(A[start : start + 3])
    yield from (_Power(A[rows], exponents) for rows, exponents in cones.power_rows())
