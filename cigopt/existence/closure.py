"""The limiting model along a generic direction of recession: Geyer (2009)."""

from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint, Variables
from cigopt.data.design import Span
from cigopt.existence.asymptotes import fit_variables, restricted_face
from cigopt.existence.face_program import decide_face
from cigopt.existence.faces import FAINT, Face
from cigopt.existence.limiting import Limiting
from cigopt.existence.limits import Limits
from cigopt.models.cone import Cone
from cigopt.models.recession import RecessionCone
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Options
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array

# Where a constraint or penalty may need to move a flat parameter, it is held this lightly.
LIGHT_ANCHOR = 1e-3
# A linear predictor this far out leaves no probability that double precision can see.
FAR = 60.0


def convex_constraints(problem: SmoothProblem) -> dict[str, Constraint]:
    """The constraints that are exact in alpha. The rest hold bounded functions of it."""
    likelihood, kept = problem.likelihood, {}
    for name, constraint in problem.constraints.items():
        used: set[str] = set()
        if likelihood.linearised:
            variables = fit_variables(likelihood, cp.Variable(len(likelihood.names)))
            rules.build({name: constraint}, Variables(variables, used))
        if not used & likelihood.linearised:
            kept[name] = constraint
    return kept


def allowed_face(problem: SmoothProblem, cone: Cone, options: Options) -> Face:
    """The face of `cone`, among the directions that the penalty and the constraints leave open."""
    penalty: Any = problem.penalty
    constraints = convex_constraints(problem)
    if (unpenalized := unpenalized_columns(problem)) is None:
        constraints["the penalty"] = lambda v: penalty.expression(v.alpha) <= 1
    elif not unpenalized.all():
        held = sparse.eye_array(unpenalized.size, format="csr")[~unpenalized]
        cone = cone.restrict(held, np.ones(held.shape[0], dtype=bool))
    if not constraints:
        return decide_face(cone, options)
    return restricted_face(cone, problem.likelihood, constraints, options)


def unpenalized_columns(problem: SmoothProblem) -> Array | None:
    """The parameters that the penalty leaves alone, or None if only its expression can tell."""
    width, penalty = len(problem.likelihood.names), problem.penalty
    if penalty is None:
        return np.ones(width, dtype=bool)
    return penalty.unpenalized(width)


class Closure(Frozen):
    """A problem, with the rows or cells that `face` fixes taken to their limit.

    Attributes:
        fixed: Those rows of the support's cone.
        direction: The generic direction of recession.
        problem: The same problem for the limiting likelihood, whose optimum is attained.
    """

    def __init__(self, problem: SmoothProblem, recession: RecessionCone, face: Face) -> None:
        self.original, self.recession, self.face = problem, recession, face
        self.fixed = face.fixed[: recession.units.size]
        self.direction = face.direction[: len(problem.likelihood.names)]
        self.is_plain = problem.penalty is None and not problem.constraints
        cone = recession.cone
        span = face.span if face.cone is cone else Span(cone.standard[0][~self.fixed], FAINT)
        anchor = (1.0 if self.is_plain else LIGHT_ANCHOR) / cone.units
        self.likelihood = Limiting(recession, ~self.fixed, span, anchor)
        self.problem = problem._replace(likelihood=self.likelihood, start=None, starts=())

    @cached_property
    def limits(self) -> Limits:
        """What becomes of linear functions of alpha."""
        return Limits(self.face, self.recession.units.size)

    def far_along(self, alpha: Array, depth: float = FAR) -> Array:
        """A point at which the original model is within exp(-depth) of the limit at `alpha`."""
        rates = -(self.recession.cone.rows @ self.direction)[self.fixed]
        distances = (self.recession.heights(alpha)[self.fixed] + depth) / rates
        far = alpha + (distances.max() if distances.size else 0.0) * self.direction
        return self.recession.completed(far, ~self.fixed, depth)

    def can_grow(self, contrast: Array, options: Options) -> bool:
        """Whether some direction of recession increases contrast' alpha."""
        cone = self.face.cone
        row = np.pad(-contrast, (0, cone.rows.shape[1] - contrast.size))
        return bool(
            decide_face(cone.restrict(row[None], np.zeros(1, dtype=bool)), options).fixed[-1]
        )

    def flat_columns(self) -> Array:
        """Parameters that, if held, leave no direction of recession and change no fitted value."""
        others = self.likelihood.others
        if self.is_plain or not others.size:
            return others
        return others[Span(self.face.span.null[others].T).basic]
