"""Rules that the structure of a problem picks: the default, and the robust one."""

from abc import abstractmethod
from math import inf, isfinite
from typing import Any

from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.chi_square import ChiSquare
from cigopt.inference.curve import Curve
from cigopt.util.validation import Array


class OnAnother(Calibration):
    """`inner`, applied to another curve of the same target. `rule` says which, around a {}."""

    def __init__(self, curve: Curve, inner: Calibration, rule: str = "{}") -> None:
        self.curve, self.inner, self.rule = curve, inner, rule

    def pvalue(self, curve: Curve, value: Any) -> float:
        return self.inner.pvalue(self.curve, value)

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        return self.inner.ends(self.curve, level)

    def describe(self, curve: Curve) -> str:
        return self.rule.format(self.inner.describe(self.curve))


class Within(Calibration):
    """`inner`, for a rule that knows nothing of the constraints, kept to the values that they allow."""

    def __init__(self, inner: Calibration) -> None:
        self.inner = inner

    def pvalue(self, curve: Curve, value: Any) -> float:
        return self.inner.pvalue(curve, value) if curve.at(value).statistic < inf else 0.0

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        low, high = (self._allowed(curve, end) for end in self.inner.ends(curve, level))
        return low, high

    def describe(self, curve: Curve) -> str:
        return self.inner.describe(curve)

    def _allowed(self, curve: Curve, end: float) -> float:
        if not isfinite(end) or curve.evaluate(end).statistic < inf:
            return end
        side = 1 if end > curve.centre else -1
        return curve.end(side, 1.0, lambda point: (0.0 if point.statistic < inf else inf, 0.0))


class Picked(Calibration):
    """A rule that hands each curve to another, which it picks once."""

    @abstractmethod
    def pick(self, curve: Curve) -> Calibration:
        """The rule for this curve."""

    def pvalue(self, curve: Curve, value: Any) -> float:
        return self._rule(curve).pvalue(curve, value)

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        return self._rule(curve).ends(curve, level)

    def sweep(self, curve: Curve, grid: Array) -> Array:
        return self._rule(curve).sweep(curve, grid)

    def describe(self, curve: Curve) -> str:
        return self._rule(curve).describe(curve)

    def _rule(self, curve: Curve) -> Calibration:
        if self not in curve.picked:
            curve.picked[self] = self.pick(curve)
        rule: Calibration = curve.picked[self]
        return rule


class Automatic(Picked):
    """The rule that suits the curve's structure, with no simulation and no seed."""

    def pick(self, curve: Curve) -> Calibration:
        return curve.default_rule() or ChiSquare()


class Robust(Picked):
    """HC3 with Satterthwaite's degrees of freedom (Bell and McCaffrey 2002), or by `cluster`."""

    def __init__(self, cluster: Any = None) -> None:
        self.cluster = cluster

    def pick(self, curve: Curve) -> Calibration:
        return curve.robust_rule(self.cluster)
