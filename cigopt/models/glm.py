"""Generalized linear models. With a non-canonical link, each is a curved exponential family."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data import design
from cigopt.data.labels import Rows, column_labels
from cigopt.errors import InputError
from cigopt.models.families.base import Family
from cigopt.models.families.exponential import ExponentialFamily, link_for
from cigopt.models.glm_likelihood import GLMLikelihood
from cigopt.models.glm_rows import matrix_rows
from cigopt.models.likelihood import Likelihood, Model
from cigopt.models.links import LINKS, Link, predictor_range
from cigopt.models.new_rows import NewRows
from cigopt.models.regression import RegressionLikelihood
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import constant, read_only
from cigopt.util.validation import Array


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
