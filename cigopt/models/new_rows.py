"""What a model predicts for rows that it was not fitted to."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.errors import InputError
from cigopt.inference.target import Function, Linear, Target
from cigopt.models.families.exponential import ExponentialFamily
from cigopt.models.families.normal import Normal
from cigopt.models.links import LINKS, Link
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array

# Gives what each of some rows of weights, times alpha, tends to.
Limit = Callable[[Design], Array]
# numpy draws no counts whose mean is much larger.
LARGEST_COUNT = 1e18


class NewRows(Frozen):
    """A target for each new row, of which the row's mean is a monotone function.

    Args:
        function: From alpha to all the targets, less `offset`; or their rows of weights.
        index: A label for each row.
        family: The law of their responses, with any argument per new row. None allows no new
            observations.
        link: From a mean to its target.
        offset: A known term of each target.
        precision: What each response's variance is divided by.
    """

    def __init__(
        self,
        function: Callable[[Array], Array] | Design,
        index: Any,
        family: ExponentialFamily | None = None,
        link: Link = LINKS["identity"],
        offset: Any = 0.0,
        precision: Any = 1.0,
    ) -> None:
        self.matrix: Design = None if callable(function) else function
        self.X: Any = self.matrix  # The rows of the design, where the model has one.
        self.function, self.index, self.family, self.link = function, index, family, link
        self.offset = np.broadcast_to(offset, len(index))
        self.precision = np.broadcast_to(precision, len(index))

    def values(self, alpha: Array) -> Array:
        """Each row's target."""
        with np.errstate(all="ignore"):
            return self.function(alpha) if self.matrix is None else self.matrix @ alpha

    def value(self, row: int, alpha: Array) -> Array:
        """One row's target, as a vector."""
        return self.values(alpha)[[row]]

    def jacobian(self, alpha: Array, errors: Array) -> Design:
        """Their gradients, given roughly a standard error for each parameter."""
        if self.matrix is not None:
            return self.matrix
        return Function(self.values, "", len(self.index)).scaled(errors).jacobian(alpha)

    def target(self, row: int) -> Target:
        """That of one row."""
        name = f"the prediction for row {self.index[row]}"
        if self.matrix is None:
            return Function(partial(self.value, row), name, 1)
        return Linear(design.dense(self.matrix[[row]]), name)

    def limits(self, alpha: Array, limit: Limit | None) -> Array:
        """What each target tends to, given a point on the way; None if `alpha` is the estimate."""
        return self.values(alpha) if self.matrix is None or limit is None else limit(self.matrix)

    def estimates(self, alpha: Array, limit: Limit | None) -> Array:
        """The column of estimates, from the same arguments as `limits`."""
        return self.mean(self.limits(alpha, limit))

    def mean(self, values: Array) -> Array:
        """What a fit reports for each row at these values of the targets, which may be infinite."""
        with np.errstate(all="ignore"):
            mean = self._inverse(values + self.offset)
            if self.family is None:
                return mean
            unexposed = self.family.reported(np.ones(mean.size)) == 0  # No count, at any rate.
            return np.where(unexposed, 0.0, self.family.reported(mean))

    def noise(self, dispersion: float | None) -> Array | None:
        """The sd of each new response, if it is its target plus normal noise."""
        if not (isinstance(self.family, Normal) and self.link is LINKS["identity"]):
            return None
        sd = self.family.sd if dispersion is None else np.sqrt(dispersion)
        return np.asarray(sd / np.sqrt(self.precision))

    def particulars(self) -> list[Array]:
        """What sets the law of each row's response, besides its target."""
        arguments = {} if self.family is None else self.family.arguments
        return [self.offset, self.precision, *(one for one in arguments.values() if np.ndim(one))]

    def draw(
        self,
        rows: Array,
        values: Array,
        alpha: Array,
        dispersion: float | None,
        rng: np.random.Generator,
    ) -> Array:
        """A response for each of `rows`, with its target at its entry of `values`."""
        if self.family is None:
            raise InputError("this model has no law for a new observation; use kind='mean'")
        family = self.family.for_units(len(self.index), rows)
        if dispersion is not None:
            family = family.with_dispersion(dispersion)
        family, copies = family.with_precision(self.precision[rows])
        if np.any(copies != 1):
            raise InputError(f"a new observation of {self.family!r} must have a precision of 1")
        with np.errstate(all="ignore"):
            mean = self._inverse(values + self.offset[rows])
            endless = ~(np.abs(family.expectation(mean)) < LARGEST_COUNT)
            return np.where(endless, mean, family.draw(np.where(endless, 0.5, mean), rng))

    def _inverse(self, eta: Array) -> Array:
        """Past the end of its range, a mean stays at that end."""
        mean = self.link.mean(np.maximum(eta, self.link.floor))
        return mean if self.family is None else np.clip(mean, *self.family.bounds)
