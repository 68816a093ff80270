"""Newton steps by linear algebra: the direct route."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cigopt.errors import SolverFailure, Unsupported
from cigopt.solvers.newton.loop import Step
from cigopt.util.linalg import EPS, Polyhedron, Quadratic, cholesky, triangular_factor
from cigopt.util.validation import Array

HYPOTHESIS = "value under test"
# Each pass of the method of multipliers cuts the miss by about this factor.
STIFFNESS = 1e3


@dataclass(frozen=True)
class Hypothesis:
    """The equality  contrast' x = value."""

    contrast: Array
    value: float


def direct_step(penalty: Any, domain: Polyhedron | None, x: Array, model: Quadratic) -> Step:
    """Minimise the model plus the penalty, which is None or has a `proximal` method."""
    target = x + model.newton_step if penalty is None else _penalised_target(penalty, x, model)
    if domain is None or domain.excess(target).max() <= 0:
        return Step(target)
    if penalty is not None:
        raise Unsupported("a penalised step that meets the domain's edge needs a cvxpy solver")
    nearest = domain.nearest(target, model.basis)
    if nearest is None:
        raise SolverFailure("a Newton step could not be kept inside the domain")
    # An edge such as  x >= 0  leaves an exact zero, but for the rounding of the move to it.
    return Step(np.where(np.abs(nearest) <= 4 * EPS * np.abs(target), 0.0, nearest))


def hypothesis_step(
    hypothesis: Hypothesis, penalty: Any, domain: Polyhedron | None, x: Array, model: Quadratic
) -> Step:
    """`direct_step` that holds `hypothesis`, by the method of multipliers.

    The first multiplier is exact where there is no penalty or edge, so that one pass is usual.
    """
    contrast, miss = hypothesis.contrast, float(hypothesis.contrast @ x - hypothesis.value)
    row = contrast @ model.basis
    variance = float(row @ row)
    stiffness, sd = STIFFNESS / variance, np.sqrt(variance)
    if model.indefinite is not None:  # A flat direction makes the variance meaningless.
        sd = min(sd, np.linalg.norm(contrast / np.linalg.norm(model.root, axis=0)))
    pull = model.gradient if penalty is None else model.gradient + penalty.gradient(x)
    multiplier = float(miss - row @ (pull @ model.basis)) / variance
    for _ in range(12):
        gradient = model.gradient + (multiplier + stiffness * miss) * contrast
        root = triangular_factor(np.vstack([model.root, np.sqrt(stiffness) * contrast]))
        stiff = Quadratic(gradient, root)
        if model.indefinite is not None:
            hessian = model.indefinite + stiffness * np.outer(contrast, contrast)
            exact = cholesky(hessian, 1e-6)
            stiff = (
                Quadratic(gradient, root, hessian) if exact is None else Quadratic(gradient, exact)
            )
        target = direct_step(penalty, domain, x, stiff).target
        left = miss + float(contrast @ (target - x))
        rounding = 8 * EPS * float(np.abs(contrast) @ (np.abs(x) + np.abs(target)))
        unit = min(sd, 1 / (abs(multiplier) + 1e-300))
        if abs(left) <= 1e-10 * unit + rounding:
            return Step(target, multipliers=lambda: ({HYPOTHESIS: multiplier}, ()))  # noqa: B023
        multiplier += stiffness * left
        stiffness *= 10
    raise SolverFailure("a Newton step could not reach the value under test")


def _penalised_target(penalty: Any, x: Array, model: Quadratic) -> Array:
    """Newton's own step where that keeps clear of kinks, and otherwise the proximal one.

    The penalty's curvature may make up for what the loss lacks, and then the true Newton step
    converges much faster than one from a convexified loss. It is also the cheaper.
    """
    root = cholesky(model.hessian + penalty.hessian(x), 1e-4) if x.all() else None
    if root is not None:
        move = Quadratic(model.gradient + penalty.gradient(x), root).newton_step
        target, allowed = x + move, (1 + 8 * EPS) * penalty.value(x)
        if (target * x).min() > 0 and model.gradient @ move + penalty.value(target) < allowed:
            return target
    return penalty.proximal(x, model)
