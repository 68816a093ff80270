"""What every estimate of a prior reports, and the grid that a problem over priors is posed on."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from cigopt.bayes.bounds.functionals import Functional
from cigopt.bayes.mixture import grids
from cigopt.bayes.mixture.model import Mixture
from cigopt.bayes.mixture.sample import Sample
from cigopt.core.constraints import Constraint
from cigopt.core.hints import hints_of
from cigopt.solvers import table
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.bounds.ranges import Band


class PriorEstimate:
    """A prior `g` that was fitted to a `sample`."""

    if TYPE_CHECKING:

        @property
        def g(self) -> Array: ...

        @property
        def sample(self) -> Sample: ...

        @property
        def prior_constraints(self) -> Mapping[str, Constraint]: ...

    @property
    def spike(self) -> float | None:
        """The value of theta whose mass the model estimates, if it has one."""
        return None

    @property
    def null(self) -> float:
        """The value of theta that false discovery rates refer to."""
        return self.spike or 0.0

    @property
    def grid(self) -> Array:
        """The sorted values of theta that `g` runs over."""
        return self.sample.grid

    @property
    def mixture(self) -> Mixture:
        """The mixture, with its grid filled in."""
        return self.sample.mixture.on(self.grid)

    @property
    def cdf(self) -> Array:
        """Pr(theta <= each point of the grid)."""
        return self.g.cumsum()

    @property
    def crowded_ends(self) -> tuple[float, ...]:
        """The ends of the grid at which mass piles up, so that the grid should be wider."""
        return self.sample.crowded_ends(self.g)

    def band(
        self,
        functional: Functional,
        confidence_level: float = 0.95,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> "Band":
        """`interval` at each point of a curve, such as `PosteriorMean([1, 2, 3])`."""
        from cigopt.bayes import floor

        level = check.level("confidence_level", confidence_level)
        return floor.band(self, functional, level, table.options(solver, tolerance, time_limit))


def constrained_grid(grid: Array, mixture: Mixture, constraints: Mapping[str, Constraint]) -> Array:
    """A default grid, with the points that the constraints ask for and no holes between them."""
    if mixture.grid is not None or not constraints:
        return grid
    filled = grids.graded(mixture.kernel, adapted(grid, mixture, constraints.values()))
    return adapted(filled, mixture, constraints.values())


def adapted(grid: Array, mixture: Mixture, constraints: Iterable[Any]) -> Array:
    """A default grid, with the points that the constraints ask for."""
    if mixture.grid is not None:
        return grid
    # Twice, so that what one constraint adds is seen by all the others.
    for constraint in 2 * list(constraints):
        if for_grid := hints_of(constraint).for_grid:
            grid = for_grid(grid)
    low, high = mixture.kernel.family.bounds
    return grid[(grid >= low) & (grid <= high)]
