"""What `Bounds` bounds: expectations, and ratios of them."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cigopt.bayes.mixture.kernels import kernel_for
from cigopt.bayes.mixture.likelihoods import require_possible
from cigopt.bayes.mixture.model import Mixture
from cigopt.data.labels import Rows
from cigopt.errors import InputError
from cigopt.models.families.exponential import ExponentialFamily
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

Term: TypeAlias = Callable[[Array], Any] | ArrayLike
# Takes an argument's name and a term, and gives the term at each value.
Evaluate: TypeAlias = Callable[[str, Any], Array]


class Functional(Frozen):
    """One ratio of expectations, or a curve of them over the points `x`."""

    x: Array | None = None
    name = "the ratio"

    @abstractmethod
    def terms(self, evaluate: Evaluate, values: Array, mixture: Any) -> tuple[Array, Array]:
        """Numerators and denominators, with a row for each ratio and a column for each value."""

    def over(self, mixture: Mixture, values: Array, strict: bool = True) -> tuple[Array, Array]:
        """`terms` at these values of a mixture's theta. Unless `strict`, they may overflow."""

        def evaluate(name: str, term: Any) -> Array:
            return mixture.evaluate(name, term, values, strict)

        return self.terms(evaluate, values, mixture)

    def landmarks(self, mixture: Mixture) -> Array:
        """Positions, on the kernel's stabilised scale, that a default grid must reach."""
        return np.zeros(0)


class Ratio(Functional):
    """E a(t) / E b(t), such as a conditional mean. Each is a function of the values, or a vector.

    Distributions under which the denominator is zero are left out. It must not be negative under
    any that the constraints allow.
    """

    def __init__(self, a: Term, b: Term) -> None:
        self.a, self.b = _term("a", a), _term("b", b)

    def terms(self, evaluate: Evaluate, values: Array, mixture: Any) -> tuple[Array, Array]:
        return evaluate("a", self.a)[None], evaluate("b", self.b)[None]


class Expectation(Functional):
    """E a(t), of a function of the values or a vector. In `Bounds`, a bare one stands for this."""

    name = "the expectation"

    def __init__(self, a: Term) -> None:
        self.a = _term("functional", a)

    def terms(self, evaluate: Evaluate, values: Array, mixture: Any) -> tuple[Array, Array]:
        return evaluate("functional", self.a)[None], np.ones((1, values.size))


class PosteriorMean(Functional):
    """E(theta | X = x), or the posterior expectation of a function of theta.

    Args:
        x: One observation, or several for a curve.
        of: A function of theta. An event, such as `lambda theta: theta > 0`, gives its probability.
        kernel: That of the unit at `x`. It is needed if the mixture's differs by unit.
    """

    def __init__(
        self, x: ArrayLike, of: Term | None = None, kernel: ExponentialFamily | None = None
    ) -> None:
        points = check.numbers("x", x)
        self.points = check.vector("x", np.atleast_1d(points))
        self.x = self.points if points.ndim else None
        if kernel is not None and kernel_for(kernel).family.index is not None:
            own = getattr(kernel, kernel.argument)
            own = Rows("x", x).align(kernel.argument, own, kernel.index)[1]
            kernel = kernel._replace(**{kernel.argument: own}, index=None)
        self.of, self.kernel = None if of is None else _term("of", of), kernel
        given = "x" if points.ndim else f"{points:g}"
        self.name = f"E({'theta' if of is None else 'h(theta)'} | X = {given})"

    def terms(self, evaluate: Evaluate, values: Array, mixture: Any) -> tuple[Array, Array]:
        if mixture is None:
            raise InputError("a PosteriorMean needs a mixture: pass mixture= to Bounds")
        mixture = mixture.for_new_units(self.kernel)
        units = mixture.units(self.points, "x")
        log = mixture.log_matrix(units.x, units.argument, values).T[units.row]
        require_possible(self.points, log.max(axis=1), "x", "every value of the grid")
        # A weight that underflows is kept above zero, which would mean an impossible observation.
        weights = np.exp(np.maximum(log - log.max(axis=1, keepdims=True), -650)) * (log > -np.inf)
        return weights * (values if self.of is None else evaluate("of", self.of)), weights

    def landmarks(self, mixture: Mixture) -> Array:
        mixture = mixture.for_new_units(self.kernel)
        units = mixture.units(self.points, "x")
        return mixture.kernel.locate(units.x, units.argument)


class Masses(Functional):
    """The probability from each of `low` up to its `high`, but for any at the point `without`."""

    name = "the probability"

    def __init__(self, x: Array, low: Array, high: Array, without: float | None = None) -> None:
        self.x, self.low, self.high, self.without = x, low[:, None], high[:, None], without

    def terms(self, evaluate: Evaluate, values: Array, mixture: Any) -> tuple[Array, Array]:
        inside = (values > self.low) & (values <= self.high) & (values != self.without)
        return 1.0 * inside, np.ones(inside.shape)


def as_functional(given: Functional | Term) -> Functional:
    """A bare function or vector stands for its expectation."""
    return given if isinstance(given, Functional) else Expectation(given)


def _term(name: str, term: Any) -> Any:
    if callable(term):
        return term
    numbers = check.numbers(name, term)
    return numbers if labels_of(term) is None else term.copy()
