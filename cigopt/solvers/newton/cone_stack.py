"""A `Stack` under constraints: Newton's method on the optimality conditions of every row at once.

With slack s = b - Au, the multipliers y are optimal exactly when  gradient + A'y = 0  and y is the
projection of y - s on the dual cone. These equations are semismooth (Qi and Sun 1993), and each row
finds its own active set. What is left of them is the certificate.
"""

from dataclasses import dataclass

import numpy as np

from cigopt.solvers.conic.cones import Cones
from cigopt.solvers.conic.polish import PROXIMAL
from cigopt.solvers.conic.program import Point
from cigopt.solvers.newton.stack import FLAT, Stack, derivatives_of, minimize_each
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

MAX_STEPS = 15
# Past this many variables and multipliers, the dense systems cost as much as refits one by one.
MOST_UNKNOWNS = 100
# Of the residual and of the step, in standard errors. The last step is still taken.
SETTLED = 1e-8


@dataclass(frozen=True)
class ConeSet:
    """b - Au in `cones`,  where u[columns] is a stack's x. Every search begins at `start`."""

    A: Array
    b: Array
    cones: Cones
    columns: slice
    start: Point

    @staticmethod
    def takes(shape: tuple[int, ...], cones: Cones) -> bool:
        """Whether such a program is small, with no cones but linear and second-order ones."""
        return sum(shape) <= MOST_UNKNOWNS and cones.soc.stop == shape[0]

    def minimize_each(self, stack: Stack, data: Array, options: Options) -> Array:
        """The minimiser in this set for each row of `data`, of a convex `stack`; or a row of NaN."""
        # An estimate that exists without convex constraints exists with them.
        found = minimize_each(stack, data, options)
        live = np.flatnonzero(np.isfinite(found).all(axis=1))
        here = np.tile(np.append(self.start.x, self.start.y), (live.size, 1))
        found[:] = np.nan
        for _ in range(MAX_STEPS):
            if not live.size:
                break
            options.time_left()
            gradient, hessian = derivatives_of(stack, data[live], here[:, self.columns])
            residual, jacobian = self._equations(here, gradient, hessian)
            is_usable = np.isfinite(np.linalg.slogdet(jacobian)[1] + residual.sum(axis=1))
            jacobian[~is_usable] = np.eye(here.shape[1])
            step = np.linalg.solve(jacobian, residual[:, :, None])[:, :, 0]
            here, size = here - step, np.abs(np.hstack([residual, step[:, self.columns]])).max(1)
            is_done = is_usable & (size <= min(SETTLED, options.tolerance / 100))
            is_curved = np.linalg.eigvalsh(hessian[is_done])[:, 0] > FLAT
            found[live[is_done][is_curved]] = here[is_done][is_curved, self.columns]
            live, here = live[is_usable & ~is_done], here[is_usable & ~is_done]
        return found

    def _equations(self, points: Array, gradient: Array, hessian: Array) -> tuple[Array, Array]:
        """Their residuals and Jacobians, at rows that hold u and then y."""
        A, own, (height, width) = self.A, self.columns, self.A.shape
        u, y = points[:, :width], points[:, width:]
        nearest, slope = _project(self.cones, y - self.b + u @ A.T)
        residual = np.hstack([y @ A, y - nearest])
        residual[:, own] += gradient
        jacobian = np.tile(PROXIMAL * np.eye(width + height), (len(points), 1, 1))
        jacobian[:, own, own] += hessian
        jacobian[:, :width, width:], jacobian[:, width:, :width] = A.T, -slope @ A
        jacobian[:, width:, width:] += np.eye(height) - slope
        return residual, jacobian


def _project(cones: Cones, vectors: Array) -> tuple[Array, Array]:
    """The point of the dual cone nearest to each row, and its derivative."""
    slope, linear = np.zeros((*vectors.shape, vectors.shape[1])), np.arange(cones.linear.stop)
    slope[:, linear, linear] = (vectors[:, linear] > 0) | (linear < cones.zero.stop)
    for head, size in zip(cones.soc_heads, cones.soc_sizes, strict=True):
        rows = slice(head, head + size)
        height, tail = vectors[:, head, None], vectors[:, rows][:, 1:]
        radius = np.linalg.norm(tail, axis=1, keepdims=True).clip(1e-300)
        across = (1 + (height / radius).clip(-1, 1)[:, :, None]) / 2
        slope[:, rows, rows] = across * np.eye(size)
        for sign in (-1, 1):  # The cone's two edges in the plane of its axis and the vector.
            edge = np.hstack([np.ones_like(height), sign * tail / radius])
            along = (height + sign * radius > 0)[:, :, None]
            slope[:, rows, rows] += (along - across) * edge[:, :, None] * edge[:, None] / 2
    # A projection on a cone is homogeneous, so it is its own derivative times the vector.
    return np.vecdot(slope, vectors[:, None]), slope
