"""The recession cone of a regression on any `Family` that says which way its rows recede."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.models.cone import Cone
from cigopt.models.likelihood import Likelihood
from cigopt.models.parts import Domain
from cigopt.models.recession import LimitsOf, RecessionCone
from cigopt.models.reduced import AtInfinity, Profiled, Reduced
from cigopt.util.linalg import Polyhedron
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.regression import RegressionLikelihood


class PredictorCone(RecessionCone):
    """A ray for each predictor that a row's density depends on.

    After them come the edges of the domain, and a tight ray for each parameter that `recedes` says
    nothing of. Those belong to no row, and their unit is -1.

    Args:
        limit: If the last parameter may go to +inf, the kind of likelihood that is then left.
    """

    noun = "row"

    def __init__(
        self, likelihood: "RegressionLikelihood", limit: type[Reduced] | None = None
    ) -> None:
        family, self.likelihood, self.limit = likelihood.family, likelihood, limit
        assert family.recedes is not None
        signs = np.atleast_2d(np.asarray(family.recedes(likelihood.y), dtype=float))
        self.which, self.cases = np.nonzero(~np.isnan(signs))
        self.ways = signs[self.which, self.cases]
        self.signs, self.given = np.where(self.ways > 0, -1.0, 1.0), len(signs)
        width, edges = len(likelihood.names), likelihood.domain.closed
        self.edges = np.zeros((0, width)) if edges is None else edges.matrix
        others = (-np.eye(1, width, one.first) for one in likelihood.layout[len(signs) :])
        self.extra = np.vstack([self.edges, *others])
        self.tight = np.append(self.ways == 0, np.arange(len(self.extra)) >= len(self.edges))
        self.tight[-1] &= limit is None
        self.size = likelihood.response.size
        self.units = np.append(likelihood.rows[self.cases], np.full(len(self.extra), -1))
        self.can_recede = not self.tight.all()
        self.can_open = family.likeliest is not None
        self.is_complete = family.is_coercive(likelihood.y)

    @cached_property
    def cone(self) -> Cone:  # type: ignore[override]
        bound, width = self.likelihood, len(self.likelihood.names)
        # With a design for each level, most entries are zeros.
        is_sparse = sparse.issparse(bound.X) or (
            bound.family.designs > 2 and self.ways.size * width > design.BLOCK
        )
        rows = design.stack([one.rows(width, is_sparse) for one in bound.layout[: self.given]])
        return Cone(design.stack([self._rays(rows), self.extra]), self.tight)

    @property
    def collapse(self) -> Cone | None:  # type: ignore[override]
        bound = self.likelihood
        return bound.family.collapse(bound.X, bound.y, bound.offset)

    def opened(self, is_profiled: bool) -> "PredictorCone":
        return PredictorCone(self.likelihood, Profiled if is_profiled else AtInfinity)

    def spread(self, values: Array) -> Array:
        """A row counts as fixed if any of its rays is."""
        rays = slice(self.ways.size)
        return np.bincount(self.units[rays], values[rays], self.size).astype(values.dtype)

    def residuals(self, alpha: Array) -> Array:
        bound = self.likelihood
        slopes = bound.weights * bound.family.derivatives(bound.y, *bound.predictors(alpha))[0]
        own = -self.signs * slopes[self.which, self.cases]
        return np.concatenate([own, np.zeros(len(self.edges)), slopes[self.given :].sum(axis=1)])

    def heights(self, alpha: Array) -> Array:
        eta = np.concatenate(self.likelihood.predictors(alpha)[: self.given])
        return np.append(self._rays(eta[:, None]), self.extra @ alpha)

    def completed(self, alpha: Array, kept: Array, depth: float) -> Array:
        if self.limit is None or kept[-1]:
            return alpha
        with np.errstate(all="ignore"):
            best = self._without_fixed(kept).with_likeliest(alpha)
        far = np.exp(depth) * max(np.abs(self.likelihood.y).max(), 1.0)
        return best if best[-1] < np.inf else np.append(alpha[:-1], far)

    def subset(self, kept: Array, columns: Any) -> Likelihood:
        if len(self.likelihood.layout) == 1 and not len(self.edges):
            part = self._without_fixed(kept)
            names = tuple(part.names[j] for j in columns)
            model = part.model._replace(X=part.model.X[:, columns], columns=names, names=names)
            return part._replace(model=model, names=names).on(part.sample)
        edges = self.edges[kept[self.ways.size :][: len(self.edges)]][:, columns]
        closed = Polyhedron(edges, np.zeros(len(edges))) if len(edges) else None
        # The start of the whole, as the rays that are left see it.
        rays = self.cone.rows[kept]
        seen, rays = rays @ self.likelihood.start(), rays[:, columns]
        start = design.quadratic(-seen @ rays, rays, np.ones(seen.size)).newton_step
        kind = Reduced if self.limit is None or kept[-1] else self.limit
        return kind(self._without_fixed(kept), np.asarray(columns), start, Domain(closed))

    def fitted(self, alpha: Array, kept: Array, limits: LimitsOf) -> Array:
        """A row that was not used is predicted as far as the limit determines it."""
        model, used = self.likelihood.model, self.spread(np.ones(kept.size, dtype=bool))
        with np.errstate(all="ignore"):
            return model.family.predict_limit(
                model.X, model.offset, lambda rows: limits(rows, rows @ alpha, used)
            )

    def _without_fixed(self, kept: Array) -> "RegressionLikelihood":
        """A predictor whose ray is fixed is infinite, and a row that has no other ray is left out."""
        bound, own = self.likelihood, kept[: self.ways.size]
        if own.all():
            return bound
        cases, gone = np.unique(self.cases[own]), np.zeros((len(bound.layout), bound.y.size))
        gone[self.which[~own], self.cases[~own]] = np.inf * self.ways[~own]
        part = bound.on(bound.sample.take(cases))
        shifted = zip(part.layout, gone[:, cases], strict=True)
        return part._replace(layout=[replace(one, offset=one.offset + far) for one, far in shifted])

    def _rays(self, stacked: Any) -> Any:
        """From a row for each case of the first predictor, then of the second, and so on."""
        bound = self.likelihood
        size, baseline = bound.y.size, bound.family.baseline(bound.y)
        rays = stacked[self.which * size + self.cases]
        if baseline is not None:
            rays = rays - stacked[baseline.astype(int)[self.cases] * size + self.cases]
        return design.scale_rows(rays, self.signs)
