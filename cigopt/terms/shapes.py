"""Shapes and moments of a distribution: of the prior `v.g` if there is one, and else of `v.pi`.

A prior's grid stands for a continuum, so its masses are compared per unit of length.
"""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.core.constraints import Variables
from cigopt.core.hints import Hints
from cigopt.data import grid as on_grid
from cigopt.errors import InputError
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array


class Unimodal(Frozen):
    """The distribution rises up to `mode` and falls after it. It may have a spike there."""

    def __init__(self, mode: float = 0.0) -> None:
        self.mode = check.scalar("mode", mode)

    def for_grid(self, grid: Array) -> Array:
        return on_grid.including(grid, self.mode)

    @property
    def hints(self) -> Hints:
        return Hints(for_grid=self.for_grid)

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        _, values = distribution(v)
        position = on_grid.find(values, self.mode)
        mode = self.mode if position is None else values[position]
        return _ordered(v, 1.0 * (values[1:] <= mode) - (values[:-1] >= mode))

    def __repr__(self) -> str:
        return f"Unimodal({self.mode:g})"


class Monotone(Frozen):
    """The distribution is "decreasing" or "increasing" over all its values."""

    def __init__(self, direction: str = "decreasing") -> None:
        self.direction = check.choice("direction", direction, ("decreasing", "increasing"))

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        sign = 1.0 if self.direction == "increasing" else -1.0
        return _ordered(v, np.full(distribution(v)[1].size - 1, sign))

    def __repr__(self) -> str:
        return f"Monotone({self.direction!r})"


class Symmetric(Frozen):
    """Values equally far from `centre` are equally likely. One with no mirror image gets no mass."""

    def __init__(self, centre: float = 0.0) -> None:
        self.centre = check.scalar("centre", centre)

    def for_grid(self, grid: Array) -> Array:
        return np.union1d(grid, 2 * self.centre - grid[self._mirrors(grid) < 0])

    @property
    def hints(self) -> Hints:
        return Hints(for_grid=self.for_grid)

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        masses, values = distribution(v)
        mirrors = self._mirrors(values)
        paired, alone = (
            np.flatnonzero(mirrors > np.arange(values.size)),
            np.flatnonzero(mirrors < 0),
        )
        if alone.size == values.size:
            raise InputError(f"no two of the values are symmetric about centre {self.centre:g}")
        rules = [masses[paired] == masses[mirrors[paired]]] if paired.size else []
        return [*rules, masses[alone] == 0] if alone.size else rules

    def _mirrors(self, values: Array) -> Array:
        return on_grid.positions(values, 2 * self.centre - values, abs(self.centre))

    def __repr__(self) -> str:
        return f"Symmetric({self.centre:g})"


class Moment(Frozen):
    """E (t - about)^order is `equals`, or lies from `low` to `high`.

    `order` may be any function of the values instead. `Moment(1, 0)` fixes the mean at 0, and
    `Moment(2, high=4)` then keeps the variance to 4.
    """

    def __init__(
        self,
        order: int | Callable[[Array], Any],
        equals: float | None = None,
        *,
        low: float | None = None,
        high: float | None = None,
        about: float = 0.0,
    ) -> None:
        if (equals is None) == (low is None and high is None):
            raise InputError("Moment takes either equals, or one or both of low and high")
        self.order = order if callable(order) else check.integer("order", order, 1)
        self.about = check.scalar("about", about)
        limits = {"equals": equals, "low": low, "high": high}
        self.limits = {name: check.scalar(name, x) for name, x in limits.items() if x is not None}
        if self.limits.get("low", -np.inf) > self.limits.get("high", np.inf):
            raise InputError(f"low must not exceed high; got {low:g} and {high:g}")

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        masses, values = distribution(v)
        order, offsets = self.order, values - self.about
        terms = on_grid.evaluate("order", order if callable(order) else offsets**order, offsets)
        moment = terms @ masses
        rules = {"equals": moment.__eq__, "low": moment.__ge__, "high": moment.__le__}
        return [rules[name](limit) for name, limit in self.limits.items()]

    def __repr__(self) -> str:
        order = getattr(self.order, "__name__", self.order)
        limits = ", ".join(f"{name}={limit:g}" for name, limit in self.limits.items())
        return f"Moment({order}, {limits}{f', about={self.about:g}' if self.about else ''})"


def distribution(v: Variables) -> tuple[Any, Array]:
    """The masses that a shape restricts, and their sorted values."""
    if "g" in v:
        return v.g, v.grid
    require_order(v)
    return v.pi, v.values


def require_order(v: Variables) -> None:
    """Refuse cells that are the rows of a table, whose order means nothing."""
    if "g" not in v and np.ndim(v.values) > 1:
        raise InputError(
            "a shape, a support or a band needs one number in each cell, and these data have "
            "several; write the constraint on a column, as in v.values[:, 0] @ v.pi"
        )


def _ordered(v: Variables, signs: Array) -> list[cp.Constraint]:
    """Each pair of neighbours rises or falls as its sign says; a zero leaves it free."""
    # An end that stands for a whole half-line has no density, whatever its mass.
    below, above = v.open_ends if "open_ends" in v else (False, False)
    signs[:1] *= ~(below & (signs[:1] > 0))
    signs[-1:] *= ~(above & (signs[-1:] < 0))
    (masses, values), pairs = distribution(v), np.flatnonzero(signs)
    if not pairs.size:
        return []
    widths = on_grid.cell_widths(values) if "g" in v else np.ones(values.size)
    left, right = widths[pairs], widths[pairs + 1]
    weight = signs[pairs] / np.maximum(left, right)
    return [
        cp.multiply(weight * left, masses[pairs + 1]) - cp.multiply(weight * right, masses[pairs])
        >= 0
    ]
