"""Ordered categories: the cumulative link model of McCullagh (1980)."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.data.design import Design
from cigopt.errors import InputError
from cigopt.models.families.base import BuiltIn, Limit
from cigopt.models.families.laws import LAWS
from cigopt.models.families.levels import draw_levels, given_levels, read_levels, require_several
from cigopt.models.families.terms import scattered
from cigopt.models.links import LINKS
from cigopt.models.parts import Domain
from cigopt.models.predictors import Predictor
from cigopt.util import validation as check
from cigopt.util.linalg import Polyhedron
from cigopt.util.validation import Array


class Ordinal(BuiltIn):
    """P(y <= level k) = F(threshold k - eta),  where F is the inverse of the link.

    The link is "logit" (proportional odds), "probit" or "cloglog". The thresholds, named as in
    "Low|Medium", take the place of an intercept. A fit reports each level's probability.

    Args:
        levels: The categories, lowest first. By default, those seen in numbers or in a Categorical.
    """

    parameters = ("lower", "upper")
    concave = replaces_intercept = True
    ratio: str | None = "odds ratio"

    def __init__(self, levels: Sequence[Hashable] | None = None) -> None:
        self.levels, self.law = given_levels("levels", levels), LAWS["logit"]

    def with_link(self, link: Any) -> Self:
        law = LAWS[check.choice("link", link, LAWS)]
        return self._replace(law=law, ratio="odds ratio" if link == "logit" else None)

    def read(self, name: str, values: Any) -> tuple[Self, Array]:
        levels, y, is_ordered = read_levels(name, values, self.levels)
        require_several(name, levels)
        if not is_ordered and len(levels) > 2:
            raise InputError(
                f"{name} holds text, such as {levels[0]!r}, in no order but the alphabet's; list "
                f"it lowest first, as in cg.Ordinal(levels=[...]), or use an ordered Categorical"
            )
        return self._replace(levels=levels), y

    def names(self, columns: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        return (*columns, *(f"{low}|{high}" for low, high in pairwise(self.levels or ())))

    def layout(self, X: Design, y: Array, offset: Array) -> list[Predictor]:
        return [self._cut(X, y - 1, offset), self._cut(X, y, offset)]

    def first_guess(self, X: Design, y: Array, weights: Array, offset: Array) -> Array:
        counts = np.bincount(y.astype(int), weights, self._cuts + 1) + weights.min() / 2
        thresholds = self.law.link.predictor(counts.cumsum()[:-1] / counts.sum())
        return np.append(np.zeros(X.shape[1]), thresholds + np.average(offset, weights=weights))

    def domain(self, y: Array, size: int) -> Domain:
        """The thresholds are in order. Those on either side of a level that was not seen may meet."""
        gaps = -np.diff(np.eye(self._cuts, size, size - self._cuts), axis=0)
        seen = np.isin(np.arange(1, self._cuts), y)
        closed, barrier = (
            Polyhedron(rows, np.zeros(len(rows))) if len(rows) else None
            for rows in (gaps[~seen], gaps[seen])
        )
        return Domain(closed, barrier)

    def log_density(self, y: Array, *eta: Array) -> Array:
        return self._log_mass(*self._ends(y, *eta))

    def derivatives(self, y: Array, *eta: Array) -> tuple[Any, Any]:
        ends = self._ends(y, *eta)
        log_mass, first, own = self._log_mass(*ends), [], []
        for sign, end in zip((-1, 1), ends, strict=True):
            finite = np.where(np.isinf(end), 0, end)
            slope = sign * np.exp(
                np.where(end == finite, self.law.log_density(finite), -np.inf) - log_mass
            )
            first.append(slope)
            own.append(np.where(slope == 0, 0, slope * (self.law.derivatives(finite)[0] - slope)))
        across = -first[0] * first[1]
        return first, [[own[0], across], [across, own[1]]]

    @property
    def expression(self) -> Any:  # type: ignore[override]
        return self._logistic_expression if self.law.link.name == "logit" else None

    def recedes(self, y: Array) -> Array:
        return np.array([np.where(y > 0, -1, np.nan), np.where(y < self._cuts, 1, np.nan)])

    def saturated(self, y: Array, *eta: Array) -> Array:
        return np.zeros(y.size)

    def fitted(self, *eta: Array) -> Array:
        """From  X alpha + offset  and the thresholds."""
        return self._probabilities([threshold - eta[0] for threshold in eta[1:]])

    def predict_limit(self, X: Design, offset: Array, limit: Limit) -> Array:
        cuts = (self._cut(X, np.full(X.shape[0], k), offset) for k in range(self._cuts))
        return self._probabilities([limit(cut.matrix) + cut.offset for cut in cuts])

    def sample(self, rng: np.random.Generator, *eta: Array) -> Array:
        return draw_levels(rng, self.fitted(*eta))

    @property
    def _cuts(self) -> int:
        return len(self.levels or ()) - 1

    def _cut(self, X: Design, which: Array, offset: Array) -> Predictor:
        """Each row's chosen threshold less its eta; just minus eta, for one beyond the ends."""
        rows = np.flatnonzero((which >= 0) & (which < self._cuts))
        entries = np.ones(rows.size), (rows, which[rows].astype(int))
        chosen = sparse.csr_array(entries, shape=(which.size, self._cuts))
        if sparse.issparse(X):
            return Predictor(sparse.hstack([-X, chosen], format="csr"), 0, -offset)
        return Predictor(np.hstack([-X, chosen.toarray()]), 0, -offset)

    def _ends(self, y: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
        return np.where(y > 0, lower, -np.inf), np.where(y < self._cuts, upper, np.inf)

    def _log_mass(self, lower: Array, upper: Array) -> Array:
        """log(F(upper) - F(lower)), from the nearer tail."""
        link, is_high = self.law.link, lower > 0
        large = np.where(is_high, link.log_rest(lower), link.log_mean(upper))
        small = np.where(is_high, link.log_rest(upper), link.log_mean(lower))
        rest = LINKS["log"].log_rest(np.minimum(small - large, 0))
        return np.where(large == -np.inf, large, large + rest)

    def _probabilities(self, cuts: list[Array]) -> Array:
        ends = np.column_stack(
            [np.full(cuts[0].size, -np.inf), *cuts, np.full(cuts[0].size, np.inf)]
        )
        with np.errstate(all="ignore"):
            return np.exp(self._log_mass(ends[:, :-1], ends[:, 1:]))

    def _logistic_expression(self, y: Array, lower: Any, upper: Any) -> Any:
        """F(upper) - F(lower) = F(upper) (1 - F(lower)) (1 - exp(lower - upper))."""
        above, below = y > 0, y < self._cuts
        return (
            scattered(above & below, lambda rows: cp.log(1 - cp.exp(lower[rows] - upper[rows])))
            - scattered(above, lambda rows: cp.logistic(lower[rows]))
            - scattered(below, lambda rows: cp.logistic(-upper[rows]))
        )

    def __repr__(self) -> str:
        return f"Ordinal({self.law.link.name} link)"
