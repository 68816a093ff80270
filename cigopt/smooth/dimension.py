"""The dimension of the face that a fit lies on, and the inequalities that make such faces."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cigopt.core.solution import count_binding
from cigopt.smooth.active_set import NO_ESTIMATE, ActiveSet, binds
from cigopt.smooth.problem import SmoothProblem
from cigopt.util.validation import Array


def face_dimension(face: ActiveSet, duals: Mapping[str, Any]) -> int:
    """Each row of a curved constraint that has a multiplier takes one dimension away.

    A direction of recession takes none: other data could have moved the fit along it.
    """
    kept = tuple(one for one in face.restrictions if one.reason != NO_ESTIMATE)
    curved = (dual for name, dual in duals.items() if binds(name) in face.curved)
    rows = sum(count_binding(dual) or 1 for dual in curved)
    return max(replace(face, restrictions=kept).basis().shape[1] - rows, 0)


def count_inequalities(problem: SmoothProblem, alpha: Array) -> int:
    """The rows of the constraints that are not equations, and of the domain's edges."""
    edges = problem.likelihood.domain.near(alpha)
    count = 0 if edges is None else edges.bound.size
    reading = problem.read_once(alpha).reading if problem.constraints else None
    return count + (reading.inequalities if reading else 0)
