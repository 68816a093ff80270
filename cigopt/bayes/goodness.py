"""Whether a fitted marginal could have given the data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.mixture.units import blocks
from cigopt.core.result import Result, frame
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# Cells are merged until each expects this many units, as the chi-square law needs.
LEAST_EXPECTED = 5
MOST_QUANTILE_CELLS = 50


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GoodnessOfFit(Result):
    """Pearson's test of the fitted marginal, over runs of cells that start at `values`.

    Where units differ in their kernels, `by_quantile` is true: the cells then divide 0 to 1, and
    count each unit's quantile in its own marginal.

    `df` is the number of runs less 1, which is conservative (Chernoff and Lehmann 1954). Up to half
    of it is taken off for the fit's effective parameters, unless a constraint binds or the cells
    are quantiles. With too few units for two runs, `df` is 0 and `pvalue` is 1.
    """

    values: Array
    observed: Array
    expected: Array
    statistic: float
    df: float
    pvalue: float
    by_quantile: bool

    @property
    def residuals(self) -> Array:
        """Pearson's residuals."""
        return (self.observed - self.expected) / np.sqrt(self.expected)

    def describe(self) -> list[str]:
        if not self.df:
            return ["Fit of the marginal: not tested, since no two cells each expect 5 units"]
        return [
            f"Fit of the marginal: Pearson's statistic {self.statistic:.4g} on {self.df:.3g} "
            f"degrees of freedom, p = {self.pvalue:.3g} by the approximate chi-square law"
        ]

    def to_frame(self) -> "pd.DataFrame":
        columns = {"observed": self.observed, "expected": self.expected}
        return frame(columns | {"residual": self.residuals}, self.values, "from")


def of_prior(
    sample: Sample, g: Array, parameters: Callable[[Array], float] | None
) -> GoodnessOfFit:
    """The test of the prior `g`, which was fitted to `sample`.

    `parameters` gives its effective number, from each run's probability under each grid point.
    """
    if sample.mixture.is_pooled:
        return of_quantiles(*_quantiles(sample, g))
    data, matrix = sample.marginal.data, sample.marginal.matrix
    matrix = matrix / (matrix @ g).sum()
    starts = _runs(data.total * matrix @ g)
    observed, cells = (np.add.reduceat(one, starts) for one in (data.counts, matrix))
    fitted = parameters(cells) if parameters else 0.0
    return _pearson(data.values[starts], observed, data.total * cells @ g, fitted, False)


def of_quantiles(low: Array, high: Array, counts: Array) -> GoodnessOfFit:
    """The test that the units' quantiles in their own marginals are uniform.

    A count or a bin covers the range from `low` to `high`, and is spread evenly over it. That is
    the mean of a randomised quantile's histogram, so it varies less, and the test stays valid.
    """
    total, width = counts.sum(), np.maximum(high - low, 1e-300)
    cells = int(np.clip(min(total / LEAST_EXPECTED, 2 * total**0.4), 1, MOST_QUANTILE_CELLS))
    cuts = np.linspace(0, 1, cells + 1)
    below = [counts @ np.clip((cut - low) / width, 0, 1) for cut in cuts[1:-1]]
    observed = np.diff([0, *below, total])
    return _pearson(cuts[:-1], observed, np.full(cells, total / cells), 0.0, True)


def _pearson(
    values: Array, observed: Array, expected: Array, fitted: float, by_quantile: bool
) -> GoodnessOfFit:
    statistic = float((np.square(observed - expected) / expected).sum())
    most = values.size - 1.0
    df = max(most - fitted, most / 2, min(most, 1.0))
    return GoodnessOfFit(
        values=values,
        observed=observed,
        expected=expected,
        statistic=statistic,
        df=df,
        pvalue=float(special.chdtrc(df, statistic)) if df else 1.0,
        by_quantile=by_quantile,
    )


def is_held(duals: Mapping[str, Any]) -> bool:
    """Whether any constraint, equations included, has a multiplier."""

    def acts(dual: Any) -> bool:
        if isinstance(dual, tuple):
            return any(map(acts, dual))
        return not np.all(np.abs(dual) <= 1e-6)

    return any(map(acts, duals.values()))


def _runs(expected: Array) -> list[int]:
    """The first cell of each run."""
    starts, held = [0], 0.0
    remaining = expected[::-1].cumsum()[::-1]
    for cell, count in enumerate(expected):
        if min(held, remaining[cell]) >= LEAST_EXPECTED:
            starts, held = [*starts, cell], 0.0
        held += count
    return starts


def _quantiles(sample: Sample, g: Array) -> tuple[Array, Array, Array]:
    """The range of its own marginal's CDF that each informative row covers, and its frequency."""
    mixture, kernel = sample.mixture, sample.mixture.kernel
    used = kernel.error(sample.argument) < np.inf
    x, argument, counts = sample.x[used], sample.argument[used], sample.counts[used]
    alone = x[:, None] + np.arange(1 + kernel.discrete)
    ends = alone if mixture.edges is None else mixture.bin_of(x)
    held, cdf = g > 1e-12, np.empty(ends.shape)
    for rows in blocks(x.size, int(held.sum())):
        with np.errstate(all="ignore"):
            log = kernel.log_tails(ends[rows], argument[rows, None], sample.grid[held, None, None])
        cdf[rows] = np.tensordot(g[held], np.exp(log[0]), 1)
    return cdf[:, 0], cdf[:, -1], counts
