"""Two things that cvxpy's rules let through: rounded exponents, and discrete sets."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
from cvxpy.atoms import GeoMeanApprox, PnormApprox, PowerApprox
from cvxpy.atoms.perspective import PerspectiveAtom

from cigopt.errors import InputError

# A fraction this close to an exponent is that exponent, and every conic solver takes a fraction.
ROUNDING = 1e-14


def exact(node: Any) -> Any:
    """An expression, objective or constraint with its exponents as they were written.

    cvxpy rounds the exponents of `power`, `pnorm` and `geo_mean` to fractions, so that x ** 1.0003
    is x. Those that it has moved become power cones. If there is none, this is `node` itself.
    """
    before = _children(node)
    args = [exact(child) for child in before]
    if isinstance(node, PowerApprox | PnormApprox | GeoMeanApprox) and node.approx_error > ROUNDING:
        return _unrounded(node, args[0])
    if isinstance(node, cp.PowCone3DApprox):
        return cp.PowCone3D(args[0], args[1], args[2], node.alpha, node.id)
    if all(new is old for new, old in zip(args, before, strict=True)):
        return node
    if isinstance(node, PerspectiveAtom):
        raise InputError(
            f"cvxpy rounds an exponent in {node.f}, and its perspective takes no power cone; "
            f"use a fraction whose terms are at most 1024"
        )
    if isinstance(node, cp.transforms.indicator):
        return cp.transforms.indicator(args, node.err_tol)
    return args if isinstance(node, list) else node.copy(args)


def is_discrete(node: Any) -> bool:
    """Whether an expression, objective or constraint confines something to separate values."""
    return any(
        isinstance(one, cp.FiniteSet)
        or (
            isinstance(one, cp.Variable)
            and (one.attributes["integer"] or one.attributes["boolean"])
        )
        for one in _nodes(node)
    )


def _nodes(node: Any) -> Iterator[Any]:
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting += _children(node)


def _children(node: Any) -> list[Any]:
    if isinstance(node, PerspectiveAtom):
        return [node.f, *node.args]
    return node if isinstance(node, list) else node.args


def _unrounded(atom: PowerApprox | PnormApprox | GeoMeanApprox, x: cp.Expression) -> cp.Expression:
    if isinstance(atom, PowerApprox):
        return cp.power(x, atom.p, approx=False)
    layout: dict[str, Any] = {"axis": atom.axis, "keepdims": atom.keepdims}
    if isinstance(atom, PnormApprox):
        return cp.pnorm(x, atom.original_p, approx=False, **layout)
    return cp.geo_mean(x, atom.get_data()[0], approx=False, **layout)
