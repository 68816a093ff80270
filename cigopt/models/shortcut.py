"""Newton's method for a plain GLM with no safeguards. Where it leads is certified like any answer.

A Hessian is kept while steps with it converge quickly. With many rows the first is that of a sample.
"""

from collections.abc import Callable, Sequence
from itertools import starmap
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.linalg import lapack

from cigopt.models import tall
from cigopt.models.links import Derivatives
from cigopt.util.linalg import cholesky
from cigopt.util.tolerances import WEAK_PIVOT
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm import GLMLikelihood

# With more columns, the steps that are wasted where there is no estimate cost too much.
WIDEST = 200
# The sample is one row in SHARE, if that leaves at least ROWS, and ROWS_EACH for each column.
SHARE, ROWS, ROWS_EACH = 12, 500, 40
# Up to this many entries, a Hessian costs little more than a gradient.
SMALL = 4_000
# A Hessian is kept if PATIENCE more steps would finish; or far off, unless their rate is SLOW.
PATIENCE, SLOW = 3, 0.1
# After TRIAL steps, each must cut the gap by the factor BRISK. Toward infinity it is only e.
TRIAL, BRISK, STEPS = 5, 5.0, 16


class _Block(NamedTuple):
    """Some rows, with their offset if they have any."""

    X: Array
    offset: Array | None
    slopes: Callable[[Array], Derivatives]


def has_sample(glm: "GLMLikelihood") -> bool:
    """Whether there are so many rows that a sample of them leads most of the way."""
    size, width = glm.X.shape
    return bool(size >= SHARE * max(ROWS, ROWS_EACH * width))


def approach(glm: "GLMLikelihood", precision: float) -> Array | None:
    """A point whose gap should be under `precision`, or None if the steps do not settle."""
    size, width = glm.X.shape
    if not isinstance(glm.X, np.ndarray) or width > WIDEST:
        return None
    if has_sample(glm):
        # One row from each run, at random, since every k-th row of a sorted design can miss a level.
        runs = np.arange(size // SHARE)
        rows = SHARE * runs + np.random.default_rng(0).integers(SHARE, size=runs.size)
        found = _from_guess(glm.of_rows(rows), width / 100)
        if found is not None:
            found = _iterate(_blocks(glm), found[0], np.sqrt(SHARE) * found[1], SLOW, precision)
    else:
        found = _from_guess(glm, precision)
    return None if found is None else found[0]


def _blocks(glm: "GLMLikelihood") -> list[_Block]:
    """Both products with a block, and the arithmetic between them, find it in the cache."""
    size, step = glm.y.size, tall.rows_in_cache(glm.X)
    slices = (slice(first, first + step) for first in range(0, size, step))
    parts, is_offset = (
        map(glm.of_rows, slices) if size > 2 * step else [glm],
        np.count_nonzero(glm.offset),
    )
    return [_Block(part.X, part.offset if is_offset else None, part.slopes) for part in parts]


def _from_guess(glm: "GLMLikelihood", precision: float) -> tuple[Array, Array] | None:
    """The first step is from means near the responses, as in iterated least squares."""
    first, second = glm.slopes(eta := glm.guess())
    if (root := cholesky(tall.gram(glm.X, second), WEAK_PIVOT)) is None:
        return None
    alpha = lapack.dpotrs(root, (second * (eta - glm.offset) - first) @ glm.X)[0]
    return _iterate(_blocks(glm), alpha, root, 1.0, precision)


def _iterate(
    blocks: Sequence[_Block], alpha: Array, root: Array, rate: float, precision: float
) -> tuple[Array, Array] | None:
    """The last point and the last Hessian's root. A step with `root` multiplies the gap by `rate`."""
    is_small, before = blocks[0].X.size <= SMALL, np.inf
    for taken in range(STEPS):
        gradient, curvatures = 0.0, []
        for X, offset, slopes in blocks:
            first, second = slopes(X @ alpha if offset is None else X @ alpha + offset)
            gradient = gradient + first @ X
            curvatures.append((X, second))
        step = lapack.dpotrs(root, gradient)[0]
        gap = float(step @ gradient)
        rate = min(gap / before, 1.0) if taken else rate
        is_stale = gap * rate ** (1 if is_small else PATIENCE) > precision
        if is_stale and (is_small or gap < 1 or rate > SLOW):
            fresh = cholesky(sum(starmap(tall.gram, curvatures)), WEAK_PIVOT)
            if fresh is None:
                return None
            root, step, rate = fresh, lapack.dpotrs(fresh, gradient)[0], rate * rate
            gap = float(step @ gradient)
        if not gap < (before / BRISK if taken >= TRIAL else np.inf):
            return None
        alpha, before = alpha - step, gap
        if gap * rate <= precision:
            return alpha, root
    return None
