"""The dimension of the face that a fit lies on, and the inequalities that make such faces."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality

from cigopt.core.constraints import Built, Constraint
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.sequential import Coordinates
from cigopt.core.solution import flatten
from cigopt.smooth.active_set import NO_ESTIMATE, ActiveSet, affine_parts, binds, is_flat
from cigopt.smooth.problem import SmoothProblem
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array


def face_dimension(face: ActiveSet, duals: Mapping[str, Any]) -> int:
    """Each row of a curved constraint that has a multiplier takes one dimension away.

    A direction of recession takes none: other data could have moved the fit along it.
    """
    kept = tuple(one for one in face.restrictions if one.reason != NO_ESTIMATE)
    curved = (np.abs(flatten(dual)) for name, dual in duals.items() if binds(name) in face.curved)
    rows = sum(int((one > 1e-6 * one.max(initial=0)).sum()) or 1 for one in curved)
    return max(replace(face, restrictions=kept).basis().shape[1] - rows, 0)


def count_inequalities(problem: SmoothProblem, alpha: Array) -> int:
    """The rows of the constraints that are not equations, and of the domain's edges."""
    edges = problem.likelihood.domain.near(alpha)
    built = _build(problem, problem.constraints, alpha, np.ones(alpha.size))[0]
    parts = (part for parts in built.values() for part in parts)
    rows = sum(part.size for part in parts if not isinstance(part, Equality | cp.Zero))
    return rows + (0 if edges is None else edges.bound.size)


def inequality_rows(
    problem: SmoothProblem,
    constraints: Mapping[str, Constraint],
    alpha: Array,
    scale: Array,
    active: bool = False,
) -> Array | None:
    """A, where the inequalities, or those `active` at alpha, are  A alpha <= b;  None if curved."""
    built, z = _build(problem, constraints, alpha, scale)
    found = [np.zeros((0, alpha.size))]
    for part in (part for parts in built.values() for part in parts):
        if not is_flat(part, z):
            return None
        if not isinstance(part, Equality | cp.Zero):
            value, rows = affine_parts(-part.expr if isinstance(part, cp.NonNeg) else part.expr, z)
            room = np.abs(value) / (np.abs(rows).sum(axis=1) + 1e-300)
            found.append(rows[room < (1e-3 if active else inf)] / scale)
    return np.vstack(found)


def _build(
    problem: SmoothProblem, constraints: Mapping[str, Constraint], alpha: Array, scale: Array
) -> tuple[Built, cp.Variable | Any]:
    if not constraints:
        return {}, None
    coordinates = Coordinates(alpha, Quadratic(np.zeros(alpha.size), np.diag(1 / scale)))
    with np.errstate(all="ignore"):
        form = Formulation(cp.Minimize(0), problem.variables(coordinates))
        return BuiltProblem(form, constraints).named, coordinates.z
