"""What `sensitivity` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.bounds.variance import VarianceBound
from cigopt.core.result import frame
from cigopt.inference.calibrations.choice import choose
from cigopt.inference.question import Question
from cigopt.inference.results import Interval, Profile
from cigopt.sensitivity.cell_effects import CellEffects
from cigopt.sensitivity.cuts import NEEDED, VERDICTS, Cut
from cigopt.sensitivity.report import Report, adjusted, percent
from cigopt.sensitivity.screen import EMPIRICAL, WORKING
from cigopt.solvers import table
from cigopt.terms.regions import is_raw

if TYPE_CHECKING:
    import pandas as pd

DECLARED = "empirical, declared cells"
REACHED, EXACT_CUT, EXHAUSTED = "reached", "exact cut", "no direction left"
LIMIT, TOO_FEW = "max_directions", "too few values"
# A cell is mentioned if freeing it moves an end by this share of the interval's width.
NOTABLE = 0.02


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Stage:
    """One set of assumptions: its `problem`, the `interval` that it gives, and its `deviance`.

    `cut` describes the direction that this stage added to the one before, if it added one.
    """

    problem: Any
    interval: Interval
    deviance: float
    cut: Cut | None = None

    @property
    def width(self) -> float:
        """That of the interval."""
        return self.interval.high - self.interval.low

    def distance_to(self, other: "Stage") -> float:
        """The larger gap between the ends of the two intervals, as a share of the other's width."""
        one, two = self.interval, other.interval
        return max(abs(one.low - two.low), abs(one.high - two.high)) / other.width

    def __repr__(self) -> str:
        return f"Stage(interval {self.interval.low:.7g} to {self.interval.high:.7g})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Sensitivity(Report):
    """How much of the interval for a mean comes from the model.

    Where every observation has the same value of the statistic, as one graph has, there is no
    model-free part: `empirical`, `cells`, `least` and `greatest` are None.

    Attributes:
        stages: By name: the working model, each added direction, and empirical likelihood.
        stopped: Why the search ended: "reached" (the model-free interval), "exact cut",
            "no direction left", "max_directions" or "too few values" (seen, for another parameter).
        exists: Whether the working model's estimate does. If not, its fit is a limit.
        cells: The outlier analysis.
        least: With `greatest`, the extreme variances over the region of interest.
        calibrated: In a small sample, the model-free interval with its cut-off from a bootstrap.
    """

    stages: Mapping[str, Stage]
    stopped: str
    exists: bool
    cells: CellEffects | None
    least: VarianceBound | None
    greatest: VarianceBound | None
    calibrated: Interval | None

    @property
    def working(self) -> Interval:
        """The interval under the working model."""
        return self.stages[WORKING].interval

    @property
    def empirical(self) -> Interval | None:
        """The model-free interval."""
        return self.stages[EMPIRICAL].interval if EMPIRICAL in self.stages else None

    @property
    def directions(self) -> tuple[Cut, ...]:
        """The sensitive directions, in the order in which they were added."""
        return tuple(stage.cut for stage in self.stages.values() if stage.cut)

    @property
    def needed(self) -> str:
        """The name of the last stage whose direction the data need."""
        needed = [
            name for name, one in self.stages.items() if one.cut and one.cut.verdict == NEEDED
        ]
        return [WORKING, *needed][-1]

    def profiles(
        self,
        grid: ArrayLike | None = None,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> dict[str, Profile]:
        """Each stage's deviance curve; by default, somewhat past the widest interval."""
        if grid is None:
            low = min(stage.interval.low for stage in self.stages.values())
            high = max(stage.interval.high for stage in self.stages.values())
            grid = np.linspace(low - (high - low) / 5, high + (high - low) / 5, 41)
        options = table.options(solver, tolerance, time_limit)
        return {
            name: Question(stage.problem, None, options).profile(grid, choose())
            for name, stage in self.stages.items()
        }

    def _facts(self) -> dict[str, Any]:
        calibrated = self.calibrated and [self.calibrated.low, self.calibrated.high]
        return {"needed": self.needed, "stopped": self.stopped, "calibrated": calibrated}

    def to_frame(self) -> "pd.DataFrame":
        stages, width = self.stages.values(), self.stages[WORKING].width
        columns = {
            "low": [one.interval.low for one in stages],
            "high": [one.interval.high for one in stages],
            "relative_width": [one.width / width for one in stages],
            "deviance": [one.deviance for one in stages],
            "verdict": [one.cut.verdict if one.cut else "" for one in stages],
        }
        return frame(columns, list(self.stages), "assumptions")

    def _sentences(self) -> list[str]:
        sentences = [self._comparison()]
        if not self.exists:
            sentences.append(
                "The working model has no maximum likelihood estimate on these data: its fit is a "
                "limit on the boundary, and the chi-square cut-off is only a guide."
            )
        for before, stage in pairwise(self.stages.values()):
            if cut := stage.cut:
                shift = percent(stage.distance_to(before))
                # Once the square is in the model, every fit has the sample's variance.
                variance = (
                    f", and over its plausible range the variance moves by {percent(cut.change)}"
                )
                sentences.append(
                    f"The {cut.name} direction moves an end by {shift} of the interval's width"
                    f"{variance * (cut.change > 1e-4)}. "
                    f"{VERDICTS[cut.verdict].capitalize()} ({adjusted(cut.adjusted_pvalue)})."
                )
        return [*sentences, *self._ending(), *self._on_cells(), *self._on_variance()]

    def _comparison(self) -> str:
        if self.empirical is None:
            return (
                "Every observation has the same value, so there is no model-free interval: "
                "all of the width comes from the model."
            )
        ratio = self.stages[WORKING].width / self.stages[EMPIRICAL].width
        if abs(ratio - 1) < 0.005:
            return "The working model's interval is as wide as the model-free one."
        return (
            f"The working model's interval is {percent(abs(ratio - 1))} "
            f"{'narrower' if ratio < 1 else 'wider'} than the model-free one."
        )

    def _ending(self) -> list[str]:
        count = len(self.directions)
        added = f"{count} added direction{'s' * (count != 1)}"
        sentences = {
            REACHED: [f"With {added} the ends agree with the model-free ones, to 1% of the width."],
            EXACT_CUT: [
                "The statistic is an exact cut: no added direction can change its interval."
            ],
            EXHAUSTED: ["No further direction has any gain at the fit."],
            LIMIT: [
                f"With {added}, the most allowed, the ends still differ from the model-free ones."
            ],
            TOO_FEW: [
                "Too few distinct values were seen for the data to speak to another direction."
            ],
        }[self.stopped]
        if DECLARED in self.stages:
            wider = self.stages[DECLARED].width / self.stages[EMPIRICAL].width - 1
            sentences.append(
                f"Letting values that were never seen take mass widens the model-free interval by "
                f"{percent(wider)}: that they do not is an assumption which these data cannot check."
            )
        if (calibrated := self.calibrated) is not None:
            sentences.append(
                f"With a cut-off from the bootstrap, as suits a small sample, the model-free interval "
                f"is {calibrated.low:.4g} to {calibrated.high:.4g}."
            )
        return sentences

    def _on_cells(self) -> list[str]:
        if self.cells is None:
            return []
        data, cell, effect = self.cells.data, self.cells.cells[0], self.cells.effect[0]
        if effect < NOTABLE:
            return [f"No single cell moves an end by {NOTABLE:.0%} of the interval's width."]
        return [
            f"The most influential cell is {data.index[cell]} ({data.counts[cell]:g} seen, "
            f"{self.cells.expected[0]:.2g} expected): freeing its weight moves an end by "
            f"{percent(effect)} of the interval's width."
        ]

    def _on_variance(self) -> list[str]:
        if self.least is None or self.greatest is None:
            return []
        binding = dict.fromkeys(self.least.binding + self.greatest.binding)
        return [
            f"Over the region of interest the variance at this mean runs from "
            f"{self.least.value:.4g} to {self.greatest.value:.4g}; the data's own is "
            f"{self.least.data.variance:.4g}. Binding: {', '.join(binding) or 'nothing'}.",
            *(f"{line}." for line in self.least.caveats),
            *self._on_range(self.greatest),
        ]

    def _on_range(self, greatest: VarianceBound) -> list[str]:
        data = greatest.data
        if not is_raw(data):
            return []
        return [
            f"The greatest variance assumes that no value lies outside {data.values[0]:.4g} to "
            f"{data.values[-1]:.4g}: with no such range it has no bound."
        ]
