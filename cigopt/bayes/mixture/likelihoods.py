"""The likelihoods of a mixture's rows over a grid, from which every prior is judged."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from cigopt.bayes.mixture import condensing
from cigopt.bayes.mixture.model import Mixture
from cigopt.bayes.mixture.units import BLOCK, blocks
from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, read_only
from cigopt.util.validation import Array

# Likelihood ratios under exp(-300) are stored as 0: their products would be denormal, and slow.
NEGLIGIBLE = -300.0
# At a point that can have no mass, a likelihood ratio past exp(14) would only cost solvers digits.
CAP = 14.0
# A ratio under exp(-UNSEEN) is lost in a sum that is near 1 for each unit.
UNSEEN = 37.0
# A larger matrix is built only for those who ask for all of it.
STORED_ENTRIES = 2**24
SKETCHED_ROWS = 20_000
EVERY = slice(None)


class Likelihoods(Frozen):
    """p(x_i | theta_j), for rows `x` that have these `argument`s and `counts`, against `grid`.

    Each row's are divided by their peak. Nothing is computed until it is asked for.
    """

    mixture: Mixture
    grid: Array
    x: Array
    argument: Array
    counts: Array
    total: float
    # The logarithms, where they come from a table.
    _logs: Array | None = None
    # The grid points that can get no mass, and the one that a last, added row is known to be at.
    _closed: Array | None = None
    _known = -1

    @cached_property
    def matrix(self) -> Array:
        """A row for each grid point."""
        return read_only(self._computed(np.arange(self.grid.size)))

    @cached_property
    def offset(self) -> float:
        """The log-likelihood that dividing by the peaks took out."""
        return float(self.counts[: self.x.size] @ self._peaks)

    @property
    def is_capped(self) -> bool:
        """Whether an entry at a closed point was lowered to `CAP`."""
        return self._closed is not None and bool(self.matrix.max() >= np.exp(CAP))

    def at(self, points: Array) -> Array:
        """These rows of `matrix`."""
        return self.matrix[points] if self._is_stored else self._computed(points)

    def mixed(self, g: Array) -> Array:
        """g @ matrix."""
        return g @ self.matrix if self._is_stored else g[g != 0] @ self.at(np.flatnonzero(g))

    def likeliest(self, rows: Array) -> Array:
        """The best grid point for each of these rows."""
        return self._log(rows, EVERY).argmax(axis=0)

    def loglik(self, g: Array) -> float:
        """The log-likelihood of the prior `g`."""
        return self.offset + float(self.counts @ np.log(self.mixed(g)))

    def log_marginal(self, g: Array) -> Array:
        """log f_i, for each row."""
        return np.log(self.mixed(g)) + self._peaks

    def scaled(self, log_marginal: Array) -> Array:
        """f_i on the scale of `matrix`."""
        return np.exp(log_marginal - self._peaks)

    def grid_sums(self, marginal: Array) -> Array:
        """sum_i p(x_i | theta) / f_i at each point of the grid, for f on the scale of `matrix`."""
        if self._is_stored:
            return self.matrix @ (self.counts / marginal)
        size = self.x.size
        sums = self.ratio_sums(self.grid, np.log(marginal[:size]) + self._peaks)
        sums[self._known] += (self.counts[size:] / marginal[size:]).sum()
        return sums

    def ratio_sums(self, theta: Array, log_marginal: Array) -> Array:
        """The same at any values of `theta`, from log f."""
        sums = np.zeros(theta.size)
        for rows, near in self.bands(theta, log_marginal):
            sums[near] += self.ratios(rows, theta[near], log_marginal) @ self.counts[rows]
        return sums

    def ratios(self, rows: Any, theta: Array, log_marginal: Array) -> Array:
        """p(x_i | theta) / f_i for some rows."""
        log = self.mixture.log_matrix(self.x[rows], self.argument[rows], theta)
        log -= log_marginal[rows]
        return np.exp(log.clip(NEGLIGIBLE / 2, -NEGLIGIBLE, out=log), out=log)

    def bands(self, theta: Array, log_marginal: Array) -> Iterator[tuple[Any, Any]]:
        """Blocks of rows, each with those of `theta` at which one of its ratios could be seen."""
        parts = blocks(self.x.size, min(theta.size, 256))
        if not self._has_density or self.x.size * theta.size < 4 * BLOCK:
            yield from ((rows, EVERY) for rows in parts)
            return
        kernel, (order, position, error, own) = self.mixture.kernel, self._by_error
        reach = error * np.sqrt(np.maximum(own - log_marginal[order] + UNSEEN, 1) / kernel.decay)
        low, high, points = position - reach, position + reach, kernel.stabilise(theta)
        for part in parts:
            near = np.flatnonzero((points >= low[part].min()) & (points <= high[part].max()))
            if near.size:
                yield order[part], near

    def closing(self, closed: Array) -> Self:
        """For priors with no mass at the `closed` points: each row is scaled by the others."""
        if closed.all() or not closed.any():
            return self
        is_near = self.matrix[~closed].max(axis=0).min() >= np.exp(-CAP)
        return self if is_near else self._replace(_closed=closed)

    def with_known(self, position: int, count: float) -> Self:
        """With `count` more units, whose theta is known to be the grid point at `position`."""
        kept: dict[str, Any] = {"_peaks": self._peaks, "total": self.total + count}
        if self._is_stored:
            kept["matrix"] = np.column_stack([self.matrix, np.arange(self.grid.size) == position])
        return self._replace(_known=position, counts=np.append(self.counts, count), **kept)

    def sketch(self) -> Self | None:
        """Far fewer rows with nearly the same likelihood, if there are very many."""
        if not self._has_density or self.x.size < SKETCHED_ROWS or self._known >= 0:
            return None
        x, argument, counts = condensing.by_means(
            self.mixture.kernel, self.x, self.argument, self.counts
        )
        is_fewer = x.size < self.x.size / 2
        return self._replace(x=x, argument=argument, counts=counts) if is_fewer else None

    @property
    def _has_density(self) -> bool:
        """Whether each row's likelihood is the kernel's own, which has one peak."""
        return self._logs is None and self.mixture.has_kernel and self.mixture.edges is None

    @property
    def _is_stored(self) -> bool:
        is_small = self.x.size * self.grid.size <= STORED_ENTRIES
        return is_small or "matrix" in vars(self) or not self._has_density

    @cached_property
    def _by_error(self) -> tuple[Array, Array, Array, Array]:
        """An order that keeps like rows together; in it, their positions, errors and log peaks."""
        kernel = self.mixture.kernel
        position, error = kernel.locate(self.x, self.argument), kernel.error(self.argument)
        own = kernel.log_density(self.x, self.argument, kernel.restore(position))
        order = np.lexsort((position, np.floor(np.log2(error))))
        return order, position[order], error[order], own[order]

    @cached_property
    def _peaks(self) -> Array:
        entries, unit = self.x.size * self.grid.size, "rows times grid points"
        advice = "Bin the data with edges=, or use fewer grid points."
        check.within_limit("the mixture", entries, limits.MIXTURE_ENTRIES, unit, advice)
        peaks = self._highest(EVERY)
        require_possible(self.x, peaks, "data", "every value of the grid")
        if self._closed is None:
            return peaks
        best = self._highest(~self._closed)
        return np.where(best > -np.inf, best, peaks)

    def _highest(self, points: Any) -> Array:
        """Each row's greatest log-likelihood at these points."""
        if not self._has_density:
            parts = blocks(self.x.size, self.grid.size)
            return np.concatenate([self._log(rows, points).max(axis=0) for rows in parts])
        kernel, grid = self.mixture.kernel, self.grid[points]
        above = np.searchsorted(kernel.stabilise(grid), kernel.locate(self.x, self.argument))
        beside = grid.take([above - 1, above], mode="clip")
        return kernel.log_density(self.x, self.argument, beside).max(axis=0)

    def _log(self, rows: Any, points: Any) -> Array:
        if self._logs is not None:
            return self._logs[:, rows][points]
        return self.mixture.log_matrix(self.x[rows], self.argument[rows], self.grid[points])

    def _computed(self, points: Array) -> Array:
        peaks, matrix = self._peaks, np.empty((points.size, self.counts.size))
        matrix[:, self.x.size :] = (points == self._known)[:, None]
        for rows in blocks(self.x.size, points.size):
            log = self._log(rows, points)
            log -= peaks[rows]
            if self._closed is not None:
                log = np.minimum(log, CAP)
            if log.min() < NEGLIGIBLE:
                kept = log > NEGLIGIBLE
                np.multiply(np.exp(np.maximum(log, NEGLIGIBLE)), kept, out=matrix[:, rows])
            else:
                np.exp(log, out=matrix[:, rows])
        return matrix


def require_possible(x: Array, log_likelihood: Array, name: str, under: str) -> None:
    """Refuse an observation that has probability zero."""
    if not log_likelihood.min() > -np.inf:
        value = x[np.argmin(log_likelihood > -np.inf)]
        raise InputError(f"{name} has the value {value:g}, which is impossible under {under}")
