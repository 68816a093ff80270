"""Categories with no order: the response of a regression, or the cells of one table."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import special

from cigopt.data.counts import Counts
from cigopt.data.design import Design
from cigopt.data.labels import by_name
from cigopt.errors import InputError
from cigopt.models.families.base import BuiltIn, Limit
from cigopt.models.families.levels import draw_levels, given_levels, read_levels, require_several
from cigopt.models.joint import MultinomialLikelihood
from cigopt.models.predictors import Predictor
from cigopt.util import validation as check
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array


class Multinomial(BuiltIn):
    """One category for each row of a `GLM`; or in a `CurvedFamily`, counts with a fixed total.

    In a `GLM`,  log(P(level k) / P(first level)) = X alpha_k + offset.  The coefficients are named
    as in "High: dose", and a fit reports each level's probability.

    Args:
        cells: The categories. In a `GLM` the first is the reference, and by default they are those
            seen. In a `CurvedFamily` they label the probabilities that its function gives, and by
            default they are 0, 1, ...
    """

    curved_likelihood = MultinomialLikelihood
    concave = is_canonical = True
    ratio = "odds ratio"

    def __init__(self, cells: Sequence[Hashable] | None = None) -> None:
        self.cells = self.levels = given_levels("cells", cells)

    def with_link(self, link: Any) -> Self:
        check.choice("link", link, ("logit",))
        return self

    def read(self, name: str, values: Any) -> tuple[Self, Array]:
        levels, y, _ = read_levels(name, values, self.levels)
        require_several(name, levels)
        return self._replace(levels=levels), y

    def names(self, columns: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        if self.levels is None:
            return columns
        return tuple(f"{level}: {column}" for level in self.levels[1:] for column in columns)

    @property
    def designs(self) -> int:
        return 1 if self.levels is None else len(self.levels) - 1

    def layout(self, X: Design, y: Array, offset: Array) -> list[Predictor]:
        """The reference has a predictor too, of 0, so that it can vanish from a row like any level."""
        size, width = X.shape
        reference = Predictor(np.zeros((size, 1)), 0, np.zeros(size))
        return [reference, *(Predictor(X, k * width, offset) for k in range(self.designs))]

    def predictors(self, X: Design, alpha: Array, offset: Any = 0.0) -> list[Array]:
        return [one.at(alpha) for one in self.layout(X, np.zeros(0), offset)]

    def first_guess(self, X: Design, y: Array, weights: Array, offset: Array) -> Array:
        return np.tile(super().first_guess(X, y, weights, offset), self.designs)

    def log_density(self, y: Array, *eta: Array) -> Array:
        stacked = np.array(eta)
        stacked -= stacked[y.astype(int), np.arange(y.size)]
        top = stacked.max(axis=0)
        return -top - np.log(np.exp(stacked - top).sum(axis=0))

    def derivatives(self, y: Array, *eta: Array) -> tuple[Any, Any]:
        """The second come a level at a time, so that memory is not quadratic in the levels."""
        pi, levels = special.softmax(np.array(eta), axis=0), np.arange(len(eta))[:, None]
        seen = y == levels
        first = np.where(seen, (pi * ~seen).sum(axis=0), -pi)  # 1 - pi would lose a small residual.
        rests = np.where(seen, first, 1 - pi)
        return first, (pi[k] * np.where(levels == k, -rests[k], pi) for k in range(len(eta)))

    def expression(self, y: Array, *eta: Any) -> Any:
        stacked, seen = cp.vstack(eta), y == np.arange(len(eta))[:, None]
        return cp.sum(cp.multiply(seen, stacked), axis=0) - cp.log_sum_exp(stacked, axis=0)

    def recedes(self, y: Array) -> Array:
        return np.where(y == np.arange(self.designs + 1)[:, None], np.nan, -1.0)

    def baseline(self, y: Array) -> Array:
        return y

    def saturated(self, y: Array, *eta: Array) -> Array:
        return np.zeros(y.size)

    def fitted(self, *eta: Array) -> Array:
        return special.softmax(np.column_stack(eta), axis=1)

    def predict_limit(self, X: Design, offset: Array, limit: Limit) -> Array:
        layout, size = self.layout(X, np.zeros(0), offset), X.shape[1] * self.designs
        rows = [one.rows(size, is_sparse=True) for one in layout]
        columns = []
        for own, one in zip(rows, layout, strict=True):
            pairs = zip(rows, layout, strict=True)
            odds = np.exp([limit(other - own) + two.offset - one.offset for other, two in pairs])
            columns.append(np.where(np.isinf(odds).any(axis=0), 0.0, 1 / odds.sum(axis=0)))
        return np.column_stack(columns)

    def sample(self, rng: np.random.Generator, *eta: Array) -> Array:
        return draw_levels(rng, self.fitted(*eta))

    def tabulate(self, data: Any, size: int) -> Counts:
        """The counts of the `size` cells, in their order."""
        if self.cells is not None and len(self.cells) != size:
            raise InputError(f"cells has {len(self.cells)} labels for {size} probabilities")
        if not isinstance(data, Counts | Mapping) and labels_of(data) is None:
            counts = check.vector("data", data)
            if counts.size != size:
                raise InputError(
                    f"data must hold a count for each of the {size} cells; got length "
                    f"{counts.size}. Tabulate single observations with cg.Counts.from_samples"
                )
            return Counts(check.non_negative("data", counts))._replace(labels=self.cells)
        table = data if isinstance(data, Counts) else Counts(data)
        if self.cells is not None:
            named = dict(zip(np.asarray(table.index, object).tolist(), table.counts, strict=True))
            return Counts(by_name("data", named, self.cells, 0.0))._replace(labels=self.cells)
        if not table.ordered:
            assert table.labels is not None
            raise InputError(
                f"data has labels, such as {table.labels[0]!r}, in no order of their own, and the "
                f"model's cells have none; list them in the function's order, as in "
                f"cg.Multinomial(cells=[...])"
            )
        return table if len(table) == size else Counts(table.on(np.arange(float(size))))
