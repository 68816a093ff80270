"""The coefficients of a linear constraint, read from its expression with nothing compiled."""

from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.index import index
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap
from cvxpy.constraints import Equality, Inequality

from cigopt.util.linalg import dense
from cigopt.util.validation import Array


def is_equation(part: cp.Constraint) -> bool:
    """Whether `part` says that two sides are equal."""
    return isinstance(part, Equality | cp.Zero)


def linear_rows(part: cp.Constraint, x: cp.Variable) -> tuple[Array, Array] | None:
    """A and b, if the convex `part` says  A x <= b  or  A x = b  of the vector `x` alone."""
    if not (is_equation(part) or isinstance(part, Inequality | cp.NonNeg)):
        return None
    try:
        value, slopes = _parts(part.expr, x)
    except _NotLinear:
        return None
    rows = np.zeros((part.size, x.size)) if slopes is None else slopes.reshape(x.size, -1).T
    sign = -1.0 if isinstance(part, cp.NonNeg) else 1.0
    return sign * rows, -sign * np.ravel(dense(value))


class _NotLinear(Exception):
    """An expression is curved, complex or empty, or has an unset number or another variable."""


def _parts(node: Any, x: cp.Variable) -> tuple[Any, Array | None]:
    """The value at x = 0, and the slopes along a new first axis; None if they are all zero."""
    if node is x:
        return np.zeros(x.size), np.eye(x.size)
    if 0 in node.shape:
        raise _NotLinear
    if not isinstance(node, AffAtom):
        if node.variables() or (value := node.value) is None or np.iscomplexobj(value):
            raise _NotLinear
        return value, None
    values, slopes = zip(*(_parts(one, x) for one in node.args), strict=True)
    value = node.numeric(values)  # type: ignore[attr-defined]
    if all(slope is None for slope in slopes):
        return value, None
    return np.reshape(dense(value), node.shape), _slopes(node, values, slopes, x.size)


def _slopes(node: Any, values: tuple[Any, ...], slopes: tuple[Any, ...], size: int) -> Any:
    """An affine atom's, from its arguments'. The commonest take all the columns at once."""
    shape, first = (size, *node.shape), slopes[0]
    if isinstance(node, Wrap):
        return first
    if isinstance(node, NegExpression):
        return -first
    if isinstance(node, AddExpression) and all(one.shape == node.shape for one in node.args):
        return sum(slope for slope in slopes if slope is not None)
    if isinstance(node, index) and first.ndim == 2:
        return first[:, node.numeric([np.arange(first.shape[1])])].reshape(shape)
    if type(node) is cp.MulExpression and first is None and slopes[1].ndim == 2:
        return (values[0] @ slopes[1].T).T.reshape(shape)

    def along(j: int, length: float) -> Array:
        pairs = zip(values, slopes, strict=True)
        moved = [value if slope is None else length * slope[j] for value, slope in pairs]
        return dense(node.numeric(moved))

    return (np.array([along(j, 1.0) for j in range(size)]) - along(0, 0.0)).reshape(shape)
