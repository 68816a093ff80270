"""The dimension of the face that a fit lies on, and the inequalities that make such faces."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality

from cigopt.core import constraints as rules
from cigopt.core.constraints import Variables
from cigopt.core.solution import flatten
from cigopt.smooth.active_set import NO_ESTIMATE, ActiveSet, binds
from cigopt.smooth.problem import SmoothProblem
from cigopt.smooth.variables import parameter_variables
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
    count = 0 if edges is None else edges.bound.size
    if not problem.constraints:
        return count
    with np.errstate(all="ignore"):
        seen = parameter_variables(problem.likelihood, cp.Variable(alpha.size), alpha)
        built = rules.build(problem.constraints, Variables(seen, set()))
    parts = (part for parts in built.values() for part in parts)
    return count + sum(part.size for part in parts if not isinstance(part, Equality | cp.Zero))
