"""Each unit's posterior under a given prior, by Bayes' rule."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.bayes.mixture.likelihoods import require_possible
from cigopt.bayes.mixture.model import Mixture
from cigopt.bayes.mixture.units import Units, blocks
from cigopt.bayes.most_null import MostNullPrior, NullHeavyPrior
from cigopt.bayes.prior import PriorEstimate
from cigopt.core.result import Result, frame
from cigopt.data import grid as on_grid
from cigopt.data.counts import Counts
from cigopt.errors import InputError
from cigopt.models.families.exponential import ExponentialFamily
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen, read_only
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

PLUG_IN = "The prior is taken as known: for its own uncertainty, use Bounds with a PosteriorMean"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CredibleInterval(Result):
    """For each unit, the grid points that cut off at most half of 1 - `level` in each tail."""

    low: Array
    high: Array
    level: float
    labels: Any

    def describe(self) -> list[str]:
        return [f"{100 * self.level:g}% credible intervals", PLUG_IN]

    def to_frame(self) -> "pd.DataFrame":
        return frame({"low": self.low, "high": self.high}, self.labels)


class Posterior(Frozen, Result):
    """Pr(theta_j | x_i), proportional to  p(x_i | theta_j) g_j,  with a row for each of `x`.

    Args:
        mixture: With a grid. Each observation is used as it is, not as its bin.
        g: The prior, over the grid.
        x: Observations, or `Counts`, which give a row for each cell.
        null: The value of theta that `lfdr` and `lfsr` refer to.
    """

    def __init__(self, mixture: Mixture, g: ArrayLike, x: Any, null: float = 0.0) -> None:
        check.instance("mixture", mixture, Mixture, "a mixture, such as cg.Mixture(kernel, grid)")
        prior = mixture.along_grid("g", check.distribution("g", g), labels_of(g), add=True)
        self.grid, self.g = np.asarray(mixture.grid), read_only(prior)
        self.null = check.scalar("null", null)
        if isinstance(x, Units):
            self.mixture, self._units = mixture, x
        else:
            self.mixture = mixture if isinstance(x, Counts) else mixture.unbinned()
            self._units = self.mixture.units(x, "x")
        self.x, self.labels = self._units.values, self._units.labels
        self.mean, self.sd, *self._rates = self._by_unit(self._summaries)

    @property
    def lfdr(self) -> Array:
        """The local false discovery rate: Pr(theta = null | x)."""
        return self._rates[0]

    @property
    def lfsr(self) -> Array:
        """The local false sign rate: Pr(theta is null, or on its less likely side | x)."""
        return self._rates[1]

    def probability(self, event: Callable[[Array], Any] | ArrayLike) -> Array:
        """Pr(event | x). The event is a test of theta, such as `lambda t: t > 2`, or a mask."""
        happens = self._on_support("event", event)
        check.require("event", happens, (happens == 0) | (happens == 1), "be true or false")
        return self._by_unit(lambda weights: np.minimum(happens @ weights, 1)[None])[0]

    def expectation(self, function: Callable[[Array], Any] | ArrayLike) -> Array:
        """E(function(theta) | x)."""
        values = self._on_support("function", function)
        return self._by_unit(lambda weights: (values @ weights)[None])[0]

    def interval(self, level: float = 0.95) -> CredibleInterval:
        """Equal-tailed credible intervals, each with at least this probability."""
        tail, theta = (1 - check.level("level", level)) / 2, self.grid[self._support]

        def ends(weights: Array) -> Array:
            below, above = (
                (one.cumsum(axis=0) <= tail).sum(axis=0) for one in (weights, weights[::-1])
            )
            return np.array([theta[below], theta[-1 - above]])

        low, high = self._by_unit(ends)
        return CredibleInterval(low=low, high=high, level=level, labels=self.labels)

    @property
    def weights(self) -> Array:
        """The whole posteriors: a row for each unit, and a column for each grid point."""
        check.within_limit(
            "the posterior", self.x.size * self.grid.size, limits.MIXTURE_ENTRIES, "entries"
        )
        weights = np.zeros((self.x.size, self.grid.size))
        weights[:, self._support] = self._by_unit(lambda block: block).T
        return weights

    def describe(self) -> list[str]:
        lines = [f"Posteriors of theta, with 95% credible intervals; null value {self.null:g}"]
        return [*lines, *self._about_rates(), PLUG_IN]

    def to_frame(self) -> "pd.DataFrame":
        interval = self.interval()
        columns = {"x": self.x, "mean": self.mean, "sd": self.sd}
        columns |= {"low": interval.low, "high": interval.high}
        return frame(columns | self._rate_columns(), self.labels)

    def _about_rates(self) -> list[str]:
        if self._sides[1].any():
            return []
        return ["The prior has no mass at the null value, so lfdr is 0"]

    def _rate_columns(self) -> dict[str, Array]:
        return {"lfdr": self.lfdr, "lfsr": self.lfsr}

    @cached_property
    def _support(self) -> Array:
        return np.flatnonzero(self.g)

    @cached_property
    def _sides(self) -> Array:
        """Which points of the support are below the null value, at it, and above it."""
        position = on_grid.find(self.grid, self.null)
        null = self.null if position is None else self.grid[position]
        return 1.0 * (np.sign(self.grid[self._support] - null) == np.array([[-1], [0], [1]]))

    def _summaries(self, weights: Array) -> Array:
        theta = self.grid[self._support]
        mean = theta[0] + (theta - theta[0]) @ weights
        variance = np.einsum("ji,ji->i", np.square(theta[:, None] - mean), weights)
        below, at, above = self._sides @ weights
        lfsr = np.minimum(at + np.minimum(below, above), 1)
        return np.array([mean, np.sqrt(variance), np.minimum(at, 1), lfsr])

    def _on_support(self, name: str, term: Any) -> Array:
        if not callable(term):
            term = self.mixture.along_grid(name, check.vector(name, term), labels_of(term))
            return term[self._support]
        return on_grid.evaluate(name, term, self.grid[self._support])

    def _by_unit(self, summary: Callable[[Array], Array]) -> Array:
        rows = np.concatenate([summary(block) for block in self._blocks()], axis=1)
        return read_only(rows[:, self._units.row])

    def _blocks(self) -> Iterator[Array]:
        """The posteriors over the prior's support, a column for each of some distinct rows."""
        units, theta = self._units, self.grid[self._support]
        log_prior = np.log(self.g[self._support])[:, None]
        for rows in blocks(units.x.size, theta.size):
            log = self.mixture.log_matrix(units.x[rows], units.argument[rows], theta) + log_prior
            peak, seen = log.max(axis=0), units.counts[rows] > 0
            require_possible(units.x[rows], np.where(seen, peak, 0), "x", "the prior")
            with np.errstate(invalid="ignore"):  # An empty cell that is impossible gets NaN.
                weights = np.exp(log - peak)
            yield weights / weights.sum(axis=0)


class SpikelessPosterior(Posterior):
    """Posteriors under a fitted prior that has no spike at the null value.

    What such a prior puts on one grid point is an accident of the grid. So `lfdr` and `lfsr` come
    from `null_prior`, which is solved for when they are first asked for.
    """

    def __init__(self, mixture: Mixture, fit: PriorEstimate, x: Any, null: float) -> None:
        super().__init__(mixture, fit.g, x, null)
        self._fit = fit

    @cached_property
    def null_prior(self) -> NullHeavyPrior:
        """The prior with the most mass at the null value, of those that fit the data."""
        return MostNullPrior(self._fit, self.null).solve()

    @property
    def lfdr(self) -> Array:
        return self._cautious.lfdr

    @property
    def lfsr(self) -> Array:
        return self._cautious.lfsr

    @cached_property
    def _cautious(self) -> Posterior:
        prior = self.null_prior
        return Posterior(self.mixture.on(prior.grid), prior.g, self._units, self.null)

    def _about_rates(self) -> list[str]:
        try:
            mass = self.null_prior.value
        except InputError as error:
            return [f"There is no lfdr or lfsr: {error}"]
        return [
            f"lfdr and lfsr are under the prior with the most mass at the null value "
            f"({mass:.3g}) that fits the data"
        ]

    def _rate_columns(self) -> dict[str, Array]:
        try:
            return super()._rate_columns()
        except InputError:
            return dict.fromkeys(("lfdr", "lfsr"), np.full(self.x.size, np.nan))


def posterior(
    fit: PriorEstimate,
    x: Any = None,
    kernel: ExponentialFamily | None = None,
    null: float | None = None,
) -> Posterior:
    """The posteriors under a fitted prior: that of an `NPMLE`, or of a `GModel`.

    Unless the model has a spike at the null value, `lfdr` and `lfsr` are those of the prior with
    the most mass there that fits the data and keeps the fit's constraints.

    Args:
        fit: The solution.
        x: New observations. By default, the units that were fitted, in their order.
        kernel: That of the new observations, if it is not common to the fitted units.
        null: The value that `lfdr` and `lfsr` refer to: by default the model's spike, or 0.
    """
    check.instance("fit", fit, PriorEstimate, "the solution of an NPMLE or of a GModel")
    mixture, units = fit.mixture, fit.sample.units
    null = fit.null if null is None else check.scalar("null", null)
    if x is not None:
        mixture, units = mixture.for_new_units(kernel), x
    elif kernel is not None:
        raise InputError("kernel is that of new observations: pass x as well")
    elif units.weights is None and mixture.edges is not None:
        mixture = mixture.unbinned()
        units = Units.merge(
            units.values, units.argument[units.row], units.values, None, units.labels
        )
    if null == fit.spike or not fit.mixture.allows(null):
        return Posterior(mixture, fit.g, units, null)
    return SpikelessPosterior(mixture, fit, units, null)
