"""What a model predicts for rows that it was not fitted to."""

from collections.abc import Callable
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
        self.function, self.index, self.family, self.link = function, index, family, link
        self.offset = np.broadcast_to(offset, len(index))
        self.precision = np.broadcast_to(precision, len(index))

    def values(self, alpha: Array) -> Array:
        """Each row's target."""
        with np.errstate(all="ignore"):
            return self.function(alpha) if self.matrix is None else self.matrix @ alpha

    def jacobian(self, alpha: Array, errors: Array) -> Design:
        """Their gradients, given roughly a standard error for each parameter."""
        if self.matrix is not None:
            return self.matrix
        return Function(self.values, "", len(self.index)).scaled(errors).jacobian(alpha)

    def target(self, row: int) -> Target:
        """That of one row."""
        name = f"the prediction for row {self.index[row]}"
        if self.matrix is None:
            return Function(lambda alpha: self.values(alpha)[[row]], name, 1)
        return Linear(design.dense(self.matrix[[row]]), name)

    def mean(self, values: Array) -> Array:
        """What a fit reports for each row at these values of the targets, which may be infinite."""
        with np.errstate(all="ignore"):
            mean = self._inverse(values + self.offset)
            if self.family is None:
                return mean
            # No exposure means no count, at any rate.
            return np.where(
                self.family.reported(1.0 + 0 * self.offset) == 0, 0.0, self.family.reported(mean)
            )

    def noise(self, dispersion: float | None) -> Array | None:
        """The sd of each new response, if it is its target plus normal noise."""
        if not (isinstance(self.family, Normal) and self.link is LINKS["identity"]):
            return None
        sd = self.family.sd if dispersion is None else np.sqrt(dispersion)
        return np.asarray(sd / np.sqrt(self.precision))

    def draw(
        self, row: int, values: Array, alphas: Array, dispersions: Any, rng: np.random.Generator
    ) -> Array:
        """A response of one row for each of `values`, with its own row of `alphas` and dispersion."""
        if self.family is None:
            raise InputError("this model has no law for a new observation; use kind='mean'")
        family = self.family.for_units(len(self.index), row)
        if dispersions is not None:
            family = family.with_dispersion(dispersions)
        family, copies = family.with_precision(self.precision[row])
        if copies != 1:
            raise InputError(f"a new observation of {self.family!r} must have a precision of 1")
        with np.errstate(all="ignore"):
            mean = self._inverse(values + self.offset[row])
            endless = ~(np.abs(family.expectation(mean)) < 1e15)
            return np.where(endless, mean, family.draw(np.where(endless, 0.5, mean), rng))

    def _inverse(self, eta: Array) -> Array:
        """Past the end of its range, a mean stays at that end."""
        mean = self.link.mean(np.maximum(eta, self.link.floor))
        return mean if self.family is None else np.clip(mean, *self.family.bounds)
