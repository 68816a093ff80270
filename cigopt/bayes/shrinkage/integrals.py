"""Integrating a kernel against normal components: in closed form, or over a grid of theta."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from cigopt.bayes.mixture.units import blocks
from cigopt.bayes.shrinkage.components import Components
from cigopt.bayes.shrinkage.dependence import Dependence, Placement
from cigopt.bayes.shrinkage.panel import Panel
from cigopt.bayes.shrinkage.slabs import GridSlab, NormalSlab, Slab
from cigopt.data import grid as on_grid
from cigopt.util.validation import Array

# On a grid, units share a prior if their shifts and stretches differ by under this share of it.
ALIKE = 0.1
TINY = 1e-300


@dataclass(frozen=True)
class Family:
    """The priors that mix a spike at `null` with `components`, placed by `dependence`.

    Their weights have the spike's first. If `cautious`, the components are widened by the
    uncertainty of their shift.
    """

    null: float
    components: Components
    dependence: Dependence
    cautious: bool = False

    def support(self, weights: Array) -> tuple["Family", Array]:
        """The components that have weight, or one if none has, and the weights of that family."""
        kept = weights[1:] >= min(weights[1:].max(), TINY)
        return replace(self, components=self.components.take(kept)), weights[np.append(True, kept)]

    def laws(self, placed: Placement, rows: slice | Array) -> tuple[Array, Array]:
        """The means and variances of the components, with a column for each of these rows."""
        own, stretch = self.components, placed.stretch[rows]
        variance = np.square(own.sd[:, None] * stretch) + self.cautious * placed.doubt[rows] ** 2
        return placed.shift[rows] + own.mean[:, None] * stretch, variance


class Integral(ABC):
    """What a family of priors implies for a panel."""

    def log_likelihoods(self, family: Family, panel: Panel) -> Array:
        """A row for each weight, in which the marginal density of each column is linear."""
        placed = family.dependence.at(panel)
        log = np.empty((family.components.sd.size + 1, panel.x.size))
        log[0] = _log_null(family, panel)
        for rows, part in self._log_components(family, panel, placed):
            log[1:, rows] = part
        if family.dependence.varying[0]:
            with np.errstate(divide="ignore"):
                log[1:] += np.log(placed.share)
                np.logaddexp(log[1:], np.log1p(-placed.share) + log[0], out=log[1:])
        return log

    @abstractmethod
    def _log_components(
        self, family: Family, panel: Panel, placed: Placement
    ) -> Iterator[tuple[slice | Array, Array]]:
        """Blocks of rows, and their log marginal densities under each component."""

    @abstractmethod
    def posteriors(
        self, family: Family, weights: Array, panel: Panel
    ) -> Iterator[tuple[slice | Array, Slab]]:
        """Blocks of rows, and their posteriors."""

    @abstractmethod
    def _slab_cdf(self, family: Family, slab: Array, panel: Panel, x: Array) -> Array:
        """Pr(X < x) for each row, under the components with the weights `slab`."""

    def marginal_cdf(self, family: Family, weights: Array, panel: Panel, x: Array) -> Array:
        """Pr(X < x), for each row."""
        family, weights = family.support(weights)
        share = family.dependence.at(panel).share
        with np.errstate(all="ignore"):
            null = np.exp(panel.kernel.log_tails(x, panel.argument, np.array(family.null))[0])
            slab = self._slab_cdf(family, weights[1:], panel, x)
        return (1 - share * (1 - weights[0])) * null + share * slab


class ClosedForm(Integral):
    """For the normal kernel."""

    def _log_components(
        self, family: Family, panel: Panel, placed: Placement
    ) -> Iterator[tuple[slice, Array]]:
        for rows in blocks(panel.x.size, family.components.sd.size):
            mean, variance = family.laws(placed, rows)
            yield rows, _log_normal(panel.x[rows] - mean, variance + panel.error[rows] ** 2)

    def posteriors(
        self, family: Family, weights: Array, panel: Panel
    ) -> Iterator[tuple[slice, Slab]]:
        family, weights = family.support(weights)
        placed, log_null = family.dependence.at(panel), _log_null(family, panel)
        log_weights = np.log(np.maximum(weights[1:] / max(weights[1:].sum(), TINY), TINY))[:, None]
        for rows in blocks(panel.x.size, weights.size):
            mean, variance = family.laws(placed, rows)
            residual, noise = panel.x[rows] - mean, panel.error[rows] ** 2
            log = _log_normal(residual, variance + noise) + log_weights
            spike, pieces = _bayes(log, log_null[rows], placed.share[rows] * weights[1:].sum())
            kept = pieces.max(axis=1) > 1e-12
            trust = variance[kept] / (variance[kept] + noise)
            means, sds = mean[kept] + trust * residual[kept], np.sqrt(trust * noise)
            yield rows, NormalSlab(family.null, spike, pieces[kept], means, sds)

    def _slab_cdf(self, family: Family, slab: Array, panel: Panel, x: Array) -> Array:
        placed, cdf = family.dependence.at(panel), np.empty(x.size)
        for rows in blocks(x.size, slab.size):
            mean, variance = family.laws(placed, rows)
            sd = np.sqrt(variance + panel.error[rows] ** 2)
            cdf[rows] = slab @ special.ndtr((x[rows] - mean) / sd)
        return cdf


@dataclass(frozen=True)
class OnGrid(Integral):
    """For any kernel. Each point of `grid` takes a component's mass in its cell.

    The components are truncated to the points that are `allowed`.
    """

    grid: Array
    allowed: Array

    def masses(self, family: Family, panel: Panel) -> Array:
        """The matrix that takes the weights to the prior over the grid, averaged over the units."""
        placed = family.dependence.at(panel)
        shares = panel.counts * placed.share / panel.counts.sum()
        masses = np.zeros((self.grid.size, family.components.sd.size + 1))
        for rows, own in self._groups(family, panel, placed):
            masses[:, 1:] += shares[rows].sum() * own
        masses[on_grid.find(self.grid, family.null)] += np.maximum(1 - masses.sum(axis=0), 0)
        return masses

    def _log_components(
        self, family: Family, panel: Panel, placed: Placement
    ) -> Iterator[tuple[Array, Array]]:
        for rows, masses in self._blocks(family, panel, placed):
            log = self._log_kernel(panel, rows)
            peak = log.max(axis=0)
            sums = masses.T @ np.exp(np.maximum(log - peak, -300))
            yield rows, np.log(np.maximum(sums, TINY)) + peak

    def posteriors(
        self, family: Family, weights: Array, panel: Panel
    ) -> Iterator[tuple[Array, Slab]]:
        family, weights = family.support(weights)
        placed, log_null = family.dependence.at(panel), _log_null(family, panel)
        theta, slab = self.grid[self.allowed], weights[1:].sum()
        inner = np.where(
            self.allowed[1:] & self.allowed[:-1], (self.grid[1:] + self.grid[:-1]) / 2, np.nan
        )
        edges = np.array([np.append(np.nan, inner), np.append(inner, np.nan)])[:, self.allowed]
        edges, sds = np.where(np.isnan(edges), theta, edges), np.zeros((1, 1))
        for rows, masses in self._blocks(family, panel, placed):
            prior = np.maximum(masses @ weights[1:] / max(slab, TINY), TINY)
            log = self._log_kernel(panel, rows) + np.log(prior)[:, None]
            spike, pieces = _bayes(log, log_null[rows], placed.share[rows] * slab)
            yield rows, GridSlab(family.null, spike, pieces, theta[:, None], sds, edges)

    def _slab_cdf(self, family: Family, slab: Array, panel: Panel, x: Array) -> Array:
        cdf, theta = np.empty(x.size), self.grid[self.allowed, None]
        for rows, masses in self._blocks(family, panel, family.dependence.at(panel)):
            prior = masses @ slab
            held = prior > 1e-12
            below = panel.kernel.log_tails(x[rows], panel.argument[rows], theta[held])[0]
            cdf[rows] = prior[held] @ np.exp(below)
        return cdf

    def _log_kernel(self, panel: Panel, rows: Array) -> Array:
        theta = self.grid[self.allowed, None]
        return panel.kernel.log_density(panel.x[rows], panel.argument[rows], theta)

    def _blocks(
        self, family: Family, panel: Panel, placed: Placement
    ) -> Iterator[tuple[Array, Array]]:
        for rows, masses in self._groups(family, panel, placed):
            for part in blocks(rows.size, self.grid.size):
                yield rows[part], masses[self.allowed]

    def _groups(
        self, family: Family, panel: Panel, placed: Placement
    ) -> Iterator[tuple[Array, Array]]:
        """Rows that are placed alike, and each component's masses over the grid for them."""
        edges = panel.kernel.stabilise((self.grid[1:] + self.grid[:-1]) / 2)
        edges = np.concatenate([[-np.inf], edges, [np.inf]])[:, None]
        dependence = family.dependence
        scale = np.round(np.log(placed.stretch / dependence.unit) / ALIKE)
        step = ALIKE * dependence.unit * np.maximum(np.exp(ALIKE * scale), 0.2)
        keys = np.array([scale, np.round((placed.shift - dependence.origin) / step)])
        order = np.lexsort(keys)
        for rows in np.split(order, np.flatnonzero(np.diff(keys[:, order]).any(axis=0)) + 1):
            centre = Placement(
                *(np.mean(one[rows], keepdims=True) for one in vars(placed).values())
            )
            mean, variance = family.laws(centre, slice(None))
            z = (edges - mean.T) / np.sqrt(variance.T)
            # Each cell's mass comes from the nearer tail, which keeps its digits.
            tail = special.ndtr(-np.abs(z))
            straddles = (z[:-1] < 0) & (z[1:] >= 0)
            masses = np.where(straddles, 1 - tail[1:] - tail[:-1], np.abs(np.diff(tail, axis=0)))
            masses = np.maximum(masses, 1e-150) * self.allowed[:, None]
            yield rows, masses / masses.sum(axis=0)


def _log_null(family: Family, panel: Panel) -> Array:
    return panel.kernel.log_density(panel.x, panel.argument, np.array([[family.null]]))[0]


def _log_normal(residual: Array, variance: Array) -> Array:
    return -0.5 * (residual**2 / variance + np.log(2 * np.pi * variance))


def _bayes(log: Array, log_null: Array, slab: Array) -> tuple[Array, Array]:
    """The spike's posterior mass, and the pieces' shares of the rest, which has prior mass `slab`."""
    peak = log.max(axis=0)
    pieces = np.exp(np.maximum(log - peak, -300))
    total, slab = pieces.sum(axis=0), np.minimum(slab, 1)
    with np.errstate(divide="ignore"):
        odds = log_null + np.log1p(-slab) - np.log(slab * total) - peak
    return special.expit(odds), pieces / total
