"""What a model must provide to be fitted and analysed."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import cvxpy as cp
import numpy as np
from scipy import special

from cigopt.data.counts import Counts, resample_counts
from cigopt.errors import InputError
from cigopt.models.dispersion import Dispersion
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import Polyhedron, Quadratic
from cigopt.util.validation import Array


@dataclass(frozen=True)
class Geometry:
    """A curved exponential family at one alpha, in the standardised coordinates of Efron (3.2).

    Attributes:
        velocity: M eta', n by p, so that the expected information (2.12) is velocity' velocity.
        acceleration: Given a slice of the n rows and a p by k `basis`, basis' (M eta'') basis for
            them, rows by k by k. It is asked for in chunks, so that memory does not grow as
            n p^2. None for a family that is known to be uncurved.
        mean: The expectation of the data vector. None where the rows are quadrature nodes that
            stand in for unbinned observations, so that there is no such vector.
        root_variance: M of Efron (3.1): its diagonal, or a matrix with M M' = V. None as for `mean`.
        total: For multinomial data, the unit vector sqrt(f) along which the total would change.
    """

    velocity: Array
    acceleration: Callable[[slice, Array], Array] | None
    mean: Array | None
    root_variance: Array | None
    total: Array | None = None

    def standardise(self, rows: Array) -> Array:
        """M^-1 times each row."""
        root = self._root()
        return rows / root if root.ndim == 1 else np.linalg.solve(root, rows.T).T

    def per_response(self, rows: Array) -> Array:
        """Each row times M^-1: slopes in the standardised data, as slopes in the data."""
        root = self._root()
        return rows / root if root.ndim == 1 else np.linalg.solve(root.T, rows.T).T

    def restore(self, rows: Array) -> Array:
        """M times each row."""
        root = self._root()
        return rows * root if root.ndim == 1 else rows @ root.T

    def _root(self) -> Array:
        if self.root_variance is None:
            raise InputError("unbinned observations have no data vector; bin them with edges=")
        return self.root_variance


@dataclass(frozen=True)
class Cases:
    """What each independent case contributes at one alpha, for robust standard errors.

    Attributes:
        scores: The gradient of each case's log-likelihood, in rows; dense or sparse.
        frequencies: How many identical cases each row stands for.
        roots: Rows whose outer products are each case's expected information, which give its
            leverage. None if a case's information is not of rank one.
    """

    scores: Any
    frequencies: Array
    roots: Any = None


class Likelihood(Frozen):
    """A model bound to its data, as a function of the parameter `alpha`.

    Attributes:
        names: A label for each parameter.
        size: The entries in the Jacobian, by which the default route is chosen.
        saturated: The constant in  loglik = saturated - loss.
        convex: Whether the loss is, so that a local optimum is global.
        uncurved: Whether the responses are independent and their natural parameter is linear.
        has_cone_form: Whether `expression` exists.
        linearised: The `variables` that are right only to first order.
        domain: The edges of the parameter's domain at which the loss stays finite.
        barrier: The edges at which it becomes infinite.
        dispersion: The sd or shape, where it is left to the data.
        rows: Which of the user's observations the rows of `geometry` are.
    """

    names: tuple[Hashable, ...]
    size: int = 0
    saturated: float = 0.0
    convex: bool = False
    uncurved: bool = False
    has_cone_form: bool = False
    linearised: frozenset[str] = frozenset()
    domain: Polyhedron | None = None
    barrier: Polyhedron | None = None
    dispersion: Dispersion | None = None
    rows: Any = slice(None)

    @property
    def needs_dispersion(self) -> bool:
        """Whether a working sd or shape stands in for one yet to be estimated."""
        return self.dispersion is not None and self.dispersion.estimate is None

    @property
    def residual_df(self) -> float:
        """The degrees of freedom of an estimated dispersion; infinite if there is none."""
        return np.inf if self.dispersion is None else self.dispersion.df

    @property
    def shortfall(self) -> float:
        """The estimated dispersion over the one in `loss`: below 1 only for a nearly exact fit."""
        return 1.0 if self.dispersion is None else self.dispersion.shortfall

    @abstractmethod
    def start(self) -> Array:
        """A point where the loss is finite."""

    @abstractmethod
    def loss(self, alpha: Array) -> float:
        """Half the deviance, which loses no digits to large counts. Infinite off the domain."""

    @abstractmethod
    def derivatives(self, alpha: Array) -> Quadratic:
        """The loss's gradient, and its Hessian: the observed information of Efron (2.15)."""

    def fitted(self, alpha: Array) -> Array:
        """The fitted means or probabilities."""
        raise NotImplementedError

    def geometry(self, alpha: Array) -> Geometry:
        """The derivatives of the natural parameter, Efron (2.7)-(2.8), standardised."""
        raise NotImplementedError

    def simulate(self, alpha: Array, rng: np.random.Generator) -> Any:
        """A data set drawn at `alpha`, in a form that `with_data` takes."""
        raise NotImplementedError

    def with_data(self, data: Any) -> Self:
        """The same likelihood, with the same dispersion, grid and bins, for other data."""
        raise NotImplementedError

    def information_root(self, alpha: Array) -> Array:
        """Any matrix whose cross-product is the expected information of Efron (2.12).

        A mean at the end of its range has no variance, and is left out.
        """
        velocity = self.geometry(alpha).velocity
        if np.isfinite(velocity.sum()):
            return velocity
        return velocity[np.isfinite(velocity).all(axis=1)]

    def observed(self) -> Array:
        """The data vector, whose expectation is `geometry(alpha).mean`."""
        return self._table().counts

    def draw(self, alpha: Array, rng: np.random.Generator, count: int) -> Array:
        """`count` simulated data vectors, in rows. A model may do this faster in one call."""
        return np.array(
            [self.with_data(self.simulate(alpha, rng)).observed() for _ in range(count)]
        )

    def resample(self, rng: np.random.Generator) -> Self:
        """This likelihood for cases drawn with replacement."""
        return self.with_data(resample_counts(self._table(), rng))

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        """The loss in cvxpy, where `has_cone_form`."""
        raise NotImplementedError

    def variables(self, alpha: cp.Expression, at: Array) -> Mapping[str, Any]:
        """What constraints see besides `v.alpha`; those in `linearised` are expanded about `at`."""
        return {"names": self.names}

    def relaxation(self) -> tuple[Mapping[str, Any], list[cp.Constraint], cp.Expression] | None:
        """A convex set that holds every value of the `linearised` variables, if one is known.

        It is given as those variables, its constraints, and what must be positive.
        """
        return None

    def halfspaces(self, alpha: Array) -> Polyhedron | None:
        """`domain`, or for a domain whose edges are curved, their tangents near `alpha`."""
        return self.domain

    def step_limit(self, alpha: Array, step: Array) -> float:
        """The largest share of a Newton step that is worth trying."""
        return 1.0

    def log_weights(self, alpha: Array) -> tuple[Array, Array] | None:
        """For a likelihood that depends on alpha only through weights proportional to exp(Q alpha):
        Q, and the expected count behind each weight. The probe then looks for those that vanish.
        """
        return None

    def aliased(self) -> list[Hashable]:
        """The parameters that no data could tell from earlier ones."""
        return []

    def with_dispersion(self, alpha: Array, dimension: int) -> Self:
        """This likelihood with its sd or shape estimated at `alpha`, a fit of that dimension."""
        return self

    def loglik(self, alpha: Array) -> float:
        """The sum of the log densities."""
        return self.saturated - self.loss(alpha)

    @property
    def saturated_df(self) -> float:
        """The number of parameters in the saturated model; by default, that of a table."""
        return float(self.observed().size - 1)

    def deviance(self, alpha: Array) -> float:
        """Twice the log-likelihood lost to the saturated model; by default, that of a table."""
        counts, total = self.observed(), self.observed().sum()
        best = float(special.xlogy(counts, counts / total).sum())
        return max(2 * (best - self.saturated + self.loss(alpha)), 0.0)

    def cases(self, alpha: Array) -> Cases:
        """Each case's score. By default a cell of a table is a case, as often as it was seen."""
        geometry = self.geometry(alpha)
        if geometry.root_variance is None or geometry.total is None:
            raise InputError("robust errors need independent cases; bin unbinned data with edges=")
        counts = self.observed()
        seen = counts > 0
        return Cases(geometry.velocity[seen] / geometry.root_variance[seen, None], counts[seen])

    def misspecification(self, alpha: Array) -> str | None:
        """Why these data cannot have come from the family at all, if they cannot."""
        return None

    def _table(self) -> Counts:
        data = getattr(self, "data", None)
        if not isinstance(data, Counts):
            raise InputError(f"{type(self).__name__} does not hold its data as a table of counts")
        return data


class Model(Frozen):
    """A family of distributions indexed by `alpha`, whose entries `names` labels.

    Attributes:
        default_penalty: What a fit takes when it is given no penalty.
        fit_type: The class of its fits, if it has more to report than a `Fit` does.
        limit_type: That of its fits when the estimate does not exist.
    """

    names: tuple[Hashable, ...]
    default_penalty: ClassVar[Any] = None
    fit_type: ClassVar[Any] = None
    limit_type: ClassVar[Any] = None

    @abstractmethod
    def likelihood(self, data: Any) -> Likelihood:
        """Check `data` and bind the model to it."""

    def planned(self, alpha: Array, size: float | None) -> Likelihood:
        """The model bound to stand-in data, so that its geometry can be had before any are seen.

        `size` is the number of observations, for a model that does not fix it.
        """
        raise InputError(f"{type(self).__name__} needs data; pass a problem in place of the model")
