"""What each likelihood with a boundary says about it: its rays, and its limit along a direction."""

from abc import ABC, abstractmethod
from functools import cached_property, singledispatch
from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.data import Counts
from cigopt.models import design
from cigopt.models.base import Likelihood
from cigopt.models.design import Design
from cigopt.models.finite import FiniteFamily, FiniteLikelihood
from cigopt.models.glm import GLMLikelihood
from cigopt.programs.faces import Cone
from cigopt.validation import Array


class Support(ABC):
    """The rows or cells of a likelihood, some of which a direction of recession may fix.

    Attributes:
        noun: "row" or "cell".
        labels: The user's name for each, or None.
        size: How many there are.
        units: For each row of `cone`, the position of the row or cell that it stands for.
        cone: The directions along which the likelihood never falls.
        can_recede: False where the family and link alone rule out any such direction.
        constants: The degrees of freedom that the data's total takes.
    """

    noun: str
    labels: Any
    size: int
    units: Array
    cone: Cone
    can_recede = True
    constants = 0

    def spread(self, values: Array) -> Array:
        """Values for the rows of `cone`, laid over all rows or cells with zeros between."""
        spread = np.zeros(self.size, dtype=values.dtype)
        spread[self.units] = values
        return spread

    @abstractmethod
    def subset(self, kept: Array, columns: Array | None = None) -> Likelihood:
        """The likelihood of the `kept` rows of `cone`, and of these `columns` if given."""


@singledispatch
def support_of(likelihood: Likelihood) -> Support | None:
    """The likelihood's `Support`, or None if its existence is not a linear program."""
    return None


@support_of.register(GLMLikelihood)
class Rows(Support):
    """A row recedes if its response is at an end of its range that no finite predictor reaches."""

    noun = "row"

    def __init__(self, likelihood: GLMLikelihood) -> None:
        model = likelihood.model
        self.likelihood, self.labels, self.size = likelihood, model.index, model.X.shape[0]
        self.units = np.arange(self.size)[likelihood.rows]
        least, greatest = likelihood.family.at_bounds(likelihood.y)
        self.falls = least & (likelihood.low == -np.inf)
        self.rises = greatest & (likelihood.high == np.inf)
        self.can_recede = bool(self.falls.any() or self.rises.any())

    @cached_property
    def cone(self) -> Cone:  # type: ignore[override]
        rows: Design = design.scale_rows(self.likelihood.X, np.where(self.rises, -1.0, 1.0))
        return Cone(rows, ~(self.falls | self.rises))

    def subset(self, kept: Array, columns: Array | None = None) -> Likelihood:
        return self.likelihood.subset(kept, columns)


@support_of.register(FiniteLikelihood)
class Cells(Support):
    """A direction recedes if the cells that were seen all lie on the face that it exposes."""

    noun = "cell"
    constants = 1

    def __init__(self, likelihood: FiniteLikelihood) -> None:
        data, statistics = likelihood.data, likelihood.model.statistics
        self.likelihood, self.labels, self.size = likelihood, data.index, len(data)
        self.units = np.arange(self.size)
        # Differences from a cell that was seen are exact, which those from the mean are not.
        self.cone = Cone(statistics - statistics[data.counts.argmax()], data.counts > 0)
        self.can_recede = not self.cone.tight.all()

    def subset(self, kept: Array, columns: Array | None = None) -> Likelihood:
        model = self.likelihood.model
        if columns is not None:
            names = tuple(model.names[j] for j in columns)
            model = model.replace(statistics=model.statistics[:, columns], names=names)
        return OnFace(model, self.likelihood.data, kept)


class OnFace(FiniteLikelihood):
    """A finite family's likelihood, given that the outcome is one of the `kept` cells."""

    def __init__(self, model: FiniteFamily, data: Any, kept: Array | None = None) -> None:
        super().__init__(model, data)
        self.kept = np.ones(len(self.data), dtype=bool) if kept is None else kept
        self.log_base = np.where(self.kept, self.log_base, -np.inf)

    def start(self) -> Array:
        return self._conditional().start()

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        return self._conditional().expression(alpha)

    def _conditional(self) -> FiniteLikelihood:
        """The same, with the other cells left out instead of being given probability 0."""
        model, kept = self.model, self.kept
        family = model.replace(
            log_base=model.log_base[kept],
            statistics=model.statistics[kept],
            values=model.values[kept],
            labels=None,
        )
        return FiniteLikelihood(family, Counts(self.data.counts[kept], family.values))
