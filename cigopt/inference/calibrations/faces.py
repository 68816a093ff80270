"""Face degrees of freedom, for a fit that inequalities may hold."""

from bisect import insort
from itertools import pairwise
from math import copysign, inf, isfinite, sqrt
from typing import Any, NamedTuple

import numpy as np

from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.edge import EDGE
from cigopt.inference.calibrations.modified_root import NEAR, Roots
from cigopt.inference.curve import Curve, HeldFace, Point

FACES = "face degrees of freedom"
# A p-value is settled once no value further out can raise it by more than this share.
SETTLED = 1e-3
# The held fits that one look further out may take.
MOST_FITS = 60


class Seen(NamedTuple):
    """A held fit, so far out from the centre. `df` is None if it meets no inequality."""

    distance: float
    statistic: float
    face: HeldFace | None
    df: int | None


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
        self._seen: dict[float, list[Seen]] = {-1: [], 1: []}  # It serves one curve.

    def pvalue(self, curve: Curve, value: Any) -> float:
        point = curve.at(value)
        if (start := self._see(curve, point)).df is None and self.regular:
            best = Roots(curve).pvalue(curve, value)
        else:
            best = self._tail(curve, point.statistic, start.df)
        self._name(curve, start.df)
        if curve.df > 1 or not 0 < point.statistic < inf or best < 1e-12:
            return best
        side = copysign(1, value - curve.centre)
        while found := self._better(curve, side, start, best * (1 + SETTLED)):
            best = self._tail(curve, found.statistic, found.df)
            self._name(curve, found.df)
        return best

    def ends(self, curve: Curve, level: float) -> tuple[float, float]:
        roots = Roots(curve) if self.regular else None
        return self._end(curve, -1, level, roots), self._end(curve, 1, level, roots)

    def _end(self, curve: Curve, side: int, level: float, roots: Roots | None) -> float:
        widest, last = laws.cutoff(level, self._most(curve), curve.residual_df), list[Seen]()

        def cut(df: int | None) -> float:
            residual_df = inf if df is None and roots else curve.residual_df
            return laws.cutoff(level, df or self.least or curve.df, residual_df)

        def measure(point: Point) -> tuple[float, float]:
            seen, statistic, slope = self._see(curve, point), point.statistic, point.slope
            if seen.df is None and roots:
                statistic, slope = roots.measure(side)(point)
            last.extend([seen] * isfinite(point.statistic))
            return widest / cut(seen.df) * statistic, widest / cut(seen.df) * slope

        if (end := curve.direct_end(side, cut(None), self.regular)) is None:
            end = curve.end(side, widest, measure)
        else:
            measure(curve.evaluate(end))
        if (
            roots
            and last
            and last[-1].df is None
            and side * (end - curve.centre) < NEAR * curve.unit
        ):
            return roots.end(side, level)
        # Past a rejected stretch, a face with more degrees of freedom may accept again.
        while last and isfinite(end) and last[-1].statistic > 0:
            start = last[-1]._replace(distance=side * (end - curve.centre) + 1e-4 * curve.unit)
            if (found := self._better(curve, side, start, 1 - level)) is None:
                break
            accepted = curve.centre + side * found.distance
            end = curve.end_beyond(accepted, accepted + side * curve.unit / 10, widest, measure)
        self._name(curve, last[-1].df if last else self._df(curve.held_face(None)))
        return end

    def _better(self, curve: Curve, side: float, start: Seen, floor: float) -> Seen | None:
        """A held fit beyond `start` whose p-value is above `floor`, if there is one.

        This is branch and bound. Between two fits, D is no less than at the nearer, and no
        inequality is taken to bind that binds at neither.
        """
        most = self._most(curve)
        if most == 1 or floor >= 1 or not isfinite(curve.estimate):
            return None
        decisive = laws.cutoff(1 - floor, most, curve.residual_df)
        # A convex profile grows at least in proportion to the distance.
        reach = start.distance * min(decisive / start.statistic, 1e3)

        def bound(near: Seen, far: Seen) -> float:
            df, finest = (far.df, 1e-4) if far.statistic < inf else (most, 1e-2)
            if far.statistic < inf and near.face and far.face:
                left = len(near.face.inequalities - far.face.inequalities)
                df = self._df(HeldFace(min(far.face.lost + left, most)))
            if df is None or df == near.df or far.distance - near.distance < finest * curve.unit:
                return 0.0
            return self._tail(curve, near.statistic, df)

        for _ in range(MOST_FITS):
            fits = [start, *(one for one in self._seen[side] if one.distance > start.distance)]
            for one in fits[1:]:
                if one.df and self._tail(curve, one.statistic, one.df) > floor:
                    return one
            if (outer := fits[-1]).statistic < decisive and outer.distance < reach:
                growth = 1.05 * sqrt(decisive / max(outer.statistic, start.statistic))
                distance = min(growth * outer.distance, 1.05 * reach)
            else:
                near, far = max(pairwise(fits), key=lambda pair: bound(*pair), default=fits * 2)
                if bound(near, far) <= floor:
                    break
                distance = (near.distance + far.distance) / 2
            self._see(curve, curve.evaluate(curve.centre + side * distance))
        return None

    def _see(self, curve: Curve, point: Point) -> Seen:
        offset, face = float(np.ravel(point.value)[0]) - curve.centre, curve.held_face(point)
        seen = Seen(abs(offset), point.statistic, face, self._df(face))
        insort(self._seen[copysign(1, offset)], seen, key=lambda one: one.distance)
        return seen

    def _df(self, face: HeldFace | None) -> int | None:
        return None if face is None else max(face.lost, self.least, 1)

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
