"""What a penalty s(alpha) provides. It is subtracted from the log-likelihood, as in Efron (4.1)."""

from abc import abstractmethod
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cigopt.core.convexity import exact
from cigopt.errors import Error, InputError, NotConvex, Unsupported
from cigopt.models.likelihood import Likelihood
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

# How far, as a share of its size, a method may be from what the expression implies.
AGREEMENT = 1e-4


class Penalty(Frozen):
    """A convex function of the parameters. Only `expression` is required.

    With `gradient` and `hessian` a fit has standard errors, a bias and a region of stability. With
    `proximal` as well it takes the direct route. Each is checked against `expression` before use.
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

    def __repr__(self) -> str:
        return self.name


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


def bind_penalty(penalty: Any, likelihood: Likelihood) -> Penalty | None:
    """What a user gave as a penalty, ready for this likelihood; None if it is none."""
    if penalty is None:
        return None
    if isinstance(penalty, type) or not hasattr(penalty, "expression"):
        raise InputError(
            f"penalty must be an object with an expression(alpha) method, such as cg.Norm(1); "
            f"got {penalty!r}"
        )
    typed = penalty if isinstance(penalty, Penalty) else _Adapter(penalty)
    return None if typed.is_zero else typed.bind(likelihood)


def _evaluate(penalty: Penalty, alpha: Array) -> float:
    return float(np.asarray(penalty.term(cp.Constant(alpha)).value).sum())


def _verify(penalty: Penalty, size: int) -> None:
    """Refuse a method that disagrees with the expression, at random points of several sizes."""
    if not any(penalty.provides(one) for one in ("value", "gradient", "proximal")):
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
