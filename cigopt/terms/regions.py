"""Regions of interest: the distributions that are consistent with the data.

These are (8)-(10) of Anaya-Izquierdo et al. Each reads `v.pi`, the probabilities of the cells of
`v.data`, as any user's constraint can.
"""

import cvxpy as cp
import numpy as np
from scipy import special

from cigopt import validation as check
from cigopt.core.constraints import Variables
from cigopt.errors import InputError
from cigopt.frozen import Frozen
from cigopt.validation import Array


class SubsetBounds(Frozen):
    """Each run of neighbouring cells has a probability within its Clopper-Pearson interval (8).

    With `simultaneous`, the level holds for all runs at once, by Bonferroni's inequality.
    Otherwise each run has its own, as in the paper, and the region often misses the truth.
    """

    def __init__(self, confidence_level: float = 0.95, simultaneous: bool = True) -> None:
        self.confidence_level = check.level("confidence_level", confidence_level)
        self.simultaneous = check.choice("simultaneous", simultaneous, (True, False))

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        counts, total = v.data.counts, v.data.total
        check.within_limit("data", counts.size, 400, "cells for SubsetBounds")
        # A run that ends at the last cell is the complement of one that starts at the first.
        start, stop = np.triu_indices(counts.size, 1)
        if not start.size:
            return []
        miss = (1 - self.confidence_level) / (start.size if self.simultaneous else 1)
        below = np.append(0, counts.cumsum())
        low, high = clopper_pearson(below[stop] - below[start], total, miss)
        cumulative = cp.hstack([0, cp.cumsum(v.pi)])
        mass = cumulative[stop] - cumulative[start]
        return [mass >= low, mass <= high]


class LikelihoodFloor(Frozen):
    """sum_i n_i log pi_i >= C1 (9), given as `loglik`, or as a `deviance` from the best fit.

    The best fit is `v.best_fit`: the data's own frequencies, or a mixture's NPMLE. A deviance of
    3.84 gives a pointwise 95% interval for what is optimised, not a confidence region.
    """

    def __init__(self, *, deviance: float | None = None, loglik: float | None = None) -> None:
        if (deviance is None) == (loglik is None):
            raise InputError("LikelihoodFloor takes exactly one of deviance and loglik")
        self.deviance = None if deviance is None else check.scalar("deviance", deviance, low=0)
        self.loglik = None if loglik is None else check.scalar("loglik", loglik)

    def __call__(self, v: Variables) -> cp.Constraint:
        seen = np.flatnonzero(v.data.counts)
        counts, best = v.data.counts[seen], v.best_fit[seen]
        log_ratio = counts @ cp.log(cp.multiply(1 / best, v.pi[seen]))
        if self.deviance is not None:
            return -2 * log_ratio <= self.deviance
        return log_ratio + counts @ np.log(best) >= self.loglik


class UnseenMass(Frozen):
    """The cells with no observations hold at most `limit` of the probability (10)."""

    def __init__(self, limit: float) -> None:
        self.limit = check.scalar("limit", limit, 0, 1)

    def __call__(self, v: Variables) -> cp.Constraint:
        return (v.data.counts == 0).astype(float) @ v.pi <= self.limit


def clopper_pearson(successes: Array, trials: float, miss: float) -> tuple[Array, Array]:
    """Exact binomial intervals, each of which misses with probability at most `miss`."""
    hits, position = np.unique(successes, return_inverse=True)
    rest = trials - hits
    low = np.where(hits > 0, special.betaincinv(hits, rest + 1, miss / 2), 0.0)
    high = np.where(rest > 0, special.betainccinv(hits + 1, rest, miss / 2), 1.0)
    return low[position], high[position]
