"""The estimating equations of a variance, a correlation and a quantile (Owen 2001, chapter 3)."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.counts import Counts, observations
from cigopt.data.labels import Rows
from cigopt.empirical.base import Affine, Equations
from cigopt.empirical.nonlinear import Nonlinear
from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.validation import Array


class Variance(Nonlinear):
    """x - mean  and  (x - mean)^2 - variance."""

    names, interest = ("mean", "variance"), "variance"

    def __init__(self, x: Counts | ArrayLike) -> None:
        self.values, self.frequencies, self.rows = _sample(x)
        self.shape = self.values.size, 2

    def terms(self, theta: Array) -> Array:
        offsets = self.values - theta[0]
        return np.array([offsets, offsets**2 - theta[1]]).T

    def tangent(self, theta: Array) -> Affine:
        slopes = np.zeros((2, 2, self.shape[0])).T
        slopes[:, 0, 0], slopes[:, 1, 0], slopes[:, 1, 1] = 1, 2 * (self.values - theta[0]), 1
        return Affine(self.terms(theta), slopes, self.names, theta)

    def root(self, pi: Array) -> Array:
        mean = pi @ self.values
        return np.array([mean, pi @ (self.values - mean) ** 2])


class Correlation(Nonlinear):
    """u, w, u^2 - 1, w^2 - 1  and  u w - correlation,  where u and w are x and y standardised."""

    names, interest = ("mean x", "mean y", "sd x", "sd y", "correlation"), "correlation"

    def __init__(self, x: ArrayLike, y: ArrayLike) -> None:
        first = check.vector("x", x)
        self.rows, y = Rows("x", x).align("y", y)
        self.values = np.array([first, check.vector("y", y, first.size)]).T
        self.shape = first.size, 5
        self.root(np.full(first.size, 1 / first.size))

    def terms(self, theta: Array) -> Array:
        u, w = self._standard(theta)
        return np.array([u, w, u**2 - 1, w**2 - 1, u * w - theta[4]]).T

    def tangent(self, theta: Array) -> Affine:
        (u, w), zero = self._standard(theta), np.zeros(self.shape[0])
        by_u = np.array([zero + 1, zero, 2 * u, zero, w]) / theta[2]
        by_w = np.array([zero, zero + 1, zero, 2 * w, u]) / theta[3]
        slopes = np.array([by_u, by_w, u * by_u, w * by_w, np.eye(5)[4][:, None] + zero])
        return Affine(self.terms(theta), slopes.T, self.names, theta)

    def root(self, pi: Array) -> Array:
        for name, column in zip("xy", self.values[pi > 0].T, strict=True):
            if not np.ptp(column):
                raise InputError(f"{name} is constant, so it has no correlation")
        offsets = self.values - (means := pi @ self.values)
        sds = np.sqrt(pi @ offsets**2)
        return np.array([*means, *sds, pi @ (offsets / sds).prod(axis=1)])

    def _standard(self, theta: Array) -> Array:
        sds = np.where(theta[2:4] > 0, theta[2:4], np.nan)
        return (self.values.T - theta[:2, None]) / sds[:, None]


class Quantile(Equations):
    """P(x < theta) <= level <= P(x <= theta).

    As one equation, the observations at theta count as below it by whatever share meets `level`
    under the best distribution, or comes nearest. That is what makes ties harmless.
    """

    names = ("quantile",)
    jumps: Array

    def __init__(self, x: Counts | ArrayLike, level: float) -> None:
        self.values, self.frequencies, self.rows = _sample(x)
        self.level, self.shape = check.level("q", level), (self.values.size, 1)
        self._order = np.argsort(self.values)
        self.jumps, self._best = self.values[self._order], np.full(self.shape[0], 1 / self.shape[0])

    def under(self, pi: Array) -> Self:
        return self._replace(_best=pi)

    def terms(self, theta: Array) -> Array:
        below, tied = self.values < theta[0], self.values == theta[0]
        share = (self.level - self._best @ below) / (self._best @ tied or 1.0)
        return (below + np.clip(share, 0, 1) * tied - self.level)[:, None]

    def tangent(self, theta: Array) -> Affine:
        """The slope is a rough density, which only sets the first step of a search."""
        slopes = np.full((*self.shape, 1), -1 / (4 * self.values.std() or 1.0))
        return Affine(self.terms(theta), slopes, self.names, theta)

    def root(self, pi: Array) -> Array:
        """Where a whole gap between two observations solves it, the middle of that gap."""
        levels = self.level * (1 + 1e-12 * np.array([-1, 1]))
        places = np.searchsorted(pi[self._order].cumsum(), levels).clip(0, pi.size - 1)
        return np.array([self.jumps[places].mean()])


def _sample(x: Any) -> tuple[Array, Array | None, Rows]:
    if isinstance(x, Counts):
        return x.values, x.counts, Equations.rows
    return check.vector("x", observations(x)), None, Rows("x", x)
