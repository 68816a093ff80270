"""What makes a GLM with many rows quick: products in blocks, and a start from a sample of rows."""

from typing import TYPE_CHECKING

import numpy as np

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.util.linalg import Quadratic, cholesky
from cigopt.util.tolerances import WEAK_PIVOT
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm import GLMLikelihood

# The entries of a block of rows that stays in the processor's cache, and its most columns.
CACHED, NARROW = 16_000, 60
# A start comes from one row in SHARE, if that leaves at least ROWS, and ROWS_EACH for each column.
SHARE, ROWS, ROWS_EACH = 12, 500, 40
# The sample is trusted if within STEPS none of its linear predictors moves by more than SETTLED.
STEPS, SETTLED = 5, 0.3
# Steps on the sample's Hessian stop when they cut the gap less than this, or once it is this small.
WORTHWHILE, CLOSE = 30.0, 1e-3


def quadratic(rows: Design, slopes: Array, curvatures: Array) -> Quadratic:
    """The model of a sum of functions of  rows @ alpha,  from their derivatives."""
    size, width = rows.shape
    if not isinstance(rows, np.ndarray) or width > NARROW or curvatures.min() < 0:
        return design.quadratic(slopes @ rows, rows, curvatures)
    gradient, hessian, step = np.zeros(width), np.zeros((width, width)), CACHED // width
    for first in range(0, size, step):
        block = rows[(part := slice(first, first + step))]
        gradient += slopes[part] @ block
        hessian += (block.T * curvatures[part]) @ block
    root = cholesky(hessian, WEAK_PIVOT)
    return (
        design.quadratic(gradient, rows, curvatures) if root is None else Quadratic(gradient, root)
    )


def pilot_start(whole: "GLMLikelihood") -> Array | None:
    """A point near the optimum of a convex loss with no edges, unless a sample cannot find one."""
    size, width = whole.X.shape
    if size < SHARE * max(ROWS, ROWS_EACH * width):
        return None
    # One row from each run, at random, since every k-th row of a sorted design can miss a level.
    runs = np.arange(size // SHARE)
    sample = whole.of_rows(SHARE * runs + np.random.default_rng(0).integers(SHARE, size=runs.size))
    alpha = sample.start()
    for _ in range(STEPS):
        if (model := sample.derivatives(alpha)).indefinite is not None:
            return None
        alpha = alpha + (step := model.newton_step)
        if np.abs(sample.X @ step).max() < SETTLED:
            break
    else:
        return None
    bound = 2 * SHARE * sample.loss(alpha)
    alpha = _chord_steps(whole, alpha, sample.derivatives(alpha).basis / np.sqrt(SHARE))
    # A row that the sample missed may lie far outside it.
    return alpha if whole.loss(alpha) < bound else None


def _chord_steps(whole: "GLMLikelihood", alpha: Array, basis: Array) -> Array:
    """Steps from the gradient of all rows and a fixed Hessian, which is 1 along `basis`."""
    before, previous = np.inf, alpha
    while True:
        slopes = whole.family.loss_derivatives(whole.y, whole.link, whole.predictor(alpha))[0]
        pull = (whole.weights * slopes) @ whole.X @ basis
        if not (gap := pull @ pull) < before:
            return previous
        previous, alpha = alpha, alpha - basis @ pull
        if gap < CLOSE or gap > before / WORTHWHILE:
            return alpha
        before = gap
