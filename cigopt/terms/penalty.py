"""What a penalty s(alpha) provides. It is subtracted from the log-likelihood, as in Efron (4.1)."""

from abc import abstractmethod
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cigopt.core.convexity import exact
from cigopt.errors import Error, InputError, NotConvex, Unsupported
from cigopt.models.likelihood import Likelihood
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

# How far, as a share of its size, a method may be from what the expression implies.
AGREEMENT = 1e-4


class Penalty(Frozen):
    """A convex function of the parameters. Only `expression` is required.

    With `gradient` and `hessian` a fit has standard errors, a bias and a region of stability. With
    `proximal` as well it takes the direct route. Each is checked against `expression` before use.

    Penalties add, and a number multiplies one:  cg.Lasso(1) + 2 * own.
    """

    @abstractmethod
    def expression(self, alpha: cp.Expression) -> cp.Expression:
        """s, convex by cvxpy's rules."""

    def value(self, alpha: Array) -> float:
        """s at a point."""
        return _evaluate(self, alpha)

    def gradient(self, alpha: Array) -> Array:
        """s', or at a kink any subgradient."""
        raise InputError(f"penalty {self.name} has no gradient and hessian methods")

    def hessian(self, alpha: Array) -> Array:
        """s'', or at a kink that of the face on which the kink lies."""
        raise InputError(f"penalty {self.name} has no gradient and hessian methods")

    def proximal(self, alpha: Array, model: Quadratic) -> Array:
        """The minimiser of s plus `model`, a quadratic about `alpha`."""
        raise Unsupported(f"penalty {self.name} has no proximal method")

    def unpenalized(self, size: int) -> Array | None:
        """A mask of the parameters that s leaves free, if it grows without bound in all the rest.

        None has that read from `expression`, which costs a cone program.
        """
        return None

    def elastic(self, size: int) -> tuple[Array, Array] | None:
        """a and b, if  s = sum_j a_j |alpha_j| + b_j alpha_j^2 / 2.  A wide fit is then quick."""
        return None

    def sparing(self, spared: Array) -> "Penalty":
        """The bound penalty with the parameters of this mask left alone, unless it singles them out.

        By default it sees zeros in their place. If it would then be constant or infinite, it is
        about those very parameters, and stays as it is.
        """
        from cigopt.terms.combined import Rescaled

        blind = Rescaled(self, kept=1.0 - spared)
        points = np.random.default_rng(0).random((3, spared.size))
        with np.errstate(all="ignore"):
            values = np.array([blind.value(point * 100.0**k) for k, point in enumerate(points, -1)])
            values = np.append(values, blind.value(-100 * points[0]))
        return blind if np.unique(values[np.isfinite(values)]).size > 1 else self

    def scaled(self, factor: float) -> "Penalty":
        """`factor` times the penalty."""
        from cigopt.terms.combined import Rescaled

        return Rescaled(self, factor)

    def own_strength(self) -> float:
        """The argument at which `with_strength` gives this very penalty."""
        return 1.0

    def with_strength(self, strength: float) -> "Penalty":
        """A built-in penalty with this for its c; any other, and a sum, multiplied by it."""
        return self.scaled(strength)

    def fold(self, likelihood: Likelihood) -> tuple[Likelihood, "Penalty | None"]:
        """The likelihood with any part of s that is no convex expression in its loss; and the rest."""
        return likelihood, self

    def bind(self, likelihood: Likelihood) -> Self:
        """The penalty as it applies to these parameters. A problem calls this once."""
        with np.errstate(all="ignore"):
            _verify(self, len(likelihood.names))
        return self

    @property
    def name(self) -> str:
        """What errors call it."""
        return type(self).__name__

    @property
    def is_zero(self) -> bool:
        """Whether this is no penalty at all."""
        return False

    @property
    def is_quadratic(self) -> bool:
        """Whether `gradient` and `hessian` at one point give s everywhere."""
        return False

    @property
    def summands(self) -> tuple["Penalty", ...]:
        """The terms of a sum; otherwise the penalty alone."""
        return (self,)

    def provides(self, *methods: str) -> bool:
        """Whether it has its own version of each of these methods."""
        return all(getattr(type(self), one) is not getattr(Penalty, one) for one in methods)

    def term(self, alpha: cp.Expression) -> cp.Expression:
        """`expression`, checked to be one convex number."""
        try:
            term = self.expression(alpha)
        except Error:
            raise
        except Exception as error:
            raise InputError(f"penalty {self.name} could not be built: {error}") from error
        if not isinstance(term, cp.Expression) or not term.is_scalar():
            raise InputError(f"penalty {self.name} must give one number, as a cvxpy expression")
        term = exact(term)
        if not term.is_convex():
            raise NotConvex(f"penalty {self.name} is not convex by cvxpy's rules", self.name)
        return term

    def __add__(self, other: Any) -> "Penalty":
        from cigopt.terms.combined import Sum

        if isinstance(other, int) and other == 0:  # What the built-in sum() starts from.
            return self
        return Sum([*self.summands, *as_penalty(other).summands])

    def __radd__(self, other: Any) -> "Penalty":
        return self + other if isinstance(other, int) else as_penalty(other) + self

    def __mul__(self, factor: float) -> "Penalty":
        return self.scaled(check.scalar("a penalty's factor", factor, low=0))

    __rmul__ = __mul__
    __array_ufunc__ = None  # So that a numpy number on the left defers to `__rmul__`.

    def __repr__(self) -> str:
        return self.name


class Graded(Penalty):
    """A penalty that is proportional to its own `c`."""

    c: float

    def scaled(self, factor: float) -> Penalty:
        return self.with_strength(factor * self.c)

    def with_strength(self, strength: float) -> Penalty:
        return self._replace(c=strength)

    def own_strength(self) -> float:
        return self.c

    @property
    def is_zero(self) -> bool:
        return self.c == 0


class _Adapter(Penalty):
    """Any object with an `expression` method, and perhaps some of the others."""

    def __init__(self, given: Any) -> None:
        self.given = given
        for method in ("value", "gradient", "hessian", "proximal"):
            if callable(getattr(given, method, None)):
                setattr(self, method, getattr(given, method))

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return self.given.expression(alpha)

    @property
    def name(self) -> str:
        return type(self.given).__name__

    def provides(self, *methods: str) -> bool:
        return all(one in vars(self) for one in methods)

    def __repr__(self) -> str:
        shown = repr(self.given)
        return self.name if shown == object.__repr__(self.given) else shown


def as_penalty(penalty: Any) -> Penalty:
    """What a user gave as a penalty, as a `Penalty`."""
    if isinstance(penalty, type) or not hasattr(penalty, "expression"):
        raise InputError(
            f"penalty must be an object with an expression(alpha) method, such as cg.Norm(1); "
            f"got {penalty!r}"
        )
    return penalty if isinstance(penalty, Penalty) else _Adapter(penalty)


def bind_penalty(
    penalty: Any, likelihood: Likelihood, spared: Array
) -> tuple[Likelihood, Penalty | None]:
    """What `fold` leaves of the two, with the penalty bound and `sparing` that mask, or None."""
    if penalty is not None:
        likelihood, penalty = as_penalty(penalty).fold(likelihood)
    if penalty is None or penalty.is_zero:
        return likelihood, None
    bound = penalty.bind(likelihood)
    return likelihood, bound.sparing(spared) if spared.any() else bound


def _evaluate(penalty: Penalty, alpha: Array) -> float:
    return float(np.asarray(penalty.term(cp.Constant(alpha)).value).sum())


def _verify(penalty: Penalty, size: int) -> None:
    """Refuse a method that disagrees with the expression, at random points of several sizes."""
    if not any(penalty.provides(one) for one in ("value", "gradient", "proximal", "elastic")):
        return
    rng = np.random.default_rng(0)
    for scale in (0.1, 1.0, 10.0):
        point = scale * rng.standard_normal(size)
        if not np.isfinite(_evaluate(penalty, point)):  # As under a logarithm.
            point = np.abs(point)
        step = 1e-6 * np.abs(point) * rng.standard_normal(size)
        here, ahead, behind = (_evaluate(penalty, point + side * step) for side in (0, 1, -1))
        if not np.isfinite(here + ahead + behind):
            continue
        _require(penalty, "value", _call(penalty, "value", (), point), here, 0.0)
        if (parts := penalty.elastic(size)) is not None:
            _require(penalty, "elastic", parts[0] @ np.abs(point) + parts[1] @ point**2 / 2, here)
        if not penalty.provides("gradient"):
            continue
        slope, before, after = (
            _call(penalty, "gradient", (size,), point + side * step) for side in (0, -1, 1)
        )
        _require(penalty, "gradient", 2 * slope @ step, ahead - behind, abs(here))
        if penalty.provides("hessian"):
            change = 2 * _call(penalty, "hessian", (size, size), point) @ step
            _require(penalty, "hessian", change, after - before, np.abs(slope).max())
        if penalty.provides("proximal"):
            _verify_proximal(penalty, point, slope)


def _verify_proximal(penalty: Penalty, point: Array, slope: Array) -> None:
    """A model whose gradient cancels the penalty's has its minimum where it is centred."""
    model = Quadratic(-slope, np.diag(np.sqrt((np.abs(slope).max() or 1.0) / np.abs(point))))
    for centre in (point, point / 2):
        moved = Quadratic(model.gradient + model.hessian @ (centre - point), model.root)
        _require(penalty, "proximal", _call(penalty, "proximal", point.shape, centre, moved), point)


def _call(penalty: Penalty, method: str, shape: tuple[int, ...], *arguments: Any) -> Array:
    try:
        result = np.asarray(getattr(penalty, method)(*arguments), dtype=float)
    except Exception as error:
        raise InputError(f"the {method} of penalty {penalty.name} failed: {error}") from error
    if result.shape != shape:
        raise InputError(
            f"the {method} of penalty {penalty.name} must have shape {shape}; got {result.shape}"
        )
    return result


def _require(penalty: Penalty, method: str, claimed: Any, found: Any, terms: float = 0.0) -> None:
    """`terms` is the size of the numbers whose difference is `found`."""
    if not np.abs(claimed - found).max() <= AGREEMENT * np.abs(found).max() + 1e-13 * terms:
        source = "gradient" if method == "hessian" else "expression"
        raise InputError(f"the {method} of penalty {penalty.name} disagrees with its {source}")
