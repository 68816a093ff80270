"""What a test or an interval is about: one or more functions of the parameters."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from cigopt.data.labels import by_name, position_of
from cigopt.errors import Error, InputError
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import require_room
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array, Labels

# The steps of the first and second differences, as shares of a parameter's scale.
FIRST_STEP, SECOND_STEP = 1e-5, 1e-3
# A contrast of more parameters than this is labelled by its first two and its last.
SHOWN_TERMS = 6
MOST_WEIGHTS = 25_000_000
# The parameters that are tried together, in finding those that a function reads.
GROUP = 200


class Joint(Frozen):
    """Several targets, to be tested at once. Their number is the test's degrees of freedom."""

    def __init__(self, *targets: Any) -> None:
        if not targets:
            raise InputError("Joint needs at least one target")
        self.targets = targets


class Target(Frozen):
    """A smooth function of alpha, whose length is the degrees of freedom of its test.

    Attributes:
        name: It, in words.
        matrix: Its rows of weights if it is linear, and otherwise None.
    """

    name: str
    matrix: Array | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def value(self, alpha: Array) -> Array:
        """Its values, as a vector."""

    @abstractmethod
    def jacobian(self, alpha: Array) -> Array:
        """Their gradients, in rows."""

    def hessian(self, alpha: Array, weights: Array) -> Array:
        """The Hessian of  weights' value."""
        return np.zeros((alpha.size, alpha.size))

    def scaled(self, errors: Array) -> Self:
        """This target, knowing roughly the standard error of each parameter."""
        return self

    def after(self, origin: Array, directions: Array) -> "Function":
        """This target as a function of x, where  alpha = origin + directions x."""
        size = directions.shape[1]
        function = Function(lambda x: self.value(origin + directions @ x), self.name, len(self))
        return function.scaled(np.ones(size))


class Linear(Target):
    """matrix @ alpha."""

    matrix: Array

    def __init__(self, matrix: Array, name: str = "") -> None:
        self.matrix, self.name = np.atleast_2d(matrix), name

    def __len__(self) -> int:
        return len(self.matrix)

    def value(self, alpha: Array) -> Array:
        return self.matrix @ alpha

    def jacobian(self, alpha: Array) -> Array:
        return self.matrix


class Function(Target):
    """Any function from alpha to `size` numbers, differentiated by differences."""

    errors: Array | float = 1.0

    def __init__(self, function: Callable[[Array], Array], name: str, size: int) -> None:
        self.function, self.name, self.size = function, name, size

    def __len__(self) -> int:
        return self.size

    def scaled(self, errors: Array) -> Self:
        return self._replace(errors=errors)

    def value(self, alpha: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.function(alpha)

    def jacobian(self, alpha: Array) -> Array:
        require_room(alpha.size, alpha.size)
        return self._differences(alpha, FIRST_STEP, range(alpha.size))

    def hessian(self, alpha: Array, weights: Array) -> Array:
        used, hessian = self.reads(alpha), np.zeros((alpha.size, alpha.size))
        for j in used:
            step = self._step(alpha, j, SECOND_STEP)
            ahead, behind = (self._differences(alpha + s, SECOND_STEP, used) for s in (step, -step))
            hessian[j, used] = weights @ (ahead - behind) / (2 * step[j])
        return np.nan_to_num((hessian + hessian.T) / 2, posinf=0.0, neginf=0.0)

    def reads(self, alpha: Array) -> list[int]:
        """The parameters whose values matter to it."""
        here, nudges = self.value(alpha), 0.37 * np.maximum(np.abs(alpha), self.errors)

        def matters(group: Array | int) -> bool:
            among = np.zeros(alpha.size, dtype=bool)
            among[group] = True
            moved = (np.where(among, other, alpha) for other in (alpha + nudges, np.nan))
            return any((self.value(point) != here).any() for point in moved)

        # Of the many levels of a factor, most are passed over in groups.
        groups = np.array_split(np.arange(alpha.size), 1 + alpha.size // GROUP)
        kept = groups if len(groups) == 1 else filter(matters, groups)
        return [j for group in kept for j in group.tolist() if matters(j)]

    def _differences(self, alpha: Array, share: float, columns: Sequence[int]) -> Array:
        steps = (self._step(alpha, j, share) for j in columns)
        slopes = [(self.value(alpha + s) - self.value(alpha - s)) / (2 * s.sum()) for s in steps]
        return np.array(slopes).reshape(-1, self.size).T

    def _step(self, alpha: Array, j: int, share: float) -> Array:
        """Short of a pole at 0, as in a ratio, unless so short a step would show only rounding."""
        error, size = np.broadcast_to(self.errors, alpha.shape)[j], abs(alpha[j])
        step = np.zeros(alpha.size)
        step[j] = share * max(min(size, error), 1e-4 * size)
        if size < 1e-2 * error:
            here = self.value(alpha)
            if not (np.abs(self.value(alpha + step) - here) > 1e-2 * share * np.abs(here)).any():
                step[j] = share * error
        step[j] = (alpha[j] + step[j]) - alpha[j]
        return step


class Parameters(np.ndarray[Any, Any]):
    """alpha as a function of the parameters sees it: an array that names can index too."""

    names: Labels = ()

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[position_of(key, self.names)]


def read_target(
    given: Any,
    names: Labels,
    locate: Callable[[], Array],
    terms: Mapping[str, Array] | None = None,
) -> Target:
    """Anything that users may give as a target.

    Args:
        given: A name, a position, weights, a term, a `Joint`, a function, or a `Target`.
        names: The parameters' labels.
        locate: Gives the point at which a function is first tried.
        terms: The positions of the parameters of each of a formula's terms.
    """
    if isinstance(given, Target):
        return given
    if isinstance(given, Joint):
        _require_room("the joint target", len(given.targets), len(names))
        return _stack([read_target(one, names, locate, terms) for one in given.targets])
    if callable(given):
        return _read_function(given, names, locate())
    if terms and isinstance(given, str) and given in terms and given not in names:
        return coordinates(terms[given], len(names), given)
    name, contrast = read_contrast(given, names)
    return Linear(contrast, name)


def read_contrast(given: Any, names: Labels) -> tuple[str, Array]:
    """A name, a position, a vector of weights, or weights by name, as a label and a vector."""
    if isinstance(given, Mapping):
        contrast = np.zeros(len(names))
        for name, weight in given.items():
            contrast[_position(name, names)] += check.scalar("each weight of target", weight)
    elif labels_of(given) is None and (np.ndim(given) == 0 or _is_name(given, names)):
        contrast = np.eye(1, len(names), _position(given, names))[0]
    else:
        contrast = by_name("target", given, names, 0.0)
    if not contrast.any():
        raise InputError("target has no weight that is not zero")
    used = np.append(np.flatnonzero(contrast > 0), np.flatnonzero(contrast < 0))
    shown = used if used.size <= SHOWN_TERMS else used[[0, 1, -1]]
    terms = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} '}{names[j]}"
        for j, weight in zip(shown.tolist(), contrast[shown].tolist(), strict=True)
    ]
    if shown.size < used.size:
        terms[-1] = f"... {terms[-1]} ({used.size:,} terms)"
    return " ".join(terms).removeprefix("+ "), contrast


def coordinates(positions: Array, size: int, name: str) -> Linear:
    """The parameters at these positions, among `size`."""
    _require_room(f"the target {name}", len(positions), size)
    return Linear(1.0 * np.equal.outer(positions, np.arange(size)), name)


def _require_room(name: str, rows: int, size: int) -> None:
    check.within_limit(name, rows * size, MOST_WEIGHTS, "weights", "Test fewer parameters at once.")


def _is_name(given: Any, names: Labels) -> bool:
    return isinstance(given, tuple) and given in names


def _position(name: Any, names: Labels) -> int:
    if (count := list(names).count(name)) > 1:
        raise InputError(f"target {name!r} names {count} columns; give its position")
    if count:
        return list(names).index(name)
    if isinstance(name, int | np.integer) and -len(names) <= name < len(names):
        return int(name) % len(names)
    shown = ", ".join(map(repr, names[:20]))
    raise InputError(
        f"target must be a position below {len(names)}, a vector of weights, a function or one of "
        f"{shown}; got {name!r}"
    )


def _read_function(given: Callable[[Any], Any], names: Labels, point: Array) -> Function:
    def function(alpha: Array) -> Array:
        named = np.array(alpha).view(Parameters)
        named.names = names
        try:
            return np.ravel(np.asarray(given(named), dtype=float))
        except (ArithmeticError, ValueError) as error:  # The `math` module's way to say NaN.
            if isinstance(error, Error) or alpha is point:
                raise
            return np.full(first.size, np.nan)

    try:
        with np.errstate(all="ignore"):
            first = function(point)
    except Error:
        raise
    except Exception as error:
        raise InputError(
            f"target failed on the parameters, which it gets as one array that names can index: "
            f"{type(error).__name__}: {error}"
        ) from error
    if not first.size:
        raise InputError("target must give at least one number")
    name = getattr(given, "__name__", "<lambda>")
    return Function(function, "target" if name == "<lambda>" else name, first.size)


def _stack(parts: list[Target]) -> Target:
    name = ", ".join(part.name for part in parts)
    matrices = [part.matrix for part in parts if part.matrix is not None]
    if len(matrices) == len(parts):
        return Linear(np.vstack(matrices), name)
    size = sum(map(len, parts))
    return Function(lambda alpha: np.concatenate([one.value(alpha) for one in parts]), name, size)
