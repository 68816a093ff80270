"""A distribution over the cells of a table, as the variable of a problem."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.core.constraints import Constraint
from cigopt.core.hints import hints_of
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data.counts import Counts
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# Below this a weight of order 1 is the rounding of a zero.
DUST = 1e-13
# A region of smaller Fisher radius is posed as a `Neighbourhood`.
NEAR = 0.01
MANY_CELLS = 30


class Simplex:
    """pi = unit * weights, where the weights are of order 1.

    Args:
        data: The table whose cells these are.
        unit: A typical probability for each cell; by default all alike.
        bounded: The cells that need pi >= 0 stated, because no logarithm implies it.
    """

    def __init__(self, data: Counts, unit: Array | None = None, bounded: Array | None = None):
        size = len(data)
        check.within_limit(
            "data", size, limits.CONE_CELLS, "distinct values for a cone program", "Bin them."
        )
        self.data, self.weights = data, cp.Variable(size, name="weights")
        self.unit = np.full(size, 1 / size) if unit is None else unit
        self.bounded = np.ones(size, dtype=bool) if bounded is None else bounded
        self.pi = cp.multiply(self.unit, self.weights)

    def expectation(self, function: Array) -> cp.Expression:
        """E(function), given its value in each cell."""
        return (function * self.unit) @ self.weights

    @property
    def domain(self) -> list[cp.Constraint]:
        """The probabilities sum to 1 and none is negative."""
        # Cones, in place of comparisons, spare cvxpy several nodes.
        typical = self.unit.mean()
        total = cp.Zero((self.unit / typical) @ self.weights + -1 / typical)
        if self.bounded.all():
            return [total, cp.NonNeg(self.weights)]
        return [total, self.weights[self.bounded] >= 0] if self.bounded.any() else [total]

    @property
    def variables(self) -> dict[str, Any]:
        """What constraints see as `v`."""
        data = self.data
        return {
            "pi": self.pi,
            "omega": Lazy(lambda: self.pi - data.frequencies),
            "cdf": Lazy(lambda: cp.cumsum(self.pi - data.frequencies) + data.frequencies.cumsum()),
            "values": data.values,
            "data": data,
            "best_fit": data.frequencies,
        }

    def tidy(self, pi: Array) -> Array:
        """A solver's `pi` as a true distribution, with exact zeros."""
        pi = np.where(pi < DUST * self.unit * self.bounded, 0.0, pi)
        return pi / pi.sum()


class Neighbourhood(Simplex):
    """pi = frequencies + unit * weights, for a region of about this Fisher `radius` round the data.

    With large counts such a region is tiny, and `Simplex` would leave a solver no digits for it.
    """

    def __init__(self, data: Counts, radius: float) -> None:
        super().__init__(data, radius * np.sqrt(data.frequencies + radius**2))
        self.pi = self.pi + data.frequencies

    def expectation(self, function: Array) -> cp.Expression:
        return super().expectation(function) + function @ self.data.frequencies

    @property
    def domain(self) -> list[cp.Constraint]:
        total = (self.unit / self.unit.mean()) @ self.weights == 0
        return [total, self.weights >= -self.data.frequencies / self.unit]


class Cumulative(Simplex):
    """The CDF is the data's plus `radius` * weights, and constraints see it as `v.cdf`.

    Over thousands of cells, a solver's errors would add up along a chain of running totals.
    """

    def __init__(self, data: Counts, radius: float) -> None:
        size = len(data)
        super().__init__(data, np.full(size, radius))
        self.weights = cp.Variable(size - 1, name="weights")
        self._sums = radius * sparse.eye_array(size, size - 1, format="csr")
        self._steps = self._sums - radius * sparse.eye_array(size, size - 1, k=-1)
        self.pi = self._steps @ self.weights + data.frequencies

    def expectation(self, function: Array) -> cp.Expression:
        return (function @ self._steps) @ self.weights + function @ self.data.frequencies

    @property
    def domain(self) -> list[cp.Constraint]:
        return [self.pi >= 0]

    @property
    def variables(self) -> dict[str, Any]:
        cdf = Lazy(lambda: self._sums @ self.weights + self.data.frequencies.cumsum())
        return super().variables | {"cdf": cdf}


def simplex_for(
    data: Counts, constraints: Mapping[str, Constraint], *, cdf: bool = False
) -> Simplex:
    """The scaling that suits these constraints; with `cdf`, it may be a `Cumulative`."""
    hints = [hints_of(one) for one in constraints.values()]
    radius = min((one.reach(data) for one in hints if one.reach), default=np.inf)
    if cdf and len(data) > MANY_CELLS and any(one.reads_cdf for one in hints):
        return Cumulative(data, min(radius, 1.0) or 1.0)
    return Neighbourhood(data, radius) if 0 < radius < NEAR else Simplex(data)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Distribution(Solution):
    """A solution that is a distribution `pi` over the cells of `data`."""

    data: Counts
    pi: Array

    @property
    def values(self) -> Array:
        """The sorted distinct values that `pi` runs over."""
        return self.data.values

    @property
    def omega(self) -> Array:
        """`pi` less the data's own frequencies."""
        return self.pi - self.data.frequencies

    def to_frame(self) -> "pd.DataFrame":
        data = self.data
        columns = {"count": data.counts, "frequency": data.frequencies, "pi": self.pi}
        return frame(columns, data.index, "value")
