"""The solution of `PenalizedMLE`."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import singledispatch
from typing import TYPE_CHECKING, Any

from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.models.base import Likelihood
from cigopt.validation import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Solution):
    """A penalized maximum likelihood estimate. `value` is `loglik` less the penalty.

    Attributes:
        alpha: The estimate, in the order of `names`.
        fitted: The fitted means; for a binomial or a table, the probabilities.
        loglik: The sum of the observations' log densities, constants included.
        exists: Whether the optimum is attained.
        likelihood: The model bound to the data, with any sd or shape as estimated.
        problem: The `PenalizedMLE` that was solved.
    """

    alpha: Array
    fitted: Array
    loglik: float
    exists: bool
    likelihood: Likelihood
    problem: Any

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The parameters' labels."""
        return self.likelihood.names

    def headline(self) -> list[str]:
        penalty = self.problem.penalty
        penalized = "" if penalty is None else f", less penalty {penalty!r}: {self.value:.7g}"
        return [f"Fit of {self.problem.model!r}", f"Log-likelihood {self.loglik:.7g}{penalized}"]

    def to_frame(self) -> "pd.DataFrame":
        return frame({"estimate": self.alpha}, self.names, "parameter")


@singledispatch
def fit_class(likelihood: Likelihood) -> type[Fit]:
    """The class of this likelihood's fits. A model with more to report registers a subclass."""
    return Fit
