"""Barndorff-Nielsen's (1986) r*, and for a joint target Skovgaard's (2001) statistic."""

from functools import cached_property
from math import copysign, inf, isfinite, sqrt
from typing import Any

import numpy as np
from scipy import special

from cigopt.errors import InputError
from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.delegated import Picked
from cigopt.inference.curve import Curve, Measure, Point
from cigopt.inference.search import find_end, retreat

R_STAR, SKOVGAARD = "r*", "Skovgaard's adjusted ratio"
UNADJUSTED = "chi-square where r* is undefined"
# r* is 0/0 at the estimate. Within this many standard errors, its adjustment is interpolated.
BRIDGE = 0.1
# An end that is not this many beyond the estimate is looked for from its other side.
NEAR = 3 * BRIDGE
# An adjustment this large, against the root, could make r* turn back.
LARGE = 0.5


class ModifiedRoot(Picked):
    """r* = r + log(u / r) / r  is standard normal to third order, where r is the signed root."""

    def pick(self, curve: Curve) -> Calibration:
        if reason := curve.irregularity():
            raise InputError(f"calibration 'r*' does not apply, since {reason}")
        return Roots(curve)


class Roots(Calibration):
    """r* along one curve, with the sign that makes it rise with the value."""

    def __init__(self, curve: Curve) -> None:
        self.curve = curve
        self._seen: list[tuple[float, float, float]] = []  # Values, with r* and its shift from r.

    def pvalue(self, curve: Curve, value: Any) -> float:
        """Two-sided. It never rises again on the way out from the estimate."""
        point, centre = curve.at(value), curve.centre
        if curve.df > 1:
            return self._joint_pvalue(point)
        root, side = self.root(point)[0], copysign(1.0, span := value - centre)
        if isfinite(root) and side * self._seen[-1][2] < -LARGE:
            if not any(0.3 < (seen - centre) / (span or inf) < 1 for seen, _, _ in self._seen):
                for share in (0.4, 0.6, 0.8):
                    self.root(curve.evaluate(centre + share * span))
            passed = (r for seen, r, _ in self._seen if 0 <= side * (seen - centre) <= abs(span))
            root = side * max(side * r for r in passed)
        return float(2 * special.ndtr(-abs(root)))

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        return self.end(-1, level), self.end(1, level)

    def end(self, side: int, level: float) -> float:
        """Where side * r* reaches the normal quantile, which may be across the estimate."""
        curve, cut, measure = self.curve, laws.cutoff(level), self.measure(side)
        curve.rules[R_STAR] = None
        if (end := curve.direct_end(side, cut, adjusted=True)) is not None:
            return end
        measured, step = curve.measured(measure), side * curve.unit
        if not cut <= measured(curve.centre + NEAR * step)[0] < inf:
            return curve.end(side, cut, measure)
        inside = retreat(measured, curve.centre, step, cut / 4)[0]
        return find_end(measured, inside, inside + step, side * inf, cut, curve.options)

    def measure(self, side: int) -> Measure:
        """The square of r*, where it has the sign of `side`."""

        def measure(point: Point) -> tuple[float, float]:
            root, slope = self.root(point)
            root = side * max(side * root, 1e-3)
            return root**2, 2 * root * slope

        return measure

    def root(self, point: Point) -> tuple[float, float]:
        """r*, and roughly its slope."""
        curve, offset = self.curve, point.value - self.curve.centre
        curve.rules[R_STAR] = None
        if point.statistic == inf:
            return copysign(inf, offset), 0.0
        root, adjustment = self._adjusted(point)
        first_order = copysign(sqrt(point.statistic), offset)
        slope = point.slope / (2 * first_order or inf)
        if abs(offset) < BRIDGE * curve.unit:
            adjustment = float(np.interp(offset / curve.unit, (-BRIDGE, BRIDGE), self._bridge))
            slope = 1 / curve.unit
        shift = root + adjustment - first_order
        others = [one for one in self._seen if abs(one[0] - point.value) > 1e-7 * curve.unit]
        if others:
            value, _, there = min(others, key=lambda one: abs(one[0] - point.value))
            slope = max(slope + (shift - there) / (point.value - value), slope / 4)
        self._seen.append((point.value, root + adjustment, shift))
        return root + adjustment, slope

    def _adjusted(self, point: Point) -> tuple[float, float]:
        """r, and r* - r."""
        offset = point.value - self.curve.centre
        statistic, log_ratio = self.curve.corrected(point)
        root = copysign(sqrt(statistic), offset)
        if abs(offset) < 0.99 * BRIDGE * self.curve.unit:
            return root, 0.0
        if not (isfinite(log_ratio) and root):
            self.curve.rules[UNADJUSTED] = None
            return root, 0.0
        return root, -log_ratio / root

    @cached_property
    def _bridge(self) -> list[float]:
        curve = self.curve
        points = (curve.evaluate(curve.centre + side * BRIDGE * curve.unit) for side in (-1, 1))
        found = [self._adjusted(one)[1] for one in points if one.statistic < inf]
        return (2 * found or [0.0, 0.0])[:2]

    def _joint_pvalue(self, point: Point) -> float:
        curve = self.curve
        statistic, log_ratio = curve.corrected(point)
        curve.rules[SKOVGAARD] = None
        if BRIDGE**2 < statistic < inf:
            if isfinite(log_ratio):
                statistic *= max(1 - log_ratio / statistic, 0.0) ** 2
            else:
                curve.rules[UNADJUSTED] = None
        return float(laws.pvalue(statistic, curve.df))
