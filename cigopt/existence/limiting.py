"""The likelihood that is left when some rows or cells have gone to their limit."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.design import Design, Span
from cigopt.errors import InputError
from cigopt.models.likelihood import Likelihood
from cigopt.models.parts import Cases, Domain, ExponentialForm, Geometry, need
from cigopt.models.recession import RecessionCone
from cigopt.smooth.problem import ORDINARY_SIZE
from cigopt.util.linalg import Polyhedron, Quadratic, Structured, expanded
from cigopt.util.validation import Array


class Limiting(Likelihood, ExponentialForm):
    """The likelihood of the rows or cells that are not fixed, as a function of the whole of alpha.

    It depends on alpha only through  beta = reduction @ alpha,  the coefficients of a set of
    independent columns. Newton's model holds the `others` in place with curvature `anchor` squared.
    `lift` takes beta to the alpha at which those are 0. Both matrices are sparse if the span is.
    """

    convex = True

    def __init__(self, recession: RecessionCone, kept: Array, span: Span, anchor: Array) -> None:
        self.basic, self.others = span.basic, span.others
        self.whole = recession.in_limit(kept)
        self.names, self.linearised = self.whole.names, self.whole.linearised
        units, identity = recession.cone.units, design.identity(len(self.names), span.null)
        self.null = design.scale_columns(
            design.scale_rows(span.null, units), 1 / units[self.others]
        )
        self.lift, self.held = identity[:, self.basic], identity[self.others]
        self.reduction = identity[self.basic] - self.null[self.basic] @ self.held
        self.anchor = anchor[self.others]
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
        self.domain = Domain(
            self._lifted(reduced.domain.closed), self._lifted(reduced.domain.barrier)
        )

    def start(self) -> Array:
        if self.reduced is None or not self.basic.size:
            return np.zeros(len(self.names))
        return self.lift @ self.reduced.start()

    def shortcut(self, precision: float, penalty: Any = None) -> Array | None:
        if self.reduced is None or penalty is not None or not sparse.issparse(self.reduction):
            return None
        near = self.reduced.shortcut(precision)
        return None if near is None else self.lift @ near

    def loss(self, alpha: Array) -> float:
        return 0.0 if self.reduced is None else self.reduced.loss(self.reduction @ alpha)

    def derivatives(self, alpha: Array) -> Quadratic:
        if self.reduced is not None and sparse.issparse(self.reduction):
            return _Anchored(self, self.reduced.derivatives(self.reduction @ alpha))
        if sparse.issparse(self.held) and not self.basic.size:
            anchors = design.scale_rows(self.held, self.anchor)
            return design.quadratic(np.zeros(alpha.size), anchors, np.ones(alpha.size))
        gradient, rows = self.singular_derivatives(alpha)
        rows = np.vstack([rows, expanded(design.scale_rows(self.held, self.anchor))])
        return Quadratic.from_rows(gradient, rows, np.ones(len(rows)))

    def singular_derivatives(self, alpha: Array) -> tuple[Array, Array]:
        """The loss's gradient, and a root of its Hessian, which is singular."""
        if self.reduced is None or not self.basic.size:
            return np.zeros(alpha.size), np.zeros((0, alpha.size))
        model = self.reduced.derivatives(self.reduction @ alpha)
        # This is  root @ reduction,  most of whose columns are the identity's.
        root = np.empty((self.basic.size, alpha.size))
        root[:, self.basic], root[:, self.others] = model.root, -model.root @ self.null[self.basic]
        return model.gradient @ self.reduction, root

    def escapes(self, alpha: Array) -> list[Array]:
        if self.reduced is None:
            return []
        beta = self.reduction @ alpha
        return [alpha + self.lift @ (other - beta) for other in self.reduced.escapes(beta)]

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
            velocity=reduced.velocity @ self.reduction,
            acceleration=hessian and (lambda rows, basis: hessian(rows, self.reduction @ basis)),
        )

    def information_root(self, alpha: Array) -> Array:
        if self.reduced is None:
            return np.zeros((1, alpha.size))
        return self._form.information_root(self.reduction @ alpha) @ self.reduction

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

    def _lifted(self, halfspaces: Polyhedron | None) -> Polyhedron | None:
        if halfspaces is None:
            return None
        reduction: Design = self.reduction
        if sparse.issparse(halfspaces.matrix):
            reduction = sparse.csr_array(reduction)
        return Polyhedron(halfspaces.matrix @ reduction, halfspaces.bound)


class _Anchored(Structured):
    """The model of the reduced likelihood, beside the anchors of the others."""

    def __init__(self, limiting: Limiting, reduced: Quadratic) -> None:
        super().__init__(reduced.gradient @ limiting.reduction)
        self.limiting, self.reduced = limiting, reduced

    def solve(self, vector: Array) -> Array:
        lift, null, anchor = self.limiting.lift, self.limiting.null, self.limiting.anchor
        return lift @ self.reduced.solve(vector @ lift) + null @ (vector @ null / anchor**2)

    @property
    def newton_step(self) -> Array:
        return self.limiting.lift @ self.reduced.newton_step

    def curvature(self, move: Array) -> float:
        held = self.limiting.anchor * move[self.limiting.others]
        return self.reduced.curvature(self.limiting.reduction @ move) + float(held @ held)

    @property
    def scale(self) -> Array:
        own = self.limiting
        # Most of the others, as empty levels, are in no row that is left.
        if (coupling := own.reduction[:, own.others]).nnz:
            coupling = self.reduced.factor @ coupling
        held = np.hypot(own.anchor, design.lengths(coupling, 0))
        return own.lift @ self.reduced.scale + 1 / held @ own.held

    @property
    def pivots(self) -> Array:
        return self.limiting.lift @ self.reduced.pivots + self.limiting.anchor @ self.limiting.held

    @cached_property
    def factor(self) -> Design:
        own = self.limiting
        free = own.lift @ sparse.csr_array(self.reduced.factor) @ own.reduction
        return free + sparse.diags_array(own.anchor @ own.held)

    @cached_property
    def axes(self) -> Design:
        own = self.limiting
        free = own.lift @ sparse.csr_array(self.reduced.axes) @ own.lift.T
        return free + design.scale_columns(own.null, 1 / own.anchor) @ own.held
