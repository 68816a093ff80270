"""The test of what the data are told beyond the definition of the parameter."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cigopt.core.result import Result, frame
from cigopt.inference import laws

if TYPE_CHECKING:
    import pandas as pd

# Side information is said to be contradicted below this p-value.
CONTRADICTED = 0.01


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Overidentification(Result):
    """-2 log R of the best fit against the data's own frequencies (Qin and Lawless 1994).

    Attributes:
        df: One for each surplus equation, equality, and inequality that binds.
        tested: What is under test, in words.
    """

    statistic: float
    df: int
    tested: str

    @property
    def pvalue(self) -> float:
        """By the chi-square law; 1 if there is nothing to test."""
        return float(laws.pvalue(self.statistic, self.df)) if self.df else 1.0

    @property
    def contradiction(self) -> str | None:
        """That the data contradict it, in words, if they do."""
        if self.pvalue >= CONTRADICTED:
            return None
        return f"the data contradict {self.tested}, p {self.pvalue:.2g}"

    def describe(self) -> list[str]:
        return [f"Over-identification test of {self.tested or 'nothing: no equation is surplus'}"]

    def to_frame(self) -> "pd.DataFrame":
        columns = {"statistic": [self.statistic], "df": [self.df], "pvalue": [self.pvalue]}
        return frame(columns, ["over-identification"])
