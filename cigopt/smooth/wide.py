"""The direct route of a GLM with many columns, under a lasso, a ridge or their sum."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from cigopt.data import design
from cigopt.errors import SolverFailure
from cigopt.models.glm_likelihood import GLMLikelihood
from cigopt.smooth.active_set import AT_KINK, ActiveSet, Restriction
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.newton.cross_products import CrossProducts
from cigopt.solvers.newton.signs import Elastic
from cigopt.solvers.newton.working_set import WorkingSet
from cigopt.solvers.records import Answer, Options
from cigopt.util.linalg import require_room
from cigopt.util.validation import Array

# With rows enough, factoring the Hessian of this many columns costs less than choosing among them.
NARROW = 20
# The last step is still taken, so this gap leaves an error of about 1e-8 standard errors.
ON_A_PATH = 1e-12
# A predictor this far from its response has too little curvature, or too much, to steer by.
FAR = 8.0
# All the cross-products of this many columns cost about as much as one solve on their rows.
PASSES = 16


@dataclass(frozen=True)
class CoordinateFace(ActiveSet):
    """The face on which the parameters of the mask `held` stay at zero."""

    held: Array

    def basis(self, one_sided: bool = True) -> Array:
        free = np.flatnonzero(~(self.held & one_sided))
        basis = np.zeros((self.held.size, free.size))
        basis[free, np.arange(free.size)] = self.scale[free]
        return basis


class WideProblem(SmoothProblem):
    """A `SmoothProblem` that takes its Newton steps on a working set of columns wherever it can.

    Attributes:
        workspace: The working set that an earlier solve of the same likelihood left, on a path.
    """

    workspace: WorkingSet | None = None

    @cached_property
    def elastic(self) -> Elastic | None:
        """The penalty's weights on |alpha| and on alpha^2 / 2, if the working set applies."""
        likelihood, domain = self.likelihood, self.likelihood.domain
        if self.penalty is None or self.conditions or not isinstance(likelihood, GLMLikelihood):
            return None
        size, width = likelihood.X.shape
        unbounded = domain.closed is None and domain.barrier is None
        if width <= min(NARROW, size) or not (likelihood.convex and unbounded):
            return None
        weights = self.penalty.elastic(width)
        return weights and Elastic(*weights)

    def working_set(self, solves: int = 1) -> WorkingSet:
        """A fresh one, for so many solves of this likelihood."""
        glm = cast(GLMLikelihood, self.likelihood)

        def value(linear: Array) -> float:
            total = float(glm.weights @ glm.family.loss(glm.y, glm.link, linear + glm.offset))
            return total if total < np.inf else np.inf

        def slopes(linear: Array) -> tuple[Array, Array]:
            return glm.slopes(linear + glm.offset)

        (size, width), is_quadratic = glm.X.shape, glm.uncurved and glm.link.name == "identity"
        if is_quadratic and width <= min(size / 2, PASSES * (solves - 1)):
            return CrossProducts(glm.X, value, slopes, self.sparse_start)
        return WorkingSet(glm.X, value, slopes)

    def direct(self, options: Options) -> Answer:
        if self.elastic is None:
            return super().direct(options)
        with suppress(SolverFailure):
            if (answer := self._on_working_set(self.elastic, options)).gap <= options.tolerance:
                return answer
        options.time_left()
        # QR factors of all the columns are slow, but keep digits that cross-products lose.
        return SmoothProblem.direct(self._replace(start=self.likelihood.start()), options)

    def _on_working_set(self, elastic: Elastic, options: Options) -> Answer:
        loss, glm = self.workspace or self.working_set(), cast(GLMLikelihood, self.likelihood)
        start = self.sparse_start
        if loss.expansion is None and glm.link.name != "identity":
            aim = glm.guess() - glm.offset
            if np.abs(aim - loss.product(start)).max() > FAR:
                near = _least_squares(glm, aim).solve(elastic, start, options, 1e-2).point["alpha"]
                start = min(start, near, key=lambda x: loss.loss(x) + elastic.value(x))
        precision = self.precision if self.workspace is None else max(self.precision, ON_A_PATH)
        found = loss.solve(elastic, start, options, precision)
        return Answer(found.point, glm.saturated - found.value, found.gap, 0.0, effort=found.effort)

    def face(self, alpha: Array, gap: float, binding: Any) -> ActiveSet:
        if self.elastic is None:
            return super().face(alpha, gap, binding)
        glm, (absolute, squared) = cast(GLMLikelihood, self.likelihood), self.elastic
        roots = np.sqrt(glm.fisher_weights(glm.predictor(alpha)))
        lengths = np.hypot(design.lengths(design.scale_rows(glm.X, roots), 0), np.sqrt(squared))
        scale = 1 / np.where(lengths > 0, lengths, 1.0)
        # A named solver leaves small numbers where this route leaves zeros.
        closeness = np.clip(10 * np.sqrt(gap), 1e-8, 1e-3)
        held = (absolute > 0) & (np.abs(alpha) <= closeness * scale)
        require_room(held.size, held.size)
        normals = np.zeros((held.sum(), held.size))
        normals[np.arange(len(normals)), held] = 1
        return CoordinateFace(scale, (Restriction(AT_KINK, normals),) * bool(held.any()), held)

    def gradient(self, alpha: Array) -> Array:
        """That of the loss."""
        loss = self.likelihood if self.elastic is None else self.working_set()
        return loss.derivatives(alpha).gradient

    def information_rows(self, alpha: Array, columns: Array) -> Array:
        """Dense rows whose cross-product is the expected information of these columns."""
        glm = cast(GLMLikelihood, self.likelihood)
        roots = np.sqrt(glm.fisher_weights(glm.predictor(alpha)))
        return design.dense(glm.X[:, columns]) * roots[:, None]

    @cached_property
    def unpenalized_part(self) -> GLMLikelihood | None:
        """The likelihood of the columns that the penalty leaves alone, if there are any."""
        assert self.elastic is not None
        glm, free = cast(GLMLikelihood, self.likelihood), sum(self.elastic) == 0
        return glm.subset(np.ones(glm.y.size, bool), np.flatnonzero(free)) if np.any(free) else None

    @cached_property
    def sparse_start(self) -> Array:
        """`first_point`, but with the penalized parameters at zero if the working set applies."""
        if self.start is not None or self.elastic is None:
            return self.first_point
        start = np.zeros(len(self.likelihood.names))
        if (part := self.unpenalized_part) is not None:
            start[sum(self.elastic) == 0] = part.start()
        return start


def _least_squares(glm: GLMLikelihood, aim: Array) -> WorkingSet:
    """The loss to second order about X alpha = `aim`, where the means are near the responses."""
    weights = glm.fisher_weights(aim + glm.offset)
    return WorkingSet(
        glm.X,
        lambda linear: float(weights @ (linear - aim) ** 2) / 2,
        lambda linear: (weights * (linear - aim), weights),
    )
