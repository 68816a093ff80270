"""A mixture bound to its data: its rows, their marginal, and data like them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cigopt.bayes.mixture import condensing
from cigopt.bayes.mixture.likelihoods import Likelihoods
from cigopt.bayes.mixture.marginal import Marginal, Nodes
from cigopt.bayes.mixture.model import Mixture, describe_grid
from cigopt.bayes.mixture.units import Units, blocks
from cigopt.data import grid as on_grid
from cigopt.data.counts import Counts, resample_frequencies
from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy, read_only
from cigopt.util.validation import Array

CONDENSED_ROWS = 1_000
# Rows that are condensed for a grid also serve one that is this many standard errors longer.
SPARE = 4.0


class Sample(Likelihoods):
    """The `units` that were seen, against the grid.

    Very many that share one normal kernel are condensed to fewer rows with the same likelihood.

    Attributes:
        table: For data in one table, the log probabilities of all its cells, seen or not.
    """

    _span = np.inf

    def __init__(
        self, mixture: Mixture, units: Units, grid: Array, table: Array | None = None
    ) -> None:
        self.mixture, self.units, self.grid = mixture, units, read_only(grid)
        seen = units.counts > 0
        self.x, self.argument, self.counts = units.x[seen], units.argument[seen], units.counts[seen]
        self.total = float(self.counts.sum())
        if mixture.is_table:
            if table is None:
                table = mixture.log_matrix(np.asarray(mixture.cells), self.argument[0], grid)
            self._logs = table[:, mixture.cell_of(self.x)]
        self.table = table
        is_normal = self._has_density and mixture.kernel.is_normal and not mixture.is_pooled
        if is_normal and self.x.size > CONDENSED_ROWS:
            sd = self.argument[0]
            self._span = np.ptp(grid) + SPARE * sd
            self.x, self.counts = condensing.by_quadrature(self.x, self.counts, sd, self._span)
            self.argument = np.full(self.x.size, sd)

    @cached_property
    def marginal(self) -> Marginal:
        """The data in cells, and each cell's probability under each grid point."""
        return Marginal.of(self.mixture, self.units, self.grid)

    @cached_property
    def nodes(self) -> Nodes:
        """Where expectations over the data are taken."""
        return Nodes.of(self.mixture, self.units, self.grid, self.table)

    def variables(self, g: Lazy) -> dict[str, Any]:
        """What constraints see of the prior `g`. Its marginal is built only if they ask."""
        return {
            "g": g,
            "grid": self.grid,
            "pi": Lazy(lambda: self.marginal.matrix @ g.expression),
            "data": Lazy(lambda: self.marginal.data),
            "values": Lazy(lambda: self.marginal.data.values),
            "pooled": self.mixture.is_pooled,
        }

    def binned(self) -> "Sample":
        """With the likelihood of the cells of `marginal`, which regions of interest see."""
        marginal = self.marginal
        seen = marginal.data.counts > 0
        with np.errstate(divide="ignore"):
            logs = np.log(marginal.matrix[seen].T)
        x, counts = marginal.data.values[seen], marginal.data.counts[seen]
        return self._replace(_logs=logs, x=x, counts=counts, marginal=marginal)

    def on(self, grid: Array) -> "Sample":
        """The same data against another grid."""
        if self._logs is not None or grid[-1] - grid[0] > self._span:
            return Sample(self.mixture, self.units, grid)
        return self._replace(grid=read_only(grid), _closed=None)

    def with_data(self, data: Any) -> "Sample":
        """Other data for the same units, on the same grid."""
        mixture = self._for_units(self.units.row, self.units.labels)
        return Sample(mixture, mixture.units(data), self.grid, self.table)

    def _for_units(self, row: Array, labels: Any) -> Mixture:
        """The mixture with its kernels in the order of these rows, which labels may have set."""
        mixture = self.mixture
        if not mixture.is_pooled:
            return mixture
        family = mixture.kernel.with_argument(self.units.argument[row])._replace(index=labels)
        return mixture._replace(kernel=mixture.kernel._replace(family=family))

    def resample(self, rng: np.random.Generator) -> "Sample":
        """Units drawn with replacement, each with its own kernel, on the same grid."""
        return self.with_tally(self.drawn_tally(rng))

    def drawn_tally(self, rng: np.random.Generator) -> Array:
        """The `tally` of a draw with replacement."""
        if (weights := self.units.weights) is not None:
            return resample_frequencies("counts", weights, rng)
        size = self.units.row.size
        return np.bincount(rng.integers(size, size=size), minlength=size)

    def tally(self) -> Array:
        """How many units each of the user's observations stands for."""
        return np.ones(self.units.row.size) if self.units.weights is None else self.units.weights

    def with_tally(self, tally: Array) -> "Sample":
        """The same observations, standing for these numbers of units."""
        units = self.units
        if units.weights is None:
            chosen = np.repeat(np.arange(tally.size), tally.astype(int))
            mixture = self._for_units(units.row[chosen], None)
            return Sample(mixture, mixture.units(units.values[chosen]), self.grid)
        counted = replace(units, counts=np.bincount(units.row, tally), weights=tally)
        return Sample(self.mixture, counted, self.grid, self.table)

    def fitted(self, g: Array) -> Array:
        """The marginal probability of each cell, or for unbinned data its density at each unit."""
        units = self.units
        if self.table is not None:
            return g @ np.exp(self.table)
        density, theta, g = np.empty(units.x.size), self.grid[g > 0], g[g > 0]
        for rows in blocks(density.size, g.size):
            log = self.mixture.log_matrix(units.x[rows], units.argument[rows], theta)
            density[rows] = g @ np.exp(log, out=log)
        return density[units.row]

    def simulate(self, g: Array, rng: np.random.Generator) -> Any:
        """Data drawn from the prior `g`, for the same units."""
        mixture, units, total = self.mixture, self.units, round(self.total)
        if mixture.is_table:
            pi = self.fitted(g)
            return Counts(rng.multinomial(total, pi / pi.sum()), mixture.cells)
        if not mixture.has_kernel:
            raise InputError(
                "P's columns sum to more than 1, so its rows are not outcomes that can be drawn"
            )
        kernel, argument = mixture.kernel, units.argument[0]
        if units.weights is not None and kernel.discrete:
            x, widths = mixture.outcomes(argument, self.grid)
            if (widths == 1).all():
                pi = g @ np.exp(mixture.log_matrix(x, argument, self.grid))
                return Counts(rng.multinomial(total, pi / pi.sum()), x)
        check.within_limit(
            "data", total, limits.SIMULATED_OBSERVATIONS, "units to draw", "Bin them with edges=."
        )
        if units.weights is None:
            argument = units.argument[units.row]
        theta = self.grid[np.searchsorted(g.cumsum()[:-1], rng.random(total), side="right")]
        # A unit of infinite sd says nothing, whatever it shows.
        x = kernel.with_argument(np.where(argument < np.inf, argument, 1.0)).draw(theta, rng)
        return x if units.weights is None else Counts.from_samples(x)

    def crowded_ends(self, g: Array) -> tuple[float, ...]:
        """The ends of the grid at which `g` piles up mass that the data would put beyond them."""
        grid = self.grid
        if grid.size < 3:
            return ()
        density, crowded = g / on_grid.cell_widths(grid), []
        marginal, ends = self.mixed(g), self.at(np.array([0, grid.size - 1]))
        for end, outward in ((0, -1), (-1, 1)):
            piled = g[end] >= 0.01 and density[end] > density[end - outward]
            if self.mixture.has_kernel:
                kernel = self.mixture.kernel
                there = self.counts * g[end] * ends[end] / marginal
                if grid[end] in kernel.family.bounds or not there.any():
                    continue
                beyond = kernel.locate(self.x, self.argument) - kernel.stabilise(grid[end])
                pull = outward * there @ (beyond / kernel.error(self.argument))
                piled = pull > (0 if piled else 3 * np.sqrt(there.sum()))
            if piled:
                crowded.append(float(grid[end]))
        return tuple(crowded)

    def unresolved_share(self) -> float:
        """The share of the units that fall between grid points, over 2 standard errors from each."""
        if not self._has_density or self.grid.size < 3:
            return 0.0
        kernel = self.mixture.kernel
        points, position = kernel.stabilise(self.grid), kernel.locate(self.x, self.argument)
        above = np.clip(np.searchsorted(points, position), 1, points.size - 1)
        distance = np.minimum(points[above] - position, position - points[above - 1])
        return float(self.counts @ (distance > 2 * kernel.error(self.argument))) / self.total

    def describe(self, g: Array) -> list[str]:
        """The grid in words, and any sign that it holds the prior `g` back."""
        source = "chosen from the data" if self.mixture.grid is None else "as given"
        lines = [f"{self.total:g} units; {describe_grid(self.grid)}, {source}"]
        lines += [
            f"Mass piles up at the grid's end {end:.6g}: widen the grid"
            for end in self.crowded_ends(g)
        ]
        if (share := self.unresolved_share()) > 0.01:
            lines.append(f"The grid is too coarse for {share:.0%} of the units: refine it")
        return lines
