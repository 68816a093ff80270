"""What regressions share, linear or not: independent responses from one exponential family."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from cigopt.data import design
from cigopt.errors import InputError
from cigopt.models.dispersion import Dispersion
from cigopt.models.families.exponential import ExponentialFamily
from cigopt.models.likelihood import Likelihood, itself
from cigopt.models.links import Link
from cigopt.models.parts import Cases, ExponentialForm, Sampler
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.latest import remembered
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

# Residuals under this share of the responses keep too few digits to be the unit of a certificate.
FINEST_RESIDUAL = 1e-7
# Counts do not share a factor, or scatter so widely, with less chance than this.
IMPLAUSIBLE = 1e-5


class ResponseLikelihood(Likelihood, ExponentialForm, Sampler):
    """Responses `y` whose means are  link.mean(predictor(alpha)).

    Attributes:
        response: Every response as given; `y` holds those of `rows`.
        frequencies: How many identical observations each row stands for.
        precision: What each row's variance is divided by.
        weights: Their product, which multiplies the row's loss.
        is_weighted: Whether any of those is not 1.
    """

    sampler = exponential = itself
    response: Array
    family: ExponentialFamily
    link: Link
    y: Array
    frequencies: Array
    precision: Array
    weights: Array

    @abstractmethod
    def predictor(self, alpha: Array) -> Array:
        """The means on the scale of the link."""

    @abstractmethod
    def jacobian(self, alpha: Array) -> Any:
        """The derivatives of `predictor`, dense or sparse."""

    def observed(self) -> Array:
        return self.y

    def natural(self, alpha: Array) -> Array:
        return self.weights * self.family.natural(self.link, self.predictor(alpha))

    def score_covariances(self, alpha: Array, other: Array) -> tuple[Array, Array] | None:
        if self.uncurved:
            return None
        changes, slopes = self.covariance_weights(alpha, self.predictor(other))
        rows, held = self.jacobian(alpha), design.scale_rows(self.jacobian(other), slopes)
        return design.dense(rows.T @ held), changes @ rows

    def covariance_weights(self, alpha: Array, there: Array) -> tuple[Array, Array]:
        """Each row's weight in q and in S, for the predictors `there` of one fit or of several."""
        spread, natural = self._spread(alpha)
        changes = spread * (natural - self.family.natural(self.link, there))
        slopes = spread * self.family.natural_derivatives(self.link, there)[0]
        live = np.isfinite(changes + slopes)  # A response with no variance is a constant.
        return np.where(live, changes, 0.0), np.where(live, slopes, 0.0)

    @remembered
    def _spread(self, alpha: Array) -> tuple[Array, Array]:
        family, link, eta = self.family, self.link, self.predictor(alpha)
        spread = family.variance(link, eta) * family.natural_derivatives(link, eta)[0]
        return self.weights * spread, family.natural(link, eta)

    def likeliest_precision(self, loss: Any) -> tuple[Any, Any] | None:
        if self.dispersion is None:
            return None
        working, rows = self.dispersion.working, self._by_precision
        best = self.family.likeliest_dispersion(2 * loss * working, *rows)
        information = self.family.precision_information(best, *rows)
        return None if information is None else (working / best, information / working**2)

    @cached_property
    def _by_precision(self) -> tuple[Array, Array]:
        """The frequencies and the precisions, as one row if those are all the same."""
        if (self.precision == self.precision[0]).all():
            return self.frequencies.sum(keepdims=True), self.precision[:1]
        return self.frequencies, self.precision

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Any:
        response = self.response.copy()
        response[self.rows] = self.draw(alpha, rng, 1)[0]
        return response

    def draw(self, alpha: Array, rng: np.random.Generator, count: int) -> Array:
        """For a row that stands for several observations, their average."""
        (family, copies), mean = self._law, self.link.mean(self.predictor(alpha))
        if (copies == 1).all():
            return family.draw(np.tile(mean, (count, 1)), rng)
        unit, firsts = each_copy(copies), (copies.cumsum() - copies).astype(np.int64)
        family, batch = family.for_units(copies.size, unit), 1 + design.BLOCK // unit.size
        sizes = (min(batch, count - done) for done in range(0, count, batch))
        draws = (family.draw(np.tile(mean[unit], (size, 1)), rng) for size in sizes)
        return np.vstack([np.add.reduceat(each, firsts, axis=1) for each in draws]) / copies

    def fisher_weights(self, eta: Array) -> Array:
        """Each row's expected information about its predictor; 0 where it has no variance."""
        family, link = self.family, self.link
        with np.errstate(all="ignore"):
            each = family.variance(link, eta) * family.natural_derivatives(link, eta)[0] ** 2
        return self.weights * np.where(np.isfinite(each), each, 0.0)

    def information_root(self, alpha: Array) -> Array:
        rows, weights = self.jacobian(alpha), self.fisher_weights(self.predictor(alpha))
        if isinstance(rows, np.ndarray):
            return rows * np.sqrt(weights)[:, None]
        return design.root(rows, weights)

    def cases(self, alpha: Array) -> Cases:
        eta, rows = self.predictor(alpha), self.jacobian(alpha)
        derivatives = self.precision * self.family.loss_derivatives(self.y, self.link, eta)[0]
        roots = np.sqrt(self.fisher_weights(eta) / self.frequencies)
        scores = design.scale_rows(rows, -derivatives)
        return Cases(scores, self.frequencies, design.scale_rows(rows, roots))

    @property
    def saturated_df(self) -> float:
        return float(self.frequencies.sum())

    def deviance(self, alpha: Array) -> float:
        return max(2 * (self.loss(alpha) - float(self.weights @ self.family.least_loss(self.y))), 0)

    def residuals(self, alpha: Array, kind: str) -> Array:
        """At an estimated dispersion of 1; NaN for a row that has no weight."""
        family, link, eta = self.family, self.link, self.predictor(alpha)
        each = self.y - family.expectation(link.mean(eta))
        scale = self.precision * (1.0 if self.dispersion is None else self.dispersion.working)
        if kind == "pearson":
            each = np.where(each == 0, 0.0, each * np.sqrt(scale / family.variance(link, eta)))
        elif kind == "deviance":
            lost = family.loss(self.y, link, eta) - family.least_loss(self.y)
            each = np.sign(each) * np.sqrt(2 * scale * lost.clip(0))
        residuals = np.full(self.response.size, np.nan)
        residuals[self.rows] = each
        return residuals

    def loglik(self, alpha: Array) -> float:
        """With a dispersion, at its maximum likelihood value."""
        loss = self.loss(alpha)
        if self.dispersion is None:
            return self.saturated - loss
        if self.dispersion.estimate == 0 or loss == 0:
            return np.inf
        deviance = 2 * loss * self.dispersion.working
        best = self.family.likeliest_dispersion(deviance, *self._by_precision)
        return self._at(Dispersion(best)).saturated - deviance / (2 * best)

    def with_dispersion(self, alpha: Array, dimension: int) -> Self:
        unit, eta = self.family.with_dispersion(1.0), self.predictor(alpha)
        df = float(self.frequencies.sum() - dimension)
        if df <= 0:
            raise InputError(
                f"{unit.argument} cannot be estimated from these data (no residual degrees of "
                f"freedom); give it, as in {type(unit).__name__}({unit.argument}=...)"
            )
        scaled = self.precision / unit.variance(self.link, eta)
        residuals = scaled * (self.y - self.link.mean(eta)) ** 2
        size = float((scaled * self.y**2).max())
        exact = residuals.max() <= (64 * EPS) ** 2 * size
        estimate = 0.0 if exact else float(self.frequencies @ residuals / df)
        working = max(estimate, FINEST_RESIDUAL**2 * size) or 1.0
        return self._at(Dispersion(working, estimate, df, repr(unit.with_dispersion(estimate))))

    def misspecification(self, alpha: Array) -> str | None:
        if not self.family.is_discrete:
            return None
        if not (is_whole(self.y) or is_whole(self.weights * self.y)):
            return "the responses are not counts"
        if np.count_nonzero(self.y == 1):  # Then they share no factor.
            return None
        distinct = np.unique(self.y[self.y > 0])
        if distinct.size < 2 or distinct[-1] > 2**53 or not is_whole(distinct):
            return None
        factor = int(np.gcd.reduce(np.rint(distinct).astype(np.int64)))
        if distinct.size * np.log(factor) < -np.log(IMPLAUSIBLE):
            return None
        eta = self.predictor(alpha)
        with np.errstate(all="ignore"):
            misses = (self.y - self.family.expectation(self.link.mean(eta))) ** 2
            pearson = np.nansum(self.weights * misses / self.family.variance(self.link, eta))
        if not special.chdtrc(self.frequencies.sum() - alpha.size, pearson) < IMPLAUSIBLE:
            return None
        return f"the responses are multiples of {factor:,} and vary too much to be counts"

    def _observe(
        self, family: ExponentialFamily, y: Array, frequencies: Array, precision: Array
    ) -> None:
        """Take the rows in use. An sd or shape that is not given gets a working value."""
        self.y, self.frequencies, self.precision = y, frequencies, precision
        self.family, self.weights = family, frequencies * precision
        self.is_weighted = bool(np.count_nonzero(self.weights != 1))
        if family.is_estimated:
            self.dispersion = Dispersion(family.working_dispersion(y) * float(precision.mean()))
            self.family = family.with_dispersion(self.dispersion.working)
        self.saturated = self._saturated()

    def _at(self, dispersion: Dispersion | None) -> Self:
        """This likelihood under a dispersion that was found before, if it has one at all."""
        if dispersion is None:
            return self
        twin = self._replace(
            family=self.family.with_dispersion(dispersion.working), dispersion=dispersion
        )
        return twin._replace(saturated=twin._saturated())

    def _saturated(self) -> float:
        family, copies = self._law
        # Summed in pairs: one constant added a million times in turn loses five digits.
        return float((copies * family.saturated(self.y)).sum())

    @cached_property
    def _law(self) -> tuple[ExponentialFamily, Array]:
        """Each row's family, and how many times the row counts."""
        if not np.count_nonzero(self.precision != 1):
            return self.family, self.frequencies
        family, copies = self.family.with_precision(self.precision)
        return family, self.frequencies * copies


def each_copy(copies: Array) -> Array:
    """The row of each observation to simulate, where rows stand for so many."""
    check.require("precision", copies, copies % 1 == 0, "be whole to simulate counts")
    total, most = float(copies.sum()), limits.SIMULATED_OBSERVATIONS
    check.within_limit("weights", total, most, "observations to simulate")
    return np.repeat(np.arange(copies.size), copies.astype(np.int64))


def is_whole(values: Array) -> bool:
    """Whether all of them are whole numbers, but for rounding."""
    if not np.count_nonzero(values != (rounded := np.rint(values))):
        return True
    return bool((np.abs(values - rounded) <= 1e-12 * np.abs(values)).all())
