"""One-parameter exponential families: the response of a regression, or the kernel of a mixture.

Throughout, `mean` is what the link acts on: a Poisson rate per unit of exposure, a binomial
probability, or the mean of a normal or gamma response.
"""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import cvxpy as cp
import numpy as np

from cigopt.core.batch import Streams
from cigopt.errors import InputError
from cigopt.models.families.argument import WithArgument
from cigopt.models.links import LINKS, Derivatives, Link
from cigopt.util import validation as check
from cigopt.util.validation import Array

# The first two derivatives of the loss of a run of rows, from their predictors.
Slopes = Callable[[Array, slice], Derivatives]


class ExponentialFamily(WithArgument):
    """Independent responses from a one-parameter exponential family.

    Attributes:
        links: The links it takes, the canonical one first.
        ratios: By link, what the exponential of a coefficient is.
        bounds: The range of `mean`.
        is_discrete: Whether the responses are counts.
    """

    links: tuple[str, ...]
    ratios: ClassVar[dict[str, str]] = {"log": "mean ratio"}
    bounds: ClassVar[tuple[float, float]] = (0.0, np.inf)
    is_discrete: ClassVar[bool] = False

    def log_density(self, y: Array, *eta: Array) -> Array:
        """Under the canonical link."""
        return self.saturated(y) - self.loss(y, LINKS[self.links[0]], eta[0])

    @abstractmethod
    def is_concave(self, link: Link) -> bool:
        """Whether the log-likelihood is concave under this link."""

    def has_cone_form(self, link: Link) -> bool:
        """Whether `loss_expression` is exact under this link."""
        return self.is_concave(link) and link.has_expression

    def informative(self) -> Any:
        """Which units can say anything about the mean."""
        return getattr(self, self.argument) > 0

    def with_dispersion(self, dispersion: float) -> Self:
        """The family whose variance is `dispersion` times that at sd or shape 1."""
        return self

    def with_precision(self, precision: Array) -> tuple[Self, Any]:
        """The law of a response whose variance is divided by `precision`, and how often it counts.

        A family with no dispersion can do that only as the average of so many responses.
        """
        return self, precision

    def likeliest_dispersion(self, deviance: Any, frequencies: Array, precision: Array) -> Any:
        """The maximum likelihood dispersion, given a deviance, or each of many, at dispersion 1."""
        return deviance / float(frequencies.sum())

    def precision_information(self, dispersion: Any, frequencies: Array, precision: Array) -> Any:
        """The information about 1 / dispersion, or None if the F law makes it needless."""
        return None

    def working_dispersion(self, y: Array) -> float:
        """A dispersion of the right order, to fit with before it is estimated."""
        return 1.0

    def at_bounds(self, y: Array) -> tuple[Array, Array]:
        """The units whose likelihood stays positive at the least, and the greatest, mean."""
        return np.zeros(y.shape, dtype=bool), np.zeros(y.shape, dtype=bool)

    def expectation(self, mean: Array) -> Array:
        """E(y)."""
        return mean

    def reported(self, mean: Array) -> Array:
        """What a fit reports: E(y), except for a binomial, which reports the probability."""
        return self.expectation(mean)

    def check_counts(self, name: str, y: Array, weights: Array) -> None:
        """Refuse responses that look like something other than what the family counts."""

    @abstractmethod
    def guess(self, y: Array) -> Array:
        """A mean near each response, strictly inside `bounds`."""

    @abstractmethod
    def saturated(self, y: Array) -> Array:
        """The constant in  log density = saturated - loss."""

    @abstractmethod
    def loss(self, y: Array, link: Link, eta: Array) -> Array:
        """Half of each unit's deviance."""

    def least_loss(self, y: Array) -> Array:
        """`loss` at the mean that fits each response best."""
        return np.zeros(y.size)

    @abstractmethod
    def loss_derivatives(self, y: Array, link: Link, eta: Array) -> Derivatives:
        """The first two derivatives of `loss` in eta."""

    def slopes(self, y: Array, link: Link) -> Slopes:
        """`loss_derivatives` for one set of responses, so that any work on them is done once."""
        return partial(self._slopes, y, link)

    def _slopes(self, y: Array, link: Link, eta: Array, rows: slice) -> Derivatives:
        return self.for_run(y.size, rows).loss_derivatives(y[rows], link, eta)

    def for_run(self, size: int, rows: slice) -> Self:
        """The family of a run of its `size` rows."""
        return self if rows == slice(None) else self.for_units(size, rows)

    @abstractmethod
    def loss_expression(
        self, y: Array, weights: Array, link: Link, eta: cp.Expression
    ) -> cp.Expression:
        """The weighted sum of `loss`, in cvxpy."""

    @abstractmethod
    def variance(self, link: Link, eta: Array) -> Array:
        """var(y)."""

    @abstractmethod
    def natural(self, link: Link, eta: Array) -> Array:
        """The natural parameter."""

    @abstractmethod
    def natural_derivatives(self, link: Link, eta: Array) -> Derivatives:
        """The first two derivatives of the natural parameter in eta."""

    @abstractmethod
    def draw(self, mean: Array, rng: np.random.Generator) -> Array:
        """One response for each unit."""

    def draws(self, mean: Array, streams: Streams) -> Array:
        """What each stream would `draw`, in rows."""
        return np.array([self.draw(mean, rng) for rng in streams])


def link_for(family: ExponentialFamily, link: str | Link | None) -> Link:
    """A link of the user's own, or the named one, or the canonical one."""
    check.instance("family", family, ExponentialFamily, "a sampling family, such as cg.Poisson()")
    family.require_numbers()
    if isinstance(link, Link):
        if len(family.links) == 1:
            raise InputError(f"{family!r} takes only its {family.links[0]} link")
        return link
    if link is not None and link not in family.links:
        allowed = ", ".join(map(repr, family.links))
        raise InputError(f"link must be one of {allowed} for {family!r}, or a Link; got {link!r}")
    return LINKS[link or family.links[0]]
