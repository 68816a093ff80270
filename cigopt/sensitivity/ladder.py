"""What `sensitivity` returns for a regression, or for the mean of a sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.core.result import frame
from cigopt.inference.results import Interval
from cigopt.sensitivity.report import Report, adjusted, percent
from cigopt.sensitivity.screen import DIRECTION, DISPERSION, EMPIRICAL, WORKING
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

NEEDED, NOT_NEEDED, UNTESTED, UNAVAILABLE = "needed", "not needed", "no test", "unavailable"
# The rows that carry the variance are the fewest that hold this share of it, up to this many.
CARRIED, MOST_CARRIERS = 0.9, 5
REASONS = {
    DISPERSION: "a common dispersion: the responses' spread is not the model's",
    DIRECTION: "the sensitive direction: the estimate does not vary as the model says",
    EMPIRICAL: "empirical likelihood: the estimate is skewed in a way that the rungs below omit",
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Rung:
    """One set of assumptions.

    Attributes:
        interval: The target's under them. Its ends are NaN if the rung is unavailable.
        se: Its standard error, where the rung has one.
        pvalue: That of the test that the target equals the ladder's `value`.
        evidence: The p-value of the rung below against this one, adjusted for the number of rungs.
        verdict: "needed", "not needed", "no test" or "unavailable"; empty for the working model.
    """

    interval: Interval
    se: float
    pvalue: float
    evidence: float
    verdict: str

    @property
    def width(self) -> float:
        """That of the interval."""
        return self.interval.high - self.interval.low


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ladder(Report):
    """One target's interval under ever weaker assumptions.

    Attributes:
        rungs: By name, from the working model to empirical likelihood.
        value: What each rung's `pvalue` tests, or None.
        labels: The rows' labels, in the order of the data.
        shares: Each row's share of the estimate's model-free variance.
        expected_shares: Its share under the working model; NaN where the model does not say.
        notes: What else a reader needs to know.
    """

    rungs: Mapping[str, Rung]
    value: float | None
    labels: Any
    shares: Array
    expected_shares: Array
    notes: tuple[str, ...] = ()

    @property
    def needed(self) -> str:
        """The name of the highest rung that the data need."""
        return [WORKING, *(name for name, one in self.rungs.items() if one.verdict == NEEDED)][-1]

    @property
    def reported(self) -> str:
        """`needed`, but for a common dispersion the rung above it.

        Once the model's variance is wrong, data can seldom show whether one factor mends it.
        """
        is_open = self.rungs[DIRECTION].verdict != UNAVAILABLE
        return DIRECTION if self.needed == DISPERSION and is_open else self.needed

    @property
    def interval(self) -> Interval:
        """The interval to report: that of the rung `reported`."""
        return self.rungs[self.reported].interval

    @property
    def working(self) -> Interval:
        """The interval under the working model."""
        return self.rungs[WORKING].interval

    @property
    def empirical(self) -> Interval:
        """The model-free interval."""
        return self.rungs[EMPIRICAL].interval

    @property
    def rows(self) -> "pd.DataFrame":
        """The rows by their `share` of the variance, the greatest first, beside the `expected`."""
        order = self._order
        columns = {"share": self.shares[order], "expected": self.expected_shares[order]}
        return frame(columns, self.labels[order], "row")

    @property
    def carriers(self) -> Array:
        """The positions of the few rows that hold the most of the variance."""
        order = self._order[:MOST_CARRIERS]
        order = order[self.shares[order] > 0]
        return order[: 1 + np.searchsorted(self.shares[order].cumsum(), CARRIED)]

    def to_frame(self) -> "pd.DataFrame":
        rungs, widths = self.rungs.values(), np.array([one.width for one in self.rungs.values()])
        columns = {
            name: [getattr(one.interval, name) for one in rungs]
            for name in ("estimate", "low", "high")
        }
        with np.errstate(all="ignore"):
            columns["relative_width"] = list(widths / widths[0])
        shown = ["se", *["pvalue"] * (self.value is not None), "verdict"]
        columns |= {name: [getattr(one, name) for one in rungs] for name in shown}
        return frame(columns, list(self.rungs), "assumptions")

    def _facts(self) -> dict[str, Any]:
        return {
            "needed": self.needed,
            "reported": self.reported,
            "value": self.value,
            "evidence": {name: one.evidence for name, one in self.rungs.items()},
            "calibration": {name: one.interval.calibration for name, one in self.rungs.items()},
            "rows": {str(self.labels[i]): self.shares[i] for i in self.carriers},
        }

    @property
    def _order(self) -> Array:
        return np.argsort(-self.shares, kind="stable")

    def _sentences(self) -> list[str]:
        return [*self._verdict(), *self._on_rows(), *self.notes]

    def _verdict(self) -> list[str]:
        first, needed = self.rungs[WORKING], self.rungs[self.needed]
        if needed is first:
            tested = [one.evidence for one in self.rungs.values() if np.isfinite(one.evidence)]
            if not tested:
                return ["These data cannot test the working model's variance."]
            return [f"The data do not reject the working model ({adjusted(min(tested))})."]
        shown = self.rungs[self.reported]
        report = f"Report {shown.interval.low:.4g} to {shown.interval.high:.4g}"
        if shown is not needed:
            report += ", which holds even if the dispersion is not common"
        if 0 < first.width < np.inf and shown.width < np.inf:
            report += (
                f": {shown.width / first.width:.3g} times as wide as the working model's interval"
            )
        sentences = [
            f"The data need {REASONS[self.needed]} ({adjusted(needed.evidence)}).",
            f"{report}.",
        ]
        size = 1 - self.working.confidence_level
        if np.isfinite(shown.pvalue) and (first.pvalue < size) != (shown.pvalue < size):
            sentences.append(
                f"That changes the conclusion: the p-value for {self.value:g} goes from "
                f"{first.pvalue:.2g} to {shown.pvalue:.2g}."
            )
        return sentences

    def _on_rows(self) -> list[str]:
        if not (chosen := self.carriers).size:
            return []
        names, share = ", ".join(map(str, self.labels[chosen])), self.shares[chosen].sum()
        return [
            f"{chosen.size} of the {self.shares.size:,} rows ({names}) "
            f"{'carries' if chosen.size == 1 else 'carry'} {percent(share)} of the variance."
        ]
