"""Kernels: the law of an observation x given its unit's parameter theta.

Throughout, `argument` is the family's sd, exposure or number of trials. The arguments of a method
broadcast against each other.
"""

from abc import abstractmethod
from functools import singledispatch
from typing import Any, ClassVar

import numpy as np
from scipy import special

from cigopt.errors import InputError
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.exponential import ExponentialFamily
from cigopt.models.families.normal import Normal
from cigopt.models.families.poisson import Poisson
from cigopt.models.links import LINKS
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array

# Below this, scipy's tail probabilities are about to underflow.
TINY_TAIL = 1e-290
# Up to this count the textbook log densities lose under 1e-11 to cancellation, and are quicker.
SMALL_COUNT = 2_000


class Kernel(Frozen):
    """A sampling family, with what a mixture needs of it beyond a regression.

    `stabilise` maps theta to the scale on which a unit's standard error does not depend on it.
    Grids and quadrature nodes are spaced on that scale.
    """

    discrete: ClassVar[bool]
    # Whether x is normal about theta, so that a normal prior has a closed form.
    is_normal: ClassVar[bool] = False
    # z standard errors from its peak, a log-likelihood has fallen by at least this times z^2.
    # For counts, that is Hellinger's bound on the divergence.
    decay: ClassVar[float] = 1 / 4

    def __init__(self, family: ExponentialFamily) -> None:
        family.require_numbers()
        self.family = family

    @property
    def argument(self) -> Array:
        """One number, or one for each unit."""
        return getattr(self.family, self.family.argument)

    def with_argument(self, argument: Any) -> Any:
        """The family for these units."""
        return self.family._replace(**{self.family.argument: argument})

    def check_outcomes(self, name: str, x: Array, argument: Array) -> None:
        """Refuse values that the family cannot produce."""
        self.with_argument(argument).check_response(name, x)
        if self.discrete:
            check.require(name, x, x % 1 == 0, "be whole numbers")

    def outcome_range(self, argument: Any) -> tuple[float, float]:
        """The least and greatest x."""
        return -np.inf, np.inf

    def log_between(self, edges: Array, argument: Any, theta: Array) -> Array:
        """log Pr(one edge <= X < the next), along the last axis, from the tail that loses no digits."""
        with np.errstate(all="ignore"):
            below, above = self.log_tails(edges, argument, theta)
            upper = above[..., :-1] < below[..., 1:]
            outer = np.where(upper, above[..., :-1], below[..., 1:])
            inner = np.where(upper, above[..., 1:], below[..., :-1])
            return np.where(inner < outer, outer + np.log(-np.expm1(inner - outer)), -np.inf)

    @abstractmethod
    def log_density(self, x: Array, argument: Any, theta: Array) -> Array:
        """log p(x | theta), as a fresh array."""

    @abstractmethod
    def log_tails(self, edge: Array, argument: Any, theta: Array) -> tuple[Array, Array]:
        """log Pr(X < edge) and log Pr(X >= edge)."""

    @abstractmethod
    def stabilise(self, theta: Array) -> Array:
        """theta on the scale of constant standard error."""

    @abstractmethod
    def restore(self, position: Array) -> Array:
        """The inverse of `stabilise`, which takes a position off the scale to the nearest end."""

    @abstractmethod
    def error(self, argument: Any) -> Array:
        """A unit's standard error on that scale; infinite if it carries no information."""

    @abstractmethod
    def gain(self, argument: Any) -> Any:
        """x is near gain * theta."""

    def locate(self, x: Array, argument: Any) -> Array:
        """Each unit's own estimate of theta, on the stabilised scale."""
        gain = self.gain(argument)
        return self.stabilise(x / np.where(gain > 0, gain, 1))


class NormalKernel(Kernel):
    """x ~ N(theta, sd^2). A unit of infinite sd has the same likelihood, 1, at every theta."""

    discrete, is_normal, decay = False, True, 1 / 2

    def log_density(self, x: Array, argument: Any, theta: Array) -> Array:
        log = x - theta
        log *= np.sqrt(0.5) / argument
        log *= log
        constant = np.where(argument < np.inf, -np.log(argument * np.sqrt(2 * np.pi)), 0)
        return np.subtract(constant, log, out=log)

    def log_tails(self, edge: Array, argument: Any, theta: Array) -> tuple[Array, Array]:
        z = np.where(np.isinf(edge), edge, (edge - theta) / argument)
        small = special.log_ndtr(-np.abs(z))
        large = np.log1p(-np.exp(small))
        return np.where(z < 0, small, large), np.where(z < 0, large, small)

    def stabilise(self, theta: Array) -> Array:
        return theta

    def restore(self, position: Array) -> Array:
        return position

    def error(self, argument: Any) -> Array:
        return np.asarray(argument)

    def gain(self, argument: Any) -> Any:
        return 1.0


class CountKernel(Kernel):
    """A kernel on the whole numbers."""

    discrete = True

    def log_density(self, x: Array, argument: Any, theta: Array) -> Array:
        family = self.with_argument(argument)
        with np.errstate(all="ignore"):
            return family.saturated(x) - family.loss(x, LINKS["identity"], theta)

    def log_tails(self, edge: Array, argument: Any, theta: Array) -> tuple[Array, Array]:
        first, argument, theta = np.broadcast_arrays(np.ceil(edge), argument, theta)
        least, greatest = self.outcome_range(argument)
        inside = (first > least) & (first <= greatest) & (first < np.inf)
        below, above = (np.where(none, -np.inf, 0.0) for none in (first <= least, first > least))
        first, argument, theta = first[inside], argument[inside], theta[inside]
        tails = self.tails(first, argument, theta)
        for out, tail, start, step in zip(
            (below, above), tails, (first - 1, first), (-1, 1), strict=True
        ):
            log, far = np.log(tail), tail < TINY_TAIL
            if far.any():
                log[far] = self._log_far_tail(start[far], step, argument[far], theta[far])
            out[inside] = log
        return below, above

    def _log_far_tail(self, start: Array, step: int, argument: Array, theta: Array) -> Array:
        """So far out, the terms fall almost geometrically; the drift in their ratio is kept."""
        least, greatest = self.outcome_range(argument)
        logs = []
        for x in (start, start + step, start + 2 * step):
            possible = np.clip(x, least, greatest)
            logs.append(
                np.where(x == possible, self.log_density(possible, argument, theta), -np.inf)
            )
        ratio, following = (np.nan_to_num(np.exp(logs[k + 1] - logs[k])) for k in (0, 1))
        drift = ratio * (following - ratio) / (1 - ratio) ** 3
        return logs[0] + np.log(1 / (1 - ratio) + drift)

    @abstractmethod
    def tails(self, first: Array, argument: Array, theta: Array) -> tuple[Array, Array]:
        """Pr(X < first) and Pr(X >= first), for a whole number that splits the outcomes."""

    def error(self, argument: Any) -> Array:
        with np.errstate(divide="ignore"):
            return 0.5 / np.sqrt(argument)

    def gain(self, argument: Any) -> Any:
        return argument


class PoissonKernel(CountKernel):
    """x ~ Poisson(exposure * theta)."""

    def outcome_range(self, argument: Any) -> tuple[float, float]:
        return 0, np.inf

    def log_density(self, x: Array, argument: Any, theta: Array) -> Array:
        if x.max() > SMALL_COUNT:
            return super().log_density(x, argument, theta)
        log = _times_log(x, theta)
        log -= argument * theta
        log += special.xlogy(x, argument) - special.gammaln(x + 1)
        return log

    def tails(self, first: Array, argument: Array, theta: Array) -> tuple[Array, Array]:
        return special.gammaincc(first, argument * theta), special.gammainc(first, argument * theta)

    def stabilise(self, theta: Array) -> Array:
        return np.sqrt(theta)

    def restore(self, position: Array) -> Array:
        return np.maximum(position, 0) ** 2


class TruncatedPoissonKernel(PoissonKernel):
    """The same, given x > 0. At theta = 0 this is the limit, a point mass at 1."""

    def outcome_range(self, argument: Any) -> tuple[float, float]:
        return 1, np.inf

    def log_density(self, x: Array, argument: Any, theta: Array) -> Array:
        log = CountKernel.log_density(self, x, argument, np.where(theta > 0, theta, 1.0))
        return np.where(theta > 0, log, np.where(x == 1, 0.0, -np.inf))

    def tails(self, first: Array, argument: Array, theta: Array) -> tuple[Array, Array]:
        count = argument * theta
        below, above = super().tails(first, argument, theta)
        seen = -np.expm1(-count)
        above = np.where(count > 0, above / seen, 0.0)
        return np.where(above < 0.5, 1 - above, (below - np.exp(-count)) / seen), above

    def locate(self, x: Array, argument: Any) -> Array:
        return super().locate(np.where(x > 1, x, 0), argument)


class BinomialKernel(CountKernel):
    """x successes out of `trials`, each with probability theta."""

    def outcome_range(self, argument: Any) -> tuple[float, float]:
        return 0, argument

    def log_density(self, x: Array, argument: Any, theta: Array) -> Array:
        if np.max(argument) > SMALL_COUNT:
            return super().log_density(x, argument, theta)
        rest = argument - x
        ways = special.gammaln(argument + 1) - special.gammaln(x + 1) - special.gammaln(rest + 1)
        if x.ndim == 1 and theta.shape[1:] == (1,) and ((theta > 0) & (theta < 1)).all():
            logs = np.hstack([np.log(theta), np.log1p(-theta), np.ones(theta.shape)])
            return logs @ np.array([x, rest, ways])  # A grid by a sample, in one pass.
        return _times_log(x, theta) + _times_log(rest, 1 - theta) + ways

    def tails(self, first: Array, argument: Array, theta: Array) -> tuple[Array, Array]:
        rest = argument - first + 1
        return special.betainc(rest, first, 1 - theta), special.betainc(first, rest, theta)

    def stabilise(self, theta: Array) -> Array:
        return np.arcsin(np.sqrt(np.minimum(theta, 1)))

    def restore(self, position: Array) -> Array:
        return np.sin(np.clip(position, 0, np.pi / 2)) ** 2


def _times_log(count: Array, theta: Array) -> Array:
    """`special.xlogy`, with one logarithm for each theta and not one for each entry."""
    zero = theta == 0
    product = count * np.log(theta + zero)
    if zero.any():
        product[zero & (count > 0)] = -np.inf
    return product


@singledispatch
def kernel_for(family: object) -> Kernel:
    """The kernel of a sampling family. A new family registers its own."""
    got = f"the class {family.__name__}" if isinstance(family, type) else repr(family)
    raise InputError(
        f"kernel must be cg.Normal(sd), cg.Poisson() or cg.Binomial(trials); got {got}"
    )


@kernel_for.register
def _itself(kernel: Kernel) -> Kernel:
    return kernel


@kernel_for.register
def _normal(family: Normal) -> Kernel:
    if family.is_estimated:
        raise InputError("a mixture's kernel needs its sd: pass cg.Normal(sd=...)")
    return NormalKernel(family)


@kernel_for.register
def _poisson(family: Poisson) -> Kernel:
    return TruncatedPoissonKernel(family) if family.truncated else PoissonKernel(family)


kernel_for.register(Binomial, BinomialKernel)
