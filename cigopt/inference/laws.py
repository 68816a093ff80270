"""The first-order laws of a likelihood ratio."""

from math import inf
from typing import Any

import numpy as np
from scipy import special

from cigopt.util import validation as check

CHI_SQUARE = "chi-square"


def cutoff(confidence_level: float, df: int = 1, residual_df: float = inf) -> float:
    """The chi-square quantile, or df times the F quantile if a dispersion was estimated."""
    level = check.level("confidence_level", confidence_level)
    if residual_df < inf:
        return df * float(special.fdtri(df, residual_df, level))
    return 2 * float(special.gammaincinv(df / 2, level))


def pvalue(statistic: Any, df: int = 1, residual_df: float = inf) -> Any:
    """The tail probability of the law that `cutoff` uses."""
    if residual_df < inf:
        return special.fdtrc(df, residual_df, statistic / df)
    # The two are equal, and the first is much the quicker.
    return special.erfc(np.sqrt(statistic / 2)) if df == 1 else special.chdtrc(df, statistic)


def law_name(df: int = 1, residual_df: float = inf) -> str:
    """That law, in words."""
    return CHI_SQUARE if residual_df == inf else f"F({df}, {residual_df:g})"


def statistic_for(pvalue: Any, residual_df: float = inf) -> Any:
    """The statistic, on one degree of freedom, that has this p-value."""
    if residual_df < inf:
        return special.stdtrit(residual_df, pvalue / 2) ** 2
    return special.ndtri(pvalue / 2) ** 2
