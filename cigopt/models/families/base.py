"""What a family of response distributions provides."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from cigopt.data.labels import Rows
from cigopt.models.differences import differences
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array


class Family(Frozen):
    """The law of one row's response, given one linear predictor for each of `parameters`.

    Only `log_density` is required. In a `GLM` the first predictor is  X alpha + offset,  and each
    of the others is a parameter of its own, common to all rows.

    Attributes:
        parameters: A name for each predictor.
        concave: Whether the log density is concave in the predictors, so that a fit is global.
        expression: None, or a method (y, *eta) that gives each log density in cvxpy. A fit then
            runs as one cone program on any named solver.
        sample: None, or a method (rng, *eta) that draws a response for each row.
    """

    parameters: tuple[str, ...] = ("mean",)
    concave: bool = False
    expression: Callable[..., Any] | None = None
    sample: Callable[..., Array] | None = None

    @abstractmethod
    def log_density(self, y: Array, *eta: Array) -> Array:
        """That of each row, constants included."""

    def derivatives(self, y: Array, *eta: Array) -> tuple[Array, Array]:
        """Those of `log_density` in the k predictors: k by n, and k by k by n."""
        stacked = np.array(eta)
        return differences(
            lambda t: self.log_density(y, *(stacked + t[:, None])), np.zeros(len(eta))
        )

    def start(self, y: Array) -> list[Any]:
        """A first value of each predictor: a number, or for the first, one for each row."""
        return [0.0] * len(self.parameters)

    def fitted(self, *eta: Array) -> Array:
        """What a fit reports for each row; by default the first predictor."""
        return eta[0]

    def check_response(self, name: str, y: Array) -> None:
        """Refuse values that the family cannot produce."""

    def aligned(self, rows: Rows) -> tuple[Rows, Self]:
        """The family with any labelled argument of its own in the order of `rows`."""
        return rows, self

    def for_units(self, size: int, rows: Any = slice(None)) -> Self:
        """The family with any argument spread over `size` units, of which `rows` are kept."""
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
