"""What the three verbs return."""

from dataclasses import dataclass
from math import inf
from typing import TYPE_CHECKING, Any

from cigopt.core.result import Result, frame
from cigopt.inference.laws import CHI_SQUARE
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TestResult(Result):
    """A likelihood ratio test that `name` equals `null`. `statistic` is -2 log R."""

    __test__ = False  # It is not one of pytest's.

    name: str
    null: Any
    statistic: float
    pvalue: float
    df: int = 1
    calibration: str = CHI_SQUARE

    def describe(self) -> list[str]:
        null = self.name if self.null is None else f"{self.name} = {self.null}"
        return [f"Likelihood ratio test of {null}, by {self.calibration}"]

    def to_frame(self) -> "pd.DataFrame":
        columns = {"statistic": [self.statistic], "df": [self.df], "pvalue": [self.pvalue]}
        return frame(columns, [self.name])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Interval(Result):
    """The values of `name` that a likelihood ratio test does not reject."""

    name: str
    estimate: float
    low: float
    high: float
    confidence_level: float
    calibration: str = CHI_SQUARE

    def describe(self) -> list[str]:
        return [f"{100 * self.confidence_level:g}% likelihood interval, by {self.calibration}"]

    def to_frame(self) -> "pd.DataFrame":
        columns = {"estimate": [self.estimate], "low": [self.low], "high": [self.high]}
        return frame(columns, [self.name])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Profile(Result):
    """-2 log R, as `statistic`, at each value of `name` in `grid`, and the `pvalue` of a test there."""

    name: str
    grid: Array
    statistic: Array
    pvalue: Array
    calibration: str = CHI_SQUARE
    residual_df: float = inf

    def describe(self) -> list[str]:
        return [f"Profile deviance of {self.name}; p-values by {self.calibration}"]

    def to_frame(self) -> "pd.DataFrame":
        columns = {"statistic": self.statistic, "pvalue": self.pvalue}
        return frame(columns, self.grid, self.name)
