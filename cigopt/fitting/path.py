"""Fits along the strength of a penalty."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from cigopt.core.result import Result, frame
from cigopt.existence.verdict import Existence
from cigopt.fitting.fit import Fit
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FitPath(Result):
    """A certified fit for each strength of the penalty.

    Attributes:
        c: The strengths: a built-in penalty's c, or the factor on a sum or on a user's own.
        solutions: The certified solution at each.
        dress: Makes the fit from a strength and its solution.
    """

    c: Array
    solutions: tuple[Existence, ...]
    dress: Callable[[float, Existence], Fit]

    @cached_property
    def fits(self) -> tuple[Fit, ...]:
        """The fit at each strength. Each has fitted values, so they are made on first use."""
        return tuple(map(self.dress, self.c.tolist(), self.solutions))

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The parameters' labels."""
        return self.fits[0].names

    @property
    def alpha(self) -> Array:
        """The estimates: a row for each strength."""
        return np.array([found.alpha for found in self.solutions])

    @property
    def nonzero(self) -> Array:
        """How many parameters are not zero, but for a cone solver's rounding, at each strength."""
        sizes = np.abs(self.alpha)
        largest = sizes[np.isfinite(sizes)].max(initial=0)
        rounding = [0.0 if fit.solver == "DIRECT" else 1e-9 * largest for fit in self.fits]
        return np.count_nonzero(~(rounding >= sizes.T), axis=0)

    def coefficients(self) -> "pd.DataFrame":
        """`alpha` as a table, with a column for each parameter."""
        import pandas as pd

        return pd.DataFrame(self.alpha, pd.Index(self.c, name="c"), pd.Index(self.names))

    def describe(self) -> list[str]:
        problem = self.fits[0].problem
        alerts = dict.fromkeys(f"{alert}." for fit in self.fits for alert in fit.alerts)
        return [
            f"Fits of {problem.model!r} at {self.c.size} strengths of {problem.penalty.name}",
            f"All certified: largest gap {max(fit.gap for fit in self.fits):.1e}",
            *alerts,
        ]

    def to_frame(self) -> "pd.DataFrame":
        columns = {"loglik": [fit.loglik for fit in self.fits], "nonzero": self.nonzero}
        return frame(columns, self.c, "c")
