"""Newton steps by linear algebra: the direct route."""

from typing import Any

import numpy as np

from cigopt.errors import SolverFailure, Unsupported
from cigopt.linalg import Polyhedron, Quadratic, cholesky
from cigopt.solvers.newton import Step
from cigopt.validation import Array


def direct_step(penalty: Any, domain: Polyhedron | None, x: Array, model: Quadratic) -> Step:
    """Minimise the model plus the penalty, which is None or has a `proximal` method."""
    target = x + model.newton_step
    if penalty is not None:
        target = _penalised_target(penalty, x, model)
    if domain is None or domain.excess(target).max() <= 0:
        return Step(target)
    if penalty is not None:
        raise Unsupported("a penalised step that meets the domain's edge needs a cvxpy solver")
    nearest = domain.nearest(target, model.basis)
    if nearest is None:
        raise SolverFailure("a Newton step could not be kept inside the domain")
    return Step(nearest)


def _penalised_target(penalty: Any, x: Array, model: Quadratic) -> Array:
    target = penalty.proximal(x, model)
    if model.indefinite is None or not (x.all() and (np.sign(x) == np.sign(target)).all()):
        return target
    # Away from kinks, the penalty's curvature may make up for what the loss lacks, and the true
    # Newton step converges much faster than one from a convexified loss.
    root = cholesky(model.indefinite + penalty.hessian(x), 1e-4)
    if root is None:
        return target
    exact = x + Quadratic(model.gradient + penalty.gradient(x), root).newton_step
    descends = model.gradient @ (exact - x) + penalty.value(exact) < penalty.value(x)
    return exact if descends and (np.sign(exact) == np.sign(x)).all() else target
