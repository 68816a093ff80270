"""Newton's method for a plain GLM with no safeguards. Where it leads is certified like any answer.

A Hessian is kept while steps with it converge quickly. With many rows the first is that of a sample.
"""

from math import isqrt
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import lapack

from cigopt.data.levels import levels_of
from cigopt.models import tall
from cigopt.models.likelihood import Within
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm_likelihood import GLMLikelihood

# With more columns, the steps that are wasted where there is no estimate cost too much.
WIDEST = 200
# A sample takes one row from each run. The runs grow as the root of the rows for each column.
SHORTEST, LONGEST, ROWS_EACH = 3, 16, 30
# Up to this many entries, a Hessian costs little more than a gradient.
SMALL = 4_000
# A Hessian is kept if PATIENCE more steps would finish; or far off, unless their rate is SLOW.
PATIENCE, SLOW = 2, 0.1
# Beside a large factor, it is kept once the gap is this small.
KEPT = 1e-5
# After TRIAL steps, each must cut the gap by the factor BRISK. Toward infinity it is only e.
TRIAL, BRISK, STEPS = 5, 5.0, 16

# A point, and the Cholesky factor of a Hessian near it.
Reached = tuple[Array, Array]


def has_sample(glm: "GLMLikelihood") -> bool:
    """Whether there are so many rows that a sample of them leads most of the way."""
    return _run(glm) >= SHORTEST


def _run(glm: "GLMLikelihood") -> int:
    size, width = glm.X.shape
    return min(isqrt(size // (ROWS_EACH * max(width, 15))), LONGEST)


def approach(glm: "GLMLikelihood", precision: float, within: Within | None) -> Array | None:
    """A point whose gap should be under `precision`, or None if the steps do not settle."""
    if within is None and (levels := levels_of(glm.X)) is not None:
        # A level whose responses are all at one end has no estimate.
        has_end = any(levels.pooled(1.0 * one).max() == 1 for one in glm.family.at_bounds(glm.y))
        return None if has_end else _with_levels(glm, precision)
    if not isinstance(glm.X, np.ndarray) or glm.X.shape[1] > WIDEST:
        return None
    reached = (_from_sample if has_sample(glm) else _from_guess)(glm, precision, within)
    return None if reached is None else reached[0]


def _with_levels(glm: "GLMLikelihood", precision: float) -> Array | None:
    """With a large factor eliminated."""
    first, second = glm.slopes(eta := glm.guess())
    model = tall.quadratic(glm.X, first - second * (eta - glm.offset), second)
    alpha, gap = model.newton_step, np.inf
    for taken in range(STEPS):
        if gap > KEPT:
            gradient = (model := glm.derivatives(alpha)).gradient
        else:
            gradient = glm.slopes_at(alpha)[0] @ glm.X
        step = model.solve(gradient)
        alpha, before, gap = alpha - step, gap, float(step @ gradient)
        if model.indefinite is not None or not gap < before / (BRISK if taken >= TRIAL else 1):
            return None
        if taken and gap * gap / before <= precision:
            return alpha
    return None


def _from_sample(glm: "GLMLikelihood", precision: float, within: Within | None) -> Reached | None:
    run, width = _run(glm), glm.X.shape[1]
    runs = np.arange(glm.y.size // run)
    # The place in the run varies, since every k-th row of a sorted design can miss a level.
    scatter = (runs * runs * 2654435761 >> 16) % run
    if (near := _from_guess(glm.of_rows(run * runs + scatter), width / 4, within)) is None:
        return None
    rate = 2 * width / runs.size
    return _iterate(
        glm, (near[0], np.sqrt(run) * near[1]), run * width / rate, rate, precision, within
    )


def _from_guess(glm: "GLMLikelihood", precision: float, within: Within | None) -> Reached | None:
    """The first step is from means near the responses, as in iterated least squares."""
    first, second = glm.slopes(eta := glm.guess())
    aim = second * (eta - glm.offset) - first
    pull, hessian = tall.sums(glm.X, lambda _, part: (aim[part], second[part]))
    root, alpha, is_singular = lapack.dposv(hessian, pull)
    return None if is_singular else _iterate(glm, (alpha, root), np.inf, 1.0, precision, within)


def _iterate(
    glm: "GLMLikelihood",
    start: Reached,
    gap: float,
    rate: float,
    precision: float,
    within: Within | None,
) -> Reached | None:
    """`gap` is that of the step before, and a step with the Hessian at hand multiplies it by `rate`."""
    (alpha, root), offset, is_small = start, glm.offset, glm.size <= SMALL
    is_offset, is_stale = np.count_nonzero(offset), False

    upper = None if within is None else np.tri(alpha.size).T  # LAPACK leaves the rest as it was.

    def terms(block: Array, part: slice) -> tuple[Array, Any]:
        linear = block @ alpha
        first, second = glm.slopes(linear + offset[part] if is_offset else linear, part)
        return first, second if is_stale else None

    for taken in range(STEPS):
        pays = precision / rate**PATIENCE < gap * rate < 2
        is_stale = is_small or rate > SLOW or (pays and not is_stale)
        gradient, hessian = tall.sums(glm.X, terms)
        if is_stale:
            root, step, is_singular = lapack.dposv(hessian, gradient)
        else:
            step, is_singular = lapack.dpotrs(root, gradient)
        if within is None or is_singular:
            alpha, before, gap = alpha - step, gap, float(step @ gradient)
        else:
            target = within(alpha, model := Quadratic(gradient, root * upper))
            alpha, before, gap = target, gap, model.curvature(target - alpha)
        if is_singular or not gap < (before / BRISK if taken >= TRIAL else np.inf):
            return None
        rate = min(gap / before, 1.0) ** (2 if is_stale else 1) if before < np.inf else 1.0
        if gap * rate <= precision:
            return alpha, root
    return None
