"""The front doors for a curve or a log-likelihood that the user has written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.fitting.runaway_fit import RunawayFit
from cigopt.models.curve_function import CurveFunction
from cigopt.models.families.exponential import link_for
from cigopt.models.families.normal import Normal
from cigopt.models.loglik_function import LoglikFunction


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FunctionFit(Fit):
    """A fit of `nls` or `mle`. It names any bound that holds it, and `plot` draws its curve."""

    def headline(self) -> list[str]:
        reached = self.problem.model.box.reached(self.point, self.face.scale)
        return [*super().headline(), *reached]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunawayFunctionFit(RunawayFit, FunctionFit):
    """A fit of `nls` or `mle` whose estimate does not exist."""


class _Curve(CurveFunction):
    fit_type, limit_type = FunctionFit, RunawayFunctionFit


class _Loglik(LoglikFunction):
    fit_type, limit_type = FunctionFit, RunawayFunctionFit


def nls(
    f: Callable[..., Any],
    x: Any,
    y: ArrayLike,
    start: ArrayLike | Mapping[str, float],
    bounds: Any = None,
    sd: ArrayLike | None = None,
    family: Any = None,
    *,
    precision: ArrayLike | None = None,
    penalty: Any = None,
    restarts: int = 0,
    seed: int = 0,
) -> PenalizedMLE:
    """The problem of fitting  E(y) = f(x, a, b, ...),  by least squares or maximum likelihood.

    Args:
        f: As for scipy's `curve_fit`. Its arguments after the first name the parameters.
        x: Whatever `f` takes first.
        y: The responses.
        start: A list in the order of `f`'s arguments, or {name: value}.
        bounds: {name: (low, high)}, with None for no bound; or (lows, highs). `f` is never
            called outside them.
        sd: The responses' known sd, one or one each. By default it is estimated.
        family: `Poisson`, `Binomial` or `Gamma` in place of `Normal`. For a binomial, `f` gives
            probabilities.
        precision: What each response's variance is divided by, where only ratios are known.
        penalty: As for `PenalizedMLE`, like `restarts` and `seed`.
    """
    if sd is not None and family is not None:
        raise InputError("sd is for normal responses; give sd or family, not both")
    family = Normal(sd) if family is None else family
    link_for(family, None)
    model = _Curve(f, x, y, start, bounds, family, precision)
    return PenalizedMLE(model, y, penalty, restarts=restarts, seed=seed)


def mle(
    loglik: Callable[..., Any],
    start: ArrayLike | Mapping[str, float],
    bounds: Any = None,
    *,
    penalty: Any = None,
    restarts: int = 0,
    seed: int = 0,
) -> PenalizedMLE:
    """The problem of maximising the sum of  loglik(a, b, ...).

    Args:
        loglik: Its arguments name the parameters. It gives one term for each independent case, or
            their sum. Robust errors, r* and the bootstrap need the terms.
        start: As for `nls`, like the other arguments.
    """
    model = _Loglik(loglik, start, bounds)
    return PenalizedMLE(model, None, penalty, restarts=restarts, seed=seed)
