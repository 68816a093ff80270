"""The NPMLE among priors that rise to one point and fall after it, by linear algebra alone.

Such a prior is a mixture of even laws on intervals about that point (Khinchine 1938), so the steps
of the free NPMLE serve, with intervals in the place of points.
"""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality

from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.npmle.steps import WorkingSetLoss, troughs
from cigopt.core.formulation import BuiltProblem
from cigopt.core.presolve import is_linear_in
from cigopt.util.frozen import read_only
from cigopt.util.latest import Latest
from cigopt.util.validation import Array


@dataclass(frozen=True)
class Peak:
    """The constraint `name`:  g / widths  rises up to the position `mode`, and then falls.

    `rates` take the multiplier of each difference of neighbours to the constraint's own terms.
    """

    name: str
    widths: Array
    mode: int
    rates: Array

    @classmethod
    def of(cls, built: BuiltProblem, g: cp.Variable) -> "Peak | None":
        """None unless the only constraint is of this form, as `Unimodal` and `Monotone` are."""
        ((name, parts),) = built.named.items()
        if len(parts) != 1 or parts[0].shape != (g.size - 1,) or g.size < 3:
            return None
        if not (isinstance(part := parts[0], Inequality) and is_linear_in(part, g)):
            return None

        def rows(at: Array) -> Array:
            g.save_value(1.0 * at)
            return np.asarray(part.expr.value)

        # A row that compares two neighbours has one term at an even point, and one at an odd.
        even, probe = np.arange(g.size) % 2 == 0, np.sin(np.arange(g.size) ** 2 + 1.0)
        both = np.array([rows(even), rows(~even)])
        own, after = np.where(even[:-1], both, both[::-1])
        rest = np.abs(rows(probe) - own * probe[:-1] - after * probe[1:])
        is_chain = (own * after < 0) & (rest <= 1e-14 * np.abs(own - after))
        if not is_chain.all() or (np.diff(np.sign(own)) > 0).any():
            return None
        widths = np.append(1, np.cumprod(-own / after))
        part.save_dual_value(1 / np.abs(own) / widths[:-1])
        return cls(name, widths, int(np.count_nonzero(own > 0)), built.multipliers()[name])

    def outward(self, values: Array) -> tuple[Array, Array]:
        """Sums from the mode to each point on its left, and from past it to each on its right."""
        return values[self.mode :: -1].cumsum(), np.append(0, values[self.mode + 1 :].cumsum())


class PeakedLoss(WorkingSetLoss):
    """With a model on the stretches over which the prior is level, cut where it would gain."""

    def __init__(self, sample: Sample, peak: Peak) -> None:
        super().__init__(sample)
        self._peak, self._latest = peak, Latest()

    def marginal(self, g: Array) -> Array:
        return self._latest.get("marginal", g, lambda at: at @ self.sample.matrix)

    def admitted(self, g: Array) -> Array:
        """The least density of this shape that is over that of `g`."""
        widths, mode = self._peak.widths, self._peak.mode
        density = g / widths
        for side in (density[: mode + 1], density[mode:][::-1], density[: mode + 1]):
            np.maximum.accumulate(side, out=side)
        return density * widths / (density @ widths)

    def multipliers(self, g: Array) -> tuple[dict[str, Any], tuple[str, ...]]:
        peak = self._peak
        slopes = peak.outward(peak.widths * self.gradient(self.marginal(g)))
        # What it would cost to end every interval at a wall, and not at the best one beyond it.
        left, right = (one - np.minimum.accumulate(one[::-1])[::-1] for one in slopes)
        duals = np.append(left[-2::-1], right[:-1]) * peak.rates
        duals = np.where(self._jumps(g)[1:-1] | (np.abs(duals) < 1e-9), 0.0, duals)
        return {peak.name: read_only(duals)}, (peak.name,) if duals.any() else ()

    def _steepest(self, gradient: Array) -> float:
        peak = self._peak
        sums, lengths = (np.add.outer(*peak.outward(one * peak.widths)) for one in (gradient, 1))
        return float((sums / lengths).min())

    def _span(self, g: Array, gradient: Array) -> tuple[Array, Array, Array]:
        widths, mode = self._peak.widths, self._peak.mode
        left, right = self._peak.outward(widths * gradient)
        gains = troughs(left + right.min())[::-1], troughs(right + left.min())
        cuts = self._jumps(g) | np.concatenate(gains)
        cuts[[0, -1]] = True
        walls, points = np.flatnonzero(cuts), np.arange(g.size)
        members = (points >= walls[:-1, None]) & (points < walls[1:, None])
        lengths, middle = members @ widths, int(members[:, mode].argmax())
        stretch, shapes = np.arange(lengths.size), members * widths / lengths[:, None]
        first, last = np.indices((middle + 1, lengths.size - middle)).reshape(2, -1, 1)
        self._rows = shapes @ self.sample.matrix
        return members, shapes, lengths * ((stretch >= first) & (stretch <= middle + last))

    def _jumps(self, g: Array) -> Array:
        """Whether the density changes at each wall between cells, and at the two ends."""
        density = np.concatenate([[0], g / self._peak.widths, [0]])
        return np.abs(np.diff(density)) > 1e-12 * (density[1:] + density[:-1])
