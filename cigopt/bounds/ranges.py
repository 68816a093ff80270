"""The solutions of `Bounds`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data.counts import Counts
from cigopt.util.frozen import FrozenMap
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Extreme(Solution):
    """One end of a range, as `value`, and the distribution `pi` over `values` that attains it.

    Over a mixture these are a prior and its grid. If `value` is infinite, it is the last that was
    found on the way there.
    """

    values: Array
    pi: Array

    def to_frame(self) -> "pd.DataFrame":
        """A row for each value that has mass."""
        held = self.pi > 0
        return frame({"pi": self.pi[held]}, self.values[held], "value")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class _Bounded(Solution):
    name: str
    conditional: bool
    scope: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Range(_Bounded):
    """The least and greatest value of a functional. `value` is the distance between them.

    Attributes:
        least, greatest: Each end, with its distribution, multipliers and binding constraints.
        conditional: Whether the bounds hold only for distributions on the given values or grid.
        scope: In words, what was searched.
        data: The table, if the distributions are over its cells; None over a mixture.
    """

    least: Extreme
    greatest: Extreme
    data: Counts | None

    @property
    def low(self) -> float:
        """The least value."""
        return self.least.value

    @property
    def high(self) -> float:
        """The greatest value."""
        return self.greatest.value

    def estimates(self) -> dict[str, float]:
        """What `cg.bootstrap` records by default."""
        return {"low": self.low, "high": self.high}

    def headline(self) -> list[str]:
        return [f"Bounds on {self.name}: {self.low:.7g} to {self.high:.7g}", *self.scope]

    def to_frame(self) -> "pd.DataFrame":
        ends = self.least, self.greatest
        columns = {
            "value": [end.value for end in ends],
            "binding": [", ".join(end.binding) for end in ends],
        }
        return frame(columns, ["low", "high"], "end")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Band(_Bounded):
    """Bounds on a curve, which hold at every `x` at once. `value` is the greatest width.

    `least` and `greatest` hold an `Extreme` for each x; `conditional` and `scope` are as in `Range`.
    From a fit's `band`, they hold at each x alone, with the confidence level `pointwise`.
    """

    x: Array
    least: tuple[Extreme, ...]
    greatest: tuple[Extreme, ...]
    pointwise: float | None = None

    @property
    def low(self) -> Array:
        """The least value at each x."""
        return np.array([end.value for end in self.least])

    @property
    def high(self) -> Array:
        """The greatest value at each x."""
        return np.array([end.value for end in self.greatest])

    @property
    def kind(self) -> str:
        """How the bounds hold, in words."""
        return "simultaneous" if self.pointwise is None else f"{100 * self.pointwise:g}% pointwise"

    def headline(self) -> list[str]:
        return [f"{self.kind.capitalize()} bounds on {self.name}", *self.scope]

    def to_frame(self) -> "pd.DataFrame":
        return frame({"low": self.low, "high": self.high}, self.x, "x")


def joint_report(pairs: list[tuple[Extreme, Extreme]]) -> dict[str, Any]:
    """The fields of a `Solution` whose value is the greatest width among these ranges."""
    ends = [end for pair in pairs for end in pair]
    least, greatest = max(pairs, key=lambda pair: pair[1].value - pair[0].value)
    return {
        "value": greatest.value - least.value,
        "status": "optimal",
        "solver": ", ".join(dict.fromkeys(end.solver for end in ends)),
        "gap": max(end.gap for end in ends),
        "violation": max(end.violation for end in ends),
        "duals": _width_duals(least, greatest),
        "binding": tuple(dict.fromkeys(name for end in ends for name in end.binding)),
        "attempts": tuple(attempt for end in ends for attempt in end.attempts),
    }


def _width_duals(least: Extreme, greatest: Extreme) -> Mapping[str, Any]:
    def difference(high: Any, low: Any) -> Any:
        return tuple(map(difference, high, low)) if isinstance(high, tuple) else high - low

    # On different grids a constraint may have different rows.
    if not np.array_equal(least.values, greatest.values):
        return FrozenMap()
    return FrozenMap({name: difference(greatest.duals[name], x) for name, x in least.duals.items()})
