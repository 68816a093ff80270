"""The units as a prior sees them, and the fewer rows that can stand in for very many."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cigopt.bayes.mixture.kernels import Kernel
from cigopt.bayes.mixture.units import merged
from cigopt.util.validation import Array

# Past this many units, estimates with standard errors and no covariates go on a lattice.
EXACT_UNITS = 20_000
# Its steps: in standard errors along x, and in their logarithm across.
STEP = 0.1
# Within this many standard errors of the centre, a unit moves across at a fixed z-score.
NEAR = 4.0


@dataclass(frozen=True)
class Panel:
    """Rows of observations `x`, each with its kernel's `argument`, covariates and frequency."""

    kernel: Kernel
    x: Array
    argument: Array
    covariates: Array
    counts: Array

    @cached_property
    def position(self) -> Array:
        """Each row's own estimate, on the scale where its error does not depend on theta."""
        return self.kernel.locate(self.x, self.argument)

    @cached_property
    def error(self) -> Array:
        """The standard error of `position`."""
        return self.kernel.error(self.argument)

    def take(self, rows: Any) -> Self:
        """Some of the rows."""
        names = ("x", "argument", "covariates", "counts")
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def quantile(self, values: Array, levels: Any) -> Any:
        """Quantiles over the units, of a value for each row."""
        order = np.argsort(values)
        passed = self.counts[order].cumsum()
        # The mean of the two ways of breaking a tie keeps a change of sign exact.
        places = (np.searchsorted(passed, np.multiply(levels, passed[-1]), s) for s in SIDES)
        return sum(values[order[place]] for place in places) / 2


SIDES: Any = ("left", "right")


@dataclass(frozen=True)
class Summary:
    """A `panel` that stands in for the units: each is a weighted sum of a few of its rows."""

    panel: Panel
    rows: Array
    weights: Array

    @property
    def is_exact(self) -> bool:
        """Whether each unit has a row with just its own values."""
        return len(self.rows) == 1

    def by_unit(self, values: Array) -> Array:
        """A value for each row, as one for each unit."""
        base = values[self.rows[0]]
        # As differences, so that a value which all of a unit's rows share is kept exactly.
        return base + np.einsum("ci,ci->i", values[self.rows[1:]] - base, self.weights[1:])


def summarise(units: Panel, null: float) -> Summary:
    """Equal units merged, in an order that does not depend on theirs; or else a lattice."""
    if units.x.size > EXACT_UNITS and not units.kernel.discrete and not units.covariates.size:
        centre = float(np.median(units.x))
        centre = null if abs(centre - null) < np.median(units.error) else centre
        if np.abs((units.x - centre) / units.error).max() < 1e9:
            return _lattice(units, centre)
    first, row = merged(units.x, units.argument, *units.covariates.T[::-1])
    panel = replace(units.take(first), counts=1.0 * np.bincount(row))
    return Summary(panel, row[None], np.ones((1, row.size)))


def _lattice(units: Panel, centre: float) -> Summary:
    """A unit is counted at its nearest node, and its answers are interpolated between four."""
    error, offset = units.error, units.x - centre
    level = np.floor(np.log(error / error.min()) / STEP).astype(np.intp) + np.c_[[0, 1]]
    errors = error.min() * np.exp(STEP * np.arange(level.max() + 1))
    sides = errors[level]
    across = (error - sides[0]) / (sides[1] - sides[0])
    along = (offset + np.clip(offset / error, -NEAR, NEAR) * (sides - error)) / (STEP * sides)
    cell = np.floor(along)
    along -= cell
    starts, which = np.unique(cell.astype(np.int64) * errors.size + level, return_inverse=True)
    keys = np.union1d(starts, starts + errors.size)
    which = which.reshape(level.shape)
    rows = np.vstack([np.searchsorted(keys, starts + k)[which] for k in (0, errors.size)])
    share = np.array([1 - across, across])
    weights = np.vstack([share * (1 - along), share * along])
    upper, each = across > 0.5, np.arange(error.size)
    nearest = rows[upper + 2 * (np.where(upper, along[1], along[0]) > 0.5), each]
    steps, levels = np.divmod(keys, errors.size)
    counts = 1.0 * np.bincount(nearest, minlength=keys.size)
    x = centre + STEP * steps * errors[levels]
    panel = Panel(units.kernel, x, errors[levels], np.zeros((keys.size, 0)), counts)
    return Summary(panel, rows, weights)
