"""The likelihood of a regression on any `Family`, with one linear predictor or several."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np

from cigopt.data import design
from cigopt.data.counts import resample_frequencies
from cigopt.errors import InputError
from cigopt.models import tall
from cigopt.models.families.base import Family
from cigopt.models.likelihood import Likelihood, itself
from cigopt.models.parts import Cases, Sampler
from cigopt.models.predictor_cone import PredictorCone
from cigopt.models.predictors import Predictor
from cigopt.models.responses import each_copy
from cigopt.util.frozen import Lazy
from cigopt.util.latest import remembered
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm import GLM


@dataclass(frozen=True)
class Sample:
    """Responses at some `rows` of a design. A row that stands for several draws may recur."""

    rows: Array
    y: Array
    frequencies: Array
    precision: Array
    family: Family

    def take(self, chosen: Array) -> "Sample":
        """Those at these positions."""
        rows, y, family = (
            self.rows[chosen],
            self.y[chosen],
            self.family.for_units(self.y.size, chosen),
        )
        return Sample(rows, y, self.frequencies[chosen], self.precision[chosen], family)


class RegressionLikelihood(Likelihood, Sampler):
    """A `GLM` with its responses, as numbers. All but `response` cover the `rows` that have weight.

    Attributes:
        layout: The predictors. In a limit, an infinite offset stands for one that has receded.
    """

    sampler = itself
    sample: Sample
    rows: Array
    family: Family
    y: Array
    X: design.Design
    offset: Array
    weights: Array
    layout: list[Predictor]

    def __init__(self, model: "GLM", response: Array) -> None:
        self.model, self.names, self.convex = model, model.names, model.family.concave
        self.response = response
        model.family.check_response("data", response)
        used = np.flatnonzero(model.weights * model.precision)
        if not used.size:
            raise InputError("no row has a positive weight")
        whole = Sample(
            np.arange(response.size), response, model.weights, model.precision, model.family
        )
        vars(self).update(self._parts(whole.take(used)))

    def _parts(self, sample: Sample) -> dict[str, Any]:
        X, offset = self.model.X[sample.rows], self.model.offset[sample.rows]
        return {
            "sample": sample,
            "rows": sample.rows,
            "family": sample.family,
            "y": sample.y,
            "X": X,
            "offset": offset,
            "weights": sample.frequencies * sample.precision,
            "layout": sample.family.layout(X, sample.y, offset),
            "domain": sample.family.domain(sample.y, len(self.names)),
            "size": X.size * sample.family.designs,
        }

    def on(self, sample: Sample) -> Self:
        """The same model for another sample."""
        return self._replace(**self._parts(sample))

    def predictors(self, alpha: Any) -> list[Any]:
        """Each predictor of each row in use, as arrays or as cvxpy expressions."""
        return [one.at(alpha) for one in self.layout]

    def start(self) -> Array:
        alpha = self.family.first_guess(self.X, self.y, self.weights, self.offset)
        if not self.loss(alpha) < np.inf:
            raise InputError(f"the start of {self.family!r} gives the data zero likelihood")
        return alpha

    def verify(self) -> None:
        self.family.verify(self.y, *self.predictors(self.start()))

    def loss(self, alpha: Array) -> float:
        total = -float(self.weights @ self.family.log_density(self.y, *self.predictors(alpha)))
        return total if abs(total) < np.inf else np.inf

    @remembered
    def derivatives(self, alpha: Array) -> Quadratic:
        if len(self.layout) > 1 or not self.convex:
            return Quadratic.from_hessian(*self.gradient_and_hessian(alpha))
        (first,), ((second,),) = self.family.derivatives(self.y, *self.predictors(alpha))
        rows, weights = self.layout[0].matrix, self.weights
        return tall.quadratic(rows, -weights * first, weights * np.maximum(-second, 0))

    def gradient_and_hessian(self, alpha: Array) -> tuple[Array, Array]:
        """Those of the loss, as arrays."""
        first, second = self.family.derivatives(self.y, *self.predictors(alpha))
        gradient, half = np.zeros(alpha.size), np.zeros((alpha.size, alpha.size))
        for j, (left, slope, bends) in enumerate(zip(self.layout, first, second, strict=True)):
            gradient[left.columns] -= (self.weights * slope) @ left.matrix
            for k, right in enumerate(self.layout[: j + 1]):
                scaled = design.scale_rows(right.matrix, self.weights * bends[k] / (1 + (j == k)))
                half[left.columns, right.columns] -= design.dense(left.matrix.T @ scaled)
        return gradient, half + half.T

    @property
    def conic(self) -> Callable[[cp.Expression], cp.Expression] | None:  # type: ignore[override]
        expression = self.family.expression
        if expression is None or not all(np.isfinite(one.offset).all() for one in self.layout):
            return None
        return lambda alpha: -self.weights @ expression(self.y, *self.predictors(alpha))

    @cached_property
    def recession(self) -> PredictorCone | None:  # type: ignore[override]
        return None if self.family.recedes is None else PredictorCone(self)

    def with_likeliest(self, alpha: Array) -> Array:
        """`alpha` with its last entry, which may become infinite, at its best for the others."""
        assert self.family.likeliest is not None
        return np.append(
            alpha[:-1], self.family.likeliest(self.y, self.weights, self.layout[0].at(alpha))
        )

    def escapes(self, alpha: Array) -> list[Array]:
        """Far out, the likelihood is too flat in the last parameter to lead back."""
        if self.family.likeliest is None:
            return []
        other = self.with_likeliest(alpha)
        is_better = other[-1] < alpha[-1] / 10 and self.loss(other) < self.loss(alpha) - 1e-7
        return [other] if is_better else []

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        model, (_, width) = self.model, self.model.X.shape

        def eta() -> Any:
            each = [model.X @ alpha[j : j + width] + model.offset for j in model.blocks[:, 0]]
            return each[0] if len(each) == 1 else cp.vstack(each).T

        return {"eta": Lazy(eta), "data": self.response}

    def fitted(self, alpha: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.model.family.predict(self.model.X, alpha, self.model.offset)

    @property
    def saturated_df(self) -> float:
        return float(self.sample.frequencies.sum())

    def deviance(self, alpha: Array) -> float:
        return float(self.weights @ self._deviances(alpha))

    def residuals(self, alpha: Array, kind: str) -> Array:
        """Those of one observation in each row; NaN for a row that has no weight."""
        family, eta = self.family, self.predictors(alpha)
        if family.levels is not None:
            raise InputError(f"the responses of {family!r} are categories, which have no residuals")
        with np.errstate(all="ignore"):
            if kind == "deviance":
                signs = np.sign(family.derivatives(self.y, *eta)[0][0])
                each = signs * np.sqrt(self.sample.precision * self._deviances(alpha))
            else:
                each = self.y - family.fitted(*eta)
        if kind == "pearson":
            if family.variance is None:
                raise InputError(f"{family!r} has no variance method, and so no Pearson residuals")
            each = each * np.sqrt(self.sample.precision / family.variance(*eta))
        residuals = np.full(self.response.size, np.nan)
        residuals[self.rows] = each
        return residuals

    def cases(self, alpha: Array) -> Cases:
        eta, precision = self.predictors(alpha), self.sample.precision
        (first, second), roots = self.family.derivatives(self.y, *eta), None
        if len(eta) == 1:
            scores = design.scale_rows(self.layout[0].matrix, precision * first[0])
        else:
            scores = np.zeros((self.y.size, alpha.size))
            for one, slope in zip(self.layout, first, strict=True):
                scores[:, one.columns] += design.dense(
                    design.scale_rows(one.matrix, precision * slope)
                )
        if len(eta) == 1 and self.convex:
            information = precision * np.maximum(-second[0][0], 0)
            roots = design.scale_rows(self.layout[0].matrix, np.sqrt(information))
        logliks = precision * self.family.log_density(self.y, *eta)
        return Cases(scores, self.sample.frequencies, roots, logliks, self.family.is_canonical)

    def has_unused_levels(self) -> bool:
        return design.has_unused_levels(self.X)

    def aliased(self) -> list[Any]:
        X, constant = self.X, int(self.family.replaces_intercept)
        if constant:
            X = design.stack([X.T, np.ones((1, self.y.size))]).T[:, np.arange(-1, X.shape[1])]
        columns = [j - constant for j in design.dependent(X)]
        return [self.names[j] for j in self.model.blocks[:, columns].ravel()]

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Sample:
        """A row of weight w gives w responses, of which those that tie are merged."""
        units = each_copy(self.weights)
        eta = [one[units] for one in self.family.predictors(self.X, alpha, self.offset)]
        copies, ones = self.sample.take(units), np.ones(units.size)
        family, y = copies.family.simulate(rng, copies.y, *eta)
        _, firsts, counts = np.unique(units + 1j * y, return_index=True, return_counts=True)
        drawn = Sample(copies.rows, y, ones, ones, family).take(firsts)
        return replace(drawn, frequencies=counts.astype(float))

    def with_data(self, data: Any) -> Likelihood:
        if not isinstance(data, Sample):
            return self.model.likelihood(data)
        response = self.response.copy()
        response[data.rows] = data.y
        return self.on(data)._replace(response=response)

    def tally(self) -> Array:
        return self.model.weights

    def with_tally(self, tally: Array) -> Self:
        return type(self)(self.model._replace(weights=tally), self.response)

    def resample(self, rng: np.random.Generator) -> Self:
        drawn = resample_frequencies("weights", self.sample.frequencies, rng)
        return self.on(replace(self.sample, frequencies=drawn).take(np.flatnonzero(drawn)))

    def _deviances(self, alpha: Array) -> Array:
        family, eta = self.family, self.predictors(alpha)
        if family.saturated is None:
            raise InputError(f"{family!r} has no saturated method, and so no deviance")
        return 2 * np.maximum(family.saturated(self.y, *eta) - family.log_density(self.y, *eta), 0)
