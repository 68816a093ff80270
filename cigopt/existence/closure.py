"""The limiting model along a generic direction of recession: Geyer (2009)."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint, Variables
from cigopt.data.design import Design, Span
from cigopt.errors import InputError
from cigopt.existence.asymptotes import fit_variables, restricted_face
from cigopt.existence.face_program import decide_face
from cigopt.existence.faces import FAINT, Face
from cigopt.existence.limits import Limits
from cigopt.models.cone import Cone
from cigopt.models.likelihood import Likelihood
from cigopt.models.parts import Cases, Domain, ExponentialForm, Geometry, need
from cigopt.models.recession import RecessionCone
from cigopt.smooth.problem import ORDINARY_SIZE, SmoothProblem
from cigopt.solvers.records import Options
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import Polyhedron, Quadratic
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
        rows, _, units = recession.cone.standard
        span = face.span if face.cone is recession.cone else Span(rows[~self.fixed], FAINT)
        anchor = (1.0 if self.is_plain else LIGHT_ANCHOR) / units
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


class Limiting(Likelihood, ExponentialForm):
    """The likelihood of the rows or cells that are not fixed, as a function of the whole of alpha.

    It depends on alpha only through  beta = reduction @ alpha,  the coefficients of a set of
    independent columns. Newton's model holds the `others` in place with curvature `anchor` squared.
    """

    convex = True

    def __init__(self, recession: RecessionCone, kept: Array, span: Span, anchor: Array) -> None:
        self.basic, self.others = span.basic, span.others
        self.whole = recession.in_limit(kept)
        self.names, self.linearised = self.whole.names, self.whole.linearised
        units = recession.cone.standard[2]
        self.reduction = np.eye(len(self.names))[self.basic]
        self.reduction[:, self.others] = (
            -span.null[self.basic] * units[self.basic, None] / units[self.others]
        )
        self.anchor = np.diag(anchor)[self.others]
        self.reduced: Likelihood | None = None
        # The default then takes Newton steps: in one cone program, flat parameters drift far off.
        self.size = ORDINARY_SIZE + 1
        if not kept.any():
            return
        if not self.basic.size:  # No parameter is left, so any column of zeros can stand in.
            self.reduction = np.zeros((1, len(self.names)))
        self.reduced = reduced = recession.subset(kept, self.basic if self.basic.size else [0])
        self.convex = reduced.convex
        self.size, self.saturated = max(self.size, reduced.size), reduced.saturated
        self.domain = Domain(self._lift(reduced.domain.closed), self._lift(reduced.domain.barrier))

    def start(self) -> Array:
        alpha = np.zeros(len(self.names))
        if self.reduced is not None and self.basic.size:
            alpha[self.basic] = self.reduced.start()
        return alpha

    def loss(self, alpha: Array) -> float:
        return 0.0 if self.reduced is None else self.reduced.loss(self.reduction @ alpha)

    def derivatives(self, alpha: Array) -> Quadratic:
        gradient, rows = self.singular_derivatives(alpha)
        return Quadratic.from_rows(
            gradient, np.vstack([rows, self.anchor]), np.ones(len(rows) + len(self.anchor))
        )

    def singular_derivatives(self, alpha: Array) -> tuple[Array, Array]:
        """The loss's gradient, and a root of its Hessian, which is singular."""
        if self.reduced is None:
            return np.zeros(alpha.size), np.zeros((0, alpha.size))
        model = self.reduced.derivatives(self.reduction @ alpha)
        return model.gradient @ self.reduction, self._spread(model.root)

    def escapes(self, alpha: Array) -> list[Array]:
        if self.reduced is None:
            return []
        beta, lift = self.reduction @ alpha, np.eye(alpha.size)[self.basic]
        return [alpha + (other - beta) @ lift for other in self.reduced.escapes(beta)]

    def step_limit(self, alpha: Array, step: Array) -> float:
        if self.reduced is None:
            return 1.0
        return self.reduced.step_limit(self.reduction @ alpha, self.reduction @ step)

    @property
    def conic(self) -> Any:  # type: ignore[override]
        if self.reduced is None:
            # ECOS cannot set up a program that has no cone at all.
            return lambda alpha: np.zeros(alpha.size) @ alpha + cp.abs(cp.Variable())
        conic = self.reduced.conic
        return conic and (lambda alpha: conic(self.reduction @ alpha))

    @property
    def exponential(self) -> ExponentialForm | None:  # type: ignore[override]
        return self if self.reduced is None or self.reduced.exponential else None

    @property
    def _form(self) -> ExponentialForm:
        return need(
            None if self.reduced is None else self.reduced.exponential, "exponential", "geometry"
        )

    def observed(self) -> Array:
        return self._form.observed()

    def natural(self, alpha: Array) -> Array:
        return self._form.natural(self.reduction @ alpha)

    def score_covariances(self, alpha: Array, other: Array) -> tuple[Array, Array] | None:
        reduction = self.reduction
        found = self._form.score_covariances(reduction @ alpha, reduction @ other)
        return found and (reduction.T @ found[0] @ reduction, found[1] @ reduction)

    def draw(self, alpha: Array, rng: np.random.Generator, count: int) -> Array:
        return self._form.draw(self.reduction @ alpha, rng, count)

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        return self.whole.variables(alpha, at)

    def fitted(self, alpha: Array) -> Array:
        return self.whole.fitted(alpha)

    def geometry(self, alpha: Array) -> Geometry:
        if self.reduced is None:
            return Geometry(np.zeros((1, alpha.size)), None, None, None)
        reduced = self._form.geometry(self.reduction @ alpha)
        hessian = reduced.acceleration
        return replace(
            reduced,
            velocity=self._spread(reduced.velocity),
            acceleration=hessian and (lambda rows, basis: hessian(rows, self.reduction @ basis)),
        )

    def information_root(self, alpha: Array) -> Array:
        if self.reduced is None:
            return np.zeros((1, alpha.size))
        return self._spread(self._form.information_root(self.reduction @ alpha))

    @property
    def saturated_df(self) -> float:
        return 0.0 if self.reduced is None else self.reduced.saturated_df

    def deviance(self, alpha: Array) -> float:
        return 0.0 if self.reduced is None else self.reduced.deviance(self.reduction @ alpha)

    def misspecification(self, alpha: Array) -> str | None:
        if self.reduced is None:
            return None
        return self.reduced.misspecification(self.reduction @ alpha)

    def cases(self, alpha: Array) -> Cases | None:
        if self.reduced is None:
            raise InputError("robust errors need residuals, and every case is fitted exactly")
        if (cases := self.reduced.cases(self.reduction @ alpha)) is None:
            return None
        roots = None if cases.roots is None else cases.roots @ self.reduction
        return replace(cases, scores=cases.scores @ self.reduction, roots=roots)

    def _spread(self, rows: Array) -> Array:
        """rows @ reduction, most of whose columns are those of the identity."""
        spread = np.zeros((len(rows), len(self.names)))
        spread[:, self.basic] = rows[:, : self.basic.size]
        spread[:, self.others] = rows @ self.reduction[:, self.others]
        return spread

    def _lift(self, halfspaces: Polyhedron | None) -> Polyhedron | None:
        if halfspaces is None:
            return None
        reduction: Design = self.reduction
        if sparse.issparse(halfspaces.matrix):
            reduction = sparse.csr_array(reduction)
        return Polyhedron(halfspaces.matrix @ reduction, halfspaces.bound)
