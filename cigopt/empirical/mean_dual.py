"""Empirical likelihood for one mean, through its multiplier: Anaya-Izquierdo et al., Theorem 4.

    -log R(m) = max over lam of  sum_i n_i log(1 + lam (t_i - m)),

where 1 + lam (t - m) >= 0 for every t in the support, seen or not. The weights that attain it are
pi_i = n_i / (N (1 + lam (t_i - m))), and an unseen end of the support takes what is left over.
"""

from collections.abc import Iterator
from functools import cached_property
from math import inf
from typing import Any

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

# Near the hull the multiplier only doubles each step, and a float has about 1,000 doublings.
MAX_STEPS = 1_200
# Entries handled at once: they then stay in the processor's cache.
BLOCK = 32_768
# A product with these is several times as quick as numpy's sum.
ONES = np.ones(BLOCK)
# The error that may be left in -log R.
PRECISION = 1e-13


class MeanDual:
    """The observations, with `counts` (None for one each), and the ends of the support if wider."""

    def __init__(
        self, values: Array, counts: Array | None, support: tuple[float, float] | None = None
    ) -> None:
        self.values, self.counts = values, counts
        self.least, self.greatest = float(values.min()), float(values.max())
        self.low, self.high = support or (self.least, self.greatest)
        self._wider = (self.low, self.high) != (self.least, self.greatest)
        self.total = float(values.size if counts is None else counts.sum())
        self._blocks = [
            (values[i : i + BLOCK], None if counts is None else counts[i : i + BLOCK])
            for i in range(0, values.size, BLOCK)
        ]

    @cached_property
    def moments(self) -> tuple[float, float, float]:
        """The mean, the variance and the third central moment."""
        shift = sum(_total(x - self.least, counts) for x, counts in self._blocks) / self.total
        second = third = 0.0
        for x, counts in self._blocks:
            offsets = x - self.least - shift
            weighted = offsets if counts is None else offsets * counts
            second, third = second + weighted @ offsets, third + (weighted * offsets) @ offsets
        return float(self.least + shift), float(second / self.total), float(third / self.total)

    def surrounds(self, mean: Any) -> Any:
        """Whether `mean` is strictly inside the support's hull."""
        return (self.low < mean) & (mean < self.high)

    def guess(self, mean: Any) -> Any:
        """The multiplier of two points that have the data's three moments, kept from their poles."""
        centre, variance, third = self.moments
        offset = centre - mean
        room = variance - offset * (offset + third / (variance or inf))
        return offset / np.maximum(room, variance / 2) if variance else 0 * offset

    def solve(self, mean: Any, options: Options, trial: Any) -> tuple[Any, Any]:
        """-log R and its multiplier, for one mean or an array of them, each inside the hull."""
        below, above = self.least - mean, self.greatest - mean
        limits = -1 / (self.high - mean), 1 / (mean - self.low)
        many = isinstance(mean, np.ndarray)
        lam = trial * ((limits[0] < trial) & (trial < limits[1]))
        kept = list(self._offsets(mean)) if len(self._blocks) == 1 else None
        for _ in range(MAX_STEPS):
            slope = hessian = 0.0
            for offsets, counts in kept or self._offsets(mean):
                ratios = offsets * (lam[:, None] if many else lam)
                ratios += 1
                np.divide(offsets, ratios, out=ratios)
                weighted = ratios if counts is None else ratios * counts
                slope += _total(ratios, counts)
                hessian += np.vecdot(weighted, ratios)
            if not many:  # Python's own floats are several times as quick as numpy's.
                slope, hessian = float(slope), float(hessian)
            # Newton's step. If it would go far toward a pole, it is shortened so as not to overshoot.
            first, last = below / (1 + lam * below), above / (1 + lam * above)
            toward = (abs(slope) * (last - first) - slope * (first + last)) / 2
            step = slope / (hessian + toward * (4 * toward > hessian) + 1e-300)
            if self._wider:
                step = np.clip(lam + step, *limits) - lam
            # A step that changes no weight by more than a share u leaves u^2 of the gap.
            lam, left = lam + step, step * slope * (step * (abs(first) + abs(last))) ** 2
            if (left.max() if many else left) <= PRECISION:
                final, blocks = lam[:, None] if many else lam, kept or self._offsets(mean)
                return sum(_total(np.log1p(x * final), counts) for x, counts in blocks), lam
            options.time_left()
        raise SolverFailure("the multiplier of the mean did not converge")

    def loss_at(
        self, mean: float, options: Options, trial: float | None = None
    ) -> tuple[float, float]:
        """-log R at any mean, and its multiplier."""
        if not self.surrounds(mean):
            return 0.0 if self.least == mean == self.greatest else inf, 0.0
        trial = float(self.guess(mean)) if trial is None else trial
        loss, multiplier = self.solve(float(mean), options, trial)
        return max(float(loss), 0.0), float(multiplier)

    def profile(self, means: Array, options: Options) -> Array:
        """-log R at each mean: many at once for small data."""
        losses, batch = np.empty(means.size), BLOCK // self.values.size
        is_batched = self.surrounds(means) & (batch > 8)
        together = np.flatnonzero(is_batched)
        for start in range(0, together.size, max(batch, 1)):
            some = means[chosen := together[start : start + batch]]
            losses[chosen] = np.maximum(self.solve(some, options, self.guess(some))[0], 0)
        losses[~is_batched] = [self.loss_at(mean, options)[0] for mean in means[~is_batched]]
        return losses

    def _offsets(self, mean: Any) -> Iterator[tuple[Array, Array | None]]:
        """t - m and the counts, a block at a time."""
        means = mean[:, None] if isinstance(mean, np.ndarray) else mean
        return ((x - means, counts) for x, counts in self._blocks)


def _total(terms: Array, counts: Array | None) -> Any:
    return np.vecdot(terms, ONES[: terms.shape[-1]] if counts is None else counts)


class _Resamples(MeanDual):
    """Many samples over the same values at once, with a row of `counts` for each."""

    def __init__(self, values: Array, counts: Array) -> None:
        seen = counts > 0
        self.low = self.least = np.where(seen, values, inf).min(axis=1)
        self.high = self.greatest = np.where(seen, values, -inf).max(axis=1)
        # A value that was not drawn is put where it cannot matter.
        self._blocks, self._wider = [(values * seen, counts)], False


def resampled_statistics(
    values: Array, counts: Array, count: int, rng: np.random.Generator, options: Options
) -> Array:
    """-2 log R at the sample's own mean, in each of `count` resamples.

    It is negated where that mean is below the resample's.
    """
    # Sorted, so that the answer does not depend on the order of the rows.
    order, total = np.argsort(values), int(counts.sum())
    shares = counts[order] / total
    values = values[order] - shares @ values[order]
    found, batch = [], 1 + BLOCK // values.size
    for first in range(0, count, batch):
        drawn = rng.multinomial(total, shares, min(batch, count - first))
        inside = (drawn @ (values < 0) > 0) & (drawn @ (values > 0) > 0)
        losses, zeros = np.full(len(drawn), inf), np.zeros(inside.sum())
        if zeros.size:
            losses[inside] = _Resamples(values, drawn[inside]).solve(zeros, options, zeros)[0]
        found.append(np.copysign(2 * losses, -(drawn @ values)))
    return np.concatenate(found)
