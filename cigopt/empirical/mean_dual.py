"""Empirical likelihood for one mean, through its multiplier: Anaya-Izquierdo et al., Theorem 4.

    -log R(m) = max over lam of  sum_i n_i log(1 + lam (t_i - m)),

where 1 + lam (t - m) >= 0 for every t in the support, seen or not. The weights that attain it are
pi_i = n_i / (N (1 + lam (t_i - m))), and an unseen end of the support takes what is left over.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

# Near the hull the multiplier only doubles each step, and a float has about 1,000 doublings.
MAX_STEPS = 1_200
# Entries handled at once: they then stay in the processor's cache.
BLOCK = 32_768


class Tilt(NamedTuple):
    """The multiplier, -log R, its squared Newton decrement and the steps taken; one per mean."""

    multiplier: Any
    loss: Any
    gap: Any
    steps: int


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
        # The decrement bounds the gap only in units of the smallest count.
        self._grain = 1.0 if counts is None else min(1.0, float(counts.min()))
        self._blocks = [
            (values[i : i + BLOCK], None if counts is None else counts[i : i + BLOCK])
            for i in range(0, values.size, BLOCK)
        ]

    def moments(self) -> tuple[float, float, float]:
        """The mean, the variance and the third central moment."""
        shifted = self.values - self.least
        shift = _total(shifted, self.counts) / self.total
        shifted -= shift
        squares = shifted * shifted if self.counts is None else shifted * shifted * self.counts
        return self.least + shift, squares.sum() / self.total, float(squares @ shifted) / self.total

    def surrounds(self, mean: Any) -> Any:
        """Whether `mean` is strictly inside the support's hull."""
        return (self.low < mean) & (mean < self.high)

    def solve(self, mean: Any, options: Options, multiplier: float = 0.0) -> Tilt:
        """For one mean or an array of them, each inside the hull, from a trial `multiplier`."""
        below, above = self.least - mean, self.greatest - mean
        limits = -1 / (self.high - mean), 1 / (mean - self.low)
        many = isinstance(mean, np.ndarray)
        lam: Any = 0.0 * mean
        if not many and limits[0] < multiplier < limits[1]:
            lam = multiplier
        target = min(1e-10, options.tolerance) * self._grain
        for steps in range(1, MAX_STEPS):  # noqa: B007
            slope, hessian = self._derivatives(mean, lam)
            if not many:  # Python's own floats are several times as quick as numpy's.
                slope, hessian = float(slope), float(hessian)
            # Newton's step, shortened by the nearest pole so that it cannot overshoot.
            first, last = slope * below / (1 + lam * below), slope * above / (1 + lam * above)
            toward = (first + last - abs(first - last)) / 2
            step = slope / (hessian + (abs(toward) - toward) / 2 + 1e-300)
            if self._wider:
                step = np.clip(lam + step, *limits) - lam
            lam, gap = lam + step, step * slope
            if (gap.max() if many else gap) <= target:
                break
            options.time_left()
        else:
            raise SolverFailure("the multiplier of the mean did not converge")
        loss = sum(_total(np.log1p(_tilted(x, mean, lam)), counts) for x, counts in self._blocks)
        return Tilt(lam, loss, gap, steps)

    def loss_at(self, mean: float, options: Options, trial: float = 0.0) -> tuple[float, float]:
        """-log R at any mean, and its multiplier."""
        if not self.surrounds(mean):
            return 0.0 if self.least == mean == self.greatest else inf, 0.0
        tilt = self.solve(mean, options, trial)
        return max(float(tilt.loss), 0.0), float(tilt.multiplier)

    def profile(self, means: Array, options: Options) -> Array:
        """-log R at each mean: many at once for small data, and otherwise each from the last."""
        losses, inside = np.empty(means.size), self.surrounds(means)
        batch, multiplier = BLOCK // self.values.size, 0.0
        together = np.flatnonzero(inside & (batch > 8))
        for start in range(0, together.size, max(batch, 1)):
            chosen = together[start : start + batch]
            losses[chosen] = np.maximum(self.solve(means[chosen], options).loss, 0)
        alone = np.flatnonzero(~inside | (batch <= 8))
        for i in alone[np.argsort(means[alone])]:
            losses[i], multiplier = self.loss_at(means[i], options, multiplier)
        return losses

    def _derivatives(self, mean: Any, lam: Any) -> tuple[Any, Any]:
        slope = hessian = 0.0
        if isinstance(mean, np.ndarray):
            mean, lam = mean[:, None], lam[:, None]
        for values, counts in self._blocks:
            ratio = values - mean
            scale = ratio * lam
            scale += 1
            ratio /= scale
            weighted = ratio if counts is None else ratio * counts
            slope, hessian = (
                slope + np.add.reduce(weighted, -1),
                hessian + np.vecdot(weighted, ratio),
            )
        return slope, hessian


def _tilted(values: Array, mean: Any, lam: Any) -> Array:
    if isinstance(mean, np.ndarray):
        mean, lam = mean[:, None], lam[:, None]
    tilted = values - mean
    tilted *= lam
    return tilted


def _total(terms: Array, counts: Array | None) -> Any:
    return np.add.reduce(terms, -1) if counts is None else np.vecdot(terms, counts)


class _Resamples(MeanDual):
    """Many samples over the same values at once, with a row of `counts` for each."""

    def __init__(self, values: Array, counts: Array) -> None:
        seen = counts > 0
        self.low = self.least = np.where(seen, values, inf).min(axis=1)
        self.high = self.greatest = np.where(seen, values, -inf).max(axis=1)
        # A value that was not drawn is put where it cannot matter.
        self._blocks, self._grain, self._wider = [(values * seen, counts)], 1.0, False


def resampled_statistics(
    values: Array, counts: Array, count: int, rng: np.random.Generator, options: Options
) -> Array:
    """-2 log R at the sample's own mean, in each of `count` resamples."""
    # Sorted, so that the answer does not depend on the order of the rows.
    order, total = np.argsort(values), int(counts.sum())
    shares = counts[order] / total
    values = values[order] - shares @ values[order]
    found, batch = np.full(count, inf), 1 + BLOCK // values.size
    for first in range(0, count, batch):
        drawn = rng.multinomial(total, shares, min(batch, count - first))
        inside = np.flatnonzero((drawn @ (values < 0) > 0) & (drawn @ (values > 0) > 0))
        if inside.size:
            tilt = _Resamples(values, drawn[inside]).solve(np.zeros(inside.size), options)
            found[first + inside] = 2 * tilt.loss
    return found
