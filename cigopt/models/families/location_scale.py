"""Responses that are a linear predictor plus a scaled error, perhaps after taking logarithms.

The log-likelihood is concave in  alpha / scale  and  1 / scale  (Burridge 1981), so it has no
maximum but the global one, though it is not concave in the parameters that are reported.
"""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.models.cone import Cone
from cigopt.models.families.argument import WithArgument
from cigopt.models.families.laws import LAWS, Law
from cigopt.models.families.terms import scattered
from cigopt.models.links import LINKS
from cigopt.util import validation as check
from cigopt.util.validation import Array

# No first guess puts a response more scales than this from its predictor.
FARTHEST = 8.0


class LocationScale(WithArgument):
    """y, or log(y) if `is_logged`, is  eta + scale * error.

    A scale that is not given is estimated by maximum likelihood, as the parameter "log scale". The
    methods take `side`: +1 where the response is known only to lie above y, and -1 below.
    """

    law: ClassVar[Law]
    is_logged: ClassVar[bool] = True
    ratio: str | None = "time ratio"

    def __init__(self, value: Any) -> None:
        self._take(value)
        self.concave = value is not None
        self.parameters = ("location",) if self.concave else ("location", "log scale")

    def check_argument(self, value: Any) -> Any:
        name = self.argument
        return None if value is None else check.positive(name, check.numbers(name, value))

    def with_link(self, link: Any) -> Self:
        check.choice("link", link, ("log" if self.is_logged else "identity",))
        return self

    def check_response(self, name: str, y: Array) -> None:
        if self.is_logged:
            check.require(name, y, y > 0, f"be positive for a {type(self).__name__} response")

    def check_precision(self, precision: Array) -> None:
        rule = f"be 1 for this family; give each row its own {self.argument}, or use weights="
        check.require("precision", precision, precision == 1, rule)

    def scale(self, eta: tuple[Any, ...]) -> Any:
        """The error's multiplier."""
        return np.exp(eta[1]) if self.is_estimated else getattr(self, self.argument)

    def start(self, y: Array) -> list[Any]:
        return [self._working(y)]

    def first_guess(self, X: Design, y: Array, weights: Array, offset: Array) -> Array:
        alpha = super().first_guess(X, y, weights, offset)
        if not self.is_estimated:
            return alpha
        misses = self._working(y) - X @ alpha - offset
        spread = np.sqrt(np.average(misses**2, weights=weights) / self.law.variance)
        return np.append(alpha, np.log(max(spread, np.abs(misses).max() / FARTHEST) or 1.0))

    def log_density(self, y: Array, *eta: Array, side: Any = 0) -> Array:
        law, scale, working = self.law, self.scale(eta), self._working(y)
        z = (working - eta[0]) / scale
        each = law.log_density(z) - np.log(scale) - self.is_logged * working
        for rows, log_tail, _ in self._tails(side):
            each[rows] = log_tail(z[rows])
        return each

    def derivatives(self, y: Array, *eta: Array, side: Any = 0) -> tuple[Any, Any]:
        scale = self.scale(eta)
        z = (self._working(y) - eta[0]) / scale
        first, second = self.law.derivatives(z)
        for rows, _, derivatives in self._tails(side):
            first[rows], second[rows] = derivatives(z[rows])
        if not self.is_estimated:
            return [-first / scale], [[second / scale**2]]
        turn = first + second * z
        across = turn / scale
        return (
            [-first / scale, -first * z - np.equal(side, 0)],
            [[second / scale**2, across], [across, turn * z]],
        )

    @property
    def expression(self) -> Any:  # type: ignore[override]
        return None if self.is_estimated else self._expression

    @abstractmethod
    def error_expression(self, z: Any, side: int) -> Any:
        """The error's log density, or with `side` its log tail, in cvxpy; None if there is none."""

    def recedes(self, y: Array, side: Any = 0) -> Array:
        return np.zeros(y.size) + side

    def is_coercive(self, y: Array, side: Any = 0) -> bool:
        """Only an uncensored response is sure to keep the scale from growing for ever."""
        return self.concave or bool(np.equal(side, 0).any())

    def collapse(self, X: Design, y: Array, offset: Array, side: Any = 0) -> Cone | None:
        """The recession cone in  alpha / scale  and  1 / scale."""
        if not self.is_estimated:
            return None
        signs, column = self.recedes(y, side), (self._working(y) - offset)[:, None]
        rows = sparse.hstack([-X, column]) if sparse.issparse(X) else np.hstack([-X, column])
        cone = Cone(design.scale_rows(rows, np.where(signs < 0, -1.0, 1.0)), signs == 0)
        return cone.restrict(-np.eye(1, X.shape[1] + 1, X.shape[1]), np.zeros(1, dtype=bool))

    def saturated(self, y: Array, *eta: Array, side: Any = 0) -> Array:
        return np.where(side, 0.0, self.log_density(y, self._working(y), *eta[1:]))

    def sample(self, rng: np.random.Generator, *eta: Array) -> Array:
        working = eta[0] + self.scale(eta) * self.law.draw(rng, eta[0].shape)
        return np.exp(working) if self.is_logged else working

    def _working(self, y: Array) -> Array:
        return np.log(y) if self.is_logged else y

    def _tails(self, side: Any) -> Iterator[tuple[Array, Any, Any]]:
        link = self.law.link
        if np.any(side):
            yield side > 0, link.log_rest, link.log_rest_derivatives
            yield side < 0, link.log_mean, link.log_mean_derivatives

    def _expression(self, y: Array, eta: Any, side: Any = 0) -> Any:
        scale, working, sides = self.scale(()), self._working(y), self.recedes(y, side)
        z, total = (
            (working - eta) / scale,
            np.where(sides, 0, -np.log(scale) - self.is_logged * working),
        )

        def term(side: int, rows: Array) -> Any:
            return self.error_expression(z[rows], side)

        for one in np.unique(sides):
            total = scattered(sides == one, partial(term, one)) + total
        return total


class NormalErrors(LocationScale):
    """What `Censored` makes of a `Normal`."""

    argument, law, is_logged = "sd", LAWS["probit"], False
    ratio: str | None = None
    mean_link = LINKS["identity"]

    def __init__(self, sd: Any = None) -> None:
        super().__init__(sd)

    def error_expression(self, z: Any, side: int) -> Any:
        return None if side else self.law.log_density(z)

    def variance(self, *eta: Array) -> Array:
        return np.broadcast_to(self.scale(eta) ** 2, eta[0].shape)

    def __repr__(self) -> str:
        return super().__repr__().replace("NormalErrors", "Normal")
