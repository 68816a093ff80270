"""Barndorff-Nielsen's (1986) r*, and for a joint target Skovgaard's (2001) statistic."""

from contextlib import suppress
from math import copysign, inf, isfinite, sqrt
from typing import Any

import numpy as np
from scipy import special

from cigopt.errors import InputError
from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.curve import Curve, Measure, Point
from cigopt.inference.search import find_end
from cigopt.util.validation import Array

R_STAR, SKOVGAARD = "r*", "Skovgaard's adjusted ratio"
UNADJUSTED = "chi-square where r* is undefined"
# r* is 0/0 at the estimate. Within this many standard errors, its adjustment is interpolated.
BRIDGE = 0.1
# An adjustment this large, against the root, could make r* turn back.
LARGE = 0.5


class ModifiedRoot(Calibration):
    """r* = r + log(u / r) / r  is standard normal to third order, where r is the signed root."""

    def pvalue(self, curve: Curve, value: Any) -> float:
        return _checked(curve).pvalue(curve.at(value))

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        roots = _checked(curve)
        return roots.end(-1, level), roots.end(1, level)

    def sweep(self, curve: Curve, grid: Array) -> Array:
        roots = _checked(curve)
        return curve.sweep(grid, lambda point: (point.statistic, roots.pvalue(point))).T


def _checked(curve: Curve) -> "Roots":
    if reason := curve.irregularity():
        raise InputError(f"calibration 'r*' does not apply, since {reason}")
    return Roots(curve)


class Roots:
    """r* along one curve, with the sign that makes it rise with the value."""

    def __init__(self, curve: Curve) -> None:
        self.curve = curve
        self._seen: list[tuple[float, float, float]] = []  # Values, with r* and its shift from r.
        self._bridge: list[float] = []

    def pvalue(self, point: Point) -> float:
        """Two-sided. It never rises again on the way out from the estimate."""
        if self.curve.df > 1:
            return self._joint_pvalue(point)
        root, centre = self.root(point)[0], self.curve.centre
        side = copysign(1.0, point.value - centre)
        if isfinite(root) and side * self._seen[-1][2] < -LARGE:
            span = point.value - centre
            if not any(0.3 < (value - centre) / (span or inf) < 1 for value, _, _ in self._seen):
                for share in (0.4, 0.6, 0.8):
                    self.root(self.curve.evaluate(centre + share * span))
            passed = (r for value, r, _ in self._seen if 0 <= side * (value - centre) <= abs(span))
            root = side * max(side * r for r in passed)
        return float(2 * special.ndtr(-abs(root)))

    def end(self, side: int, level: float) -> float:
        """Where side * r* reaches the normal quantile, which may be across the estimate."""
        curve, cut = self.curve, laws.cutoff(level)
        if (end := curve.direct_end(side, cut, adjusted=True)) is not None:
            curve.rules[R_STAR] = None
            return end

        def measure(point: Point) -> tuple[float, float]:
            found = self.measure(side)(point)
            if isfinite(point.statistic) and self.may_cross(side, level):
                raise _Across
            return found

        if not self.may_cross(side, level):
            with suppress(_Across):
                return curve.end(side, cut, measure)
        inside, step = curve.centre, -side * curve.unit * max(1.0, side * self._seen[-1][2])
        for _ in range(60):
            if not side * self.root(curve.evaluate(inside))[0] > sqrt(cut) / 2:
                break
            inside, step = inside + step, 2 * step
        guess, measured = inside + side * curve.unit, curve.measured(self.measure(side))
        return find_end(measured, inside, guess, side * inf, cut, curve.options)

    def may_cross(self, side: int, level: float) -> bool:
        """Whether the last adjustment could put the end on this side across the estimate."""
        reach = sqrt(laws.cutoff(level)) - 3 * BRIDGE
        return bool(self._seen) and side * self._seen[-1][2] > reach

    def measure(self, side: int) -> Measure:
        """The square of r*, where it has the sign of `side`."""

        def measure(point: Point) -> tuple[float, float]:
            if point.statistic == inf:
                return inf, point.slope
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
            adjustment, slope = self._bridged(offset), 1 / curve.unit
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

    def _bridged(self, offset: float) -> float:
        curve, reach = self.curve, BRIDGE * self.curve.unit
        if not self._bridge:
            points = (curve.evaluate(curve.centre + side * reach) for side in (-1, 1))
            found = [self._adjusted(one)[1] for one in points if one.statistic < inf]
            self._bridge = (2 * found or [0.0, 0.0])[:2]
        return float(np.interp(offset, (-reach, reach), self._bridge))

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


class _Across(Exception):
    """The adjustment is so large that an end may lie on the other side of the estimate."""
