"""The extreme variances within a band about the CDF, without a solver.

With a multiplier m on the mean, the objective is a constant plus  sum_j w_j F_j,  where F is the
CDF and  w_j = (t_j+1 - t_j) (m - t_j - t_j+1).  That changes sign once, so the optimal F follows
one edge of the band and then the other.
"""

import numpy as np

from cigopt.data.counts import Counts
from cigopt.errors import Unsupported
from cigopt.solvers.records import Answer
from cigopt.util.frozen import read_only
from cigopt.util.validation import Array


def extreme_variance(data: Counts, width: float, greatest: bool, name: str) -> Answer:
    """The optimum, with the dual's bound. `name` is the band's, and `width` its half-width."""
    values, own = data.centred, data.frequencies.cumsum()[:-1]
    low, high, gaps = (own - width).clip(0), (own + width).clip(None, 1), np.diff(values)
    cdf, first, last = (_flat if greatest else _jump)(low, high, gaps, float(gaps @ own))
    multiplier = values[first] + values[last + 1]
    weights = gaps * (multiplier - values[:-1] - values[1:])
    # Between `first` and `last` the weights sum to 0, and only monotonicity holds F.
    weights[first : last + 1] = 0
    upward = (weights > 0) == greatest
    bound = values[-1] * (values[-1] - multiplier) + weights @ np.where(upward, high, low)
    pi = np.diff(cdf, prepend=0.0, append=1.0)
    value, unit = float(pi @ values**2), data.variance
    duals = weights * (~upward & (low > 0)), weights * (upward & (high < 1))
    return Answer(
        {"pi": pi},
        value,
        abs(value - bound) / unit,
        max(abs(pi @ values) / np.sqrt(unit), -pi.min()),
        {"mean": float(multiplier), name: tuple(map(read_only, duals))},
        binding=(name,) if np.any(duals) else (),
    )


def _jump(low: Array, high: Array, gaps: Array, area: float) -> tuple[Array, int, int]:
    """The lower edge and then the upper, changing where that keeps the area under the CDF."""
    areas = gaps @ high - np.cumsum(gaps * (high - low))
    place = min(int(np.searchsorted(-areas, -area)), gaps.size - 1)
    cdf = np.where(np.arange(gaps.size) <= place, low, high)
    cdf[place] = np.clip(low[place] + (area - gaps @ cdf) / gaps[place], low[place], high[place])
    return cdf, place, place


def _flat(low: Array, high: Array, gaps: Array, area: float) -> tuple[Array, int, int]:
    """The upper edge, a level stretch that keeps the area under the CDF, and the lower edge."""
    from scipy.optimize import brentq

    level = brentq(lambda at: gaps @ np.clip(at, low, high) - area, 0, 1, xtol=1e-16, disp=False)
    if not (between := np.flatnonzero((low < level) & (level < high))).size:
        raise Unsupported("the direct route needs the CDF to be level over some cell")
    return np.clip(level, low, high), int(between[0]), int(between[-1])
