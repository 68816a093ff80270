"""Tests, intervals and profiles from a likelihood ratio, and the one search for an interval's end."""

from collections.abc import Callable
from dataclasses import dataclass
from math import copysign, inf, isfinite, sqrt, ulp
from typing import TYPE_CHECKING, Any

from scipy import special

from cigopt.core.result import Result, frame
from cigopt.errors import SolverFailure
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

CHI_SQUARE = "chi-square"
# A curve that is still below the cut-off this many first guesses away never reaches it.
FAR = 1e10

# Gives -2 log R at a value, and its slope there. Where nothing is feasible, it gives infinity.
Curve = Callable[[float], tuple[float, float]]


def approximate(*reasons: str, residual_df: float = inf) -> str:
    """The `calibration` of a cut-off that these things make approximate."""
    law = CHI_SQUARE if residual_df == inf else f"F(1, {residual_df:g})"
    return f"{law}, approximate ({'; '.join(reasons)})" if reasons else law


def cutoff(confidence_level: float, df: int = 1, residual_df: float = inf) -> float:
    """The chi-square quantile, or df times the F quantile if a dispersion was estimated."""
    level = check.level("confidence_level", confidence_level)
    if residual_df < inf:
        return df * float(special.fdtri(df, residual_df, level))
    return 2 * float(special.gammaincinv(df / 2, level))


def pvalue(statistic: Any, df: int = 1, residual_df: float = inf) -> Any:
    """The tail probability of the law that `cutoff` uses."""
    if residual_df < inf:
        return special.fdtrc(df, residual_df, statistic / df)
    return special.chdtrc(df, statistic)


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
        return [f"Likelihood ratio test of {self.name} = {self.null}, by {self.calibration}"]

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
    """-2 log R, as `statistic`, at each value of `name` in `grid`."""

    name: str
    grid: Array
    statistic: Array
    calibration: str = CHI_SQUARE
    residual_df: float = inf

    def describe(self) -> list[str]:
        return [f"Profile deviance of {self.name}; p-values by {self.calibration}"]

    def to_frame(self) -> "pd.DataFrame":
        columns = {
            "statistic": self.statistic,
            "pvalue": pvalue(self.statistic, 1, self.residual_df),
        }
        return frame(columns, self.grid, self.name)


def find_end(
    curve: Curve, estimate: float, guess: float, limit: float, cut: float, options: Options
) -> float:
    """Where `curve` reaches `cut`, going from `estimate` through `guess` toward `limit`.

    Newton's method on the square root of the curve, which is nearly straight, inside a bracket.
    If the curve stays below `cut` all the way, the end is `limit`, which may be infinite.
    """
    side, root_cut = copysign(1.0, guess - estimate), sqrt(cut)
    unit = abs(guess - estimate)
    inside, outside, value = estimate, limit, guess
    for _ in range(300):
        if not side * inside < side * value < side * outside:
            reach = estimate + 4 * (inside - estimate)
            value = (inside + outside) / 2 if isfinite(outside) else reach
        if not isfinite(outside) and abs(value - estimate) > FAR * unit:
            return outside
        options.time_left()
        statistic, slope = curve(value)
        if statistic < cut:
            inside = value
        else:
            outside = value
        step = side * inf
        if 0 < statistic < inf and side * slope > 0:
            root = sqrt(statistic)
            step = 2 * root * (root_cut - root) / slope
        resolution = 2 * ulp(value)
        if isfinite(step) and (
            abs(statistic - cut) <= 2 * options.tolerance or abs(step) <= resolution
        ):
            return value + step
        if abs(outside - inside) <= max(resolution, 1e-13 * max(abs(value - estimate), unit)):
            return limit if outside == limit else inside
        # A flat stretch must not throw the search far past where the curve turns up.
        value += side * min(side * step, 9 * abs(value - estimate))
    raise SolverFailure("the search for an end of the interval did not converge")
