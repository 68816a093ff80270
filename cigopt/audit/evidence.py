"""What the checks share: the fits, the test of the variance, and the two intervals."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cigopt.audit.claim import Claim
from cigopt.audit.parabola import parabola
from cigopt.audit.variance import assess
from cigopt.data.design import Design
from cigopt.errors import InputError, SolverFailure
from cigopt.fitting.fit import Fit
from cigopt.fitting.robust import leverages
from cigopt.inference.results import Interval
from cigopt.inference.side_by_side import SideBySide
from cigopt.models.parts import Cases, need
from cigopt.solvers.records import Options
from cigopt.util.progress import progress
from cigopt.util.validation import Array


class Evidence:
    """One audit's work in hand.

    Attributes:
        chosen: The positions, in the fit, of the rows of `table`.
        plain: The fit without its penalty, if that can be had.
        core: `plain` without any redundant columns, or rows that are fitted in the limit.
        places: The position in `core` of each row of `table`, or -1 if it has none.
        failures: Why a row of `table` has no interval, by row.
    """

    def __init__(self, claim: Claim, chosen: Sequence[int], level: float, options: Options) -> None:
        self.claim, self.fit, self.options = claim, claim.fit, options
        self.chosen, self.level = np.array(chosen), level
        self.plain = self._unpenalized()
        self.core, inside = self.plain.interior
        places = np.full(self.fit.alpha.size, -1)
        places[inside] = np.arange(inside.size)
        self.places = np.where(np.isfinite(self.plain.alpha), places, -1)[self.chosen]
        self.variance = assess(claim, self.core, self.places[self.places >= 0])
        self._robust = (self.pick(self.variance.robust) == 1) | self.variance.robust.all()
        self.failures: dict[int, str] = {}
        self._how: dict[int, dict[str, Any]] = {}
        intervals = [self._interval(row) for row in progress(range(len(chosen)), "intervals")]
        wald_low, wald_high = claim.wald(level)
        self.table = SideBySide(
            names=tuple(self.fit.names[j] for j in chosen),
            confidence_level=level,
            estimate=self.fit.alpha[self.chosen],
            claimed=claim.estimate[self.chosen],
            wald_low=wald_low[self.chosen],
            wald_high=wald_high[self.chosen],
            low=np.array([one.low if one else np.nan for one in intervals]),
            high=np.array([one.high if one else np.nan for one in intervals]),
            calibrations=tuple(one.calibration if one else "none" for one in intervals),
        )

    @property
    def is_robust(self) -> Array:
        """A mask of the rows of `table` whose intervals are."""
        return np.array(["cluster" in self._how.get(row, ()) for row in range(self.chosen.size)])

    @property
    def unidentified(self) -> Array:
        """A mask of the rows of `table` that the design cannot identify."""
        return np.array([name in self.plain.aliased for name in self.table.names])

    def pick(self, values: Array) -> Array:
        """From an entry for each parameter of `core`, one for each row of `table`, or else NaN."""
        return np.where(self.places >= 0, values[self.places], np.nan)

    def time_limit(self) -> float | None:
        """What is left of the audit's, for one more verb."""
        left = self.options.time_left()
        return None if left == np.inf else left

    def names(self, mask: Array) -> tuple[Hashable, ...]:
        """Those of some rows of `table`."""
        return tuple(name for name, wanted in zip(self.table.names, mask, strict=True) if wanted)

    def pvalue(self, row: int) -> float:
        """The test that a parameter is 0, by the rule of its interval."""
        how = self._how[row]
        fit, left = self.plain if how else self.fit, self.time_limit()
        return fit.test(self._target(row), time_limit=left, **how).pvalue

    @cached_property
    def cases(self) -> tuple[Cases, Design, Array]:
        """The cases of `core`, axes along which its information is 1, and the leverages."""
        fit = self.core
        with np.errstate(all="ignore"):
            cases = need(fit.expansion.likelihood.cases(fit.point), "cases", "this check")
        return cases, fit.expansion.axes, leverages(cases, fit.expansion.axes)

    def labels(self, cases: Sequence[int]) -> tuple[Hashable, ...]:
        """What the user calls these cases: their labels, or else their positions."""
        used, positions = self.core._rows, np.array(cases)
        return self.claim.labels(positions if isinstance(used, slice) else used[positions])

    def _unpenalized(self) -> Fit:
        try:
            return self.fit.unpenalized(self.options)
        except (InputError, SolverFailure):
            self.options.time_left()
            return self.fit

    def _target(self, row: int) -> Array:
        # Names may repeat, or be integers that are not positions.
        return 1.0 * (np.arange(self.fit.alpha.size) == self.chosen[row])

    def _interval(self, row: int) -> Interval | None:
        """Robust if that is called for and can be had, and otherwise by the default rule."""
        ways: list[dict[str, Any]] = [{}]
        if self._robust[row]:
            ways.insert(0, {"calibration": "robust", "cluster": self.claim.cluster})
        elif self.plain is self.core and (
            quick := parabola(self.core, self._target(row), self.level)
        ):
            ways.insert(0, {"calibration": quick})
        for how in ways:
            fit, left = self.plain if how else self.fit, self.time_limit()
            try:
                found = fit.interval(self._target(row), self.level, time_limit=left, **how)
            except (InputError, SolverFailure) as error:
                self.options.time_left()
                self.failures[row] = str(error)
                continue
            if not np.isnan([found.low, found.high]).any():
                self._how[row] = how
                return found
        return None
