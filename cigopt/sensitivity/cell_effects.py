"""The outlier analysis of Anaya-Izquierdo et al., section 2.2: free one cell's weight at a time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from cigopt.core.result import Result, frame
from cigopt.data.counts import Counts
from cigopt.models.finite_likelihood import FiniteLikelihood, normalise
from cigopt.sensitivity.matching import tilt
from cigopt.sensitivity.mean_curve import MeanCurve
from cigopt.solvers.records import Options
from cigopt.util.progress import progress
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# The points at which a cell's curve of stationary points is scanned for roots.
SCAN = 12
# Entries handled at once.
BLOCK = 100_000
# Past MANY_CELLS, a tilt whose exponents stay within GENTLE is summed as a series of TERMS moments.
MANY_CELLS, GENTLE, TERMS = 1_000, 1.0, 20


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CellEffects(Result):
    """Cells, ranked by how far the interval moves when the model leaves their weight free.

    Attributes:
        data: The whole table.
        cells: Positions in it, the most influential first. The other arrays follow this order.
        expected: The working model's fitted count.
        low: With `high`, the interval for the mean when the cell is free.
        effect: The larger shift of an end, as a share of the working interval's width.
        distance: The squared Fisher distance from the fit to the face without the cell (Theorem 3).
    """

    data: Counts
    cells: Array
    expected: Array
    low: Array
    high: Array
    effect: Array
    distance: Array

    @property
    def values(self) -> Array:
        """The cells' values, the most influential first."""
        return self.data.values[self.cells]

    def describe(self) -> list[str]:
        some = f" (the {self.cells.size} of {len(self.data):,} that most change the variance)"
        return [f"Cells by their effect on the interval{some * (self.cells.size < len(self.data))}"]

    def to_frame(self) -> "pd.DataFrame":
        names, index = ("expected", "low", "high", "effect", "distance"), self.data.index
        columns = {"count": self.data.counts[self.cells]} | {n: getattr(self, n) for n in names}
        return frame(columns, [index[i] for i in self.cells], "value")


def cell_effects(
    curve: MeanCurve, ends: tuple[float, float], cut: float, limit: int, options: Options
) -> CellEffects:
    """The effects of up to `limit` cells on the working model's `curve`, which has these `ends`."""
    likelihood = curve.natural
    data, interest = likelihood.data, likelihood.centred[:, 0]
    pi = likelihood.fitted(curve.best.point["alpha"])
    promise = np.abs(data.frequencies - pi) * interest**2
    promise[[interest.argmin(), interest.argmax()]] = np.inf  # These can carry the mean farthest.
    cells = np.sort(np.argsort(-promise)[:limit])
    found = np.full((cells.size, 2), np.nan)
    if np.unique(interest).size == 2 and not curve.constraints:  # An exact cut, whatever is added.
        found[:] = ends
    elif len(likelihood.names) == 1 and not curve.constraints:
        size = max(BLOCK // len(data), 1)
        for first in range(0, cells.size, size):
            block = slice(first, first + size)
            found[block] = _ends_with_one_parameter(likelihood, cells[block], cut, options)
    for i in progress(np.flatnonzero(np.isnan(found).any(axis=1)), "cells"):
        wider = likelihood.model.extend(np.arange(len(data)) == cells[i])
        freed = FiniteLikelihood(wider, data)
        found[i] = (
            ends if wider.aliased() else MeanCurve(freed, curve.constraints, options).ends(cut)
        )
    effect = np.abs(found - ends).max(axis=1) / (ends[1] - ends[0])
    order = np.argsort(-effect.round(9), kind="stable")
    mass, (low, high) = pi[cells[order]], likelihood.mean_at(found[order].T)
    return CellEffects(
        data=data,
        cells=cells[order],
        expected=data.total * mass,
        low=low,
        high=high,
        effect=effect[order],
        distance=np.divide(mass, 1 - mass, out=np.full(mass.size, np.inf), where=mass < 1),
    )


def _ends_with_one_parameter(
    likelihood: FiniteLikelihood, cells: Array, cut: float, options: Options
) -> Array:
    """The intervals for all `cells` at once; NaN where the other cells have no fit of their own."""
    counts, interest = likelihood.data.counts, likelihood.centred[:, 0]
    others = np.arange(counts.size) != cells[:, None]
    seen = np.where(others & (counts > 0), interest, np.nan)
    possible = np.where(others, interest, np.nan)
    regular = (np.fmax.reduce(seen, 1) > np.fmin.reduce(possible, 1)) & (
        np.fmin.reduce(seen, 1) < np.fmax.reduce(possible, 1)
    )
    found = np.full((cells.size, 2), np.nan)
    if regular.any():
        with np.errstate(all="ignore"):
            found[regular] = _FreedCells(likelihood, cells[regular], cut, options).ends()
    return found


class _FreedCells:
    """A freed cell has its own probability w, and the other cells follow the working model.

    Their likelihoods separate. At an end of the interval, tilting the others by t to the mean mu
    and variance V makes  w = n / (N - (N - n) mu (s - mu) / V),  where s is the cell's statistic
    and n its count. So each end is a root in t alone. Row r is cell r // 2, with its statistic
    negated for the lower end.
    """

    def __init__(
        self, likelihood: FiniteLikelihood, cells: Array, cut: float, options: Options
    ) -> None:
        data, interest = likelihood.data, likelihood.centred[:, 0]
        others = np.arange(len(data)) != cells[:, None]
        rest = others @ data.counts
        centre = others @ (data.counts * interest) / rest
        offsets = interest - centre[:, None]
        log_base = np.where(others, likelihood.log_base, -np.inf)
        log_pi = normalise(log_base + tilt(log_base, offsets)[:, None] * offsets)
        spread = np.sqrt(np.vecdot(np.exp(log_pi), offsets**2))
        row, sign = np.repeat(np.arange(cells.size), 2), np.tile([-1.0, 1.0], cells.size)
        self.unit, self.centre, self.log_pi = sign * spread[row], centre[row], log_pi[row]
        self.standard = offsets[row] / self.unit[:, None]
        self.own = self.standard[np.arange(row.size), cells[row]]
        self.count, self.rest, self.total = data.counts[cells[row]], rest[row], data.total
        self.cut, self.options, self.reach = cut, options, np.full(row.size, np.inf)
        if len(data) > MANY_CELLS:
            self.reach = np.abs(self.standard).max(axis=1)
            terms, self.moments = np.exp(log_pi), np.empty((row.size, TERMS + 2))
            for power in range(TERMS + 2):
                self.moments[:, power] = terms.sum(axis=1)[row] * sign**power
                terms *= self.standard[1::2]

    def ends(self) -> Array:
        from scipy.optimize.elementwise import find_root

        rows = np.arange(self.unit.size)
        far = np.sqrt(self.cut / self.rest)
        while (short := self._overspent(far, rows) <= 0).any():
            far[short] *= 2
        far = find_root(self._overspent, (0 * far, far), args=(rows,), tolerances=_CLOSE).x
        # With the whole deviance spent on the others, the cell keeps its own frequency.
        best = self._mean(self._others(far, rows)[1], self.count / self.total, rows)
        grid = np.linspace(0, 1, SCAN)[:, None] * far
        signs = np.array([self._excess(t, rows) > 0 for t in grid])
        step, row = np.nonzero(signs[1:] != signs[:-1])
        if row.size:
            bracket = grid[step, row], grid[step + 1, row]
            t = find_root(self._excess, bracket, args=(row,), tolerances=_CLOSE).x
            deviance, mean, pull = self._others(t, row)
            spare = -np.expm1(np.minimum(deviance - self.cut, 0) / (2 * self.total))
            weight = np.where(self.count[row] > 0, self._weight(pull, row), spare)
            np.fmax.at(best, row, self._mean(mean, weight, row))
        return (self.centre + self.unit * best).reshape(-1, 2)

    def _others(self, t: Array, rows: Array) -> tuple[Array, Array, Array]:
        """The other cells' deviance and mean, and  mu (s - mu) / V."""
        self.options.time_left()
        gentle = (t * self.reach[rows] <= GENTLE).all()
        cumulant, mean, variance = (self._by_series if gentle else self._by_cell)(t, rows)
        return 2 * self.rest[rows] * cumulant, mean, mean * (self.own[rows] - mean) / variance

    def _by_cell(self, t: Array, rows: Array) -> tuple[Array, Array, Array]:
        """The cumulant function and its first two derivatives."""
        standard = self.standard[rows]
        exponents = self.log_pi[rows] + t[:, None] * standard
        top = exponents.max(axis=1)
        weights = np.exp(exponents - top[:, None])
        total = weights.sum(axis=1)
        mean = np.vecdot(weights, standard) / total
        variance = np.vecdot(weights, (standard - mean[:, None]) ** 2) / total
        return top + np.log(total), mean, variance

    def _by_series(self, t: Array, rows: Array) -> tuple[Array, Array, Array]:
        powers, moments = np.cumprod(t[:, None] / np.arange(1, TERMS), axis=1), self.moments[rows]
        rise, first, second = (np.vecdot(powers, moments[:, k + 1 : k + TERMS]) for k in range(3))
        mean = first / (1 + rise)
        return np.log1p(rise), mean, (1 + second) / (1 + rise) - mean**2

    def _weight(self, pull: Array, rows: Array) -> Array:
        return self.count[rows] / (self.total - self.rest[rows] * pull)

    def _mean(self, others: Array, weight: Array, rows: Array) -> Array:
        return others + weight * (self.own[rows] - others)

    def _overspent(self, t: Array, rows: Array) -> Array:
        return np.sqrt(np.maximum(self._others(t, rows)[0], 0) / self.cut) - 1

    def _excess(self, t: Array, rows: Array) -> Array:
        """Zero where the deviance is used up, or where an empty cell starts to take mass."""
        deviance, _, pull = self._others(t, rows)
        count, rest, weight = self.count[rows], self.rest[rows], self._weight(pull, rows)
        own = special.kl_div(count, self.total * weight) + special.kl_div(
            rest, self.total * (1 - weight)
        )
        spent = np.sqrt(np.maximum(deviance + 2 * own * (count > 0), 0) / self.cut)
        return np.where((pull >= 1) & (count > 0), 2.0, np.minimum(np.fmax(spent, pull), 3) - 1)


_CLOSE = {"xrtol": 1e-10, "fatol": 1e-10}
