"""Generalized linear models. With a non-canonical link, each is a curved exponential family."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.data import design
from cigopt.data.counts import resample_frequencies
from cigopt.data.labels import Rows, column_labels
from cigopt.data.levels import levels_of
from cigopt.errors import InputError
from cigopt.models import shortcut, tall
from cigopt.models.families.base import Family
from cigopt.models.families.exponential import ExponentialFamily, Slopes, link_for
from cigopt.models.glm_rows import matrix_rows
from cigopt.models.glm_stack import GLMStack
from cigopt.models.likelihood import Likelihood, Model, Within
from cigopt.models.links import LINKS, Derivatives, Link, predictor_range
from cigopt.models.nearby import Nearby, NearbyGLM
from cigopt.models.new_rows import NewRows
from cigopt.models.parts import Domain, Geometry
from cigopt.models.recession import RowCone
from cigopt.models.regression import RegressionLikelihood
from cigopt.models.responses import ResponseLikelihood
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy, constant, read_only
from cigopt.util.latest import Latest
from cigopt.util.linalg import Polyhedron, Quadratic, expanded
from cigopt.util.validation import Array

# The gap of a start that is found from a sample of the rows.
ROUGH = 1e-3


class GLM(Model):
    """link(mean) = X alpha + offset.

    Args:
        X: The design, a row per observation. No intercept is added. A scipy sparse matrix stays
            sparse.
        family: `Normal`, `Poisson`, `Binomial`, `Gamma`, `NegativeBinomial`, `Ordinal`,
            `Multinomial`, `Weibull`, `LogNormal`, `Censored`, or a `Family` of your own.
        link: "identity", "log", "sqrt", "logit", "probit", "cloglog", "inverse", or a `Link` of
            your own; by default the canonical.
        offset: A known term of the linear predictor.
        weights: Frequencies: a row of weight 3 counts as three identical rows.
        precision: R's prior weights: a row of precision 3 has a third of the variance.
        names: Labels for the columns of `X`, in place of its own.

    Attributes:
        columns: The labels of the columns of `X`.
        names: Those of the parameters. Where they depend on the response's levels, they are
            complete only in the model of a likelihood, or of `reading`.
    """

    def __init__(
        self,
        X: ArrayLike,
        family: Family,
        link: str | Link | None = None,
        offset: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        precision: ArrayLike | None = None,
        *,
        names: Sequence[Hashable] | None = None,
    ) -> None:
        self.X = design.design("X", X)
        size, width = self.X.shape
        design.require_width("X", self.X)
        check.instance("family", family, Family, "a sampling family, such as cg.Poisson()")
        self.columns = column_labels(X, width, "alpha") if names is None else tuple(names)
        if len(self.columns) != width:
            raise InputError(f"names has {len(self.columns)} labels for {width} columns")
        self.names = family.names(self.columns)
        self.link: Any = None
        if isinstance(family, ExponentialFamily):
            self.link = link_for(family, link)
        else:
            family.require_numbers()
            family = family if link is None else family.with_link(link)
        rows, family = family.aligned(Rows("X", X))
        self.family: Any = family.for_units(size)
        zeros, ones = read_only(np.zeros(size)), constant(1.0, size)
        given = {
            "offset": (offset, zeros),
            "weights": (weights, ones),
            "precision": (precision, ones),
        }
        columns = []
        for name, (value, default) in given.items():
            rows, value = rows.align(name, value)
            columns.append(default if value is None else check.per_unit(name, value, size))
        self.rows, (self.offset, self.weights, self.precision) = rows, columns
        if precision is not None:
            family.check_precision(check.non_negative("precision", self.precision))
        if weights is not None:
            rule = "be whole, since they are frequencies (for R's prior weights, use precision=)"
            check.non_negative("weights", self.weights)
            check.require("weights", self.weights, self.weights % 1 == 0, rule)

    @property
    def blocks(self) -> Array:
        """The position in alpha of each column's coefficient, in a row for each set of them."""
        return np.arange(self.family.designs * len(self.columns)).reshape(self.family.designs, -1)

    @property
    def column_of(self) -> Array:
        """For each parameter, the column that it multiplies, or -1 if it is the family's own."""
        columns = np.full(len(self.names), -1)
        columns[self.blocks] = np.arange(len(self.columns))
        return columns

    @property
    def unpenalized(self) -> tuple[Hashable, ...]:  # type: ignore[override]
        """The family's own parameters."""
        return self.names[self.blocks.size :]

    @property
    def ratio(self) -> str | None:
        """What the exponential of a coefficient is, if it has a meaning."""
        if self.link is None:
            return self.family.ratio
        return self.family.ratios.get(self.link.name)

    def predictors(self, X: Any, offset: Any, alpha: Array) -> list[Array]:
        """What the family's `fitted` and `sample` take, at any rows."""
        return self.family.predictors(X, alpha, offset)

    def new_rows(self, new: Any, kind: str) -> NewRows:
        return matrix_rows(self, new, kind)

    def ratios(self) -> tuple[str, Array] | None:
        return None if self.ratio is None else (self.ratio, self.column_of >= 0)

    def reading(self, data: Any) -> Self:
        """The model with any levels that these responses show, and the names that follow."""
        return self._read(data)[0]

    def _read(self, data: Any) -> tuple[Self, Array]:
        family, response = self.family.read("data", self.rows.align("data", data)[1])
        if response.size != (size := self.X.shape[0]):
            raise InputError(f"data must have length {size}; got length {response.size}")
        if family is self.family:
            return self, response
        names = family.names(self.columns)
        return self._replace(family=family, names=names), response

    def likelihood(self, data: ArrayLike) -> Likelihood:
        if self.link is None:
            model, response = self._read(data)
            if len(model.family.parameters) > 1 or model.family.levels or not model.family.concave:
                check.within_limit(
                    "the model", len(model.names), limits.DESIGN_COLUMNS, "parameters"
                )
            general = RegressionLikelihood(model, response)
            with np.errstate(all="ignore"):
                general.verify()
            return general
        likelihood = GLMLikelihood(self, data)
        if self.link not in LINKS.values():
            with np.errstate(all="ignore"):
                self.link.verify(np.abs(likelihood.family.guess(likelihood.y)[:50]).clip(1e-3))
        self.family.check_counts("data", likelihood.response, self.weights * self.precision)
        return likelihood

    def as_read(self, likelihood: Any) -> Model:
        return likelihood.model

    def planned(self, alpha: Array, size: float | None) -> Likelihood:
        if self.link is None:
            return super().planned(alpha, size)
        if self.family.is_estimated:
            raise InputError(f"{self.family.argument} must be given, since there are no data")
        eta, (low, high) = self.X @ alpha + self.offset, self.predictor_range
        if eta.min() < low or eta.max() > high:
            raise InputError("alpha puts a mean outside its family's range")
        return GLMLikelihood(self, self.family.expectation(self.link.mean(eta)))

    @property
    def predictor_range(self) -> tuple[float, float]:
        """The range of the linear predictor."""
        return predictor_range(self.link, self.family.bounds)

    def __repr__(self) -> str:
        rows, columns = self.X.shape
        link = "" if self.link is None else f", {self.link.name} link"
        return f"GLM({rows} x {columns} design, {self.family!r}{link})"


class GLMLikelihood(ResponseLikelihood):
    """A `GLM` with its responses.

    `X`, `y`, `offset`, `weights` and `family` cover only the `rows` that carry information.
    The others, such as rows of weight 0, get fitted values but do not restrict the fit.
    """

    def __init__(self, model: GLM, data: ArrayLike) -> None:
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

    def predictor(self, alpha: Array) -> Array:
        """The linear predictor, with an edge that rounding has crossed put right."""
        return self._latest.get("eta", alpha, self._predictor)

    def _predictor(self, alpha: Array) -> Array:
        eta = self.X @ alpha
        eta += self.offset
        return read_only(eta if self.domain.closed is None else np.clip(eta, self.low, self.high))

    @cached_property
    def _latest(self) -> Latest:
        """A loss, its derivatives and the information are mostly asked for at one point in turn."""
        return Latest()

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

    def derivatives(self, alpha: Array) -> Quadratic:
        return self._latest.get("model", alpha, self._derivatives)

    def information(self, alpha: Array) -> Quadratic:
        """Under the canonical link the expected information is the observed, which is at hand."""
        if self.uncurved and self.convex:
            return self.derivatives(alpha)
        weights = self.fisher_weights(self.predictor(alpha))
        return tall.quadratic(self.X, 0 * weights, weights)

    def information_root(self, alpha: Array) -> Array:
        model = self.information(alpha)
        return model.root if model.indefinite is None else super().information_root(alpha)

    def _derivatives(self, alpha: Array) -> Quadratic:
        return tall.quadratic(self.X, *self.slopes_at(alpha))

    def slopes_at(self, alpha: Array) -> Derivatives:
        """The first two derivatives of the loss in each row's predictor."""
        return self._latest.get("slopes", alpha, self._slopes_at)

    def _slopes_at(self, alpha: Array) -> Derivatives:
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

    def _like(self, model: GLM, data: ArrayLike | None = None) -> Self:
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
