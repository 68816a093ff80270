"""Responses of which some are only bounds."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Self

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.design import Design
from cigopt.data.labels import Rows
from cigopt.models.cone import Cone
from cigopt.models.families.base import BuiltIn, Family
from cigopt.models.families.location_scale import LocationScale, NormalErrors
from cigopt.models.families.normal import Normal
from cigopt.util import validation as check
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

SIDES = {"right": 1, "left": -1}


class Censored(BuiltIn):
    """A family whose response is, in some rows, only a bound on the true value.

    An sd or shape that is not given is estimated by maximum likelihood, as the parameter
    "log scale". A fit reports the means of the true values.

    Args:
        family: `Weibull`, `LogNormal` or `Normal`.
        right: True where the true value is above the response, as for a patient who is still alive.
        left: True where it is below, as under a limit of detection.
    """

    def __init__(
        self, family: Family, right: ArrayLike | None = None, left: ArrayLike | None = None
    ) -> None:
        if isinstance(family, Normal):
            family = NormalErrors(family.sd)._replace(index=family.index)
        check.instance(
            "family", family, LocationScale, "cg.Weibull(), cg.LogNormal() or cg.Normal()"
        )
        self.family: Any = family
        self.parameters, self.concave = family.parameters, family.concave
        self.ratio, self.mean_link = family.ratio, family.mean_link
        given = {"right": right, "left": left}
        self.masks = {
            name: _mask(name, value) for name, value in given.items() if value is not None
        }
        self.indexes = {name: labels_of(given[name]) for name in self.masks}

    @cached_property
    def side(self) -> Any:
        """+1 where the true value is above the response, -1 where it is below, and otherwise 0."""
        return sum((SIDES[name] * mask for name, mask in self.masks.items()), np.zeros(()))

    @property
    def arguments(self) -> Mapping[str, Any]:
        return {**self.family.arguments, **self.masks}

    def with_columns(self, table: Any) -> Self:
        named = {
            name: self._column(table, one)
            for name, one in self.masks.items()
            if isinstance(one, str)
        }
        return self._replace(
            family=self.family.with_columns(table),
            masks=self.masks | {name: _mask(name, one) for name, one in named.items()},
            indexes=self.indexes | {name: labels_of(one) for name, one in named.items()},
        )

    def aligned(self, rows: Rows) -> tuple[Rows, Self]:
        (rows, family), masks = self.family.aligned(rows), {}
        for name, mask in self.masks.items():
            rows, masks[name] = rows.align(name, mask, self.indexes[name])
        return rows, self._replace(family=family, masks=masks, indexes=dict.fromkeys(masks))

    def for_units(self, size: int, rows: Any = slice(None)) -> Self:
        masks = {
            name: mask if isinstance(mask, str) else check.per_unit(name, mask, size)[rows]
            for name, mask in self.masks.items()
        }
        return self._replace(family=self.family.for_units(size, rows), masks=masks)

    @property
    def uncensored(self) -> Family:
        return self.family

    def with_link(self, link: Any) -> Self:
        return self._replace(family=self.family.with_link(link))

    def check_response(self, name: str, y: Array) -> None:
        self.family.check_response(name, y)
        if len(self.masks) == 2:
            right, left = self.masks.values()
            check.require("left", left, right * left == 0, "be false wherever right is true")

    def check_precision(self, precision: Array) -> None:
        self.family.check_precision(precision)

    def first_guess(self, X: Design, y: Array, weights: Array, offset: Array) -> Array:
        return self.family.first_guess(X, y, weights, offset)

    def log_density(self, y: Array, *eta: Array) -> Array:
        return self.family.log_density(y, *eta, side=self.side)

    def derivatives(self, y: Array, *eta: Array) -> tuple[Any, Any]:
        return self.family.derivatives(y, *eta, side=self.side)

    @property
    def expression(self) -> Any:  # type: ignore[override]
        family, z = self.family, cp.Constant(0.0)
        terms = (family.error_expression(z, one) for one in np.unique(self.side))
        if family.expression is None or any(term is None for term in terms):
            return None
        return partial(family.expression, side=self.side)

    def recedes(self, y: Array) -> Array:
        return self.family.recedes(y, self.side)

    def is_coercive(self, y: Array) -> bool:
        return bool(self.family.is_coercive(y, self.side))

    def collapse(self, X: Design, y: Array, offset: Array) -> Cone | None:
        return self.family.collapse(X, y, offset, self.side)

    def saturated(self, y: Array, *eta: Array) -> Array:
        return self.family.saturated(y, *eta, side=self.side)

    def fitted(self, *eta: Array) -> Array:
        return self.family.fitted(*eta)

    def sample(self, rng: np.random.Generator, *eta: Array) -> Array:
        """True values, with no censoring."""
        return self.family.sample(rng, *eta)

    def simulate(self, rng: np.random.Generator, y: Array, *eta: Array) -> tuple[Self, Array]:
        """The conditional bootstrap of Davison and Hinkley (1997, algorithm 3.1), on either side."""
        true, side = self.sample(rng, *eta), self.recedes(y)
        drawn, masks = true, {}
        for name in self.masks:
            sign = SIDES[name]
            limit = sign * _draw_limits(rng, sign * y, side == sign)
            # Where the two limits cross, the first has it.
            hidden = (sign * true > sign * limit) & (drawn == true)
            drawn, masks[name] = np.where(hidden, limit, drawn), hidden.astype(float)
        return self._replace(masks=masks), drawn

    def __repr__(self) -> str:
        sides = (
            f", {name}={mask!r}" if isinstance(mask, str) else f", {mask.sum():.0f} on the {name}"
            for name, mask in self.masks.items()
        )
        return f"Censored({self.family!r}{''.join(sides)})"


def _mask(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return value
    mask = check.numbers(name, value)
    rule = "be true (or 1) where the response is censored, and false (or 0) elsewhere"
    check.require(name, mask, (mask == 0) | (mask == 1), rule, value)
    return mask


def _draw_limits(rng: np.random.Generator, y: Array, censored: Array) -> Array:
    """Each row's upper limit: its own if that was seen, and otherwise one beyond its response.

    They are drawn from Kaplan and Meier's estimate of the limits' law, which may leave mass at inf.
    """
    limits, counts = np.unique(y[censored], return_counts=True)
    at_risk = y.size - np.searchsorted(np.sort(y), limits)
    with np.errstate(divide="ignore"):
        hazard = np.append(0.0, -np.log1p(-counts / at_risk).cumsum())
    spent = hazard[np.searchsorted(limits, y)] + rng.exponential(size=y.size)
    return np.where(censored, y, np.append(limits, np.inf)[np.searchsorted(hazard[1:], spent)])
