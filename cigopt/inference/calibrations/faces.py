"""Face degrees of freedom, for a fit that inequalities may hold."""

from math import copysign, inf, isfinite, sqrt
from typing import Any

from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.edge import EDGE
from cigopt.inference.calibrations.modified_root import Roots
from cigopt.inference.curve import Curve, Point

FACES = "face degrees of freedom"
# A p-value is settled once no value further out can raise it by more than this share.
SETTLED = 1e-3


class Faces(Calibration):
    """Chi-square on max(1, dim F - dim F0), for the faces F of the estimate and F0 of the held fit.

    That changes along the profile, so the interval is the hull of the accepted values, and a
    p-value is the greatest at or beyond its value. The rule rests on simulation, not on a theorem.

    Args:
        regular: Whether to use r* at values where neither fit meets an inequality.
        least: The degrees of freedom of the edge rule, if that applies.
    """

    def __init__(self, regular: bool, least: int = 0) -> None:
        self.regular, self.least = regular, least

    def pvalue(self, curve: Curve, value: Any) -> float:
        point = curve.at(value)
        if (df := self._df(curve, point)) is None and self.regular:
            best = Roots(curve).pvalue(point)
        else:
            best = self._tail(curve, point.statistic, df)
        self._name(curve, df)
        if curve.df > 1 or not 0 < point.statistic < inf or best < 1e-12:
            return best
        return self._greatest_beyond(curve, point, best)[0]

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        roots = Roots(curve) if self.regular else None
        return self._end(curve, -1, level, roots), self._end(curve, 1, level, roots)

    def _end(self, curve: Curve, side: int, level: float, roots: Roots | None) -> float:
        widest = laws.cutoff(level, self._most(curve), curve.residual_df)
        last: list[tuple[Point, int | None]] = []

        def measure(point: Point) -> tuple[float, float]:
            df, (statistic, slope) = self._df(curve, point), (point.statistic, point.slope)
            cut = laws.cutoff(level, df or self.least or curve.df, curve.residual_df)
            if df is None and roots is not None:
                (statistic, slope), cut = roots.measure(side)(point), laws.cutoff(level)
            last.extend([(point, df)] * isfinite(statistic))
            return widest / cut * statistic, widest / cut * slope

        first = laws.cutoff(level, self.least or curve.df, curve.residual_df)
        end = curve.direct_end(side, laws.cutoff(level) if roots else first, roots is not None)
        if end is None:
            end = curve.end(side, widest, measure)
        else:
            measure(curve.evaluate(end))
        if last and last[-1][1] is None and roots is not None and roots.may_cross(side, level):
            return roots.end(side, level)
        # Past a rejected stretch, a face with more degrees of freedom may accept again.
        while last and isfinite(end) and (point := last[-1][0]).statistic > 0:
            accepted = self._greatest_beyond(curve, point, 1 - level)[1]
            if not side * (accepted - end) > 1e-4 * curve.unit:
                break
            end = curve.end_beyond(accepted, accepted + side * curve.unit / 10, widest, measure)
        self._name(curve, last[-1][1] if last else self._df(curve, None))
        return end

    def _greatest_beyond(self, curve: Curve, point: Point, best: float) -> tuple[float, float]:
        """The greatest p-value above `best` further out, and its value; else `best` and the point's.

        This is branch and bound, since between two values D is no less than at the nearer.
        """
        side, most = copysign(1.0, point.value - curve.centre), self._most(curve)
        where = point.value
        needed = (
            sqrt(laws.cutoff(1 - best, most, curve.residual_df) / point.statistic)
            if best < 1
            else 1
        )
        if most == 1 or needed <= 1 or not isfinite(curve.estimate):
            return best, where
        far = curve.evaluate(curve.centre + min(needed, 1e3) * (point.value - curve.centre))
        spans = [(point, self._df(curve, point), far, self._df(curve, far))]
        for _ in range(60):
            if not spans:
                break
            near, near_df, far, far_df = spans.pop()
            bound = most if far.statistic == inf else far_df
            if (
                far.statistic < inf
                and far_df is not None
                and self._tail(curve, far.statistic, far_df) > best
            ):
                best, where = self._tail(curve, far.statistic, far_df), far.value
                self._name(curve, far_df)
            narrow = side * (far.value - near.value) < (1e-4 if far.answer else 1e-2) * curve.unit
            if (
                bound is None
                or bound == near_df
                or narrow
                or self._tail(curve, near.statistic, bound) <= best * (1 + SETTLED)
            ):
                continue
            middle = curve.evaluate((near.value + far.value) / 2)
            middle_df = self._df(curve, middle)
            spans += [(middle, middle_df, far, far_df), (near, near_df, middle, middle_df)]
        return best, where

    def _df(self, curve: Curve, point: Point | None) -> int | None:
        df = curve.face_df(point)
        return df and max(df, self.least)

    def _most(self, curve: Curve) -> int:
        return max(curve.most_face_df(), self.least)

    def _tail(self, curve: Curve, statistic: float, df: int | None) -> float:
        return float(laws.pvalue(statistic, df or self.least or curve.df, curve.residual_df))

    def _name(self, curve: Curve, df: int | None) -> None:
        if df is not None:
            curve.rules[FACES] = None
        elif not self.regular:
            curve.rules[EDGE if self.least else laws.law_name(curve.df, curve.residual_df)] = None

    def describe(self, curve: Curve) -> str:
        held = [one for one in curve.caveats if one not in curve.rules]
        return ("; ".join(curve.rules) or FACES) + (f" ({'; '.join(held)})" if held else "")
