"""The curvature that linearising a constraint leaves out, without which Newton steps crawl."""

from collections.abc import Callable, Sequence
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from cigopt.util.linalg import Quadratic, cholesky
from cigopt.util.tolerances import DAMPING
from cigopt.util.validation import Array

# The step of the finite differences, in standard errors.
NUDGE = 1e-5
# They take as many evaluations of the constraints as the Hessian has entries.
MOST_PARAMETERS = 30
# A Hessian whose pivots all have this share of their columns is convex enough as it is.
FIRM_PIVOT = 1e-2

# The constraints to first order about a point, and the coordinates that they are in.
Linearised = tuple[Sequence[cp.Constraint], Any]


def with_constraints(
    model: Quadratic,
    x: Array,
    here: Linearised,
    linearise: Callable[[Array], Linearised],
    solved: Sequence[cp.Constraint],
) -> Quadratic:
    """`model` with the Hessian of the Lagrangian, at the multipliers that `solved` holds.

    It is made positive definite with no change along the binding constraints, if it is so there.
    """
    active = {
        k: np.ravel(part.dual_value)
        for k, part in enumerate(solved)
        if isinstance(part, Equality | Inequality) and np.any(part.dual_value)
    }
    if not active or x.size > MOST_PARAMETERS:
        return model
    multipliers, units = (
        np.concatenate(list(active.values())),
        1 / np.linalg.norm(model.root, axis=0),
    )
    nudges = np.diag(NUDGE * np.minimum(units, 1 + np.abs(x)))

    def jacobian(linearised: Linearised, first: int) -> Array:
        """Columns from `first` on, always at x, so that a cone's own curvature cancels."""
        parts, coordinates = linearised
        for k in active:
            for mine, theirs in zip(parts[k].variables(), solved[k].variables(), strict=True):
                mine.save_value(theirs.value)  # A constraint may have variables of its own.
        values = []
        for point in (x, *(x + 100 * nudges[first:])):
            coordinates.z.save_value(coordinates.inverse @ (point - coordinates.centre))
            values.append(np.concatenate([np.ravel(parts[k].expr.value) for k in active]))
        return (np.array(values[1:]) - values[0]).T / (100 * nudges.diagonal()[first:])

    normals, curvature = jacobian(here, 0), np.zeros((x.size, x.size))
    for j, nudge in enumerate(nudges):
        change = jacobian(linearise(x + nudge), j) - normals[:, j:]
        curvature[j, j:] = curvature[j:, j] = multipliers @ change / nudge[j]
    if not np.isfinite(curvature).all():
        return model
    return with_curvature(model, curvature, normals[multipliers != 0])


def with_curvature(model: Quadratic, curvature: Array, normals: Array) -> Quadratic:
    """`model` plus the `curvature` of the constraints with these `normals`, made convex."""
    # A rotation would spread its rounding to a parameter that has run off, whose unit is vast.
    if (root := cholesky(model.hessian + curvature, FIRM_PIVOT)) is not None:
        return Quadratic(model.gradient, root)
    units = 1 / np.linalg.norm(model.root, axis=0)
    hessian = (model.hessian + curvature) * np.outer(units, units)
    hessian = _convexified(hessian, normals * units) / np.outer(units, units)
    return Quadratic.from_hessian(model.gradient, hessian)


def _convexified(hessian: Array, normals: Array) -> Array:
    """Reflect negative eigenvalues: along the constraints, and then in what is left across them."""
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    _, values, vectors = np.linalg.svd(normals / np.where(lengths > 0, lengths, 1))
    rank = np.count_nonzero(values > 1e-6)
    turned, across, along = vectors @ hessian @ vectors.T, slice(rank), slice(rank, None)
    turned[along, along] = _absolute(turned[along, along])
    explained = turned[across, along] @ np.linalg.solve(turned[along, along], turned[along, across])
    turned[across, across] = explained + _absolute(turned[across, across] - explained)
    return vectors.T @ turned @ vectors


def _absolute(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(np.abs(values), DAMPING) @ vectors.T
