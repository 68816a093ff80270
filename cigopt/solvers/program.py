"""A cone program as arrays, and its certificates. No solver is trusted here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cigopt.linalg import EPS
from cigopt.solvers.cones import Cones
from cigopt.validation import Array

ROUNDING = 16 * EPS


@dataclass(frozen=True)
class Point:
    """Primal variables `x` and multipliers `y`."""

    x: Array
    y: Array


@dataclass(frozen=True)
class ConeProgram:
    """minimise  x'Px / 2 + c'x + offset  subject to  b - Ax in cones.

    `A` and `P` are dense for a small program, where scipy's overhead would outweigh the work.
    `columns` is `A` in the compressed form that solvers take.
    """

    P: Any
    c: Array
    offset: float
    A: Any
    b: Array
    cones: Cones
    columns: Any

    @cached_property
    def magnitudes(self) -> Any:
        """|A|, from which rounding errors are bounded."""
        return abs(self.A)

    def objective(self, x: Array) -> float:
        """The objective at `x`."""
        return float(x @ (self.c + self.curvature(x) / 2) + self.offset)

    def curvature(self, x: Array) -> Any:
        """P x."""
        return 0.0 if self.P is None else self.P @ x

    def violation(self, x: Array) -> float:
        """How far `x` is from satisfying the worst row."""
        slack = self.b - self.A @ x
        rounding = ROUNDING * (np.abs(self.b) + self.magnitudes @ np.abs(x))
        return float((np.abs(self.cones.enter(slack) - slack) - rounding).max(initial=0))

    def lower_bound(self, witness: Point) -> float:
        """A lower bound on the optimum by weak duality, from any point and multipliers.

        The multipliers are moved into the dual cone. What then remains of the Lagrangian's
        gradient is charged over the farthest that the optimum can plausibly be from the point.
        """
        x, y = witness.x, self.cones.enter(witness.y, dual=True)
        bend = self.curvature(x)
        rounding = ROUNDING * (np.abs(self.c) + np.abs(bend) + np.abs(y) @ self.magnitudes)
        residual = np.maximum(np.abs(self.c + bend + y @ self.A) - rounding, 0)
        reach = 1 + np.abs(x) + np.abs(self.b).max(initial=0)
        bound = self.objective(x) - y @ (self.b - self.A @ x) - residual @ reach
        return float(bound) if np.isfinite(bound) else -np.inf

    def without_idle_multipliers(self, point: Point) -> Point:
        """`point` with a multiplier of exactly 0 on each inequality that has more slack than pull."""
        rows, y = self.cones.nonneg, point.y.copy()
        y[rows] *= y[rows] > (self.b - self.A @ point.x)[rows]
        return Point(point.x, y)

    def refuted_by(self, ray: Array) -> bool:
        """Whether `ray` proves the constraints infeasible, by Farkas' lemma."""
        y = self.cones.enter(ray, dual=True)
        reach = 10 * (1 + np.abs(self.b).max(initial=0))
        rounding = ROUNDING * np.abs(y) @ np.abs(self.b)
        return bool(self.b @ y + rounding < -reach * np.abs(y @ self.A).sum())
