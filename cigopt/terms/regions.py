"""Regions of interest: the distributions that are consistent with the data.

These are (8)-(10) of Anaya-Izquierdo et al. Each reads `v.pi`, the probabilities of the cells of
`v.data`, as any user's constraint can.
"""

from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, special

from cigopt.core.constraints import Constraint, Variables
from cigopt.core.hints import Hints, hints_of
from cigopt.core.result import frame
from cigopt.data.counts import Counts
from cigopt.data.labels import Rows
from cigopt.errors import InputError
from cigopt.models.finite import cells_of
from cigopt.terms import entropy
from cigopt.terms.shapes import distribution, require_order
from cigopt.terms.subsets import Runs, all_runs, clopper_pearson, sparse_runs, totals
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# Past this many cells the default system of subsets is the sparse one.
ALL_RUNS_BY_DEFAULT = 1_200

Limit: TypeAlias = ArrayLike | Callable[[Array, float], ArrayLike] | None


class SubsetBounds(Frozen):
    """low <= the probability of each subset of the cells <= high: equation (8).

    By default the subsets are the runs of neighbouring cells, and the limits are Clopper-Pearson
    intervals whose level holds for all of them at once, by Bonferroni's inequality. In `duals` it
    has two arrays, for the lower and the upper limits.

    Args:
        confidence_level: The probability that the limits hold.
        simultaneous: False gives each subset its own level, as in the paper. That region often
            misses the truth.
        subsets: "contiguous" for every run; "sparse" for about seven runs a cell, of every
            length; None for the first up to 1,200 cells and the second beyond. Or a list of your
            own, each a list of values or labels, a mask, or a test such as `lambda x: x > 9`.
        low: Your own lower limits: a number, one for each subset, or a function of the subsets'
            counts and the total count. If only `high` is given, there are none.
        high: Your own upper limits, likewise.
    """

    def __init__(
        self,
        confidence_level: float = 0.95,
        simultaneous: bool = True,
        *,
        subsets: str | Iterable[Any] | None = None,
        low: Limit = None,
        high: Limit = None,
    ) -> None:
        self.confidence_level = check.level("confidence_level", confidence_level)
        self.simultaneous = check.choice("simultaneous", simultaneous, (True, False))
        self.subsets: str | tuple[Any, ...] | None
        if isinstance(subsets, Iterable) and not isinstance(subsets, str):
            self.subsets = tuple(map(_private, subsets))
            if not self.subsets:
                raise InputError("subsets is empty")
        else:
            self.subsets = check.choice("subsets", subsets, (None, "contiguous", "sparse"))
        rows, low = Rows("subsets", subsets).align("low", low)
        high = rows.align("high", high)[1]
        self.low, self.high = (
            limit if limit is None or callable(limit) else check.numbers(name, limit, infinite=True)
            for name, limit in (("low", low), ("high", high))
        )
        self.own_limits = low is not None or high is not None

    @property
    def hints(self) -> Hints:
        return Hints(reach=self.reach, reads_cdf=True, describe=self.describe)

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        data = v.data
        if not isinstance(self.subsets, tuple):
            require_order(v)
            return self.runs(data)(v) if len(data) > 1 else []
        rows = sparse.csr_array(
            [cells_of(data, one, "subsets") for one in self.subsets], dtype=float
        )
        low, high = self.limits(rows @ data.counts, data.total)
        masses = rows @ v.pi
        return [masses >= low, masses <= high]

    def reach(self, data: Counts) -> float:
        """Roughly how far the region extends from the data, in Fisher distance."""
        return (
            np.inf if self.own_limits or self.system(data) == "given" else 2 / np.sqrt(data.total)
        )

    def system(self, data: Counts) -> str:
        """The name of the system of subsets on these data: "contiguous", "sparse" or "given"."""
        if isinstance(self.subsets, tuple):
            return "given"
        return self.subsets or ("contiguous" if len(data) <= ALL_RUNS_BY_DEFAULT else "sparse")

    def runs(self, data: Counts) -> Runs:
        """The contiguous or sparse system on these data, with its limits."""
        start, stop = self._ends(data)
        return Runs(start, stop, *self.limits(totals(data.counts, start, stop), data.total))

    def limits(self, counts: Array, total: float) -> tuple[Array, Array]:
        """The limits for subsets with these counts; infinite where they say nothing."""
        if self.own_limits:
            low = _own_limit("low", self.low, counts, total, 0.0)
            high = _own_limit("high", self.high, counts, total, 1.0)
        else:
            miss = (1 - self.confidence_level) / (counts.size if self.simultaneous else 1)
            low, high = clopper_pearson(counts, total, miss)
        return np.where(low > 0, low, -np.inf), np.where(high < 1, high, np.inf)

    def describe(self, data: Counts) -> str:
        """What the region is on these data, and what it guarantees."""
        system = self.system(data)
        count = len(self.subsets) if isinstance(self.subsets, tuple) else self._ends(data)[0].size
        subsets = {
            "contiguous": "every run of neighbouring cells",
            "sparse": f"the sparse system of {count:,} runs of cells",
            "given": f"{count:,} given subsets",
        }[system]
        level = f"{100 * self.confidence_level:g}%"
        if self.own_limits:
            return f"{subsets} within given limits"
        if not self.simultaneous:
            return f"{subsets} in its own {level} interval, which is not a {level} region"
        if is_raw(data):
            return (
                f"{subsets}; with {level} confidence it holds a continuous CDF at the observed "
                f"values, and says nothing of where mass lies between or beyond them"
            )
        return f"{subsets}, a simultaneous {level} region on these cells"

    def binding(self, solution: Any, name: str = "SubsetBounds") -> "pd.DataFrame":
        """The limits that hold `solution` back, with d value / d limit, the strongest first."""
        data, rates = (
            solution.data,
            np.array(solution.duals[check.choice("name", name, solution.duals)]),
        )
        side, row = np.nonzero(np.abs(rates) > 1e-6 * np.abs(rates).max())
        if isinstance(self.subsets, tuple):
            masks = np.array([cells_of(data, one, "subsets") for one in self.subsets])[row]
            columns = {
                "subset": row,
                "count": masks @ data.counts,
                "probability": masks @ solution.pi,
            }
        else:
            start, stop = (ends[row] for ends in self._ends(data))
            cells = data.index
            columns = {
                "first": [cells[i] for i in start],
                "last": [cells[i - 1] for i in stop],
                "count": totals(data.counts, start, stop),
                "probability": totals(solution.pi, start, stop),
            }
        table = frame(
            columns | {"limit": np.array(["low", "high"])[side], "rate": rates[side, row]}
        )
        return table.sort_values("rate", key=abs, ascending=False, ignore_index=True)

    def _ends(self, data: Counts) -> tuple[Array, Array]:
        cells, is_sparse = len(data), self.system(data) == "sparse"
        check.within_limit(
            "data", cells, limits.SPARSE_RUNS_CELLS, "cells", "Bin them, or use CDFBand."
        )
        if not is_sparse:
            advice = 'Use subsets="sparse".'
            check.within_limit("data", cells, limits.ALL_RUNS_CELLS, "cells for every run", advice)
        start, stop = sparse_runs(cells) if is_sparse else all_runs(cells)
        if self.own_limits:  # These need not treat a run and its complement alike.
            return np.append(start, np.arange(1, cells)), np.append(stop, [cells] * (cells - 1))
        return start, stop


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

    @property
    def hints(self) -> Hints:
        return Hints(reach=self.reach)

    def __call__(self, v: Variables) -> cp.Constraint:
        data, seen = v.data, v.data.counts > 0
        best_loglik = data.counts[seen] @ np.log(v.best_fit[seen])
        if self.deviance is not None:
            return _deviance(v, self.deviance) <= self.deviance
        return best_loglik - _deviance(v, 2 * (best_loglik - self.loglik)) / 2 >= self.loglik

    def reach(self, data: Counts) -> float:
        """Roughly how far the region extends from the data, in Fisher distance."""
        deviance = self.deviance
        if deviance is None:
            deviance = 2 * (special.xlogy(data.counts, data.frequencies).sum() - self.loglik)
        return np.sqrt(max(deviance, 1.0) / data.total) / 2


class UnseenMass(Frozen):
    """The cells with no observations hold at most `limit` of the probability (10)."""

    def __init__(self, limit: float) -> None:
        self.limit = check.scalar("limit", limit, 0, 1)

    def __call__(self, v: Variables) -> cp.Constraint:
        return (v.data.counts == 0).astype(float) @ v.pi <= self.limit


class Support(Frozen):
    """No probability outside `cells`, nor below the value `low` or above `high`.

    Over a mixture it restricts the prior, whose cells are the points of the grid.

    Args:
        cells: Values or labels, a mask, a test such as `lambda x: x % 2 == 0`, or "observed".
        low: The least possible value.
        high: The greatest.
    """

    def __init__(
        self, cells: Any = None, *, low: float | None = None, high: float | None = None
    ) -> None:
        if cells is None and low is None and high is None:
            raise InputError("Support needs at least one of cells, low and high")
        self.cells = _private(cells)
        self.low = -np.inf if low is None else check.scalar("low", low)
        self.high = np.inf if high is None else check.scalar("high", high, low=self.low)

    @property
    def hints(self) -> Hints:
        return Hints(for_grid=self.for_grid)

    def __call__(self, v: Variables) -> cp.Constraint:
        masses, values = distribution(v)
        data = Counts(np.ones(values.size), values) if "g" in v else v.data
        allowed = (self.low <= data.values) & (data.values <= self.high)
        if isinstance(self.cells, str) and self.cells == "observed":
            allowed &= data.counts > 0
        elif self.cells is not None:
            allowed &= cells_of(data, self.cells, "cells")
        return cp.multiply(~allowed, masses) == 0

    def for_grid(self, grid: Array) -> Array:
        """A mixture's default grid, cut to the support and with its limits on it."""
        inside = grid[(self.low <= grid) & (grid <= self.high)]
        return np.union1d(inside, [end for end in (self.low, self.high) if np.isfinite(end)])


def is_raw(data: Counts) -> bool:
    """Whether the cells look drawn by the sample itself: none is empty, and most hold one case."""
    return bool(data.counts.all() and 2 * np.count_nonzero(data.counts == 1) > len(data))


def describe(constraints: Mapping[str, Constraint], data: Counts) -> tuple[str, ...]:
    """A line for each constraint that has one among its hints."""
    described = {name: hints_of(one).describe for name, one in constraints.items()}
    return tuple(f"{name}: {say(data)}" for name, say in described.items() if say)


def _deviance(v: Variables, limit: float) -> Any:
    """-2 sum_i n_i log(pi_i / best_i), wherever that is not far above `limit`."""
    data, best, budget = v.data, v.best_fit, max(limit / 2, 1.0)
    counts, heavy = data.counts, entropy.is_heavy(data.counts, budget)
    light = (counts > 0) & ~heavy

    def ratio(cells: Array) -> cp.Expression:
        return cp.multiply(1 / best[cells], v.pi if cells.all() else v.pi[cells])

    deviance = (-2 * counts[light]) @ cp.log(ratio(light)) if light.any() else 0.0
    if not heavy.any():
        return deviance
    if np.array_equal(best, data.frequencies):  # What the heavy cells lose, the rest gain.
        lost = (data.total * ~heavy) @ v.pi - counts[~heavy].sum()
    else:
        lost = counts[heavy] @ (1 - ratio(heavy))
    return deviance + 2 * (
        lost + entropy.near_one(ratio(heavy), counts[heavy], budget, reverse=True)
    )


def _private(cells: Any) -> Any:
    return cells if callable(cells) else deepcopy(cells)


def _own_limit(name: str, limit: Limit, counts: Array, total: float, default: float) -> Array:
    given = limit(counts, total) if callable(limit) else default if limit is None else limit
    return check.per_unit(name, given, counts.size, infinite=True)
