"""Whether a fitted marginal could have given the data."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from cigopt.core.result import Result, frame
from cigopt.data import Counts
from cigopt.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# Cells are merged until each expects this many units, as the chi-square law needs.
LEAST_EXPECTED = 5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GoodnessOfFit(Result):
    """Pearson's test of the fitted marginal, over runs of cells that start at `values`.

    `df` is the number of runs, less 1, less the fit's effective number of parameters. With none
    left, `pvalue` is NaN.
    """

    values: Array
    observed: Array
    expected: Array
    statistic: float
    df: float
    pvalue: float

    @property
    def residuals(self) -> Array:
        """Pearson's residuals."""
        return (self.observed - self.expected) / np.sqrt(self.expected)

    def describe(self) -> list[str]:
        return [
            f"Fit of the marginal: Pearson's statistic {self.statistic:.4g} on {self.df:.3g} "
            f"degrees of freedom, p = {self.pvalue:.3g} by the approximate chi-square law"
        ]

    def to_frame(self) -> "pd.DataFrame":
        columns = {"observed": self.observed, "expected": self.expected}
        return frame(columns | {"residual": self.residuals}, self.values, "from")


def pearson_test(data: Counts, pi: Array, parameters: float) -> GoodnessOfFit:
    """The test of `pi`, which was fitted to `data` with this many effective parameters."""
    expected, starts, held = data.total * pi / pi.sum(), [0], 0.0
    remaining = expected[::-1].cumsum()[::-1]
    for cell, count in enumerate(expected):
        if min(held, remaining[cell]) >= LEAST_EXPECTED:
            starts, held = [*starts, cell], 0.0
        held += count
    observed, expected = (np.add.reduceat(one, starts) for one in (data.counts, expected))
    statistic = float((np.square(observed - expected) / expected).sum())
    df = max(len(starts) - 1 - parameters, 0.0)
    return GoodnessOfFit(
        values=data.values[starts],
        observed=observed,
        expected=expected,
        statistic=statistic,
        df=df,
        pvalue=float(special.chdtrc(df, statistic)) if df >= 0.5 else np.nan,
    )
