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

STEPS = 9
# The squared length of a step, in standard errors, whose own error is then about as small.
SETTLED = 1e-9
# The share by which a profile that is not convex may differ from Wald's parabola.
BENT = 0.35


def direct_end(fits: HeldFits, side: int, cut: float, measure: Measure) -> float | None:
    """Where `measure` reaches `cut`, for one linear target with nothing added to the likelihood."""
    likelihood, matrix = fits.likelihood, fits.target.matrix
    assert matrix is not None
    row, goal = matrix[0], cut
    move = side * sqrt(cut) * fits.units[0] * fits.tangent[:, 0]
    # An edge within reach may change the calibration beyond the first crossing.
    edges = likelihood.domain.near(fits.alpha)
    if edges is not None and edges.excess(fits.alpha + 1.5 * move).max() > 0:
        return None
    alpha, before = fits.alpha + move, np.inf
    for _ in range(STEPS):
        fits.options.time_left()
        try:
            model = likelihood.derivatives(alpha)
        except (SolverFailure, np.linalg.LinAlgError):
            return None
        loss = likelihood.loss(alpha)
        pull, along = model.gradient @ model.basis, row @ model.basis
        statistic, variance = 2 * (loss - fits.least), float(along @ along)
        multiplier, value = float(pull @ along) / variance, float(row @ alpha)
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
            goal = (sqrt(statistic - gap) + rate * (sqrt(cut) - sqrt(size))) ** 2
        if not (room := goal - statistic + float(pull @ pull)) > 0:
            return None
        step = side * sqrt(room / variance) * along - pull
        alpha, length = alpha + model.basis @ step, float(step @ step)
        if length <= SETTLED:
            end, root = float(row @ alpha), sqrt(goal)
            distance = abs(end - fits.origin[0])
            bends = distance / (root * fits.units[0]), distance * abs(multiplier) / goal
            is_plain = likelihood.convex or max(abs(bend - 1) for bend in bends) <= BENT
            return end if is_plain and model.indefinite is None else None
        if length > max(before, 1.0):
            return None
        before = length
    return None
