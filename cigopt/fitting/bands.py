"""The intervals of many predictions, at the cost of few.

Measured from the estimate in standard errors, the ends of an interval vary slowly with the
direction of its target, and for normal responses not at all. So they are solved for rows whose
directions are far apart, and interpolated between those once that has foretold the next ones.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.data import design
from cigopt.models.new_rows import NewRows
from cigopt.util.progress import progress
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit

# Up to this many distinct rows are each solved.
EXACT_ROWS = 50
# Past that, rows are solved in rounds of at least this many. A round passes if interpolation from
# the earlier ones had every end to within this share of its interval's width.
ROUND, ACCURACY = 16, 0.01
MOST_ANCHORS = 2_000


class Band:
    """`low` and `high` for each of the targets of `rows`, whose estimates are `centre`."""

    def __init__(
        self, fit: "Fit", rows: NewRows, centre: Array, level: float, how: Mapping[str, Any]
    ) -> None:
        self.fit, self.rows, self.centre, self.level, self.how = fit, rows, centre, level, how
        self.rules: dict[str, None] = {}
        self._ends = np.column_stack([centre, centre])
        with np.errstate(all="ignore"):
            self._basis = fit.existence.problem.likelihood.derivatives(fit.point).basis
        self._slopes = rows.jacobian(fit.point, design.lengths(self._basis, 1))
        # Rows that are the same have the same random projections.
        sketch = self._slopes @ (
            self._basis @ np.random.default_rng(0).normal(size=(len(self._basis), 2))
        )
        keys = np.column_stack([sketch, rows.values(fit.point)])
        _, first, twins = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        pending = first[sketch[first].any(axis=1) | (not fit.exists and rows.matrix is None)]
        if rows.matrix is not None or fit.exists:
            regular = pending[np.isfinite(centre[pending])]
            if regular.size > EXACT_ROWS:
                pending = np.setdiff1d(pending, self._interpolate(regular))
        self._solve(pending)
        self.twins = first[twins.ravel()]
        self.low, self.high = self._ends[self.twins].T

    def at(self, rows: Array, steps: Array) -> Array:
        """The targets of `rows`, moved from their estimates by these multiples of the way to an end."""
        centre, end = self.centre[rows], np.where(steps < 0, self.low[rows], self.high[rows])
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(end - centre), centre + np.abs(steps) * (end - centre), end)

    def describe(self) -> str:
        """How the ends were found."""
        return "; ".join(self.rules)

    def _solve(self, rows: Array) -> None:
        for row in progress(rows.tolist(), "predict"):
            interval = self.fit.interval(self.rows.target(row), self.level, **self.how)
            self._ends[row] = interval.low, interval.high
            if len(self.rules) < 5:
                self.rules[interval.calibration] = None

    def _interpolate(self, rows: Array) -> Array:
        """Those of `rows` that it has dealt with: all, unless their ends would not be foretold."""
        slopes, basis, centre = self._slopes[rows], self._basis, self.centre[rows, None]
        parts = np.array_split(np.arange(rows.size), 1 + rows.size * len(basis) // design.BLOCK)
        errors = np.concatenate([design.lengths(slopes[part] @ basis, 1) for part in parts])
        units = design.scale_rows(slopes, 1 / errors)

        def cosines(among: Any, anchors: Any) -> Array:
            return np.asarray(units[among] @ (basis @ (units[anchors] @ basis).T))

        anchors, nearest = [int(errors.argmax())], np.full(rows.size, -np.inf)
        weights, solved = None, 0
        while len(anchors) < min(rows.size // 2, MOST_ANCHORS):
            while len(anchors) < solved + max(ROUND, solved // 2):
                nearest = np.maximum(nearest, cosines(slice(None), anchors[-1:])[:, 0])
                nearest[anchors[-1]] = np.inf
                anchors.append(int(nearest.argmin()))
            self._solve(rows[anchors[solved:]])
            steps = (self._ends[rows[anchors]] - centre[anchors]) / errors[anchors, None]
            if not np.isfinite(steps).all():
                break
            kernel, usual = _kernel(cosines(anchors, anchors)), steps.mean(axis=0)
            passed = weights is not None and _agree(
                kernel[solved:, :solved] @ weights[0] + weights[1], steps[solved:]
            )
            weights, solved = (
                (np.linalg.lstsq(kernel, steps - usual, 1e-10)[0], usual),
                len(anchors),
            )
            if passed:
                others = np.setdiff1d(np.arange(rows.size), anchors)
                for part in np.array_split(others, 1 + others.size * solved // design.BLOCK):
                    steps = _kernel(cosines(part, anchors)) @ weights[0] + usual
                    self._ends[rows[part]] = centre[part] + steps * errors[part, None]
                self.rules[f"interpolated between {solved} rows that were solved"] = None
                return rows
        return rows[anchors] if len(anchors) > 1 else rows[:0]


def _kernel(cosines: Array) -> Array:
    """Matern's, of smoothness 3/2, in the distance between unit vectors."""
    distances = np.sqrt((2 - 2 * cosines).clip(0)) / 2
    return np.asarray((1 + distances) * np.exp(-distances))


def _agree(foretold: Array, solved: Array) -> bool:
    return bool((np.abs(foretold - solved) <= ACCURACY * np.diff(solved, axis=1)).all())
