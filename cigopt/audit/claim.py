"""A fit as its owner has it, beside the certified answer to the same problem."""

from collections.abc import Hashable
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
        comparable: How many parameters, from the first, the owner writes as `fit` does; by default all.
        df: Their degrees of freedom.
        converged: Whether the owner's optimizer says that it finished.
        retry: What to do if it is not at the optimum.
        robust: Whether the intervals to report are to be robust whatever the data show.
        assumes_variance: Whether the owner's errors rest on the form of the family's variance.
        cluster: A label for each row, if only clusters are independent.
        rows: An array or pandas index with a label for each row, if they have any.
        dropped: The labels of the rows that were left out for a missing value.
        notes: What the reader had to decide.
    """

    source: str
    fit: Fit
    estimate: Array
    errors: Array
    comparable: int | None = None
    df: float = inf
    converged: bool = True
    retry: str = ""
    robust: bool = False
    assumes_variance: bool = True
    cluster: Any = None
    rows: Any = None
    dropped: tuple[Hashable, ...] = ()
    notes: tuple[Finding, ...] = ()

    def wald(self, level: float) -> tuple[Array, Array]:
        """The ends of the owner's intervals."""
        reach = special.stdtrit(self.df, (1 + level) / 2) * self.errors
        with np.errstate(invalid="ignore"):
            return self.estimate - reach, self.estimate + reach

    def labels(self, positions: Array) -> tuple[Hashable, ...]:
        """What the owner calls these rows."""
        return tuple((positions if self.rows is None else self.rows[positions]).tolist())

    def pvalue(self, position: int) -> float:
        """That of the owner's test that a parameter is 0."""
        with np.errstate(all="ignore"):
            ratio = np.abs(self.estimate[position]) / self.errors[position]
        return float(2 * special.stdtr(self.df, -ratio))
