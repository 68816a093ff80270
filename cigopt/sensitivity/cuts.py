"""Exact and approximate cuts: Anaya-Izquierdo et al., Theorem 1, Definition 4 and Appendix 3."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.result import Result, frame
from cigopt.data.counts import Counts, tabulate
from cigopt.errors import InputError
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.inference import laws
from cigopt.inference.target import Linear
from cigopt.models.finite import FiniteFamily, Statistic, require_identifiable
from cigopt.models.finite_likelihood import FiniteLikelihood
from cigopt.sensitivity.direction import SensitiveDirection
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers import table
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

NEEDED, NOT_NEEDED, ASSUMPTION = "needed", "not needed", "assumption"
VERDICTS = {
    NEEDED: "the data speak to it, and reject the model without it",
    NOT_NEEDED: "the data speak to it, and allow the model without it",
    ASSUMPTION: "the data neither need it nor bound it, so it must stay an assumption",
}


def is_cut(model: FiniteFamily) -> bool:
    """Whether the first statistic s is an exact cut: its variance depends on its mean alone.

    By Theorem 1 that is so when the nuisance parameters do no more to the law of s than its own
    parameter could: the log weight that they add to each level of s is affine in s. That is an
    analytic identity, so it is tested at a few generic points.
    """
    check.instance("model", model, FiniteFamily, "a FiniteFamily")
    levels, level = np.unique(model.statistics[:, 0], return_inverse=True)
    nuisance = model.statistics[:, 1:] - model.statistics[0, 1:]
    if levels.size <= 2 or not nuisance.any():
        return True

    def log_totals(log_weights: Array) -> Array:
        totals = np.full(levels.size, -np.inf)
        np.logaddexp.at(totals, level, log_weights)
        return totals

    conditional = model.log_base - log_totals(model.log_base)[level]
    spans = np.ptp(nuisance, axis=0)
    points = np.random.default_rng(0).standard_normal((3, spans.size)) / np.where(spans, spans, 1)
    position = (levels - levels[0]) / np.ptp(levels)
    # The far points bring out cells that hold almost none of their level's weight.
    for size in (1.0, 10 * (1 - conditional.min())):
        for point in size * points:
            added = log_totals(conditional + nuisance @ point)
            if np.abs(added - added[0] - position * (added[-1] - added[0])).max() > 1e-10 * size:
                return False
    return True


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Cut(Result):
    """How the variance of the statistic of interest depends on one added direction.

    Attributes:
        name: The direction's.
        model: The working model with the direction added.
        exact: Whether the statistic is an exact cut in that model.
        coefficient: The direction's estimate, which is infinite or NaN in a limit.
        low: With `high`, the coefficient's plausible range: its likelihood interval.
        variance: The statistic's variance at the estimate. The mean is the sample's throughout.
        variance_at_low: The variance at that end of the range, as is `variance_at_high`.
        working_variance: The variance without the direction.
        least: With `greatest`, the extremes of the variance over the range.
        statistic: -2 log R for leaving the direction out, which has this `pvalue`.
        adjusted_pvalue: What the verdict rests on. In a search, it allows for the number of
            directions tried and for the size of the sample.
    """

    name: Hashable
    model: FiniteFamily
    confidence_level: float
    exact: bool
    coefficient: float
    low: float
    high: float
    variance: float
    variance_at_low: float
    variance_at_high: float
    working_variance: float
    least: float
    greatest: float
    statistic: float
    pvalue: float
    adjusted_pvalue: float

    @property
    def change(self) -> float:
        """The variance's range as a share of its estimate: 0 at an exact cut."""
        if self.exact or self.greatest == self.least:
            return 0.0
        return (self.greatest - self.least) / self.variance if self.variance else np.inf

    @property
    def verdict(self) -> str:
        """One of "needed", "not needed" and "assumption": neither needed nor bounded."""
        if self.adjusted_pvalue < 1 - self.confidence_level:
            return NEEDED
        return NOT_NEEDED if np.isfinite([self.low, self.high]).all() else ASSUMPTION

    @property
    def answerable(self) -> bool:
        """Whether these data can speak to the direction."""
        return self.verdict != ASSUMPTION

    def describe(self) -> list[str]:
        pvalue = "< 1e-300" if self.adjusted_pvalue < 1e-300 else f"{self.adjusted_pvalue:.3g}"
        effect = f"over its plausible range the variance moves by {self.change:.1%}"
        return [
            f"Direction {self.name}: {'an exact cut' if self.exact else effect}",
            f"{VERDICTS[self.verdict].capitalize()} (p {pvalue})",
        ]

    def to_frame(self) -> "pd.DataFrame":
        variances = (
            self.working_variance,
            self.variance_at_low,
            self.variance,
            self.variance_at_high,
        )
        columns = {
            "coefficient": [0.0, self.low, self.coefficient, self.high],
            "variance": variances,
        }
        return frame(columns, ["left out", "low", "estimate", "high"])


def approximate_cut(
    model: FiniteFamily,
    data: Any,
    direction: Statistic,
    confidence_level: float = 0.95,
    *,
    name: Hashable = None,
    solver: str | None = None,
    tolerance: float = 1e-6,
    time_limit: float | None = None,
) -> Cut:
    """How far adding `direction` to `model` is from leaving inference on the mean alone.

    Args:
        model: The working model.
        data: Observations, or `Counts`.
        direction: The statistic to add: an array over the cells, or a function of the values.
        confidence_level: That of the direction's plausible range.
        name: What to call the direction.
        solver: As for `solve`, like `tolerance` and `time_limit`.
    """
    require_identifiable(model)
    wider = model.extend(model.over_cells("direction", direction), name)
    if wider.aliased():
        raise InputError("direction is constant, or a combination of the model's own statistics")
    options = table.options(solver, tolerance, time_limit)
    return measure_cut(model, wider, model.tabulate(data), confidence_level, options)


def measure_cut(
    model: FiniteFamily, wider: FiniteFamily, data: Counts, level: float, options: Options
) -> Cut:
    """The `Cut` of the last statistic of `wider`, which `model` lacks."""
    cut, added = laws.cutoff(level), wider.statistics[:, -1] - wider.statistics[0, -1]
    fit = PenalizedMLE(wider, FiniteLikelihood(wider, data)).solve_with(options)
    low, high = fit.curve(Linear(np.eye(len(wider.names))[-1]), options).ends(cut)
    working = FiniteLikelihood(model, data)
    squares = working.centred[:, 0] ** 2

    def fit_at(coefficient: float) -> Array:
        if not np.isfinite(coefficient):
            return fit.fitted
        tilted = working._replace(log_base=working.log_base + coefficient * added)
        return tilted.fitted(SmoothProblem(tilted, {}).answer(options).point["alpha"])

    without, variance = fit_at(0.0), float(fit.fitted @ squares)
    ends = [float(fit_at(end) @ squares) for end in (low, high)]
    # The variance need not be monotone in the coefficient.
    inner = np.linspace(low, high, 5)[1:-1] if np.isfinite([low, high]).all() else ()
    variances = [variance, *ends, *(float(fit_at(one) @ squares) for one in inner)]
    with np.errstate(divide="ignore"):
        losses = working.loss_of(np.log([without, fit.fitted]))
    statistic = max(2 * float(losses[0] - losses[1]), 0.0)
    return Cut(
        name=wider.names[-1],
        model=wider,
        confidence_level=level,
        exact=is_cut(wider),
        coefficient=float(fit.alpha[-1]),
        low=float(low),
        high=float(high),
        variance=variance,
        variance_at_low=ends[0],
        variance_at_high=ends[1],
        working_variance=float(without @ squares),
        least=min(variances),
        greatest=max(variances),
        statistic=statistic,
        pvalue=(pvalue := float(laws.pvalue(statistic))),
        adjusted_pvalue=pvalue,
    )


def profile_curvature(data: Counts | ArrayLike) -> float:
    """The +1 curvature, for one observation, of empirical likelihood's curve at the sample mean.

    By Appendix 3 it is the gain of the most sensitive direction at the data's own distribution,
    over the variance: sqrt(kurtosis - skewness^2 - 1). It is 0 on two values, an exact cut.
    """
    data = tabulate(data)
    seen = data.counts > 0
    if seen.sum() < 2:
        raise InputError("data must have at least two distinct values")
    standard = data.centred[seen] / np.sqrt(data.variance)
    own = FiniteFamily(data.frequencies[seen], standard)
    return SensitiveDirection(own, Counts(data.counts[seen])).solve().value
