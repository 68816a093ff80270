"""Newton steps by linear algebra: the direct route."""

from typing import Any

import numpy as np

from cigopt.errors import SolverFailure, Unsupported
from cigopt.solvers.newton.loop import Step
from cigopt.util.linalg import Polyhedron, Quadratic, cholesky, triangular_factor
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

# Each pass of the method of multipliers cuts the miss by about this factor.
STIFFNESS = 1e3


def direct_step(penalty: Any, domain: Polyhedron | None, x: Array, model: Quadratic) -> Step:
    """Minimise the model plus the penalty, which is None or has a `proximal` method."""
    target = x + model.newton_step if penalty is None else _penalised_target(penalty, x, model)
    if domain is None or domain.excess(target).max() <= 0:
        return Step(target)
    if penalty is not None:
        raise Unsupported("a penalised step that meets the domain's edge needs a cvxpy solver")
    nearest = domain.nearest(target, model.axes)
    if nearest is None:
        raise SolverFailure("a Newton step could not be kept inside the domain")
    # An edge such as  x >= 0  leaves an exact zero, but for the rounding of the move to it.
    return Step(np.where(np.abs(nearest) <= 4 * EPS * np.abs(target), 0.0, nearest))


def equality_step(
    rows: Array, miss: Array, penalty: Any, domain: Polyhedron | None, x: Array, model: Quadratic
) -> tuple[Array, Array]:
    """`direct_step` under  rows (target - x) + miss = 0,  and the multipliers of those rows.

    It is the method of multipliers, whose first are exact where there is no penalty or edge, so
    that one pass is usual.
    """
    axes = model.axes
    whitened = rows @ axes
    whiten = _inverse_root(whitened)
    sd = np.linalg.norm(whitened, axis=1)
    if model.indefinite is not None:  # A flat direction makes the variance meaningless.
        sd = np.minimum(sd, np.linalg.norm(rows * model.scale, axis=1))
    pull = model.gradient if penalty is None else model.gradient + penalty.gradient(x)
    multipliers = whiten.T @ (whiten @ (miss - whitened @ (pull @ axes)))
    if penalty is None and domain is None and model.indefinite is None:
        target = x - axes @ (pull @ axes + multipliers @ whitened)
        # A second pass removes the rounding of a long step.
        left = whiten.T @ (whiten @ (miss + rows @ (target - x)))
        return target - axes @ (left @ whitened), multipliers + left
    for stiffness in STIFFNESS * 10.0 ** np.arange(12):
        spring = np.sqrt(stiffness) * whiten
        gradient = model.gradient + (multipliers + spring.T @ (spring @ miss)) @ rows
        root = triangular_factor(np.vstack([model.root, spring @ rows]))
        stiff = Quadratic(gradient, root)
        if model.indefinite is not None:
            hessian = model.indefinite + (spring @ rows).T @ (spring @ rows)
            exact = cholesky(hessian, 1e-6)
            stiff = (
                Quadratic(gradient, root, hessian) if exact is None else Quadratic(gradient, exact)
            )
        target = direct_step(penalty, domain, x, stiff).target
        left = miss + rows @ (target - x)
        rounding = 8 * EPS * (np.abs(rows) @ (np.abs(x) + np.abs(target)))
        unit = np.minimum(sd, 1 / (np.abs(multipliers) + 1e-300))
        if (np.abs(left) <= 1e-10 * unit + rounding).all():
            return target, multipliers
        multipliers = multipliers + spring.T @ (spring @ left)
    raise SolverFailure("a Newton step could not reach the value under test")


def _inverse_root(rows: Array) -> Array:
    """W such that W rows has orthonormal rows."""
    if len(rows) == 1:
        return 1 / np.sqrt(rows @ rows.T)
    return np.linalg.inv(triangular_factor(rows.T)).T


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
