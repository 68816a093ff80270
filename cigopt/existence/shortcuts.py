"""Two proofs that an estimate exists, which spare most fits the linear program."""

import numpy as np

from cigopt.data import design
from cigopt.data.levels import levels_of
from cigopt.errors import SolverFailure
from cigopt.existence.faces import balance, find_face
from cigopt.models.cone import Cone
from cigopt.models.recession import RecessionCone
from cigopt.solvers.records import Options
from cigopt.util.linalg import cholesky
from cigopt.util.tolerances import WEAK_PIVOT
from cigopt.util.validation import Array

# The rows for each parameter in a first look.
SAMPLE = 20
# Stands in for a positive weight that has underflowed.
TINY = 1e-100


def is_proved_by(recession: RecessionCone, alpha: Array) -> bool:
    """Whether the residuals at a fit are the weights of a proof that no direction is left."""
    cone = recession.cone
    with np.errstate(all="ignore"):
        weights = recession.residuals(alpha)
        weights = np.where(cone.tight, weights, np.maximum(weights, TINY))
        return balance(cone.rows, cone.tight, weights) is not None


def is_plainly_bounded(cone: Cone, options: Options) -> bool:
    """Whether a few of the rows already leave no direction, as they mostly do."""
    if cone.rows.shape[1] == 1:  # As an intercept is, beside penalized columns.
        column = design.dense(cone.rows)[:, 0]
        return bool(column.min() < 0 < column.max() or column[cone.tight].any())
    if levels_of(cone.rows) is not None:  # No few rows have every level.
        return False
    few = SAMPLE * (cone.rows.shape[1] + 10)
    tight = np.flatnonzero(cone.tight)
    if tight.size >= cone.rows.shape[1] and _spans(cone, tight[:: 1 + tight.size // few]):
        return True
    if cone.tight.size < 3 * few:
        return False
    # A random sample, since every k-th row of a sorted design can miss a level.
    sample = np.random.default_rng(0).integers(cone.tight.size, size=few)
    if not _spans(cone, sample):
        return False
    try:
        return not find_face(Cone(cone.rows[sample], cone.tight[sample]), options).fixed.any()
    except SolverFailure:
        return False


def _spans(cone: Cone, chosen: Array) -> bool:
    """Whether these rows have full rank by a wide margin."""
    rows = cone.rows[chosen]
    root = cholesky(design.dense(rows.T @ rows), WEAK_PIVOT)
    whole = design.lengths(cone.rows, 0)
    return root is not None and bool((root.diagonal() > WEAK_PIVOT**2 * whole).all())
