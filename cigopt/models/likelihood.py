"""What a model must provide to be fitted and analysed."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, ClassVar, Self

import cvxpy as cp
import numpy as np

from cigopt.data.labels import Rows, column_labels
from cigopt.errors import InputError
from cigopt.models.differences import differences, require_agreement
from cigopt.models.dispersion import Dispersion
from cigopt.models.nearby import Nearby
from cigopt.models.new_rows import NewRows
from cigopt.models.parts import Cases, Domain, ExponentialForm, Sampler
from cigopt.models.recession import RecessionCone
from cigopt.solvers.newton.pilot import Pilot
from cigopt.util.frozen import Frozen, FrozenMap
from cigopt.util.latest import Remembers
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

# For a likelihood that is its own part, as in  sampler = itself.
itself: Any = property(lambda self: self)
# From a point and the model of a loss there, to the model's minimiser in some set.
Within = Callable[[Array, Quadratic], Array]


class Likelihood(Frozen, Remembers):
    """A model bound to its data, as a function of the parameter `alpha`.

    `start` and `loss` are enough to fit, print, test and give observed errors. A feature that
    needs a part that is None says so.

    Attributes:
        names: A label for each parameter; by default alpha[0], alpha[1], ...
        convex: Whether the loss is, so that a local optimum is global.
        saturated: The constant in  loglik = saturated - loss.
        size: The entries in the Jacobian, by which the default route is chosen.
        linearised: The `variables` that are right only to first order.
        own_ratio: Why its ratio is to be read as it stands, with no correction, if it is.
        domain: The halfspaces that alpha must lie in.
        conic: The loss as a function of a cvxpy vector, so that a fit is one cone program.
        sampler: New data sets, for the bootstrap.
        exponential: The geometry, for expected information, influence and stability.
        recession: The directions along which the loss never rises, which prove whether the
            estimate exists. None has the answer probed.
        dispersion: An sd or shape that is left to the data; see `with_dispersion`.
        pilot: Bounds and residuals, with which scipy's codes approach the optimum before Newton's
            method.
        rows: Which of the user's observations its `cases` are.
    """

    names: tuple[Hashable, ...] = ()
    convex: bool = False
    saturated: float = 0.0
    size: int = 0
    linearised: frozenset[str] = frozenset()
    own_ratio: str | None = None
    domain: Domain = Domain()
    conic: Callable[[cp.Expression], cp.Expression] | None = None
    sampler: Sampler | None = None
    exponential: ExponentialForm | None = None
    recession: RecessionCone | None = None
    dispersion: Dispersion | None = None
    pilot: Pilot | None = None
    rows: Any = slice(None)

    @abstractmethod
    def start(self) -> Array:
        """A point where the loss is finite."""

    @abstractmethod
    def loss(self, alpha: Array) -> float:
        """Minus the log-likelihood, plus `saturated`. Infinite off the domain."""

    def derivatives(self, alpha: Array) -> Quadratic:
        """The loss's gradient and Hessian, as `Quadratic.from_hessian`; by default by differences."""
        return Quadratic.from_hessian(*differences(self.loss, alpha))

    def shortcut(self, precision: float, penalty: Any = None) -> Array | None:
        """A quick search's guess at the optimum, to that gap. Newton's method checks or finishes it."""
        return None

    def shortcut_within(self, precision: float, within: Within) -> Array | None:
        """`shortcut` with no penalty, in a convex set."""
        return None

    def verify(self) -> None:
        """Refuse a start or derivatives that are wrong. A problem calls this once."""
        start, name = np.asarray(self.start(), dtype=float), type(self).__name__
        if start.shape != (len(self.names),) or not abs(self.loss(start)) < np.inf:
            raise InputError(f"the start of {name} must be a vector at which its loss is finite")
        if type(self).derivatives is not Likelihood.derivatives:
            # At a start such as 0, a wrong formula can give the right number.
            moved = start + 1e-2 * (np.abs(start) + (start == 0)) * np.cos(np.arange(start.size))
            point = moved if self.loss(moved) < np.inf else start
            model = self.derivatives(point)
            require_agreement(name, (model.gradient, model.hessian), differences(self.loss, point))

    def loglik(self, alpha: Array) -> float:
        """The sum of the log densities."""
        return self.saturated - self.loss(alpha)

    def fitted(self, alpha: Array) -> Array:
        """The fitted means or probabilities, if there are any."""
        return np.zeros(0)

    def deviance(self, alpha: Array) -> float:
        """Twice the log-likelihood lost to the saturated model."""
        raise InputError(f"{type(self).__name__} has no saturated model, and so no deviance")

    @property
    def saturated_df(self) -> float:
        """The number of parameters in the saturated model."""
        raise InputError(f"{type(self).__name__} has no saturated model, and so no residual df")

    def cases(self, alpha: Array) -> Cases | None:
        """Each independent case's score, for robust errors."""
        return None

    def residuals(self, alpha: Array, kind: str) -> Array:
        """Each observation's "deviance", "pearson" or "response" residual."""
        raise InputError(f"{type(self).__name__} has no {kind} residuals")

    def misspecification(self, alpha: Array) -> str | None:
        """Why these data cannot have come from the family at all, if they cannot."""
        return None

    def with_dispersion(self, alpha: Array, dimension: int) -> Self:
        """This likelihood with its `dispersion` estimated at `alpha`, a fit of that dimension."""
        return self

    def nearby(self, alpha: Array, model: Quadratic) -> Nearby:
        """This likelihood at many points near its optimum `alpha`, where `model` is its own."""
        return Nearby(self, alpha, model)

    def likeliest_precision(self, loss: Any) -> tuple[Any, Any] | None:
        """The likeliest factor on a `loss`, or on each of many, and the information about it.

        None if there is no `dispersion`, or if the F law allows for it exactly.
        """
        return None

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        """What constraints see besides `v.alpha`; those in `linearised` are expanded about `at`."""
        return {}

    def relaxation(self) -> tuple[Mapping[str, Any], list[cp.Constraint], cp.Expression] | None:
        """A convex set that holds every value of the `linearised` variables, if one is known.

        It is given as those variables, its constraints, and what must be positive.
        """
        return None

    def escapes(self, alpha: Array) -> list[Array]:
        """Better points that Newton's method cannot see from `alpha`, where the loss is not convex."""
        return []

    def step_limit(self, alpha: Array, step: Array) -> float:
        """The largest share of a Newton step that is worth trying."""
        return 1.0

    def log_weights(self, alpha: Array) -> tuple[Array, Array] | None:
        """Q and the expected counts, if the loss sees only weights proportional to exp(Q alpha).

        The probe then looks for weights that vanish, in place of parameters that run off.
        """
        return None

    def has_unused_levels(self) -> bool:
        """Whether some are `aliased`, and all of those are levels of a large factor with no rows."""
        return False

    def aliased(self) -> list[Hashable]:
        """The parameters that no data could tell from earlier ones."""
        return []


def can_interpolate(likelihood: Likelihood) -> bool:
    """Whether it has as many parameters as its saturated model, if it has such a model."""
    with suppress(InputError):
        return likelihood.saturated_df <= len(likelihood.names)
    return False


class Model(Frozen):
    """A family of distributions indexed by `alpha`, whose entries `names` labels.

    Attributes:
        default_penalty: What a fit takes when it is given no penalty.
        fit_type: The class of its fits, if it has more to report than a `Fit` does.
        limit_type: That of its fits when the estimate does not exist.
        unpenalized: The parameters that a penalty leaves alone unless it weights them.
        rows: The order of the observations, by which labelled arguments are matched to them.
        formula_terms: The positions of the parameters of each of a formula's terms.
        dropped: The labels of the rows that were left out.
        notes: Lines for a summary, on how the data were read.
    """

    names: tuple[Hashable, ...]
    unpenalized: tuple[Hashable, ...] = ()
    rows: Rows = Rows("the data", None)
    formula_terms: Mapping[str, Array] = FrozenMap()
    dropped: tuple[Hashable, ...] = ()
    notes: tuple[str, ...] = ()
    default_penalty: ClassVar[Any] = None
    fit_type: ClassVar[Any] = None
    limit_type: ClassVar[Any] = None

    @abstractmethod
    def likelihood(self, data: Any) -> Likelihood:
        """Check `data` and bind the model to it."""

    def as_read(self, likelihood: Likelihood) -> "Model":
        """This model with anything that it learnt from the data, such as the levels of a response."""
        return self

    def planned(self, alpha: Array, size: float | None) -> Likelihood:
        """The model bound to stand-in data, so that its geometry can be had before any are seen.

        `size` is the number of observations, for a model that does not fix it.
        """
        raise InputError(f"{type(self).__name__} needs data; pass a problem in place of the model")

    def new_rows(self, new: Any, kind: str) -> NewRows:
        """The targets of `fit.predict(new, kind)`. None stands for the model's own rows."""
        raise InputError(f"{type(self).__name__} has no rows to predict")

    def rows_along(self, column: str, at: Mapping[str, Any]) -> tuple[Any, bool]:
        """A table of new rows that differ only in `column`, and whether that runs along a scale."""
        raise InputError("an effect needs a fit of cg.glm; use predict with rows of your own")

    def per_row(self, name: str, value: Any) -> Any:
        """An argument with an entry for each observation, in the order of the model's own."""
        if isinstance(value, str):
            raise InputError(f"{name} can name a column only in a fit of cg.glm; pass its values")
        return self.rows.align(name, value)[1]

    def ratios(self) -> tuple[str, Array] | None:
        """What the exponential of a coefficient is called, and a mask of those that have one."""
        return None

    def wider_terms(self, term: str) -> list[str]:
        """The interactions that contain one of `formula_terms`."""
        return []


class Given(Model):
    """The model of a likelihood that came with its data."""

    def __init__(self, likelihood: Likelihood) -> None:
        with np.errstate(all="ignore"):
            size = np.size(likelihood.start())
        self.names = tuple(likelihood.names) or column_labels(None, size, "alpha")
        self._likelihood = likelihood._replace(names=self.names)

    def likelihood(self, data: Any) -> Likelihood:
        if data is not None:
            raise InputError("a Likelihood holds its own data, so data must be None")
        with np.errstate(all="ignore"):
            self._likelihood.verify()
        return self._likelihood

    def __repr__(self) -> str:
        return type(self._likelihood).__name__
