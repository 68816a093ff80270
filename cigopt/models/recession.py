"""What each likelihood with a boundary says about it: its rays, and its limit along a direction."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.data import design
from cigopt.data.counts import Counts
from cigopt.models.cone import Cone
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.finite_likelihood import FiniteLikelihood
    from cigopt.models.glm_likelihood import GLMLikelihood
    from cigopt.models.likelihood import Likelihood

# Gives the limits of some linear functions of alpha, from their values in the limiting model.
# A third argument may mark those that every direction of recession is known to agree on.
LimitsOf = Callable[..., Array]


class RecessionCone(ABC):
    """The rows or cells of a likelihood, some of which a direction of recession may fix.

    The masks that its methods take run over the rows of `cone`.

    Attributes:
        noun: "row" or "cell".
        size: How many there are.
        units: For each row of `cone`, the position of the row or cell that it stands for.
        cone: The directions along which the likelihood never falls.
        can_recede: False where the responses alone rule out any such direction.
        is_complete: Whether an estimate is sure to exist if nothing here recedes or collapses.
        collapse: None, or a cone whose last row can be negative if a scale goes to 0.
        can_open: Whether the likelihood has a limit as the last parameter goes to +inf.
    """

    likelihood: Any
    noun: str
    size: int
    units: Array
    cone: Cone
    can_recede: bool
    is_complete: bool = True
    collapse: Cone | None = None
    can_open: bool = False

    def opened(self, is_profiled: bool) -> "RecessionCone":
        """The cone with a last row by which the last parameter goes to +inf, if it `can_open`.

        A `subset` without that row has the parameter at its best for the others, or else infinite.
        """
        return self

    def completed(self, alpha: Array, kept: Array, depth: float) -> Array:
        """`alpha` with any profiled parameter put back; if it is infinite, about exp(depth) out."""
        return alpha

    def is_ruled_out(self, alpha: Array, gap: float) -> bool:
        """Whether the derivatives at `alpha` prove, at little cost, that no direction is left.

        `gap` bounds the squared length of the Newton step there. If linear constraints hold that
        step, the proof covers the directions that they allow.
        """
        return False

    def spread(self, values: Array) -> Array:
        """Values for the rows of `cone`, laid over all rows or cells with zeros between."""
        spread = np.zeros(self.size, dtype=values.dtype)
        spread[self.units] = values
        return spread

    @abstractmethod
    def residuals(self, alpha: Array) -> Array:
        """The weights that sum the rows of `cone` to the gradient of the loss."""

    @abstractmethod
    def heights(self, alpha: Array) -> Array:
        """For each row, the log weight or signed predictor that goes to -inf if it is fixed."""

    @abstractmethod
    def subset(self, kept: Array, columns: Any) -> "Likelihood":
        """The likelihood of the `kept` rows, as a function of the coefficients of `columns`."""

    def in_limit(self, kept: Array) -> "Likelihood":
        """A likelihood whose `variables` are those that constraints see in the limit."""
        return self.likelihood

    @abstractmethod
    def fitted(self, alpha: Array, kept: Array, limits: LimitsOf) -> Array:
        """The fitted values of all rows or cells in the limit."""


class RowCone(RecessionCone):
    """A row recedes if its response is at an end of its range that no finite predictor reaches.

    Args:
        is_bounded: Whether something else in the loss is known to keep every row from doing so.
    """

    noun = "row"

    def __init__(self, likelihood: "GLMLikelihood", is_bounded: bool = False) -> None:
        self.likelihood, self.size = likelihood, likelihood.response.size
        least, greatest = likelihood.family.at_bounds(likelihood.y)
        self._rises = greatest & (likelihood.high == np.inf)
        self.loose = (self._rises | (least & (likelihood.low == -np.inf))) & (not is_bounded)
        self.can_recede = bool(np.count_nonzero(self.loose))
        self.is_complete = likelihood.convex or self.can_recede or is_bounded

    @cached_property
    def units(self) -> Array:  # type: ignore[override]
        return np.arange(self.size)[self.likelihood.rows]

    @cached_property
    def signs(self) -> Array:
        """-1 for a row that recedes upwards, and otherwise 1."""
        return 1 - 2.0 * self._rises

    @cached_property
    def cone(self) -> Cone:  # type: ignore[override]
        X = self.likelihood.X
        return Cone(X if self.signs.min() > 0 else design.scale_rows(X, self.signs), ~self.loose)

    def is_ruled_out(self, alpha: Array, gap: float) -> bool:
        """After a Newton step the rows' linearised slopes sum them to zero: a proof, if no sign turns.

        No leverage exceeds 1, so the step moves a slope by at most the decrement times the root of
        its curvature. Cauchy and Schwarz bound the gradient's rounding in the same terms.
        """
        model = self.likelihood.derivatives(alpha)
        with np.errstate(all="ignore"):
            first, second = self.likelihood.slopes_at(alpha)
            squares = first * first / second
            rounding = 64 * EPS * np.sqrt(squares.sum()) * (model.errors @ (1 / model.scale))
            reach = np.sqrt(abs(gap)) + rounding
            return reach < np.inf and not np.count_nonzero(self.loose & (squares <= 4 * reach**2))

    def residuals(self, alpha: Array) -> Array:
        return self.signs * self.likelihood.slopes_at(alpha)[0]

    def heights(self, alpha: Array) -> Array:
        return self.cone.rows @ alpha + self.signs * self.likelihood.offset

    def subset(self, kept: Array, columns: Any) -> "Likelihood":
        return self.likelihood.subset(kept, columns)

    def fitted(self, alpha: Array, kept: Array, limits: LimitsOf) -> Array:
        """A row that was not used is predicted as far as the limit determines it."""
        model = self.likelihood.model
        linear = model.X @ alpha
        linear[self.units[~kept]] = -np.inf * self.signs[~kept]
        if (unused := np.flatnonzero(~self.spread(np.ones(kept.size, dtype=bool)))).size:
            linear[unused] = limits(model.X[unused], linear[unused])
        fitted, at_zero = (self.likelihood.fitted_at(eta) for eta in (linear + model.offset, 0.0))
        return np.where(at_zero == 0, 0.0, fitted)  # No exposure means no count, at any rate.


class CellCone(RecessionCone):
    """A direction recedes if the cells that were seen all lie on the face that it exposes."""

    noun = "cell"

    def __init__(self, likelihood: "FiniteLikelihood") -> None:
        data, statistics = likelihood.data, likelihood.model.statistics
        self.likelihood, self.size, self.units = likelihood, len(data), np.arange(len(data))
        # Differences from a cell that was seen are exact, which those from the mean are not.
        self.cone = Cone(statistics - statistics[data.counts.argmax()], data.counts > 0)
        self.can_recede = not self.cone.tight.all()

    def residuals(self, alpha: Array) -> Array:
        return self.likelihood.fitted(alpha) - self.likelihood.data.frequencies

    def heights(self, alpha: Array) -> Array:
        return self.cone.rows @ alpha + self.likelihood.log_base

    def subset(self, kept: Array, columns: Any) -> "Likelihood":
        model = self.likelihood.model
        family = model._replace(
            log_base=model.log_base[kept],
            statistics=model.statistics[kept][:, columns],
            names=tuple(model.names[j] for j in columns),
            values=model.values[kept],
            labels=None,
        )
        return family.likelihood(Counts(self.likelihood.data.counts[kept], family.values))

    def in_limit(self, kept: Array) -> "Likelihood":
        return self.likelihood._replace(log_base=np.where(kept, self.likelihood.log_base, -np.inf))

    def fitted(self, alpha: Array, kept: Array, limits: LimitsOf) -> Array:
        return self.in_limit(kept).fitted(alpha)
