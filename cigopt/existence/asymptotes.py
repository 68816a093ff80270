"""The directions in which constraints and a penalty let the parameter go on for ever.

They are read from the compiled cone program: if  b - A x  lies in a cone, then x can go on along d
exactly when  -A d  does. Curved cones are replaced by as many supporting planes as are needed.
"""

from collections.abc import Mapping
from itertools import pairwise, product
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.core.constraints import Constraint
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.data import design
from cigopt.errors import SolverFailure
from cigopt.existence.curved_cones import curved_blocks
from cigopt.existence.face_program import decide_face
from cigopt.existence.faces import Face
from cigopt.models.cone import Cone
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.variables import parameter_variables
from cigopt.solvers import table
from cigopt.solvers.conic.chain import Chain
from cigopt.solvers.conic.cones import Cones
from cigopt.solvers.records import Options
from cigopt.util import limits
from cigopt.util import validation as check

MAX_ROUNDS = 100


def fit_variables(likelihood: Likelihood, alpha: cp.Expression) -> dict[str, Any]:
    """What a constraint of a fit sees."""
    return parameter_variables(likelihood, alpha, np.zeros(alpha.size))


def restricted_face(
    cone: Cone,
    likelihood: Likelihood,
    constraints: Mapping[str, Constraint],
    options: Options,
) -> Face:
    """The face of `cone` within the recession cone of `constraints`.

    The cone of the result has more rows than `cone`, and a column for each auxiliary variable.
    """
    A, cones = _compile(likelihood, constraints)
    linear, A = _without_simple_bounds(A, cones, cone.rows.shape[1])
    advice = "They decide whether the estimate exists; write them on v.alpha, or linearly."
    extra = A.shape[1] - cone.rows.shape[1]
    check.within_limit(
        "the set of constraints", extra, limits.DESIGN_COLUMNS, "auxiliary variables", advice
    )
    blocks = list(curved_blocks(A, cones))
    for _ in range(MAX_ROUNDS):
        halfspaces = design.stack([linear, *(block.halfspaces() for block in blocks)])
        face = decide_face(
            cone.restrict(halfspaces, np.arange(halfspaces.shape[0]) < cones.zero.stop), options
        )
        if not face.moves(cone.rows.shape[1]):
            return face
        images = [design.dense(face.images(block.A)) for block in blocks]
        if not (
            sum(block.narrow(image) for block, image in zip(blocks, images, strict=True))
            or sum(block.cut(face.direction) for block in blocks)
            or sum(block.release(image) for block, image in zip(blocks, images, strict=True))
        ):
            return face
    raise SolverFailure(
        "whether the estimate exists under these curved constraints is too close to call; "
        "bound the parameters, or add a penalty"
    )


def _compile(likelihood: Likelihood, constraints: Mapping[str, Constraint]) -> tuple[Any, Cones]:
    """A, with the columns of alpha first, and the cones."""
    width = len(likelihood.names)
    alpha = cp.Variable(width)
    form = Formulation(cp.Minimize(cp.sum(alpha)), fit_variables(likelihood, alpha))
    built = BuiltProblem(form, constraints)
    problem = built.to_cvxpy()
    built.compile(problem, table.CLARABEL)  # It names a constraint that holds a NaN.
    chain = Chain(problem)
    data, own = chain.data, chain.columns(alpha).start + np.arange(width)
    order = np.append(own, np.setdiff1d(np.arange(data["c"].size), own))
    A = design.scale_rows(sparse.csr_array(data["A"][:, order]), 1.0 * np.isfinite(data["b"]))
    return A, Cones(data["dims"])


def _without_simple_bounds(A: Any, cones: Cones, width: int) -> tuple[Any, Any]:
    """The linear rows and A, less the auxiliary variables that only stand between a few rows.

    abs(eta) <= 10 compiles to  +-eta <= t <= 10,  with a t for each observation. Fourier and
    Motzkin's elimination pairs each lower bound on t with each upper one.
    """
    auxiliary, size = sparse.csc_array(A[:, width:]), A.shape[0]
    auxiliary.eliminate_zeros()
    is_simple = np.zeros(size, dtype=bool)
    is_simple[cones.nonneg] = (np.bincount(auxiliary.indices, minlength=size) == 1)[cones.nonneg]
    kept_rows, kept_columns = np.arange(size) < cones.linear.stop, np.ones(A.shape[1], dtype=bool)
    pairs: list[tuple[int, int]] = []
    factors = np.zeros(size)
    for j, ends in enumerate(pairwise(auxiliary.indptr)):
        rows, entries = auxiliary.indices[slice(*ends)], auxiliary.data[slice(*ends)]
        upper, lower = rows[entries > 0], rows[entries < 0]
        if is_simple[rows].all() and min(upper.size, lower.size) <= 1:
            pairs += product(upper, lower)
            factors[rows] = 1 / np.abs(entries)
            kept_rows[rows] = False
            kept_columns[width + j] = False
    A = A[:, kept_columns]
    scaled, both = design.scale_rows(A, factors), np.array(pairs, dtype=np.intp).reshape(-1, 2)
    return design.stack([A[kept_rows], scaled[both[:, 0]] + scaled[both[:, 1]]]), A
