"""Sampling families: the response of a regression, or the kernel of a mixture.

Throughout, `mean` is what the link acts on: a Poisson rate per unit of exposure, a binomial
probability, or the mean of a normal or gamma response.
"""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cigopt.data.labels import Rows, labels_of
from cigopt.errors import InputError
from cigopt.models.links import LINKS, Derivatives, Link
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import EPS
from cigopt.util.validation import Array


class Family(Frozen):
    """Independent responses from a one-parameter exponential family.

    Attributes:
        argument: The name of the family's argument, which may differ by unit.
        links: The links it takes, the canonical one first.
        convex_links: Those under which the log-likelihood is concave.
        cone_links: Those under which it has an exact cone form.
        bounds: The range of `mean`.
        is_discrete: Whether the responses are counts.
    """

    argument: ClassVar[str]
    links: tuple[str, ...]
    convex_links: tuple[str, ...]
    cone_links: tuple[str, ...]
    bounds: ClassVar[tuple[float, float]] = (0.0, np.inf)
    is_discrete: ClassVar[bool] = False
    index: Any = None

    @property
    def is_estimated(self) -> bool:
        """Whether the argument is a dispersion that is left to the data."""
        return getattr(self, self.argument) is None

    def for_units(self, size: int, rows: Any = slice(None)) -> Self:
        """The family with its argument spread over `size` units, of which `rows` are kept."""
        if self.is_estimated:
            return self
        spread = check.per_unit(self.argument, getattr(self, self.argument), size, infinite=True)
        return self._replace(**{self.argument: spread[rows]})

    def aligned(self, rows: Rows) -> tuple[Rows, Self]:
        """The family with a labelled argument in the order of `rows`."""
        if self.index is None:
            return rows, self
        rows, value = rows.align(self.argument, getattr(self, self.argument), self.index)
        return rows, self._replace(**{self.argument: value}, index=None)

    def informative(self) -> Any:
        """Which units can say anything about the mean."""
        return getattr(self, self.argument) > 0

    def with_dispersion(self, dispersion: float) -> Self:
        """The family whose variance is `dispersion` times that at sd or shape 1."""
        return self

    def with_precision(self, precision: Array) -> tuple[Self, Any]:
        """The law of a response whose variance is divided by `precision`, and how often it counts.

        A family with no dispersion can do that only as the average of so many responses.
        """
        return self, precision

    def likeliest_dispersion(self, deviance: float, frequencies: Array, precision: Array) -> float:
        """The maximum likelihood dispersion, given the deviance at dispersion 1."""
        return deviance / float(frequencies.sum())

    def working_dispersion(self, y: Array) -> float:
        """A dispersion of the right order, to fit with before it is estimated."""
        return 1.0

    def at_bounds(self, y: Array) -> tuple[Array, Array]:
        """The units whose likelihood stays positive at the least, and the greatest, mean."""
        return np.zeros(y.size, dtype=bool), np.zeros(y.size, dtype=bool)

    def expectation(self, mean: Array) -> Array:
        """E(y)."""
        return mean

    def fitted(self, mean: Array) -> Array:
        """What a fit reports: E(y), except for a binomial, which reports the probability."""
        return self.expectation(mean)

    @abstractmethod
    def check_response(self, name: str, y: Array) -> None:
        """Refuse values that the family cannot produce."""

    def check_counts(self, name: str, y: Array, weights: Array) -> None:
        """Refuse responses that look like something other than what the family counts."""

    @abstractmethod
    def guess(self, y: Array) -> Array:
        """A mean near each response, strictly inside `bounds`."""

    @abstractmethod
    def saturated(self, y: Array) -> Array:
        """The constant in  log density = saturated - loss."""

    @abstractmethod
    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        """Half of each unit's deviance."""

    def least_loss(self, y: Array) -> Array:
        """`loss` at the mean that fits each response best."""
        return np.zeros(y.size)

    @abstractmethod
    def derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        """The first two derivatives of `loss` in eta."""

    @abstractmethod
    def expression(self, y: Array, weights: Array, link: Link, eta: cp.Expression) -> cp.Expression:
        """The weighted sum of `loss`, in cvxpy."""

    @abstractmethod
    def variance(self, link: Link, eta: Array) -> Array:
        """var(y)."""

    @abstractmethod
    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        """The first two derivatives of the natural parameter in eta."""

    @abstractmethod
    def sample(self, mean: Array, rng: np.random.Generator) -> Array:
        """One response for each unit."""

    def __repr__(self) -> str:
        value = getattr(self, self.argument)
        if value is not None:
            value = f"{value.flat[0]:g}" if (value == value.flat[0]).all() else "per unit"
        return f"{type(self).__name__}({self.argument}={value})"


class Normal(Family):
    """y ~ N(mean, sd^2). With `sd=None` it is estimated on n - p degrees of freedom."""

    argument = "sd"
    links = ("identity", "log", "sqrt")
    convex_links = cone_links = ("identity",)
    bounds = (-np.inf, np.inf)
    sd: Any

    def __init__(self, sd: ArrayLike | None = None) -> None:
        self.sd = sd if sd is None else check.positive("sd", check.numbers("sd", sd, infinite=True))
        self.index = labels_of(sd)

    def informative(self) -> Any:
        return True if self.sd is None else self.sd < np.inf

    def with_dispersion(self, dispersion: float) -> Self:
        return self._replace(sd=np.asarray(np.sqrt(dispersion)))

    def with_precision(self, precision: Array) -> tuple[Self, Any]:
        return self._replace(sd=self.sd / np.sqrt(precision)), 1.0

    def working_dispersion(self, y: Array) -> float:
        return float(y.var() or np.square(y).mean()) or 1.0

    def check_response(self, name: str, y: Array) -> None:
        """Any finite number will do."""

    def guess(self, y: Array) -> Array:
        return y

    def saturated(self, y: Array) -> Array:
        return np.broadcast_to(-np.log(self.sd * np.sqrt(2 * np.pi)), y.shape)

    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        return ((link.mean(eta) - y) / self.sd) ** 2 / 2

    def derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        miss, (first, second) = link.mean(eta) - y, link.mean_derivatives(eta)
        return miss * first / self.sd**2, (first**2 + miss * second) / self.sd**2

    def expression(self, y: Array, weights: Array, link: Link, eta: cp.Expression) -> cp.Expression:
        return cp.sum_squares(cp.multiply(np.sqrt(weights / 2) / self.sd, eta - y))

    def variance(self, link: Link, eta: Array) -> Array:
        return np.broadcast_to(self.sd**2, eta.shape)

    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        first, second = link.mean_derivatives(eta)
        return first / self.sd**2, second / self.sd**2

    def sample(self, mean: Array, rng: np.random.Generator) -> Array:
        return rng.normal(mean, self.sd)


class Poisson(Family):
    """y ~ Poisson(exposure * mean), conditioned on y > 0 if `truncated`."""

    argument = "exposure"
    links: tuple[str, ...] = ("log", "identity", "sqrt")
    convex_links = cone_links = links
    is_discrete = True

    def __init__(self, exposure: ArrayLike = 1, truncated: bool = False) -> None:
        self.exposure = check.non_negative("exposure", check.numbers("exposure", exposure))
        self.truncated = check.choice("truncated", truncated, (False, True))
        self.index = labels_of(exposure)
        if truncated:
            self.links, self.convex_links, self.cone_links = ("log",), ("log",), ()

    def at_bounds(self, y: Array) -> tuple[Array, Array]:
        return y == int(self.truncated), np.zeros(y.size, dtype=bool)

    def expectation(self, mean: Array) -> Array:
        count = self.exposure * mean
        return 1 / special.exprel(-count) if self.truncated else count

    def check_response(self, name: str, y: Array) -> None:
        check.non_negative(name, y)
        check.require(name, y, (y == 0) | (self.exposure > 0), "be 0 where the exposure is 0")
        if self.truncated:
            check.require(name, y, y >= 1, "be at least 1 for a truncated Poisson")

    def guess(self, y: Array) -> Array:
        return (y + 0.5) / self.exposure

    def saturated(self, y: Array) -> Array:
        return _log_poisson_at_mean(y)

    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        log_count = link.log_mean(eta) + np.log(self.exposure)
        loss = _divergence(y, log_count)
        if self.truncated:
            loss += log_count + np.log(special.exprel(-np.exp(log_count)))
        return loss

    def least_loss(self, y: Array) -> Array:
        """A truncated Poisson's loss is measured from that of an untruncated one."""
        if not self.truncated:
            return super().least_loss(y)
        count = np.maximum(y + special.lambertw(-y * np.exp(-y) * (1 - EPS)).real, EPS)
        return np.where(y == 1, -1.0, self.loss(y, LINKS["log"], np.log(count / self.exposure)))

    def derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        if self.truncated:
            return self.expectation(link.mean(eta)) - y, self.variance(link, eta)
        (first, second), (log_first, log_second) = (
            link.mean_derivatives(eta),
            link.log_mean_derivatives(eta),
        )
        return (
            self.exposure * first - _times(y, log_first),
            self.exposure * second - _times(y, log_second),
        )

    def expression(self, y: Array, weights: Array, link: Link, eta: cp.Expression) -> cp.Expression:
        unit = np.where(y > 0, y, 1.0)
        scale = self.exposure / unit
        means = (weights * unit) @ link.mean_expression(eta, scale) - weights @ y
        return means - _weighted_logs(weights * y, link.log_mean_expression, eta, scale)

    def variance(self, link: Link, eta: Array) -> Array:
        mean = link.mean(eta)
        count, expected = self.exposure * mean, self.expectation(mean)
        return expected * np.maximum(count + (1 - expected), 0) if self.truncated else count

    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        return link.log_mean_derivatives(eta)

    def sample(self, mean: Array, rng: np.random.Generator) -> Array:
        count = self.exposure * mean
        if not self.truncated:
            return rng.poisson(count).astype(float)
        # Given that there is an event, draw the time of the first and then count the rest.
        first = -np.log1p(rng.random(count.shape) * np.expm1(-count))
        return 1.0 + rng.poisson(np.maximum(count - first, 0))


class Binomial(Family):
    """y successes out of `trials`, each with probability `mean`."""

    argument = "trials"
    links = convex_links = ("logit", "probit", "log", "identity", "sqrt")
    cone_links = ("logit", "log", "identity", "sqrt")
    bounds = (0.0, 1.0)
    is_discrete = True

    def __init__(self, trials: ArrayLike = 1) -> None:
        self.trials = check.non_negative("trials", check.numbers("trials", trials))
        check.require("trials", self.trials, self.trials % 1 == 0, "be whole numbers")
        self.index = labels_of(trials)

    def at_bounds(self, y: Array) -> tuple[Array, Array]:
        return y == 0, y == self.trials

    def expectation(self, mean: Array) -> Array:
        return self.trials * mean

    def fitted(self, mean: Array) -> Array:
        return mean

    def check_response(self, name: str, y: Array) -> None:
        check.non_negative(name, y)
        check.require(name, y, y <= self.trials, "count successes, so not exceed trials")

    def check_counts(self, name: str, y: Array, weights: Array) -> None:
        """With one trial a fraction is a proportion. With more, it could be either."""
        totals = weights * y
        counted = (np.abs(totals - np.rint(totals)) <= 1e-9 * totals) | (self.trials <= 1)
        rule = "hold counts of successes, not proportions (multiply those by trials)"
        check.require(name, y, counted | (y % 1 == 0), rule)

    def guess(self, y: Array) -> Array:
        return (y + 0.5) / (self.trials + 1)

    def saturated(self, y: Array) -> Array:
        mixed = (y > 0) & (y < self.trials)
        trials, saturated = np.broadcast_to(self.trials, y.shape)[mixed], np.zeros(y.shape)
        saturated[mixed] = (
            _log_poisson_at_mean(y[mixed])
            + _log_poisson_at_mean(trials - y[mixed])
            - _log_poisson_at_mean(trials)
        )
        return saturated

    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        log_trials = np.log(self.trials)
        successes = _divergence(y, link.log_mean(eta) + log_trials)
        return successes + _divergence(self.trials - y, link.log_rest(eta) + log_trials)

    def derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        pairs = zip(link.log_mean_derivatives(eta), link.log_rest_derivatives(eta), strict=True)
        first, second = (-_times(y, hit) - _times(self.trials - y, miss) for hit, miss in pairs)
        return first, second

    def expression(self, y: Array, weights: Array, link: Link, eta: cp.Expression) -> cp.Expression:
        sides = (y, link.log_mean_expression), (self.trials - y, link.log_rest_expression)
        hits, misses = (
            _weighted_logs(weights * count, log, eta, self.trials / np.where(count > 0, count, 1))
            for count, log in sides
        )
        return -hits - misses

    def variance(self, link: Link, eta: Array) -> Array:
        return self.trials * np.exp(link.log_mean(eta) + link.log_rest(eta))

    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        hit, miss = link.log_mean_derivatives(eta), link.log_rest_derivatives(eta)
        return hit[0] - miss[0], hit[1] - miss[1]

    def sample(self, mean: Array, rng: np.random.Generator) -> Array:
        return np.asarray(rng.binomial(self.trials.astype(np.int64), mean), dtype=float)


class Gamma(Family):
    """y ~ Gamma with variance mean^2 / shape. `shape=None` takes Pearson's estimate, as glm does."""

    argument = "shape"
    links = ("inverse", "log", "identity", "sqrt")
    convex_links = cone_links = ("inverse", "log")
    shape: Any

    def __init__(self, shape: ArrayLike | None = None) -> None:
        self.shape = (
            None if shape is None else check.positive("shape", check.numbers("shape", shape))
        )
        self.index = labels_of(shape)

    def informative(self) -> Any:
        return True

    def with_dispersion(self, dispersion: float) -> Self:
        return self._replace(shape=np.asarray(1 / dispersion if dispersion else np.inf))

    def with_precision(self, precision: Array) -> tuple[Self, Any]:
        return self._replace(shape=self.shape * precision), 1.0

    def likeliest_dispersion(self, deviance: float, frequencies: Array, precision: Array) -> float:
        """The root of  sum w (log(a) - digamma(a)) = deviance / 2,  with  a = w / dispersion."""
        dispersion = super().likeliest_dispersion(deviance, frequencies, precision)
        for _ in range(100):
            shape = precision / dispersion
            # This tends to 1 as the shape grows, and cancels on the way.
            share = 2 * shape * (np.log(shape) - special.digamma(shape))
            share = np.where(shape > 1e5, 1 + 1 / (6 * shape), share)
            dispersion, before = deviance / float(frequencies @ share), dispersion
            if abs(dispersion - before) <= 1e-10 * before:
                break
        return dispersion

    def check_response(self, name: str, y: Array) -> None:
        check.require(name, y, y > 0, "be positive for a gamma response")

    def guess(self, y: Array) -> Array:
        return (y + np.median(y)) / 2

    def saturated(self, y: Array) -> Array:
        return _log_poisson_at_mean(self.shape) + np.log(self.shape / y)

    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        log_ratio = np.log(y) - link.log_mean(eta)
        return self.shape * (np.expm1(log_ratio) - log_ratio)

    def derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        ratio, (first, second) = y / link.mean(eta), link.log_mean_derivatives(eta)
        return self.shape * (1 - ratio) * first, self.shape * (
            ratio * first**2 + (1 - ratio) * second
        )

    def expression(self, y: Array, weights: Array, link: Link, eta: cp.Expression) -> cp.Expression:
        # The loss is convex in the rate, 1 / mean, whose link this is.
        link, eta = (link, -eta) if link.name == "log" else (LINKS["identity"], eta)
        each = link.mean_expression(eta, y) - link.log_mean_expression(eta, y) - 1
        return (weights * self.shape) @ each

    def variance(self, link: Link, eta: Array) -> Array:
        return link.mean(eta) ** 2 / self.shape

    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        rate, (first, second) = self.shape / link.mean(eta), link.log_mean_derivatives(eta)
        return rate * first, rate * (second - first**2)

    def sample(self, mean: Array, rng: np.random.Generator) -> Array:
        return rng.gamma(self.shape, mean / self.shape)


def link_for(family: Family, link: str | None) -> Link:
    """The named link, or the canonical one."""
    check.instance("family", family, Family, "a sampling family, such as cg.Poisson()")
    if link is not None and link not in family.links:
        allowed = ", ".join(map(repr, family.links))
        raise InputError(f"link must be one of {allowed} for {family!r}; got {link!r}")
    return LINKS[link or family.links[0]]


def _times(count: Array, term: Any) -> Array:
    """count * term, where a zero count cancels even an infinite term."""
    product = count * term
    return np.where(count > 0, product, 0.0) if np.isnan(product.sum()) else product


def _divergence(count: Array, log_mean: Array) -> Array:
    """mean - count - count log(mean / count), without the cancellation of its large terms."""
    unit = count + (count == 0)
    log_ratio = log_mean - np.log(unit)
    return unit * np.expm1(log_ratio) - _times(count, log_ratio) + (unit - count)


def _weighted_logs(weights: Array, log: Any, eta: cp.Expression, scale: Array) -> Any:
    """Terms of weight zero are left out, since their logarithm may not exist."""
    rows = np.flatnonzero(weights)
    if rows.size == weights.size:
        return weights @ log(eta, scale)
    return weights[rows] @ log(eta[rows], scale[rows]) if rows.size else 0.0


def _log_poisson_at_mean(count: Array) -> Array:
    """count log(count) - count - log(count!), by Stirling's series where those terms cancel."""
    big = np.maximum(count, 1e3)
    series = -np.log(2 * np.pi * big) / 2 - (1 - 1 / (30 * big**2)) / (12 * big)
    exact = special.xlogy(count, count) - count - special.gammaln(count + 1)
    return np.where(count < 1e3, exact, series)
