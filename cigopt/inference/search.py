"""The one search for an interval's end."""

from collections.abc import Callable
from math import copysign, inf, isfinite, nan, sqrt, ulp

from cigopt.errors import SolverFailure
from cigopt.solvers.records import Options

# A curve that is still below the cut-off this many first guesses away never reaches it.
FAR = 1e10

# Gives -2 log R at a value, and its slope there. Where nothing is feasible, it gives infinity.
Statistic = Callable[[float], tuple[float, float]]


def retreat(curve: Statistic, start: float, step: float, cut: float) -> tuple[float, float]:
    """A value at which `curve` is below `cut`, by doubling steps back from `start`; and the last."""
    while curve(start)[0] >= cut:
        start, step = start - step, 2 * step
        if not isfinite(start):
            raise SolverFailure("no value of the target is inside the interval")
    return start, step / 2


def find_end(
    curve: Statistic, estimate: float, guess: float, limit: float, cut: float, options: Options
) -> float:
    """Where `curve` reaches `cut`, going from `estimate` through `guess` toward `limit`.

    Newton's method on the square root of the curve, which is nearly straight, inside a bracket.
    If the curve stays below `cut` all the way, the end is `limit`, which may be infinite.
    """
    side, root_cut = copysign(1.0, guess - estimate), sqrt(cut)
    unit = abs(guess - estimate)
    inside, outside, value, is_walled = estimate, limit, guess, True
    aimed = before = rate = nan
    for _ in range(300):
        if not side * inside < side * value < side * outside:
            reach = estimate + 4 * (inside - estimate)
            value = (inside + outside) / 2 if isfinite(outside) else reach
        if not isfinite(outside) and abs(value - estimate) > FAR * unit:
            return outside
        options.time_left()
        statistic, slope = curve(value)
        if statistic < cut:
            inside = value
        else:
            outside, is_walled = value, statistic == inf
        step = side * inf
        if 0 < statistic < inf and side * slope > 0:
            root = sqrt(statistic)
            step = 2 * root * (root_cut - root) / slope
        resolution = 2 * ulp(value)
        # After a whole Newton step on a steady slope, the error shrinks as much as the step did.
        is_steady = value == aimed and abs(slope - rate) <= 0.1 * abs(slope)
        room = options.tolerance / 30 * abs(before * (value - estimate))
        is_last = is_steady and step * step <= room and side * (outside - value - step) >= 0
        is_there = abs(statistic - cut) <= 2 * options.tolerance or abs(step) <= resolution
        if isfinite(step) and (is_there or is_last):
            # A slope that is only rough may point outside the bracket.
            is_within = side * inside <= side * (value + step) <= side * outside
            return value + step if is_within else value
        aimed, before, rate = value + step, step, slope
        # Where the slope puts the crossing far outside the bracket, the curve jumps.
        width = abs(outside - inside)
        share = 1e-7 if 1e3 * width < abs(step) < inf and not is_walled else 1e-13
        if width <= max(resolution, share * max(abs(value - estimate), unit)):
            return limit if outside == limit else inside
        # A flat stretch must not throw the search far past where the curve turns up.
        value += side * min(side * step, 9 * abs(value - estimate))
    raise SolverFailure("the search for an end of the interval did not converge")
