"""A cone program as arrays, and its certificates. No solver is trusted here."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from cigopt.solvers.conic.cones import Cones
from cigopt.util.linalg import Polyhedron
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

ROUNDING = 16 * EPS
FEW_COLUMNS = 200


@dataclass(frozen=True)
class Point:
    """Primal variables `x` and multipliers `y`."""

    x: Array
    y: Array


@dataclass(frozen=True)
class ConeProgram:
    """minimise  x'Px / 2 + c'x + offset  subject to  b - Ax in cones.

    `A` and `P` are dense for a small program, where scipy's overhead would outweigh the work.
    `compressed` is `columns`, if that is at hand.
    """

    P: Any
    c: Array
    offset: float
    A: Any
    b: Array
    cones: Cones
    compressed: Any = None

    @cached_property
    def columns(self) -> Any:
        """`A` in the compressed form that solvers take."""
        return sparse.csc_array(self.A) if self.compressed is None else self.compressed

    def with_equations(self, columns: slice, rows: Array, bound: Array) -> "ConeProgram":
        """The program with  rows x[columns] = bound  as its first rows."""
        wide = np.zeros((bound.size, self.c.size))
        wide[:, columns] = rows
        if isinstance(self.A, np.ndarray):
            A = np.concatenate([wide, self.A])
        else:
            A = sparse.vstack([sparse.csc_array(wide), self.A], format="csc")
        cones = self.cones.resized(zero=self.cones.dims.zero + bound.size)
        return ConeProgram(self.P, self.c, self.offset, A, np.append(bound, self.b), cones)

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
        return float(self._misses(x).max(initial=0))

    def repair_cost(self, point: Point) -> float:
        """How much of its objective `point` may owe to breaking the constraints.

        The multipliers price each miss. But nearly parallel rows can all be nearly met far from
        where they are all met, so the way to the linear rows' own set is priced too.
        """
        x, linear = point.x, self.cones.linear
        cost = float(np.abs(point.y) @ self._misses(x))
        rows = sparse.csc_array(self.columns.tocsr()[linear])
        used = np.flatnonzero(np.diff(rows.indptr))
        if not 0 < used.size <= FEW_COLUMNS or used.size * rows.shape[0] > 1e6:
            return cost
        matrix, bound, zero = rows[:, used].toarray(), self.b[linear], self.cones.zero
        halfspaces = Polyhedron(np.vstack([matrix, -matrix[zero]]), np.append(bound, -bound[zero]))
        nearest = halfspaces.nearest(x[used], np.eye(used.size))
        if nearest is None:
            return cost
        # The other cones' multipliers stand in for the part of the objective that they encode.
        others = point.y.copy()
        others[linear] = 0
        slope = (self.c + self.curvature(x) + others @ self.A)[used]
        move = nearest - x[used]
        return max(cost, abs(float(slope @ move)) + float(move @ move))

    def _misses(self, x: Array) -> Array:
        slack = self.b - self.A @ x
        rounding = ROUNDING * (np.abs(self.b) + self.magnitudes @ np.abs(x))
        return np.maximum(np.abs(self.cones.enter(slack) - slack) - rounding, 0)

    def lower_bound(self, witness: Point) -> float:
        """A lower bound on the optimum by weak duality, from any point and multipliers.

        The multipliers are moved into the dual cone. What then remains of the Lagrangian's
        gradient is charged over the farthest that the optimum can plausibly be from the point.
        """
        x, y = witness.x, self.cones.enter(witness.y, dual=True)
        hessian = self.curvature(x)
        rounding = ROUNDING * (np.abs(self.c) + np.abs(hessian) + np.abs(y) @ self.magnitudes)
        residual = np.maximum(np.abs(self.c + hessian + y @ self.A) - rounding, 0)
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
