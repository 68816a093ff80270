"""The edge of a joint confidence region for two targets, traced by continuation."""

from dataclasses import dataclass
from math import isfinite, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cigopt.core.result import Result, frame
from cigopt.errors import InputError
from cigopt.fitting.curves import FitCurve
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.inference import laws
from cigopt.inference.calibrations.chi_square import ChiSquare
from cigopt.inference.curve import plain
from cigopt.inference.target import Joint
from cigopt.smooth.path import Lost
from cigopt.solvers import table
from cigopt.util import validation as check
from cigopt.util.linalg import triangular_factor
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# A step turns the contour by at most this many radians.
TURN = 0.2
# A piece is followed for at most this many points each way, and this many radii of Wald's ellipse.
CONTOUR_POINTS, CONTOUR_REACH = 400, 10.0
RAYS = 8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Contour(Result):
    """Where the joint test of two targets has a p-value of 1 - `confidence_level`.

    Attributes:
        pieces: Each holds points in rows, in order along the contour.
        closed: Whether it is one loop. If not, the region meets a bound or runs far out.
        wald: The ellipse that the observed information gives in its place.
    """

    names: tuple[str, str]
    estimate: Array
    pieces: tuple[Array, ...]
    closed: bool
    wald: Array
    confidence_level: float
    calibration: str

    def describe(self) -> list[str]:
        level, names = f"{100 * self.confidence_level:g}%", " and ".join(self.names)
        lines = [f"{level} likelihood contour of {names}, by {self.calibration}"]
        return lines + ["It is open: the region meets a bound, or runs far out."] * (
            not self.closed
        )

    def to_frame(self) -> "pd.DataFrame":
        points = np.vstack([np.zeros((0, 2)), *self.pieces])
        piece = np.repeat(np.arange(len(self.pieces)), [len(one) for one in self.pieces])
        return frame({"x": points[:, 0], "y": points[:, 1]}, piece, "piece").set_axis(
            self.names, axis=1
        )


def contour(
    fit: Fit | PenalizedMLE,
    first: Any,
    second: Any,
    confidence_level: float = 0.95,
    time_limit: float | None = None,
) -> Contour:
    """The joint likelihood region of two targets, with the other parameters profiled out.

    Its points are those at which `fit.test(Joint(first, second), point, calibration="chi-square")`
    has a p-value of 1 - `confidence_level`. The targets are given as for `interval`.
    """
    if not isinstance(fit, Fit | PenalizedMLE):
        raise InputError(f"fit must be a fit or its problem; got {type(fit).__name__}")
    level = check.level("confidence_level", confidence_level)
    options = table.options(None, 1e-6, time_limit)
    fit = fit.subject(options)
    one, other = (fit.read_target(given, options) for given in (first, second))
    if len(one) + len(other) != 2:
        raise InputError("first and second must each be one number")
    if not fit.exists or fit.dispersion == 0:
        reason = "the fit is exact" if fit.exists else "the estimate does not exist"
        raise InputError(f"there is no contour, since {reason}; use interval()")
    curve = FitCurve(fit, fit.read_target(Joint(one, other), options), options)
    tracer = _Tracer(curve, laws.cutoff(level, 2, curve.residual_df))
    with np.errstate(all="ignore"):
        pieces = tracer.pieces()
    return Contour(
        names=(one.name, other.name),
        estimate=curve.estimate,
        pieces=tuple(tracer.held(piece) for piece in pieces),
        closed=len(pieces) == 1 and len(pieces[0]) > 2 and np.array_equal(*pieces[0][[0, -1]]),
        wald=tracer.held(_circle(121)),
        confidence_level=level,
        calibration=ChiSquare().describe(curve),
    )


class _Spot(NamedTuple):
    place: Array
    alpha: Array
    normal: Array


class _Tracer:
    """It works in coordinates where Wald's ellipse is the unit circle."""

    def __init__(self, curve: FitCurve, cut: float) -> None:
        self.curve, self.fits, self.cut = curve, curve.fits, cut
        rows = self.fits.whitened(curve.target.jacobian(curve.alpha))
        self.axes = sqrt(cut * curve.shortfall) * triangular_factor(rows.T).T

    def held(self, places: Array) -> Array:
        return self.fits.origin + places @ self.axes.T

    def pieces(self) -> list[Array]:
        """Those that a ray from the estimate meets first."""
        found: list[Array] = []
        for direction in _circle(RAYS + 1)[:-1]:
            try:
                t, point = self.curve.ray(self.axes @ direction).end(self.cut, plain)
            except Lost:
                continue
            if not (isfinite(t) and t < CONTOUR_REACH and point and point.answer):
                continue
            spot = self._settle(t * direction, point.answer.point["alpha"], 1e-3)
            if spot is None or any(_passes(piece, spot.place) for piece in found):
                continue
            onward = self._follow(spot, 1)
            if len(onward) > 2 and np.array_equal(onward[0], onward[-1]):
                return [onward]
            found.append(np.vstack([self._follow(spot, -1)[:0:-1], onward]))
        return found

    def _follow(self, start: _Spot, sense: int) -> Array:
        spots, step = [start], TURN / 2
        while len(spots) < CONTOUR_POINTS and step > 1e-4:
            last, radius = spots[-1], float(np.linalg.norm(spots[-1].place))
            if radius > CONTOUR_REACH:
                break
            heading, home = sense * last.normal[::-1] * [-1, 1], start.place - last.place
            is_home = home @ heading > 0 and last.normal @ start.normal > np.cos(2 * TURN)
            if is_home and len(spots) > 3 and np.linalg.norm(home) <= 1.5 * step:
                spots.append(start)
                break
            spot = self._settle(last.place + step * heading, last.alpha, step)
            turn = np.inf if spot is None else np.arccos(np.minimum(spot.normal @ last.normal, 1))
            # A corner, where the best branch changes, is taken in one short step.
            if spot is None or (turn > TURN and step > 1e-3):
                step /= 2
                continue
            spots.append(spot)
            step = min(step * (1.5 if turn < TURN / 2 else 1), TURN * max(radius, 1))
        return np.array([spot.place for spot in spots])

    def _settle(self, place: Array, alpha: Array, reach: float) -> _Spot | None:
        """Newton's method across the contour, if that is within `reach`."""
        fits = self.fits
        for _ in range(8):
            start = fits.onto(alpha, held := self.held(place))
            is_usable = start is not None and fits.likelihood.loss(start) < np.inf
            answer = fits.attempt(held, start if start is not None and is_usable else alpha)
            if answer is None or not answer.gap <= 1e-4:
                return None
            alpha, gradient = answer.point["alpha"], fits.slopes(answer) @ self.axes
            miss = fits.point(held, answer).statistic - self.cut
            steepness = np.linalg.norm(gradient)
            if not abs(miss) < reach * steepness:
                return None
            place = place - miss / steepness**2 * gradient
            if abs(miss) <= 1e-3 * min(float(steepness), 1) ** 2:
                return _Spot(place, alpha, gradient / steepness)
        return None


def _circle(count: int) -> Array:
    angles = np.linspace(0, 2 * np.pi, count)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _passes(piece: Array, place: Array) -> bool:
    """Whether `place` lies on one of the piece's chords, as nearly as an arc does."""
    distances = np.linalg.norm(piece - place, axis=1)
    chords = np.linalg.norm(np.diff(piece, axis=0), axis=1)
    return bool(
        (distances[1:] + distances[:-1] <= 1.01 * chords + 1e-6).any() or distances.min() < 1e-6
    )
