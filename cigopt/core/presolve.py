"""What can be read from a constraint's rows without solving anything."""

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality
from scipy import sparse

from cigopt.core.formulation import BuiltProblem
from cigopt.solvers import table
from cigopt.util.validation import Array


def forced_to_zero(built: BuiltProblem, name: str, variable: cp.Variable) -> Array:
    """The entries of a non-negative `variable` that the constraint `name` plainly makes 0.

    They are those in a linear row of `variable` alone, whose terms have one sign and whose bound is 0.
    """
    forced = np.zeros(variable.size, dtype=bool)
    parts = [part for part in built.named[name] if is_linear_in(part, variable)]
    if not parts:
        return forced
    program = built.compile(cp.Problem(cp.Minimize(0), parts), table.CLARABEL).program
    rows = sparse.csr_array(program.columns)
    rises, falls = ((sign * rows > 0).sum(axis=1) > 0 for sign in (1, -1))
    is_equation = np.arange(program.b.size) < program.cones.dims.zero
    forcing = (program.b == 0) & (~falls | (is_equation & ~rises))
    forced[rows[forcing].nonzero()[1]] = True
    return forced


def is_linear_in(part: cp.Constraint, variable: cp.Variable) -> bool:
    """Whether `part` is an equation or inequality that is affine in `variable` alone."""
    return (
        [one.id for one in part.variables()] == [variable.id]
        and all(side.is_affine() for side in part.args)
        and isinstance(part, Equality | Inequality | cp.Zero | cp.NonNeg)
    )
