"""The optional parts of a likelihood. Each is needed only by the features that name it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from cigopt.errors import InputError
from cigopt.solvers.newton.stack import Stack
from cigopt.util.linalg import Polyhedron, Quadratic
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.likelihood import Likelihood

T = TypeVar("T")


def need(part: T | None, name: str, feature: str) -> T:
    """`part`, or the one error for a likelihood that lacks it."""
    if part is None:
        raise InputError(f"{feature} needs a likelihood whose {name} is not None")
    return part


@dataclass(frozen=True)
class Domain:
    """Where alpha may lie, besides wherever the loss is finite.

    Attributes:
        closed: Halfspaces on whose edges the loss stays finite.
        barrier: Halfspaces on whose edges it becomes infinite.
        tangents: For edges that are curved, gives the halfspaces that touch them near a point.
    """

    closed: Polyhedron | None = None
    barrier: Polyhedron | None = None
    tangents: Callable[[Array], Polyhedron | None] | None = None

    def near(self, alpha: Array) -> Polyhedron | None:
        """The halfspaces that an estimate near `alpha` may lie on."""
        with np.errstate(all="ignore"):
            return self.closed if self.tangents is None else self.tangents(alpha)


class Sampler:
    """New data sets, for the bootstrap."""

    @abstractmethod
    def simulate(self, alpha: Array, rng: np.random.Generator) -> Any:
        """A data set drawn at `alpha`, in a form that `with_data` takes."""

    @abstractmethod
    def with_data(self, data: Any) -> "Likelihood":
        """The same likelihood, with the same dispersion, grid and bins, for other data."""

    def resample(self, rng: np.random.Generator) -> "Likelihood":
        """The likelihood of cases drawn with replacement."""
        raise InputError("these data have no cases to resample; use the parametric bootstrap")

    def stack(self, alpha: Array, penalty: Any, method: str) -> Stack | None:
        """Many refits about `alpha` as one array problem, if this penalty and method allow it."""
        return None

    def tally(self) -> Array:
        """How many independent cases each row or cell holds, for cross-validation."""
        raise InputError("these data have no cases to hold out")

    def with_tally(self, tally: Array) -> "Likelihood":
        """The likelihood, with the same dispersion, of so many cases of each row or cell."""
        raise InputError("these data have no cases to hold out")


class ExponentialForm:
    """The model as a curved exponential family, for stability and influence.

    Attributes:
        uncurved: Whether the responses are independent and their natural parameter is linear.
        rows: Which of the user's observations the rows of `geometry` are.
    """

    uncurved: bool = False
    rows: Any = slice(None)

    @abstractmethod
    def geometry(self, alpha: Array) -> "Geometry":
        """The derivatives of the natural parameter, Efron (2.7)-(2.8), standardised."""

    @abstractmethod
    def observed(self) -> Array:
        """The data vector, whose expectation is `geometry(alpha).mean`."""

    @abstractmethod
    def draw(self, alpha: Array, rng: np.random.Generator, count: int) -> Array:
        """`count` simulated data vectors, in rows."""

    @abstractmethod
    def natural(self, alpha: Array) -> Array:
        """The natural parameter of the data vector, Efron (2.3)."""

    def score_covariances(self, alpha: Array, other: Array) -> tuple[Array, Array] | None:
        """Skovgaard's (1996) S and q; None if the model is uncurved, so that they are not needed.

        They are the covariances, at `alpha`, of the score there with the score at `other`, and with
        the log-likelihood at `alpha` less that at `other`.
        """
        if self.uncurved:
            return None
        here, there = self.geometry(alpha), self.geometry(other)
        slopes, change = (
            there.per_response(there.velocity.T),
            self.natural(alpha) - self.natural(other),
        )
        moves = here.restore(here.velocity.T)
        # A response with no variance is a constant.
        live = np.isfinite(moves + slopes + change).all(axis=0)
        return moves[:, live] @ slopes[:, live].T, moves[:, live] @ change[live]

    def information(self, alpha: Array) -> Quadratic:
        """A model whose curvature is the expected information."""
        root = self.information_root(alpha)
        return Quadratic.from_scaled_rows(np.zeros(alpha.size), root, root)

    def information_root(self, alpha: Array) -> Array:
        """Any matrix whose cross-product is the expected information of Efron (2.12).

        A mean at the end of its range has no variance, and is left out.
        """
        velocity = self.geometry(alpha).velocity
        if np.isfinite(velocity.sum()):
            return velocity
        return velocity[np.isfinite(velocity).all(axis=1)]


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
        logliks: Each case's log-likelihood, up to a constant. With them r* needs no `exponential`.
        is_canonical: Whether alpha is the natural parameter of an exponential family, so that r*
            can use the information itself in place of sums over the cases.
    """

    scores: Any
    frequencies: Array
    roots: Any = None
    logliks: Array | None = None
    is_canonical: bool = False
