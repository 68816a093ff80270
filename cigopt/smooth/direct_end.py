"""Newton's method on an interval's end and the other parameters together.

This is the iteration of Venzon and Moolgavkar (1988). It has no safeguards: wherever the loss is not
close to quadratic it gives up, and the profile is followed instead.
"""

from math import sqrt

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.inference.curve import Measure, Point, plain
from cigopt.smooth.held import HeldFits
from cigopt.smooth.hypothesis import HYPOTHESIS
from cigopt.solvers.records import Answer
from cigopt.util.linalg import cholesky
from cigopt.util.validation import Array

STEPS = 9
# The squared length of a step, in standard errors, whose own error is then about as small.
SETTLED = 1e-8
# How far the root of the measure may be from the cut-off's before the last step.
ON_TARGET = 1e-5
# The share by which a profile that is not convex may differ from Wald's parabola.
BENT = 0.35


def direct_end(fits: HeldFits, side: int, cut: float, measure: Measure) -> float | None:
    """Where `measure` reaches `cut`, for one target with nothing added to the likelihood."""
    likelihood, target, goal = fits.likelihood, fits.target, cut
    is_linear = target.matrix is not None
    move = side * sqrt(cut) * fits.units[0] * fits.tangent[:, 0]
    # An edge within reach may change the calibration beyond the first crossing.
    edges = likelihood.domain.near(fits.alpha)
    if edges is not None and edges.excess(fits.alpha + 1.5 * move).max() > 0:
        return None
    # To second order, the path bends away from its tangent equally on the two sides.
    alpha, before = fits.alpha + move + fits.bend * cut, np.inf
    miss = 0.0 if measure is plain else np.inf
    for _ in range(STEPS):
        fits.options.time_left()
        try:
            model = likelihood.derivatives(alpha)
        except (SolverFailure, np.linalg.LinAlgError):
            return None
        loss, row = likelihood.loss(alpha), target.jacobian(alpha)[0]
        value = float(target.value(alpha)[0])
        pull, along = model.gradient @ model.basis, row @ model.basis
        statistic, variance = 2 * (loss - fits.least), float(along @ along)
        multiplier = float(pull @ along) / (variance or np.inf)
        gap = max(float(pull @ pull) - multiplier**2 * variance, 0.0)
        if not (side * multiplier > 0 and statistic - gap > 0):
            return None
        if measure is not plain and gap <= 1e-2:
            held = {"alpha": alpha, "model": model}
            answer = Answer(held, likelihood.saturated - loss, gap, 0.0, {HYPOTHESIS: -multiplier})
            size, slope = measure(Point(value, statistic - gap, 2 * multiplier, answer))
            if not (0 < size < np.inf and side * slope > 0):
                return None
            rate = 2 * multiplier / slope * sqrt(size / (statistic - gap))
            # The slope is a secant through points that were not yet optimal, so it can be wild.
            miss = sqrt(cut) - sqrt(size)
            goal = (sqrt(statistic - gap) + min(max(rate, 0.5), 2.0) * miss) ** 2
        if not (room := goal - statistic + float(pull @ pull)) > 0:
            return None
        if is_linear:
            step = side * sqrt(room / variance) * along - pull
        else:
            bend = model.basis.T @ target.hessian(alpha, np.array([multiplier])) @ model.basis
            step = _curved_step(side * along, pull, bend, room)
        alpha, length = alpha + model.basis @ step, float(step @ step)
        if length <= SETTLED and abs(miss) <= ON_TARGET:
            end, root = float(target.value(alpha)[0]), sqrt(goal)
            distance = abs(end - fits.origin[0])
            bends = distance / (root * fits.units[0]), distance * abs(multiplier) / goal
            is_plain = (likelihood.convex and is_linear) or max(
                abs(bend - 1) for bend in bends
            ) <= BENT
            if not is_plain or model.indefinite is not None:
                return None
            fits.bend = (alpha - fits.alpha - move) / cut * (measure is plain)
            return end
        if not length <= max(before, 1.0):
            return None
        before = length
    return None


def _curved_step(along: Array, pull: Array, bend: Array, room: float) -> Array:
    """The step to  |step + pull|^2 = room  under the Lagrangian's Hessian; NaN if there is none."""
    hessian = np.eye(pull.size) - bend
    if cholesky(hessian, 1e-3) is None:
        return np.full(pull.size, np.nan)
    outward, back = np.linalg.solve(hessian, np.column_stack([along, pull])).T
    rest, square = pull - back, outward @ outward
    middle = outward @ rest / square
    return (np.sqrt(middle**2 + (room - rest @ rest) / square) - middle) * outward - back
