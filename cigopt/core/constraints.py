"""Users' constraints: naming them, building them, and reading their multipliers."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from cigopt.core.convexity import exact, is_discrete
from cigopt.errors import Error, InputError, NotConvex
from cigopt.util.closures import pinned
from cigopt.util.frozen import FrozenMap, Lazy, read_only

DISCRETE = "it has an integer or boolean variable, or a finite set"


class Variables:
    """What a constraint sees: the solution's own names, as cvxpy expressions in the user's units."""

    def __init__(self, names: Mapping[str, Any], used: set[str]) -> None:
        self._names, self._used = names, used

    def __getattr__(self, name: str) -> Any:
        names = vars(self).get("_names", {})
        if name not in names:
            raise AttributeError(f"this problem has no v.{name}; it has {', '.join(names)}")
        self._used.add(name)
        item = names[name]
        return item.expression if isinstance(item, Lazy) else item

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __dir__(self) -> Iterable[str]:
        return self._names


Constraint: TypeAlias = Callable[[Variables], Any]
Built: TypeAlias = dict[str, list[cp.Constraint]]


def extend(
    held: Mapping[str, Constraint], unnamed: Iterable[Constraint], named: Mapping[str, Constraint]
) -> FrozenMap[Constraint]:
    """Add constraints. An unnamed one is called after its class or function, numbered if need be."""
    merged = dict(held)
    if taken := merged.keys() & named.keys():
        raise InputError(f"this problem already has a constraint named {taken.pop()!r}")
    for constraint in unnamed:
        stem = getattr(constraint, "__name__", type(constraint).__name__)
        name = stem = "constraint" if stem == "<lambda>" else stem
        number = 1
        while name in merged or name in named:
            number += 1
            name = f"{stem}_{number}"
        merged[name] = pinned(constraint)
    merged.update({name: pinned(constraint) for name, constraint in named.items()})
    for name, constraint in merged.items():
        if isinstance(constraint, type):
            raise InputError(f"constraint {name!r} is a class; pass an instance, as in {name}(...)")
        if not callable(constraint):
            given = repr(constraint) if isinstance(constraint, str) else type(constraint).__name__
            which = f"constraint {name!r}" if name in named else "a constraint"
            raise InputError(
                f"{which} must be a function of the variables, such as lambda v: v.alpha[1] >= 0 "
                f"for a fit, or lambda v: v.pi[0] <= 0.1 for a distribution; got {given}"
            )
    return FrozenMap(merged)


def build(constraints: Mapping[str, Constraint], variables: Variables) -> Built:
    """Call each constraint, and check that what it returns is convex."""
    built = {}
    for name, constraint in constraints.items():
        try:
            built[name] = convex(name, constraint(variables))
        except Error:
            raise
        except Exception as error:
            raise InputError(f"constraint {name!r} could not be built: {error}") from error
    return built


def convex(name: str, made: Any) -> list[cp.Constraint]:
    """`made` as a list of convex cvxpy constraints, with their exponents as written."""
    parts = list(made) if isinstance(made, list | tuple | Iterator) else [made]
    for part in parts:
        if not isinstance(part, cp.Constraint):
            raise InputError(
                f"constraint {name!r} must return a comparison of cvxpy expressions, or a list of "
                f"them; got {type(part).__name__}"
            )
    parts = exact(parts)
    for part in parts:
        if is_discrete(part):
            raise NotConvex(f"constraint {name!r} is not convex: {DISCRETE}", name)
        if not part.is_dcp():
            raise NotConvex(
                f"constraint {name!r} is not convex by cvxpy's rules, which allow "
                f"convex <= concave and affine == affine",
                name,
            )
    return parts


def blame_non_finite(built: Built) -> None:
    """Raise an error that names a constraint with a NaN or an infinity, if there is one."""
    for name, parts in built.items():
        for constant in (one for part in parts for one in part.constants() + part.parameters()):
            if constant.value is None or not np.isfinite(constant.value.sum()):
                raise InputError(f"constraint {name!r} holds a NaN, infinite or unset number")


def multipliers(built: Built, rate: float) -> dict[str, Any]:
    """d value / d bound for each constraint, where `rate` is d value / d (the minimised objective).

    The bound is a comparison's constant side, or else its greater (or, for ==, right-hand) side.
    """
    duals = {}
    for name, parts in built.items():
        found = tuple(_multiplier(part, rate) for part in parts)
        duals[name] = found[0] if len(found) == 1 else found
    return duals


def orientation(part: cp.Constraint) -> float:
    """d (a minimised objective) / d bound, for each unit of cvxpy's multiplier."""
    if isinstance(part, Equality | Inequality):
        left, right = part.args
        return 1.0 if left.is_constant() and not right.is_constant() else -1.0
    return -1.0 if isinstance(part, cp.Zero) else 1.0


def shaped(rates: Any, shape: tuple[int, ...]) -> Any:
    """The multipliers of a comparison of this shape, as users see them."""
    return read_only(rates + 0.0) if shape else float(rates.sum() + 0.0)


def _multiplier(part: cp.Constraint, rate: float) -> Any:
    dual, rate = part.dual_value, rate * orientation(part)
    if isinstance(dual, list):
        return tuple(read_only(rate * np.asarray(piece) + 0.0) for piece in dual)
    return shaped(rate * np.asarray(0.0 if dual is None else dual), part.shape)
