"""The intervals of many predictions, at the cost of few.

Measured from the estimate in standard errors, the ends of an interval vary slowly with the
direction of its target, and for normal responses not at all. So they are solved for rows whose
directions are far apart, and interpolated between those wherever that has foretold the next ones.
"""

from collections.abc import Callable, Mapping
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.models.new_rows import NewRows
from cigopt.util.progress import progress
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit

# Up to this many distinct rows are each solved.
EXACT_ROWS = 50
# Past that, rows are solved in rounds of this many. A row passes if interpolation from earlier rounds
# had both its ends to within this share of its width. Another is then interpolated if so many of the
# round's rows that are nearest to it have passed.
ROUND, ACCURACY, NEIGHBOURS = 16, 0.01, 4
# What stands for the width of a one-sided interval, on the scale of a logarithm or logit.
OPEN_WIDTH = 2.0
MOST_ANCHORS = 1_000


class Band:
    """`low` and `high` for each of the targets of `rows`, whose estimates are `centre`."""

    def __init__(
        self, fit: "Fit", rows: NewRows, centre: Array, level: float, how: Mapping[str, Any]
    ) -> None:
        self.fit, self.rows, self.centre, self.level, self.how = fit, rows, centre, level, how
        self.rules: dict[str, None] = {}
        self._solved = self._interpolated = 0
        self._ends = np.column_stack([centre, centre])
        with np.errstate(all="ignore"):
            self._basis = fit.existence.problem.likelihood.derivatives(fit.point).axes
        self._slopes = rows.jacobian(fit.point, design.lengths(self._basis, 1))
        # Rows that are the same have the same random projections.
        sketch = self._slopes @ (
            self._basis @ np.random.default_rng(0).normal(size=(self._basis.shape[1], 2))
        )
        self._near = rows.values(fit.point)
        keys = np.column_stack([sketch, self._near])
        _, first, twins = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        pending = first[sketch[first].any(axis=1) | (not fit.exists and rows.matrix is None)]
        if rows.matrix is not None or fit.exists:
            for is_alike in (np.isfinite, np.isneginf, np.isposinf):
                if (alike := pending[is_alike(centre[pending])]).size > EXACT_ROWS:
                    pending = np.setdiff1d(pending, self._interpolate(alike))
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
        between = f"interpolated between {self._solved} rows that were solved"
        return "; ".join([*self.rules, *[between] * bool(self._interpolated)])

    def _solve(self, rows: Array) -> None:
        self._solved += rows.size
        for row in progress(rows.tolist(), "predict"):
            interval = self.fit.interval(self.rows.target(row), self.level, **self.how)
            self._ends[row] = interval.low, interval.high
            if len(self.rules) < 5:
                self.rules[interval.calibration] = None

    def _interpolate(self, rows: Array) -> Array:
        """Those of `rows` that it has dealt with: all, but where their ends would not be foretold."""
        directions = _Directions(self._slopes[rows], self._basis)
        near, errors = self._near[rows, None], directions.errors[:, None]
        # An infinite estimate is itself one end.
        sides = np.array([-inf, inf]) != self.centre[rows[0]]
        anchors, pending, foretell = np.zeros(0, dtype=int), np.arange(rows.size), None
        while pending.size > ROUND and anchors.size < MOST_ANCHORS:
            fresh = directions.spread(pending, ROUND)
            self._solve(rows[fresh])
            anchors, pending = np.append(anchors, fresh), np.setdiff1d(pending, fresh)
            steps = ((self._ends[rows[anchors]] - near[anchors]) / errors[anchors])[:, sides]
            if not np.isfinite(steps).all():
                break
            before, foretell = foretell, directions.through(anchors, steps)
            if before is None:
                continue
            misses = np.abs(before(fresh) - steps[-ROUND:]) * errors[fresh]
            widths = np.diff(self._ends[rows[fresh]])
            passed = (misses <= ACCURACY * np.where(sides.all(), widths, OPEN_WIDTH)).all(axis=1)
            settled = pending[passed[directions.nearest(pending, fresh, NEIGHBOURS)].all(axis=1)]
            self._ends[np.ix_(rows[settled], sides)] = (
                near[settled] + foretell(settled) * errors[settled]
            )
            self._interpolated += settled.size
            pending = np.setdiff1d(pending, settled)
        return np.delete(rows, pending)


class _Directions:
    """Targets as unit vectors in the metric of the information, which `basis` whitens."""

    def __init__(self, slopes: Design, basis: Array) -> None:
        parts = _blocks(np.arange(slopes.shape[0]), basis.shape[1])
        self.errors = np.concatenate([design.lengths(slopes[part] @ basis, 1) for part in parts])
        self.units, self.basis = design.scale_rows(slopes, 1 / self.errors), basis
        self._closest = np.full(self.errors.size, -inf)  # Each one's cosine with those spread.

    def cosines(self, among: Array, others: Array) -> Array:
        return self.units[among] @ (self.basis @ (design.dense(self.units[others]) @ self.basis).T)

    def spread(self, among: Array, count: int) -> Array:
        """Some of `among`, each the farthest from all that were chosen before."""
        chosen = np.zeros(count, dtype=int)
        for k in range(count):
            chosen[k] = among[self._closest[among].argmin()]
            cosines = self.cosines(among, chosen[[k]])[:, 0]
            self._closest[among] = np.maximum(self._closest[among], cosines)
            self._closest[chosen[k]] = inf
        return chosen

    def nearest(self, among: Array, others: Array, count: int) -> Array:
        """For each of `among`, the positions of the nearest of `others`."""
        return np.argsort(-self.cosines(among, others), axis=1)[:, :count]

    def through(self, anchors: Array, values: Array) -> Callable[[Array], Array]:
        """An interpolant, on Matern's kernel of smoothness 3/2."""

        def kernel(among: Array) -> Array:
            distances = np.sqrt((2 - 2 * self.cosines(among, anchors)).clip(0)) / 2
            return (1 + distances) * np.exp(-distances)

        usual = values.mean(axis=0)
        weights = np.linalg.lstsq(kernel(anchors), values - usual, 1e-12)[0]
        return lambda among: (
            usual + np.vstack([kernel(part) @ weights for part in _blocks(among, anchors.size)])
        )


def _blocks(rows: Array, width: int) -> list[Array]:
    return np.array_split(rows, 1 + rows.size * width // design.BLOCK)
