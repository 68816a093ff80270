"""The fit of a graph family, which says whether it is degenerate: Rinaldo et al. (2009)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cigopt.fitting.fit import Fit
from cigopt.fitting.limit_fit import LimitFit
from cigopt.models.finite_likelihood import FiniteLikelihood

# The share of a statistic's range within which two graphs are alike.
NEAR = 0.2
LITTLE_MASS = 0.5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GraphFit(Fit):
    """A `Fit` of a `GraphFamily`.

    The fit matches the observed statistics on average, but may do so by mixing graphs that are
    nearly empty with graphs that are nearly complete. That is a fault of the model for these data,
    and is a different matter from whether the estimate exists.
    """

    likelihood: FiniteLikelihood

    @cached_property
    def nearby_mass(self) -> float:
        """The fitted probability of a graph whose statistics are near those of an observed one.

        Each statistic is measured in fifths of its range, or in its smallest step if that is more.
        Near is within one such unit, in root mean square.
        """
        statistics, counts = self.likelihood.model.statistics, self.likelihood.data.counts
        steps = [np.diff(np.unique(column)).min(initial=np.inf) for column in statistics.T]
        radius = np.maximum(NEAR * np.ptp(statistics, axis=0), steps) * (1 + 1e-9)
        near = np.zeros(counts.size, dtype=bool)
        for seen in statistics[counts > 0]:
            near |= np.square((statistics - seen) / radius).mean(axis=1) <= 1
        return float(self.fitted @ near)

    @property
    def degenerate(self) -> bool:
        """Whether most of the fitted mass is far from the graphs that were seen."""
        return self.nearby_mass < LITTLE_MASS

    def headline(self) -> list[str]:
        if not self.degenerate:
            return super().headline()
        return [
            *super().headline(),
            f"Degenerate: only {self.nearby_mass:.2%} of the fitted mass is on graphs like those seen",
        ]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GraphLimitFit(GraphFit, LimitFit):
    """A `LimitFit` of a `GraphFamily`, which may be degenerate too."""
