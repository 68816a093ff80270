"""Systems of runs of neighbouring cells, and exact limits for their probabilities.

A run (start, stop) holds the cells start, ..., stop - 1. No system lists a run that ends at the
last cell, since that is the complement of one that starts at the first.
"""

from dataclasses import dataclass
from typing import Self

import cvxpy as cp
import numpy as np
from scipy import sparse, special

from cigopt.core.constraints import Variables
from cigopt.core.hints import Hints
from cigopt.data.counts import Counts
from cigopt.util.validation import Array

KNOTS = 800
FEW_HITS = 8


@dataclass(frozen=True)
class Runs:
    """The constraint  low <= probability of each run <= high.  An infinite limit is none."""

    start: Array
    stop: Array
    low: Array
    high: Array

    @property
    def hints(self) -> Hints:
        return Hints(reach=self.reach, reads_cdf=True)

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        # In cumulative probabilities each row has two entries. Measured from the data's own, they
        # keep their digits when the counts are large.
        frequencies, count = v.data.frequencies, self.start.size
        ends = np.column_stack([self.start, self.stop]).ravel()
        entries = np.tile([-1.0, 1.0], count), ends, np.arange(0, 2 * count + 1, 2)
        rows = sparse.csr_array(entries, (count, frequencies.size + 1))[:, 1:]
        if "cdf" in v:
            masses = rows @ v.cdf
        else:
            masses = rows @ cp.cumsum(v.pi - frequencies) + self.masses(frequencies)
        return [masses >= self.low, masses <= self.high]

    def reach(self, data: Counts) -> float:
        """Roughly how far the region extends from the data, in Fisher distance."""
        width = np.minimum(self.high, 1) - np.maximum(self.low, 0)
        return float(width.max(initial=0)) / 2

    def masses(self, weights: Array) -> Array:
        """The total of `weights` over each run."""
        return totals(weights, self.start, self.stop)

    def excess(self, pi: Array) -> Array:
        """By how much `pi` is outside each run's limits; negative where it has room."""
        masses = self.masses(pi)
        return np.maximum(self.low - masses, masses - self.high)

    def only(self, chosen: Array) -> Self:
        """The system of the `chosen` runs."""
        return type(self)(
            self.start[chosen], self.stop[chosen], self.low[chosen], self.high[chosen]
        )


def totals(weights: Array, start: Array, stop: Array) -> Array:
    """The total of `weights` over each run."""
    below = np.append(0, weights.cumsum())
    return below[stop] - below[start]


def all_runs(cells: int) -> tuple[Array, Array]:
    """Every run, in order of start and then of stop."""
    start, stop = np.triu_indices(cells, 1)
    return start, stop


def position_in_all_runs(start: Array, stop: Array, cells: int) -> Array:
    """Where these runs, or their complements if they reach the last cell, are in `all_runs`."""
    start, stop = np.where(stop == cells, 0, start), np.where(stop == cells, start, stop)
    return (start * (2 * cells - start - 1) // 2 + stop - start - 1)[stop > start]


def sparse_runs(cells: int) -> tuple[Array, Array]:
    """About seven runs a cell: those from the first cell, and some of every length anywhere.

    Runs of up to four cells start at every cell. Longer ones are three or four steps of a grid
    whose spacing doubles, so that any run is within a quarter of its length of a listed one.
    """
    stops = np.arange(1, cells)
    keys = [stops]
    for spacing in 2 ** np.arange(cells.bit_length()):
        for steps in range(1, 5):
            start = np.arange(0, cells - steps * spacing, spacing)
            keys.append(start * cells + start + steps * spacing)
    start, stop = np.divmod(np.unique(np.concatenate(keys)), cells)
    return start, stop


def clopper_pearson(successes: Array, trials: float, miss: float) -> tuple[Array, Array]:
    """Exact binomial intervals, each of which misses with probability at most `miss`."""
    hits = np.clip(successes, 0, trials)
    low, rest = np.split(_lower_limits(np.append(hits, trials - hits), trials, miss / 2), 2)
    return low, 1 - rest


def _lower_limits(hits: Array, trials: float, tail: float) -> Array:
    def exact(some: Array) -> Array:
        # scipy's quantile is far off where one shape is exactly 1000 and the other is large.
        shapes = (np.where(one == 1000, one + 1e-9, one) for one in (some, trials - some + 1))
        return np.where(some > 0, special.betaincinv(*shapes, tail), 0.0)

    limits, smooth = np.empty(hits.size), (hits >= FEW_HITS) & (hits.size > 8 * KNOTS)
    if trials > 2 * KNOTS and smooth.any():
        # A beta quantile takes microseconds, and there may be a million. On the logit scale it is
        # so smooth in the count that a spline is right to 1e-7 of the interval's width.
        from scipy.interpolate import CubicSpline

        knots = np.linspace(special.logit(FEW_HITS / (trials + 1)), np.log(trials), KNOTS)
        at_knots = special.logit(exact(special.expit(knots) * (trials + 1)))
        spline = CubicSpline(knots, at_knots)
        limits[smooth] = special.expit(spline(special.logit(hits[smooth] / (trials + 1))))
    else:
        smooth[:] = False
    distinct, position = np.unique(hits[~smooth], return_inverse=True)
    limits[~smooth] = exact(distinct)[position]
    return limits
