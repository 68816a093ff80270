"""Standard laws of an error, with log-concave densities. Each distribution function is a link."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy import special

from cigopt.models.links import LINKS, Derivatives, Link
from cigopt.util.validation import Array


class Law(ABC):
    """A density whose mode is 0, and whose distribution function is `link.mean`."""

    link: Link
    mean: float
    variance: float

    @abstractmethod
    def log_density(self, z: Array) -> Array:
        """log f."""

    @abstractmethod
    def derivatives(self, z: Array) -> Derivatives:
        """The first two of log f."""

    def draw(self, rng: np.random.Generator, size: Any) -> Array:
        """Independent errors."""
        return np.asarray(self.link.predictor(rng.random(size)))


class Gaussian(Law):
    link, mean, variance = LINKS["probit"], 0.0, 1.0

    def log_density(self, z: Array) -> Array:
        return -(z**2 + np.log(2 * np.pi)) / 2

    def derivatives(self, z: Array) -> Derivatives:
        return -z, np.full(z.shape, -1.0)


class Logistic(Law):
    link, mean, variance = LINKS["logit"], 0.0, np.pi**2 / 3

    def log_density(self, z: Array) -> Array:
        return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z)))

    def derivatives(self, z: Array) -> Derivatives:
        return -np.tanh(z / 2), -2 * special.expit(z) * special.expit(-z)


class Gumbel(Law):
    """The logarithm of a unit exponential."""

    link, mean, variance = LINKS["cloglog"], -np.euler_gamma, np.pi**2 / 6

    def log_density(self, z: Array) -> Array:
        return z - np.exp(z)

    def derivatives(self, z: Array) -> Derivatives:
        return -np.expm1(z), -np.exp(z)


LAWS: dict[str, Law] = {law.link.name: law for law in (Logistic(), Gaussian(), Gumbel())}
