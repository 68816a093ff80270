"""Sampling families for a `CurvedFamily` whose responses are not independent."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cigopt.data.counts import Counts, resample_counts
from cigopt.data.labels import Rows, column_labels, positions_of
from cigopt.errors import InputError
from cigopt.models.curved import CurvedFamily
from cigopt.models.curved_likelihood import CurvedLikelihood
from cigopt.models.derivatives import autodiff
from cigopt.models.families.normal import Normal
from cigopt.models.families.poisson import Poisson
from cigopt.models.parts import Cases, Geometry, Sampler
from cigopt.models.tables import TableLikelihood
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, read_only
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array


class MultinomialLikelihood(CurvedLikelihood):
    """Counts in cells, fitted as Poisson counts with their total as exposure: Efron, Remark J."""

    def __init__(self, model: CurvedFamily, data: Any) -> None:
        self.data = model.family.tabulate(data, model.size)
        self.response = counts = self.data.counts
        link = "identity" if model.scale == "mean" else "log"
        self._bind(model, Poisson(self.data.total), link, counts)
        self.saturated = float(special.xlogy(counts, self.data.frequencies).sum())
        self._check_sum(model.start)

    @classmethod
    def expected(cls, model: CurvedFamily, alpha: Array, size: float | None) -> Array:
        if size is None:
            raise InputError("size, the number of observations, is needed for a multinomial model")
        return size * cls._means(model, alpha)

    def traced(self, alpha: Any) -> Any:
        value, anp = self.model.function(alpha), autodiff().anp
        if self.model.scale == "mean":
            return value
        shifted = value - value[anp.argmax(value)]
        return shifted - anp.log(anp.sum(anp.exp(shifted)))

    def fitted(self, alpha: Array) -> Array:
        self._check_sum(alpha)
        return self._means(self.model, alpha)

    def geometry(self, alpha: Array) -> Geometry:
        return replace(super().geometry(alpha), total=np.sqrt(self.fitted(alpha)))

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Counts:
        return self.data._replace(counts=read_only(self.draw(alpha, rng, 1)[0]))

    def draw(self, alpha: Array, rng: np.random.Generator, count: int) -> Array:
        total = check.integer("the total count", self.data.total)
        pi = self.fitted(alpha)
        return rng.multinomial(total, pi / pi.sum(), count).astype(float)

    def resample(self, rng: np.random.Generator) -> Self:
        return self.with_data(resample_counts(self.data, rng))

    def tally(self) -> Array:
        return self.data.counts

    def with_tally(self, tally: Array) -> Self:
        return self.with_data(self.data._replace(counts=tally))

    cases, saturated_df = TableLikelihood.cases, TableLikelihood.saturated_df  # type: ignore[assignment]

    def misspecification(self, alpha: Array) -> str | None:
        return None

    def _check_sum(self, alpha: Array) -> None:
        if self.model.scale == "mean" and abs((total := self.traced(alpha).sum()) - 1) > 1e-8:
            raise InputError(
                f"mean must give probabilities that sum to 1 for a multinomial; they sum to "
                f"{total:.9g} at alpha = {alpha.tolist()}"
            )

    @staticmethod
    def _means(model: CurvedFamily, alpha: Array) -> Array:
        value = model.function(alpha)
        return value.clip(0, 1) if model.scale == "mean" else special.softmax(value)


class CorrelatedLikelihood(CurvedLikelihood):
    """A normal vector, fitted as independent responses after the change of Efron (3.2)."""

    def __init__(self, model: CurvedFamily, data: Any) -> None:
        family = self.joint = model.family
        if len(family.root) != model.size:
            raise InputError(
                f"covariance has {len(family.root)} rows, but {model.scale} gives {model.size} values"
            )
        rows = Rows(model.scale, None).align("covariance", family.root, family.index)[0]
        self.response = check.vector("data", rows.align("data", data)[1], model.size)
        self._bind(model, Normal(1.0), "identity", family.whitener @ self.response)
        self.saturated -= family.log_determinant / 2

    @classmethod
    def expected(cls, model: CurvedFamily, alpha: Array, size: float | None) -> Array:
        return model.function(alpha)

    def traced(self, alpha: Any) -> Any:
        return autodiff().anp.dot(self.joint.whitener, self.model.function(alpha))

    def fitted(self, alpha: Array) -> Array:
        return np.array(self.model.function(alpha))

    def geometry(self, alpha: Array) -> Geometry:
        whitened = super().geometry(alpha)
        return replace(whitened, mean=self.fitted(alpha), root_variance=self.joint.root)

    def observed(self) -> Array:
        return self.response

    def natural(self, alpha: Array) -> Array:
        return self.predictor(alpha) @ self.joint.whitener

    def draw(self, alpha: Array, rng: np.random.Generator, count: int) -> Array:
        return self.fitted(alpha) + rng.standard_normal((count, self.y.size)) @ self.joint.root.T

    def resample(self, rng: np.random.Generator) -> Self:
        raise InputError("method 'case' needs independent responses; use the parametric bootstrap")

    tally = Sampler.tally

    def cases(self, alpha: Array) -> Cases:
        raise InputError("robust errors need independent responses")


class MultivariateNormal(Frozen):
    """y ~ N(mean, covariance), one vector with a known covariance matrix."""

    curved_likelihood = CorrelatedLikelihood

    def __init__(self, covariance: ArrayLike) -> None:
        matrix, self.index = check.matrix("covariance", covariance), labels_of(covariance)
        if matrix.shape[0] != matrix.shape[1]:
            raise InputError(f"covariance must be square; got shape {matrix.shape}")
        columns = column_labels(covariance, 0, "")
        if self.index is not None and set(columns) == set(self.index):
            matrix = matrix[:, np.argsort(positions_of("covariance", columns, self.index))]
        check.within_limit("covariance", len(matrix), limits.CORRELATED_RESPONSES, "rows")
        sd = np.sqrt(check.positive("the diagonal of covariance", matrix.diagonal()))
        correlation = matrix / np.outer(sd, sd)
        check.require(
            "covariance", matrix, np.abs(correlation - correlation.T) < 1e-10, "be symmetric"
        )
        values, vectors = np.linalg.eigh(correlation)
        if values[0] <= 1e-13 * values[-1]:
            raise InputError("covariance must be positive definite")
        # Rooting the correlation, not the covariance, keeps this free of each response's units.
        self.root = read_only(sd[:, None] * (vectors * np.sqrt(values)) @ vectors.T)
        self.whitener = read_only((vectors / np.sqrt(values)) @ vectors.T / sd)
        self.log_determinant = float(np.log(values).sum() + 2 * np.log(sd).sum())

    def __repr__(self) -> str:
        return f"MultivariateNormal({len(self.root)} x {len(self.root)} covariance)"
