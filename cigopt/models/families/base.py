"""What a family of response distributions provides."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import numpy as np

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.data.labels import Rows
from cigopt.errors import InputError
from cigopt.models.cone import Cone
from cigopt.models.differences import differences, require_agreement
from cigopt.models.links import Link
from cigopt.models.parts import Domain
from cigopt.models.predictors import Predictor
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array

# Gives the limit of each row of a matrix times alpha.
Limit = Callable[[Design], Array]


class Family(Frozen):
    """The law of one row's response, given one linear predictor for each of `parameters`.

    Only `log_density` is required. In a `GLM` the first predictor is  X alpha + offset,  and each
    of the others is a parameter of its own, common to all rows. `layout` can arrange them otherwise.

    Attributes:
        parameters: A name for each predictor.
        concave: Whether the log density is concave in the predictors, so that a fit is global.
        is_canonical: Whether they are an exponential family's natural parameters, which sharpens r*.
        levels: The categories of a response that has them. Its values are then their positions.
        replaces_intercept: Whether its own parameters do the work of a constant column.
        ratio: What the exponential of a coefficient is called, if it has a meaning.
        mean_link: The link, if `fitted` is its inverse at the first predictor.
        expression: None, or a method (y, *eta) that gives each log density in cvxpy. A fit then
            runs as one cone program on any named solver.
        sample: None, or a method (rng, *eta) that draws a response for each row.
        variance: None, or a method (*eta) that gives each row's variance, for Pearson residuals.
        saturated: None, or a method (y, *eta) that gives each row's greatest log density over the
            first predictor, for the deviance.
        recedes: None, or a method (y) that says for each row which way the first predictor can go
            for ever: +1 or -1 if the log density rises to 0 that way, and 0 if it falls to -inf
            both ways. Separation is then proved, and its limit fitted. A row of such signs may be
            given for every predictor, with NaN where a response does not depend on one.
        likeliest: None, or a method (y, weights, first predictor) that gives the best value of the
            last parameter, for a family that has a limit as that goes to +inf. It may be infinite.
    """

    parameters: tuple[str, ...] = ("mean",)
    concave: bool = False
    is_canonical: bool = False
    levels: tuple[Hashable, ...] | None = None
    replaces_intercept: bool = False
    ratio: str | None = None
    mean_link: Link | None = None
    expression: Callable[..., Any] | None = None
    sample: Callable[..., Array] | None = None
    variance: Callable[..., Array] | None = None
    saturated: Callable[..., Array] | None = None
    recedes: Callable[..., Array] | None = None
    likeliest: Callable[..., float] | None = None

    # The law of a row.

    @abstractmethod
    def log_density(self, y: Array, *eta: Array) -> Array:
        """That of each row, constants included."""

    def derivatives(self, y: Array, *eta: Array) -> tuple[Any, Any]:
        """Those of `log_density` in the k predictors: k by n, and k by k by n."""
        stacked = np.array(eta)
        return differences(
            lambda t: self.log_density(y, *(stacked + t[:, None])), np.zeros(len(eta))
        )

    def start(self, y: Array) -> list[Any]:
        """A first value of each predictor: a number, or for the first, one for each row."""
        return [0.0] * len(self.parameters)

    def fitted(self, *eta: Array) -> Array:
        """What a fit reports for each row; by default the first predictor."""
        return eta[0]

    def simulate(self, rng: np.random.Generator, y: Array, *eta: Array) -> tuple[Self, Array]:
        """New responses in place of `y`, and the family with any arguments that are drawn too."""
        if self.sample is None:
            raise InputError(f"{self!r} has no sample method; resample with method='case'")
        return self, np.asarray(self.sample(rng, *eta), dtype=float)

    def verify(self, y: Array, *eta: Array) -> None:
        """Refuse optional methods that contradict `log_density`, near these predictors."""
        if type(self).derivatives is not Family.derivatives:
            found = Family.derivatives(self, y, *eta)
            require_agreement(repr(self), self.derivatives(y, *eta), found)
        if self.recedes is None:
            return
        here, far = self.log_density(y, *eta), 30 * (1 + np.abs(eta[0]).max())
        signs = np.atleast_2d(self.recedes(y))[0]
        if signs.shape != y.shape:
            raise InputError(f"the recedes of {self!r} must give a sign for each row")
        for side in (-1, 1):
            there = self.log_density(y, eta[0] + side * far, *eta[1:])
            falls, arrives = there < here - 1e-9, (np.abs(there) < 1e-9) & (here < -1e-6)
            if np.where(signs == side, falls | (there > 1e-9), arrives).any():
                raise InputError(f"the recedes of {self!r} disagrees with its log density")

    # Reading the data.

    def read(self, name: str, values: Any) -> tuple[Self, Array]:
        """The responses as numbers, and the family with any `levels` that they show."""
        return self, check.vector(name, values)

    def check_response(self, name: str, y: Array) -> None:
        """Refuse values that the family cannot produce."""

    def check_precision(self, precision: Array) -> None:
        """Refuse prior weights if they cannot be taken as factors of the log density."""

    def with_link(self, link: Any) -> Self:
        """The family under the link that a `GLM` was given."""
        raise InputError(f"{self!r} takes its linear predictors as they are, with no link")

    @property
    def arguments(self) -> Mapping[str, Any]:
        """The constructor's arguments, if one may be the name of a column."""
        return {}

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that its arguments name."""
        return tuple(value for value in self.arguments.values() if isinstance(value, str))

    def with_columns(self, table: Any) -> Self:
        """The family with the columns of `table` in place of their names."""
        if not self.columns:
            return self
        named = {k: self._column(table, v) for k, v in self.arguments.items() if isinstance(v, str)}
        return type(self)(**{**self.arguments, **named})

    def _column(self, table: Any, name: str) -> Any:
        if name not in table:
            raise InputError(f"{self!r} names the column {name!r}, which the data lack")
        return table[name]

    def require_numbers(self) -> None:
        """Refuse the name of a column where there is no table to look it up in."""
        if self.columns:
            raise InputError(
                f"{self!r} names the column {self.columns[0]!r}, which only a formula's data can "
                f"supply; here give the numbers themselves"
            )

    def aligned(self, rows: Rows) -> tuple[Rows, Self]:
        """The family with any labelled argument of its own in the order of `rows`."""
        return rows, self

    def for_units(self, size: int, rows: Any = slice(None)) -> Self:
        """The family with any argument spread over `size` units, of which `rows` are kept."""
        return self

    @property
    def uncensored(self) -> "Family":
        """The law of a new response, seen in full."""
        return self

    # From a design to the predictors.

    def names(self, columns: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        """The labels of alpha, given those of the design. The family's own parameters come last."""
        return (*columns, *self.parameters[1:])

    @property
    def designs(self) -> int:
        """How many coefficients each column of the design has."""
        return 1

    def layout(self, X: Design, y: Array, offset: Array) -> list[Predictor]:
        """The predictors that `log_density` takes."""
        (size, width), others = X.shape, range(len(self.parameters) - 1)
        ones, zeros = np.ones((size, 1)), np.zeros(size)
        return [Predictor(X, 0, offset), *(Predictor(ones, width + j, zeros) for j in others)]

    def predictors(self, X: Design, alpha: Array, offset: Any = 0.0) -> list[Array]:
        """Those that `fitted` and `sample` take, for rows that need have no response."""
        size, width = X.shape
        others = (np.broadcast_to(value, size) for value in alpha[width:])
        return [X @ alpha[:width] + offset, *others]

    def predict(self, X: Design, alpha: Array, offset: Any = 0.0) -> Array:
        """The `fitted` values of any rows."""
        return self.fitted(*self.predictors(X, alpha, offset))

    def predict_limit(self, X: Design, offset: Array, limit: Limit) -> Array:
        """What `predict` tends to where there is no estimate; NaN where that is undetermined."""
        size = X.shape[1] + len(self.parameters) - 1
        layout = self.layout(X, np.zeros(0), offset)
        return self.fitted(*(limit(one.rows(size)) + one.offset for one in layout))

    def first_guess(self, X: Design, y: Array, weights: Array, offset: Array) -> Array:
        """A first alpha: least squares on `start`."""
        first, *others = self.start(y)
        pull = (weights * (offset - first)) @ X
        return np.append(design.quadratic(pull, X, weights).newton_step, others)

    def domain(self, y: Array, size: int) -> Domain:
        """Halfspaces through the origin that the `size` parameters must lie in."""
        return Domain()

    # Whether an estimate exists.

    def baseline(self, y: Array) -> Array | None:
        """If only differences of predictors matter, the one that `recedes` measures each row's from."""
        return None

    def is_coercive(self, y: Array) -> bool:
        """Whether `recedes`, `likeliest` and `collapse` cover every way of having no estimate."""
        return self.concave

    def collapse(self, X: Design, y: Array, offset: Array) -> Cone | None:
        """A cone whose last row can be negative if the data fit so well that a scale goes to 0."""
        return None

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class BuiltIn(Family):
    """A family whose methods are checked by tests, and so not again for each problem."""

    def verify(self, y: Array, *eta: Array) -> None:
        return
