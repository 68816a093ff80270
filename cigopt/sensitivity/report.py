"""What the results of `sensitivity` share: a few sentences over a table."""

from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np

from cigopt.core.result import Result
from cigopt.inference.results import Interval
from cigopt.util.plain import plain, table_by_row


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Report(Result):
    """A table with a row for each set of assumptions, and what it means."""

    @property
    def working(self) -> Interval:
        """The interval under the working model."""
        raise NotImplementedError

    @property
    def summary(self) -> str:
        """What the result means, in a few sentences."""
        return " ".join(self._sentences())

    def to_dict(self) -> dict[str, Any]:
        """The result as JSON can hold it. "table" maps each row's name to its columns."""
        found: dict[str, Any] = plain(
            {
                "target": self.working.name,
                "confidence_level": self.working.confidence_level,
                "summary": self.summary,
                **self._facts(),
                "table": table_by_row(self.to_frame()),
            }
        )
        return found

    def describe(self) -> list[str]:
        working = self.working
        name = "the mean" if working.name == "mean" else working.name
        return [
            f"Sensitivity of the {100 * working.confidence_level:g}% interval for {name}, "
            f"estimated at {working.estimate:.7g}",
            *(line for one in self._sentences() for line in fill(one, 96).splitlines()),
        ]

    def _sentences(self) -> list[str]:
        raise NotImplementedError

    def _facts(self) -> dict[str, Any]:
        raise NotImplementedError


def adjusted(pvalue: float) -> str:
    """An adjusted p-value in words, to two figures unless it is too small for a float."""
    return "adjusted p < 1e-300" if pvalue < 1e-300 else f"adjusted p {pvalue:.2g}"


def percent(ratio: float) -> str:
    """A share, to two figures."""
    if ratio == np.inf:
        return "an unbounded factor"
    return f"{ratio:.0%}" if ratio >= 0.095 else f"{ratio:.1%}"
