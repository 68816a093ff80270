"""The solution of an `NPMLE`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cigopt.bayes import goodness
from cigopt.bayes.goodness import GoodnessOfFit
from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.prior import PriorEstimate
from cigopt.core.constraints import Constraint
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.errors import InputError
from cigopt.inference.curve import Curve
from cigopt.inference.target import Target
from cigopt.inference.verbs import Verbs
from cigopt.solvers.records import Options
from cigopt.terms.penalty import Penalty
from cigopt.util.validation import Array, Labels

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NonparametricPrior(Solution, PriorEstimate, Verbs):
    """The NPMLE `g`, over `grid`, which is mostly zeros. `value` is `loglik`, less any penalty.

    The verbs take a function of theta, for its expectation, or a `Ratio` or a `PosteriorMean`.

    Attributes:
        off_grid_gap: On a default grid, the log-likelihood that points off it could add. Where a
            constraint binds, it is what the last refinement changed. NaN on a given grid.
        off_grid_certified: Whether that gap is a bound, and not just such a change.
    """

    g: Array
    sample: Sample
    constraints: Mapping[str, Constraint]
    off_grid_gap: float = np.nan
    off_grid_certified: bool = False
    penalty: Penalty | None = None

    @property
    def prior_constraints(self) -> Mapping[str, Constraint]:
        """The constraints that the prior was fitted under."""
        return self.constraints

    @property
    def loglik(self) -> float:
        """The sum of the observations' log marginal densities."""
        return self.value if self.penalty is None else self.sample.loglik(self.g)

    @property
    def fitted(self) -> Array:
        """The marginal probability of each cell, or for unbinned data its density at each unit."""
        return self.sample.fitted(self.g)

    def goodness_of_fit(self) -> GoodnessOfFit:
        """Whether the fitted marginal could have given the data."""
        free = self.penalty is None and not goodness.is_held(self.duals)
        return goodness.of_prior(self.sample, self.g, self._parameters_seen if free else None)

    def _parameters_seen(self, cells: Array) -> float:
        """How many free masses `cells` can see: their information over that of the whole data."""
        sample, held = self.sample, self.g > 0
        whole = sample.at(np.flatnonzero(held)) * self.g[held, None] / sample.mixed(self.g)
        coarse = cells[:, held] * self.g[held] / np.sqrt(cells @ self.g)[:, None]
        seen = sample.total * coarse.T @ coarse
        shares = np.linalg.eigvals(
            np.linalg.lstsq((whole * sample.counts) @ whole.T, seen, 1e-9)[0]
        )
        return max(float(shares.real.clip(0, 1).sum()) - 1, 0.0)

    @property
    def names(self) -> Labels:
        """The grid's points, as the labels of `g`."""
        return tuple(self.grid.tolist())

    def subject(self, options: Options) -> Self:
        return self

    def locate(self, options: Options) -> Array:
        return self.g

    def read_target(self, given: Any, options: Options) -> Target:
        from cigopt.bayes.floor import OfPrior

        return OfPrior(given, self)

    def curve(self, target: Target, options: Options) -> Curve:
        from cigopt.bayes.floor import FloorCurve, OfPrior

        if not isinstance(target, OfPrior):
            raise InputError(
                "target must say what of the prior is meant, as cg.PosteriorMean(2) does"
            )
        return FloorCurve(self, target, options)

    def estimates(self) -> dict[Any, float]:
        """What a bootstrap records: the CDF, since single masses jump between neighbours."""
        return dict(zip(self.grid.tolist(), self.cdf.tolist(), strict=True))

    def headline(self) -> list[str]:
        less = "" if self.penalty is None else f", less penalty {self.penalty!r}: {self.value:.10g}"
        return [
            f"NPMLE on {np.count_nonzero(self.g)} points: log-likelihood {self.loglik:.10g}{less}",
            *self.sample.describe(self.g),
            *self._off_grid(),
        ]

    def _off_grid(self) -> list[str]:
        gap = self.off_grid_gap
        if np.isnan(gap):
            return []
        if np.isinf(gap):
            return ["The grid could not be refined, so the certificate holds only on it"]
        if not self.off_grid_certified:
            return [f"The last refinement within its ends moved the log-likelihood by {gap:.1e}"]
        return [f"Points off the grid could add {gap:.1e} to the log-likelihood"]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each point that has mass."""
        held = self.g > 0
        return frame({"g": self.g[held], "cdf": self.cdf[held]}, self.grid[held], "theta")
