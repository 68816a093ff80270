"""The part of some units' posteriors that is not the spike. Each has a column for each unit."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from cigopt.util.validation import Array

MAX_STEPS = 60


@dataclass(frozen=True)
class Slab(ABC):
    """Pieces with these `weights`, which sum to 1, `means` and `sds`, beside a `spike` at `null`."""

    null: float
    spike: Array
    weights: Array
    means: Array
    sds: Array

    @abstractmethod
    def cdf(self, theta: float) -> Array:
        """The share of the slab that is below `theta`."""

    @abstractmethod
    def invert(self, level: Array, columns: Array) -> Array:
        """The slab's quantile at each `level`, for these units."""

    @abstractmethod
    def scatter(self, rng: np.random.Generator, piece: Array) -> Array:
        """A draw from each of these pieces."""

    def moments(self) -> tuple[Array, Array]:
        """The mean and variance of the whole posterior."""
        slab, offsets = 1 - self.spike, self.means - self.null
        mean = slab * (self.weights * offsets).sum(axis=0)
        within = (self.weights * (np.square(offsets - mean) + self.sds**2)).sum(axis=0)
        return self.null + mean, slab * within + self.spike * mean**2

    def below(self, theta: float) -> Array:
        """Pr(the effect is under `theta`)."""
        return (1 - self.spike) * self.cdf(theta) + self.spike * (self.null < theta)

    def above(self, theta: float) -> Array:
        """Pr(the effect is over `theta`)."""
        return (1 - self.spike) * (1 - self.cdf(theta)) + self.spike * (self.null > theta)

    def interval(self, level: float) -> Array:
        """The ends that cut off at most half of 1 - `level` each."""
        under, ends = self.below(self.null), np.full((2, self.spike.size), self.null)
        for end, p in zip(ends, ((1 - level) / 2, (1 + level) / 2), strict=True):
            off = np.flatnonzero((p < under) | (p > under + self.spike))
            spike = self.spike[off]
            end[off] = self.invert((p - spike * (p > under[off])) / (1 - spike), off)
        return ends

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        """`count` rows of draws."""
        pieces, units = self.weights.shape
        each = np.arange(units)
        passed = (self.weights.cumsum(axis=0).clip(0, 1) + each).T.ravel()
        piece = np.searchsorted(passed, rng.random((count, units)) + each) - pieces * each
        drawn = self.scatter(rng, piece.clip(0, pieces - 1))
        return np.where(rng.random(drawn.shape) < self.spike, self.null, drawn)


class NormalSlab(Slab):
    """A mixture of normal laws."""

    def cdf(self, theta: float) -> Array:
        return (self.weights * special.ndtr((theta - self.means) / self.sds)).sum(axis=0).clip(0, 1)

    def invert(self, level: Array, columns: Array) -> Array:
        """Newton's method on the probit scale, within the bracket of the pieces' own quantiles."""
        weights, means, sds = (one[:, columns] for one in (self.weights, self.means, self.sds))
        goal = special.ndtri(level.clip(1e-12, 1 - 1e-12))
        own = means + goal * sds
        low, high, at = own.min(axis=0), own.max(axis=0), (weights * own).sum(axis=0)
        found, left = at.copy(), np.arange(at.size)
        for _ in range(MAX_STEPS):
            z = (at - means) / sds
            probit = special.ndtri((weights * special.ndtr(z)).sum(axis=0).clip(1e-15, 1 - 1e-15))
            density = (weights / sds * np.exp(-0.5 * np.minimum(z * z, 600))).sum(axis=0)
            miss = probit - goal
            low, high = np.where(miss < 0, at, low), np.where(miss < 0, high, at)
            newton = at - miss * np.exp(-0.5 * probit**2) / density
            inside = (newton >= low) & (newton <= high)
            found[left] = at = np.where(inside, newton, (low + high) / 2)
            # The step just taken squares this error.
            going = (np.abs(miss) > 1e-3) | ~inside
            if not going.any():
                break
            left, at, low, high, goal = (one[going] for one in (left, at, low, high, goal))
            weights, means, sds = (one[:, going] for one in (weights, means, sds))
        return found

    def scatter(self, rng: np.random.Generator, piece: Array) -> Array:
        each = np.arange(piece.shape[1])
        return rng.normal(self.means[piece, each], self.sds[piece, each])


@dataclass(frozen=True)
class GridSlab(Slab):
    """Masses at the points of a grid, each spread evenly between two `edges`."""

    edges: Array

    def cdf(self, theta: float) -> Array:
        low, high = self.edges
        passed = np.clip((theta - low) / np.maximum(high - low, 1e-300), 0, 1)
        return (passed @ self.weights).clip(0, 1)

    def invert(self, level: Array, columns: Array) -> Array:
        weights, each = self.weights[:, columns], np.arange(columns.size)
        passed = weights.cumsum(axis=0)
        level = level.clip(1e-12, 1) * passed[-1]
        cell = (passed < level).sum(axis=0)
        low, high = self.edges[:, cell]
        return high - (high - low) * (passed[cell, each] - level) / weights[cell, each]

    def scatter(self, rng: np.random.Generator, piece: Array) -> Array:
        return np.asarray(rng.uniform(*self.edges[:, piece]))
