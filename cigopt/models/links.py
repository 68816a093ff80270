"""Link functions, with the logarithms of the mean computed so that tails keep their digits."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from scipy import special

from cigopt.errors import InputError
from cigopt.models.differences import differences, require_agreement
from cigopt.util.validation import Array

Derivatives: TypeAlias = tuple[Any, Any]
# Past this, exp(-exp(eta)) has underflowed.
CERTAIN = 7.0


class Link(ABC):
    """eta = predictor(mean), monotone. Only `predictor` and `mean` are required.

    The other methods have defaults, and are there for speed and for digits in the tails. The
    cvxpy expressions take a `scale` that multiplies the mean and brings it near 1.

    Attributes:
        floor: The least eta that the link itself allows.
        log_concave: Whether log(mean) and log(1 - mean) are concave, so that a binomial fit is global.
        convex: Whether the mean is convex. With `log_concave`, a Poisson fit is global.
        has_expression: Whether the cvxpy expressions are given.
        is_symmetric: Whether  1 - mean(eta) = mean(-eta),  which halves the work for binary data.
    """

    floor = -np.inf
    log_concave = convex = has_expression = is_symmetric = False

    @property
    def name(self) -> str:
        """What summaries call it."""
        return type(self).__name__.lower()

    @abstractmethod
    def predictor(self, mean: Any) -> Any:
        """The link itself."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """Its inverse."""

    def mean_derivatives(self, eta: Array) -> Derivatives:
        """The first two derivatives of `mean`."""
        first, second = differences(lambda t: self.mean(eta + t[0]), np.zeros(1))
        return first[0], second[0, 0]

    def verify(self, means: Array) -> None:
        """Refuse methods that contradict `mean`, near these values of it."""
        eta, own = self.predictor(means), type(self)
        if not np.allclose(self.mean(eta), means, 1e-6, 0):
            raise InputError(f"the predictor of link {self.name} is not the inverse of its mean")
        for method in ("mean", "log_mean", "log_rest")[: 2 + (means.max() < 1)]:
            function, given = getattr(self, method), f"{method}_derivatives"
            if method != "mean" and not np.allclose(
                function(eta), getattr(Link, method)(self, eta)
            ):
                raise InputError(f"the {method} of link {self.name} disagrees with its mean")
            if getattr(own, given) is not getattr(Link, given):
                first, second = differences(lambda t, f=function: f(eta + t[0]), np.zeros(1))  # type: ignore[misc]
                found = first[0], second[0, 0]
                require_agreement(f"{self.name}'s {method}", getattr(self, given)(eta), found)

    def log_mean(self, eta: Array) -> Array:
        return np.log(self.mean(eta))

    def log_mean_derivatives(self, eta: Array) -> Derivatives:
        mean, (first, second) = self.mean(eta), self.mean_derivatives(eta)
        return first / mean, second / mean - (first / mean) ** 2

    def log_rest(self, eta: Array) -> Array:
        """log(1 - mean)."""
        return np.log1p(-self.mean(eta))

    def log_rest_derivatives(self, eta: Array) -> Derivatives:
        rest, (first, second) = np.exp(self.log_rest(eta)), self.mean_derivatives(eta)
        return -first / rest, -second / rest - (first / rest) ** 2

    def mean_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        raise NotImplementedError

    def log_mean_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        return cp.log(self.mean_expression(eta, scale))

    def log_rest_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        return cp.log(cp.Constant(scale) - self.mean_expression(eta, scale))


class Identity(Link):
    log_concave = convex = has_expression = True

    def predictor(self, mean: Any) -> Any:
        return mean

    def mean(self, eta: Array) -> Array:
        return eta

    def mean_derivatives(self, eta: Array) -> Derivatives:
        return 1.0, 0.0

    def mean_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        return cp.multiply(scale, eta)


class Log(Link):
    log_concave = convex = has_expression = True

    def predictor(self, mean: Any) -> Any:
        return np.log(mean)

    def mean(self, eta: Array) -> Array:
        return np.exp(eta)

    def mean_derivatives(self, eta: Array) -> Derivatives:
        mean = np.exp(eta)
        return mean, mean

    def log_mean(self, eta: Array) -> Array:
        return eta

    def log_mean_derivatives(self, eta: Array) -> Derivatives:
        return 1.0, 0.0

    def log_rest(self, eta: Array) -> Array:
        return np.where(eta < -1, np.log1p(-np.exp(eta)), np.log(-np.expm1(eta)))

    def mean_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        return cp.exp(eta + np.log(scale))

    def log_mean_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        return eta + np.log(scale)


class Sqrt(Link):
    log_concave = convex = has_expression = True
    floor = 0.0

    def predictor(self, mean: Any) -> Any:
        return np.sqrt(mean)

    def mean(self, eta: Array) -> Array:
        return eta**2

    def mean_derivatives(self, eta: Array) -> Derivatives:
        return 2 * eta, 2.0

    def mean_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        return cp.square(cp.multiply(np.sqrt(scale), eta))

    def log_mean_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        return 2 * cp.log(cp.multiply(np.sqrt(scale), eta))


class Inverse(Link):
    convex = True
    floor = 0.0

    def predictor(self, mean: Any) -> Any:
        return 1 / mean

    def mean(self, eta: Array) -> Array:
        return 1 / eta

    def mean_derivatives(self, eta: Array) -> Derivatives:
        return -(eta**-2), 2 * eta**-3


class _Symmetric(Link):
    """A link with  1 - mean(eta) = mean(-eta)."""

    is_symmetric = True

    def log_rest(self, eta: Array) -> Array:
        return self.log_mean(-eta)

    def log_rest_derivatives(self, eta: Array) -> Derivatives:
        first, second = self.log_mean_derivatives(-eta)
        return -first, second

    def log_rest_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        return self.log_mean_expression(-eta, scale)


class Logit(_Symmetric):
    log_concave = has_expression = True

    def predictor(self, mean: Any) -> Any:
        return special.logit(mean)

    def mean(self, eta: Array) -> Array:
        return 1 / (1 + np.exp(-eta))

    def mean_derivatives(self, eta: Array) -> Derivatives:
        mean, rest = self.mean(eta), self.mean(-eta)
        return mean * rest, mean * rest * (rest - mean)

    def log_mean(self, eta: Array) -> Array:
        return np.minimum(eta, 0) - np.log1p(np.exp(-np.abs(eta)))

    def log_mean_derivatives(self, eta: Array) -> Derivatives:
        odds = np.exp(eta)
        rest = 1 / (1 + odds)
        return rest, rest / (-1 - 1 / odds)

    def log_mean_expression(self, eta: cp.Expression, scale: Array) -> cp.Expression:
        return -cp.logistic(-eta) + np.log(scale)


class Probit(_Symmetric):
    """It has no cone form: cvxpy's `log_normcdf` is only an approximation."""

    log_concave = True

    def predictor(self, mean: Any) -> Any:
        return special.ndtri(mean)

    def mean(self, eta: Array) -> Array:
        return special.ndtr(eta)

    def mean_derivatives(self, eta: Array) -> Derivatives:
        density = np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi)
        return density, -eta * density

    def log_mean(self, eta: Array) -> Array:
        return special.log_ndtr(eta)

    def log_mean_derivatives(self, eta: Array) -> Derivatives:
        hazard = np.sqrt(2 / np.pi) / special.erfcx(-eta / np.sqrt(2))
        return hazard, -hazard * np.maximum(eta + hazard, 0)


class CLogLog(Link):
    """log(-log(1 - mean)). Its log mean is concave, but has no cone form."""

    log_concave = True

    def predictor(self, mean: Any) -> Any:
        return np.log(-np.log1p(-mean))

    def mean(self, eta: Array) -> Array:
        return -np.expm1(-np.exp(eta))

    def mean_derivatives(self, eta: Array) -> Derivatives:
        eta = np.minimum(eta, CERTAIN)
        density = np.exp(eta - np.exp(eta))
        return density, -density * np.expm1(eta)

    def log_mean(self, eta: Array) -> Array:
        hazard = np.exp(np.minimum(eta, CERTAIN))
        low = np.minimum(eta, 0) + np.log(special.exprel(-np.minimum(hazard, 1)))
        return np.where(eta < 0, low, np.log1p(-np.exp(-np.maximum(hazard, 1))))

    def log_mean_derivatives(self, eta: Array) -> Derivatives:
        hazard = np.exp(np.minimum(eta, CERTAIN))
        slope = np.exp(-hazard) / special.exprel(-hazard)
        bend = np.where(hazard < 1e-4, -hazard * (0.5 + hazard / 12), 1 - hazard - slope)
        return slope, slope * bend

    def log_rest(self, eta: Array) -> Array:
        return -np.exp(eta)

    def log_rest_derivatives(self, eta: Array) -> Derivatives:
        return -np.exp(eta), -np.exp(eta)


LINKS: dict[str, Link] = {
    link.name: link for link in (Identity(), Log(), Sqrt(), Inverse(), Logit(), Probit(), CLogLog())
}


def predictor_range(link: Link, means: tuple[float, float]) -> tuple[float, float]:
    """The predictors that give the means of this range."""
    return (_remembered_range if link in LINKS.values() else _range)(link, means)


def _range(link: Link, means: tuple[float, float]) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        ends = link.predictor(np.array(means))
    ends = np.where(np.abs(ends) > 1e15, np.copysign(np.inf, ends), ends)  # As tan(pi / 2) is.
    low, high = np.sort(np.where(np.isnan(ends), -np.inf, ends))
    return max(float(low), link.floor), float(high)


_remembered_range = cache(_range)
