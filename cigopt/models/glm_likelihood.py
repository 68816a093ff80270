"""The likelihood of a `GLM` whose family has one predictor and a link."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.data import design
from cigopt.data.counts import resample_frequencies
from cigopt.data.levels import levels_of
from cigopt.errors import InputError
from cigopt.models import shortcut, tall
from cigopt.models.families.exponential import Slopes
from cigopt.models.glm_stack import GLMStack
from cigopt.models.likelihood import Within
from cigopt.models.links import LINKS, Derivatives
from cigopt.models.nearby import Nearby, NearbyGLM
from cigopt.models.parts import Domain, Geometry
from cigopt.models.recession import RowCone
from cigopt.models.responses import ResponseLikelihood
from cigopt.util.frozen import Lazy, read_only
from cigopt.util.latest import remembered
from cigopt.util.linalg import Polyhedron, Quadratic, expanded
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm import GLM

# The gap of a start that is found from a sample of the rows.
ROUGH = 1e-3


class GLMLikelihood(ResponseLikelihood):
    """A `GLM` with its responses.

    `X`, `y`, `offset`, `weights` and `family` cover only the `rows` that carry information.
    The others, such as rows of weight 0, get fitted values but do not restrict the fit.
    """

    def __init__(self, model: "GLM", data: ArrayLike) -> None:
        model, self.response = model._read(data)
        self.model, self.names, self.link = model, model.names, model.link
        model.family.check_response("data", self.response)
        informative = (model.weights * model.precision > 0) & model.family.informative()
        if not (count := np.count_nonzero(informative)):
            raise InputError(
                f"no row has both a positive weight and a usable {model.family.argument}"
            )
        self.X, family = model.X, model.family
        if count < informative.size:
            self.rows = np.flatnonzero(informative)
            self.X, family = model.X[self.rows], family.for_units(informative.size, self.rows)
        self.offset, self.size = model.offset[(rows := self.rows)], self.X.size
        self._observe(family, self.response[rows], model.weights[rows], model.precision[rows])
        self.convex = family.is_concave(self.link)
        self.uncurved = type(self.link) is type(LINKS[family.links[0]])
        self.low, self.high = model.predictor_range
        self._has_edges = self.low > -np.inf or self.high < np.inf
        if self._has_edges:
            reach_low, reach_high = family.at_bounds(self.y)
            reach_low = reach_low | (family.bounds[0] == -np.inf)
            self.domain = Domain(
                self._halfspaces(reach_low, reach_high), self._halfspaces(~reach_low, ~reach_high)
            )

    @property
    def recession(self) -> RowCone:  # type: ignore[override]
        return RowCone(self)

    @property
    def conic(self) -> Any:  # type: ignore[override]
        return self._expression if self.family.has_cone_form(self.link) else None

    def subset(self, kept: Array, columns: Any) -> Self:
        """The likelihood of some of the informative rows, in the coefficients of `columns`."""
        names = tuple(self.names[j] for j in np.asarray(columns).tolist())
        narrow = self.model._replace(X=self.model.X[:, columns], names=names, columns=names)
        if self.X is self.model.X and not self._has_edges and kept.all():
            return self._replace(model=narrow, names=names, X=narrow.X, size=narrow.X.size)
        weights = np.zeros(self.response.size)
        weights[self.rows] = self.frequencies * kept
        return self._like(narrow._replace(weights=weights))

    def of_rows(self, rows: Array) -> Self:
        """Enough of a likelihood for the loss of these rows and its derivatives."""
        taken = {name: getattr(self, name)[rows] for name in ("X", "y", "offset", "weights")}
        family = self.family.for_units(self.y.size, rows)
        return self._replace(family=family, size=taken["X"].size, **taken)

    def start(self) -> Array:
        """Weighted least squares on the link's scale, moved inside the domain if need be."""
        with np.errstate(all="ignore"):
            if shortcut.has_sample(self) and (near := self.shortcut(ROUGH)) is not None:
                return near
        eta = self.guess()
        weights = self.fisher_weights(eta)
        model = tall.quadratic(self.X, weights * (self.offset - eta), weights)
        alpha = model.newton_step
        halfspaces = [
            halfspace
            for halfspace in (self.domain.barrier, self.domain.closed)
            if halfspace is not None
        ]
        if not halfspaces:
            return alpha
        # Keep a margin from the edges at which the likelihood vanishes.
        matrix = design.stack([halfspace.matrix for halfspace in halfspaces])
        bound = np.concatenate([halfspace.bound for halfspace in halfspaces])
        margin = np.zeros(bound.size)
        if self.domain.barrier is not None:
            margin[: len(self.domain.barrier.bound)] = np.minimum(
                eta - self.low, self.high - eta
            ).min()
        for shrink in 0.5 * 0.01 ** np.arange(7):
            inside = Polyhedron(matrix, bound - shrink * margin).nearest(alpha, model.axes)
            if inside is not None and np.isfinite(self.loss(inside)):
                return inside
        raise InputError(
            f"X and offset leave no alpha at which the {self.link.name} link gives every row a valid "
            f"mean and the data a positive likelihood; is the intercept missing?"
        )

    def guess(self) -> Array:
        """Linear predictors whose means are near the responses."""
        means = self.family.guess(self.y)
        if (levels := levels_of(self.X)) is not None:  # Pooling saves small levels three steps.
            seen = self.y / self.family.expectation(np.ones(self.y.size))
            means = 0.45 * (seen + levels.pooled(seen)) + 0.1 * means
        if self.family.bounds[0] < 0 and self.link.name != "identity":
            means = np.where(means > 0, means, np.abs(means).mean() / 10 or 1.0)
        return self.link.predictor(means)

    def shortcut(self, precision: float, penalty: Any = None) -> Array | None:
        is_plain = self.convex and not self._has_edges and penalty is None
        return shortcut.approach(self, precision, None) if is_plain else None

    def shortcut_within(self, precision: float, within: Within) -> Array | None:
        is_plain = self.convex and not self._has_edges
        return shortcut.approach(self, precision, within) if is_plain else None

    @remembered
    def predictor(self, alpha: Array) -> Array:
        """The linear predictor, with an edge that rounding has crossed put right."""
        eta = self.X @ alpha
        eta += self.offset
        return read_only(eta if self.domain.closed is None else np.clip(eta, self.low, self.high))

    def nearby(self, alpha: Array, model: Quadratic) -> Nearby:
        is_plain = self.convex and model.indefinite is None and isinstance(self.X, np.ndarray)
        return (NearbyGLM if is_plain and self.link in LINKS.values() else Nearby)(
            self, alpha, model
        )

    def jacobian(self, alpha: Array) -> Any:
        return self.X

    def loss(self, alpha: Array) -> float:
        eta = self.predictor(alpha)
        if self.domain.barrier is not None and (eta.min() < self.low or eta.max() > self.high):
            return np.inf
        total = 0.0
        for part in tall.blocks(eta.size):
            family = self.family.for_run(eta.size, part)
            total += float(self.weights[part] @ family.loss(self.y[part], self.link, eta[part]))
        return total if total < np.inf else np.inf

    @remembered
    def derivatives(self, alpha: Array) -> Quadratic:
        return tall.quadratic(self.X, *self.slopes_at(alpha))

    def information(self, alpha: Array) -> Quadratic:
        """Under the canonical link the expected information is the observed, which is at hand."""
        if self.uncurved and self.convex:
            return self.derivatives(alpha)
        weights = self.fisher_weights(self.predictor(alpha))
        return tall.quadratic(self.X, 0 * weights, weights)

    def information_root(self, alpha: Array) -> Array:
        model = self.information(alpha)
        return model.root if model.indefinite is None else super().information_root(alpha)

    @remembered
    def slopes_at(self, alpha: Array) -> Derivatives:
        """The first two derivatives of the loss in each row's predictor."""
        eta = self.predictor(alpha)
        if len(parts := tall.blocks(eta.size)) == 1:
            return self.slopes(eta)
        first, second = np.empty(eta.size), np.empty(eta.size)
        for part in parts:
            first[part], second[part] = self.slopes(eta[part], part)
        return first, second

    def slopes(self, eta: Array, rows: slice = tall.EVERY_ROW) -> Derivatives:
        """`slopes_at`, from the predictors of all the rows or of a run of them."""
        first, second = self._unit_slopes(eta, rows)
        if self.convex and not self.uncurved:  # Rounding can leave a curvature just below zero.
            second = np.maximum(second, 0)
        if not self.is_weighted:
            return first, second
        return self.weights[rows] * first, self.weights[rows] * second

    @cached_property
    def _unit_slopes(self) -> Slopes:
        return self.family.slopes(self.y, self.link)

    def _expression(self, alpha: cp.Expression) -> cp.Expression:
        eta = self.X @ alpha + self.offset if self.offset.any() else self.X @ alpha
        return self.family.loss_expression(self.y, self.weights, self.link, eta)

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        model = self.model
        return {
            "eta": Lazy(lambda: model.X @ alpha + model.offset),
            "data": self.response,
        }

    def fitted(self, alpha: Array) -> Array:
        if self.X is self.model.X:
            return self.fitted_at(self.predictor(alpha))
        return self.fitted_at(self.model.X @ alpha + self.model.offset)

    def fitted_at(self, eta: Any) -> Array:
        """The fitted value of every row, informative or not, at these linear predictors."""
        eta = np.clip(eta, self.low, self.high) if self._has_edges else eta
        with np.errstate(all="ignore"):
            return self.model.family.reported(self.link.mean(eta))

    def geometry(self, alpha: Array) -> Geometry:
        """A row of weight w stands for the average of w responses."""
        X, family, eta = expanded(self.X), self.family, self.predictor(alpha)
        with np.errstate(all="ignore"):
            variance = family.variance(self.link, eta)
            root = np.sqrt(self.weights * variance)
            first, second = (root * slope for slope in family.natural_derivatives(self.link, eta))
            mean = family.expectation(self.link.mean(eta))

        def acceleration(rows: slice, basis: Array) -> Array:
            along = X[rows] @ basis
            return second[rows, None, None] * along[:, :, None] * along[:, None, :]

        return Geometry(
            first[:, None] * X,
            None if self.uncurved else acceleration,
            mean,
            np.sqrt(variance / self.weights),
        )

    def resample(self, rng: np.random.Generator) -> Self:
        return self.with_tally(resample_frequencies("weights", self.tally(), rng))

    def stack(self, alpha: Array, penalty: Any, method: str) -> GLMStack | None:
        return GLMStack.of(self, alpha, penalty, method)

    def tally(self) -> Array:
        return self.model.weights

    def with_tally(self, tally: Array) -> Self:
        return self._like(self.model._replace(weights=tally))

    def with_data(self, data: ArrayLike) -> Self:
        return self._like(self.model, data)

    def has_unused_levels(self) -> bool:
        return design.has_unused_levels(self.X)

    def aliased(self) -> list[Hashable]:
        return [self.names[j] for j in self._dependent]

    @cached_property
    def _dependent(self) -> list[int]:
        return design.dependent(self.X)

    def _like(self, model: "GLM", data: ArrayLike | None = None) -> Self:
        """The likelihood of another design or other data, with any dispersion estimated here."""
        return type(self)(model, self.response if data is None else data)._at(self.dispersion)

    def _halfspaces(self, at_low: Array, at_high: Array) -> Polyhedron | None:
        sides = [(-1.0, self.low, at_low), (1.0, self.high, at_high)]
        sides = [side for side in sides if np.isfinite(side[1]) and side[2].any()]
        if not sides:
            return None
        return Polyhedron(
            design.stack([sign * self.X[rows] for sign, _, rows in sides]),
            np.concatenate(
                [sign * (halfspace - self.offset[rows]) for sign, halfspace, rows in sides]
            ),
        )
