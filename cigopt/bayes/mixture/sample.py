"""A mixture bound to its data: the matrix of likelihoods from which every prior is judged."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cigopt.bayes.mixture.marginal import Marginal, Nodes
from cigopt.bayes.mixture.model import Mixture, describe_grid
from cigopt.bayes.mixture.units import Units, blocks
from cigopt.data import grid as on_grid
from cigopt.data.counts import Counts, resample_frequencies
from cigopt.errors import InputError
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, read_only
from cigopt.util.validation import Array

# Likelihood ratios under exp(-300) are stored as 0: their products would be denormal, and slow.
NEGLIGIBLE = -300.0
# At a point that can have no mass, a likelihood ratio past exp(14) would only cost solvers digits.
CAP = 14.0


class Sample(Frozen):
    """The rows that were seen, against the grid.

    Args:
        closed: The grid points that are known to get no mass. Rows are scaled by the others.

    Attributes:
        is_capped: Whether an entry at a closed point was lowered to `CAP`.
        counts: The frequency of each row.
        matrix: p(x_i | theta_j), a row for each grid point, with each column's largest entry 1.
        table: For data in one table, the log probabilities of all its cells, seen or not.
        offset: The log-likelihood that this scaling took out.
    """

    def __init__(
        self,
        mixture: Mixture,
        units: Units,
        grid: Array,
        table: Array | None = None,
        closed: Array | None = None,
    ) -> None:
        self.mixture, self.units, self.grid = mixture, units, read_only(grid)
        seen = units.counts > 0
        self.x, self.argument, self.counts = units.x[seen], units.argument[seen], units.counts[seen]
        self.total = float(self.counts.sum())
        advice = "Bin the data with edges=, or use fewer grid points."
        entries = self.x.size * grid.size
        check.within_limit(
            "the mixture", entries, limits.MIXTURE_ENTRIES, "rows times grid points", advice
        )
        if mixture.is_table and table is None:
            table = mixture.log_matrix(np.asarray(mixture.cells), self.argument[0], grid)
        self.table, self.is_capped = table, False
        matrix, peaks = np.empty((grid.size, self.x.size)), np.empty(self.x.size)
        for rows in blocks(self.x.size, grid.size):
            x, argument = self.x[rows], self.argument[rows]
            log = (
                mixture.log_matrix(x, argument, grid)
                if table is None
                else table[:, mixture.cell_of(x)]
            )
            peaks[rows] = log.max(axis=0)
            require_possible(self.x[rows], peaks[rows], "data", "every value of the grid")
            if closed is not None:
                best = log[~closed].max(axis=0)
                peaks[rows] = np.where(best > -np.inf, best, peaks[rows])
                self.is_capped |= bool((log > peaks[rows] + CAP).any())
                log = np.minimum(log, peaks[rows] + CAP)
            log -= peaks[rows]
            if log.min() < NEGLIGIBLE:
                kept = log > NEGLIGIBLE
                np.multiply(np.exp(np.maximum(log, NEGLIGIBLE)), kept, out=matrix[:, rows])
            else:
                np.exp(log, out=matrix[:, rows])
        self.matrix, self._peaks, self.offset = read_only(matrix), peaks, float(self.counts @ peaks)

    @cached_property
    def marginal(self) -> Marginal:
        """The data in cells, and each cell's probability under each grid point."""
        return Marginal.of(self.mixture, self.units, self.grid)

    @cached_property
    def nodes(self) -> Nodes:
        """Where expectations over the data are taken."""
        return Nodes.of(self.mixture, self.units, self.grid, self.table)

    def binned(self) -> "Sample":
        """With the likelihood of the cells of `marginal`, which regions of interest see."""
        counts = self.marginal.data.counts
        matrix = self.marginal.matrix[counts > 0].T
        peaks, counts = matrix.max(axis=0), counts[counts > 0]
        offset = float(counts @ np.log(peaks))
        return self._replace(
            matrix=matrix / peaks, counts=counts, offset=offset, marginal=self.marginal
        )

    def on(self, grid: Array) -> "Sample":
        """The same data against another grid."""
        return Sample(self.mixture, self.units, grid)

    def with_known(self, position: int, count: float) -> "Sample":
        """With `count` more units, whose theta is known to be the grid point at `position`.

        Only the likelihood has them: the marginal that constraints see is unchanged.
        """
        known = np.arange(self.grid.size) == position
        return self.with_rows(known[:, None], np.array([count]))

    def with_rows(self, likelihoods: Array, counts: Array) -> "Sample":
        """The same for any more units, with a column of `likelihoods` for each of `counts`."""
        return self._replace(
            matrix=np.hstack([self.matrix, likelihoods]),
            counts=np.append(self.counts, counts),
            total=self.total + counts.sum(),
        )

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
        units = self.units
        if units.weights is not None:
            return self.with_tally(resample_frequencies("counts", units.weights, rng))
        return self._of_units(rng.integers(units.row.size, size=units.row.size))

    def tally(self) -> Array:
        """How many units each of the user's observations stands for."""
        return np.ones(self.units.row.size) if self.units.weights is None else self.units.weights

    def with_tally(self, tally: Array) -> "Sample":
        """The same observations, standing for these numbers of units."""
        units = self.units
        if units.weights is None:
            return self._of_units(np.repeat(np.arange(tally.size), tally.astype(int)))
        counted = replace(units, counts=np.bincount(units.row, tally), weights=tally)
        return Sample(self.mixture, counted, self.grid, self.table)

    def _of_units(self, chosen: Array) -> "Sample":
        units = self.units
        mixture = self._for_units(units.row[chosen], None)
        return Sample(mixture, mixture.units(units.values[chosen]), self.grid)

    def loglik(self, g: Array) -> float:
        """The log-likelihood of the prior `g`."""
        return self.offset + float(self.counts @ np.log(g @ self.matrix))

    def log_marginal(self, g: Array) -> Array:
        """log f_i, for each row."""
        return np.log(g @ self.matrix) + self._peaks

    def grid_ratio_sums(self, log_marginal: Array) -> Array:
        """sum_i p(x_i | theta) / f_i, at each point of the grid."""
        return self.matrix @ (self.counts * np.exp(self._peaks - log_marginal))

    def ratio_sums(self, theta: Array, log_marginal: Array) -> Array:
        """The same at any values of `theta`."""
        sums = np.zeros(theta.size)
        for rows in blocks(self.x.size, theta.size):
            log = self.mixture.log_matrix(self.x[rows], self.argument[rows], theta)
            log -= log_marginal[rows]
            sums += np.exp(log.clip(NEGLIGIBLE, -NEGLIGIBLE, out=log), out=log) @ self.counts[rows]
        return sums

    def fitted(self, g: Array) -> Array:
        """The marginal probability of each cell, or for unbinned data its density at each unit."""
        units = self.units
        if self.table is not None:
            return g @ np.exp(self.table)
        seen, density = units.counts > 0, np.empty(units.x.size)
        density[seen] = (g @ self.matrix) * np.exp(self._peaks)
        if not seen.all():
            unseen = self.mixture.log_matrix(units.x[~seen], units.argument[~seen], self.grid)
            density[~seen] = g @ np.exp(unseen)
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
        marginal = g @ self.matrix
        for end, outward in ((0, -1), (-1, 1)):
            piled = g[end] >= 0.01 and density[end] > density[end - outward]
            if self.mixture.has_kernel:
                kernel = self.mixture.kernel
                there = self.counts * g[end] * self.matrix[end] / marginal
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
        if not self.mixture.has_kernel or self.mixture.edges is not None or self.grid.size < 3:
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


def require_possible(x: Array, log_likelihood: Array, name: str, under: str) -> None:
    """Refuse an observation that has probability zero."""
    if not log_likelihood.min() > -np.inf:
        value = x[np.argmin(log_likelihood > -np.inf)]
        raise InputError(f"{name} has the value {value:g}, which is impossible under {under}")
