"""One profile of a likelihood ratio, whatever the likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import inf, isfinite, nan, sqrt, ulp
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cigopt.core.batch import Batch
from cigopt.errors import InputError
from cigopt.inference.resampling import Task
from cigopt.inference.search import Statistic, find_end
from cigopt.solvers.records import Answer, Options
from cigopt.util.progress import progress
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.inference.calibrations.base import Calibration


@dataclass(frozen=True)
class Point:
    """The best fit with the target held at `value`.

    Attributes:
        statistic: -2 log R; infinite where nothing is feasible.
        slope: Its derivative in `value`.
        answer: The held fit, with its optimum and the constraints that bind, if there is one.
    """

    value: Any
    statistic: float = inf
    slope: float = nan
    answer: Answer | None = None


class HeldFace(NamedTuple):
    """The face F0 of a held fit: dim F - dim F0, and a key for each inequality that it meets."""

    lost: int
    inequalities: frozenset[Hashable] = frozenset()


# What the search for an end compares with the cut-off, and its slope.
Measure = Callable[[Point], tuple[float, float]]


def plain(point: Point) -> tuple[float, float]:
    """The likelihood ratio itself."""
    return point.statistic, point.slope


class Curve(ABC):
    """-2 log R as a function of the value of one target. It serves one call, in one thread.

    Attributes:
        estimate: Where the statistic is 0. It may be infinite, or NaN if it is undetermined.
        unit: Roughly a standard error, which sets the first step of a search.
        limits: The values beyond which nothing is feasible, if they are known.
        df: The length of the target.
        residual_df: The degrees of freedom of an estimated dispersion.
        caveats: What the solves so far have shown to make a first-order cut-off approximate.
        rules: The rules, in words, by which a calibration has judged it so far.
        picked: For a calibration that picks a rule by the curve's structure, the one that it picked.
    """

    estimate: Any
    unit: float
    limits = (-inf, inf)
    df = 1
    residual_df = inf

    def __init__(self, options: Options) -> None:
        self.options = options
        self.caveats: dict[str, None] = {}
        self.rules: dict[str, None] = {}
        self.picked: dict[Any, Any] = {}
        self._last_asked: Point | None = None

    @abstractmethod
    def evaluate(self, value: Any) -> Point:
        """The best fit at `value`."""

    def at(self, value: Any) -> Point:
        """`evaluate`, for a value that is reported; asking twice running costs nothing more."""
        last = self._last_asked
        if last is None or not (last.value is value or np.array_equal(last.value, value)):
            self._last_asked = last = self.evaluate(value)
            self.note(last)
        return last

    def note(self, point: Point) -> None:
        """Add to `caveats` what holds a fit that is reported."""
        return

    @property
    def centre(self) -> float:
        """A finite value at or near which the statistic is 0."""
        return float(self.estimate)

    def ends(self, cut: float, measure: Measure = plain) -> tuple[float, float]:
        """The least and greatest values, around the estimate, whose `measure` is at most `cut`."""
        return self.end(-1, cut, measure), self.end(1, cut, measure)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        """The lower end if `side` is -1, and the upper if it is 1."""
        centre = self.centre
        if self.limits[side > 0] == centre or (guess := self.guess(side, cut)) == centre:
            return centre
        return self.end_beyond(centre, guess, cut, measure)

    def end_beyond(self, inside: float, guess: float, cut: float, measure: Measure) -> float:
        """The end that lies beyond `inside`, on the side of `guess`."""
        limit = self.limits[bool(guess > inside)]
        return find_end(self.measured(measure), inside, guess, limit, cut, self.options)

    def guess(self, side: int, cut: float) -> float:
        """Where the search for an end first looks."""
        return self.centre + side * max(sqrt(cut) * self.unit, 8 * ulp(self.centre))

    def measured(self, measure: Measure) -> Statistic:
        """`measure` as a function of the value."""
        return lambda value: measure(self.evaluate(value))

    def grid(self, low: float, high: float) -> Array:
        """Values that span an interval, or as much of it as is near the data."""
        centre, ends = self.centre, (low, high)
        finite = [abs(end - centre) for end in ends if isfinite(end)]
        reach = 10 * (max(finite, default=0) or self.unit)
        return np.linspace(max(ends[0], centre - reach), min(ends[1], centre + reach), 61)

    def sweep(self, grid: Array, read: Callable[[Point], Any]) -> Array:
        """What `read` makes of each value, working outward so that each solve starts near another."""
        order = np.argsort(np.abs(grid - self.centre))
        found = [read(self.at(float(grid[i]))) for i in progress(order, "profile")]
        return np.array(found)[np.argsort(order)]

    def statistics(self, grid: Array) -> Array:
        """-2 log R at each value. A curve may do this faster all at once."""
        return self.sweep(grid, lambda point: point.statistic)

    def shown(self, value: Any) -> Any:
        """One of this curve's values in the user's terms, for a curve with coordinates of its own."""
        return value

    def held(self, value: Any) -> Any:
        """The inverse of `shown`."""
        return value

    # What follows is for calibrations. A curve gives those that it can.

    def default_rule(self) -> "Calibration | None":
        """The calibration that its structure calls for; None for chi-square."""
        return None

    def robust_rule(self, cluster: Any) -> "Calibration":
        """The calibration that does not rest on the model's variance."""
        raise InputError("a robust calibration is for the fit of a model; use bootstrap")

    def irregularity(self) -> str | None:
        """Why r* does not apply, or None if it does."""
        return "it is for the parameters of a fitted model"

    def corrected(self, point: Point) -> tuple[float, float]:
        """-2 log R with any shape profiled out, and log(r / u), which is NaN if it is undefined.

        For a joint target that is the logarithm of Skovgaard's gamma.
        """
        return point.statistic, nan

    def direct_end(self, side: int, cut: float, adjusted: bool = False) -> float | None:
        """Where the statistic, or r* squared if `adjusted`, is `cut`; None if that takes a search."""
        return None

    def held_face(self, point: Point | None) -> HeldFace | None:
        """None if neither the estimate nor `point` meets an inequality."""
        return None

    def most_face_df(self) -> int:
        """A bound on the dimensions that any held fit loses."""
        return self.df

    def exact_tails(self, value: float) -> tuple[float, float, float]:
        """The chances, at `value`, of a sufficient statistic below, at and above the one seen."""
        raise InputError("an exact calibration is for one target of a Poisson or binomial GLM")

    def replicate(self, null: Point | None) -> Task:
        """A draw of the statistic at a true value: from the held fit `null`, or else the best one."""
        raise InputError("bootstrap needs data that can be drawn again, and this problem has none")

    def batch(self, null: Point | None) -> Batch | None:
        """A way to many of those draws at a time, if there is one."""
        return None

    def bartlett_factor(self) -> float:
        """The statistic's mean over its degrees of freedom, to second order."""
        raise InputError("bartlett has a formula only for empirical likelihood; use bootstrap")
