"""A fit as its owner has it, beside the certified answer to the same problem."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from scipy import special

from cigopt.audit.findings import Finding
from cigopt.fitting.fit import Fit
from cigopt.util.validation import Array


@dataclass(frozen=True, kw_only=True, eq=False)
class Claim:
    """What a reader makes of any library's fit.

    Attributes:
        source: The library and the model, in words.
        fit: The certified solution of the rebuilt problem.
        estimate: The owner's estimate.
        errors: The owner's standard errors.
        df: Their degrees of freedom.
        converged: Whether the owner's optimizer says that it finished.
        retry: What to do if it is not at the optimum.
        robust: Why the family's variance is not to be assumed, if it is not.
        cluster: A label for each row, if only clusters are independent.
        rows: A label for each row, if they have any.
        dropped: The labels of the rows that were left out for a missing value.
        notes: What the reader had to decide.
    """

    source: str
    fit: Fit
    estimate: Array
    errors: Array
    df: float = inf
    converged: bool = True
    retry: str = ""
    robust: str | None = None
    cluster: Any = None
    rows: Sequence[Hashable] | None = None
    dropped: tuple[Hashable, ...] = ()
    notes: tuple[Finding, ...] = ()

    def wald(self, level: float) -> tuple[Array, Array]:
        """The ends of the owner's intervals."""
        reach = special.stdtrit(self.df, (1 + level) / 2) * self.errors
        with np.errstate(invalid="ignore"):
            return self.estimate - reach, self.estimate + reach

    def pvalue(self, position: int) -> float:
        """That of the owner's test that a parameter is 0."""
        with np.errstate(all="ignore"):
            ratio = np.abs(self.estimate[position]) / self.errors[position]
        return float(2 * special.stdtr(self.df, -ratio))
