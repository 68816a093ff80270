"""Efron's g-model (5.11)-(5.16): a prior in an exponential family, seen through a mixture."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.bayes.gmodel.bases import Spline
from cigopt.bayes.gmodel.fit import PriorFit, PriorLimitFit
from cigopt.bayes.gmodel.likelihood import GLikelihood
from cigopt.bayes.mixture.model import Mixture, describe_grid
from cigopt.bayes.mixture.sample import Sample
from cigopt.data import grid as on_grid
from cigopt.data.counts import Counts
from cigopt.data.labels import column_labels
from cigopt.errors import InputError
from cigopt.models.likelihood import Model
from cigopt.terms.penalties import Norm
from cigopt.util import validation as check
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

DEFAULT_BASIS = Spline(5)


class GModel(Model):
    """The prior  g = exp(Q alpha) / C(alpha)  on a mixture's grid. Fit it with `PenalizedMLE`.

    Args:
        mixture: The kernel and the grid.
        basis: `Spline(df)`, `Polynomial(degree)`, any function from the grid to Q, or Q itself
            with a row for each grid point.
        spike: A value of theta, such as 0, whose probability gets a parameter of its own. It is
            added to a default grid, and must be on a given one.
    """

    default_penalty = Norm(1)
    fit_type, limit_type = PriorFit, PriorLimitFit

    def __init__(
        self,
        mixture: Mixture,
        basis: Callable[[Array], ArrayLike] | ArrayLike = DEFAULT_BASIS,
        spike: float | None = None,
    ) -> None:
        check.instance("mixture", mixture, Mixture, "a mixture, such as cg.Mixture(cg.Normal(1))")
        if isinstance(basis, type):
            raise InputError(f"basis is a class; pass an instance, as in {basis.__name__}(5)")
        self.mixture, self.spike, grid = mixture, None, mixture.grid
        self.basis: Any = basis
        self._labels = None
        if not callable(basis):
            self.basis = mixture.along_grid("basis", check.matrix("basis", basis), labels_of(basis))
            self._labels = column_labels(basis, self.basis.shape[1], "alpha")
        if spike is not None:
            bounds = mixture.kernel.family.bounds if grid is None else (-np.inf, np.inf)
            self.spike = check.scalar("spike", spike, *bounds)
            if grid is not None and on_grid.find(grid, self.spike) is None:
                nearest = grid[np.abs(grid - self.spike).argmin()]
                raise InputError(
                    f"spike must be on the grid; got {self.spike:g}, and the nearest of its "
                    f"{describe_grid(grid)} is {nearest:.15g}"
                )

    def likelihood(self, data: Any) -> GLikelihood:
        units = self.mixture.units(data)
        grid = self.mixture.grid_for(units)
        if self.mixture.grid is None and self.spike is not None:
            grid = on_grid.including(grid, self.spike)
        return GLikelihood(Sample(self.mixture, units, grid), *self._structure(grid))

    @property
    def names(self) -> tuple[Hashable, ...]:  # type: ignore[override]
        """A label for each parameter."""
        if self.mixture.grid is None:
            raise InputError("a g-model with no data needs its mixture to have a grid")
        return self._structure(self.mixture.grid)[1]

    def _structure(self, grid: Array) -> tuple[Array, tuple[Hashable, ...]]:
        """Q, and the names of its columns."""
        Q = (
            check.matrix("basis", self.basis(grid), grid.size)
            if callable(self.basis)
            else self.basis
        )
        names = self._labels or column_labels(None, Q.shape[1], "alpha")
        if self.spike is None:
            return Q, names
        spike = np.arange(grid.size) == np.abs(grid - self.spike).argmin()
        return np.column_stack([spike, Q]), ("spike", *names)

    def planned(self, alpha: Array, size: float | None) -> GLikelihood:
        mixture = self.mixture
        if size is None or mixture.grid is None or not mixture.is_table:
            raise InputError(
                "a g-model with no data needs a size, a grid, edges and a single kernel"
            )
        flat = self.likelihood(Counts(np.ones(np.asarray(mixture.cells).size), mixture.cells))
        alpha = check.vector("alpha", alpha, len(flat.names))
        return flat.with_data(Counts(size * flat.fitted(alpha), mixture.cells))

    def __repr__(self) -> str:
        basis = repr(self.basis) if callable(self.basis) else f"{self.basis.shape[1]} columns"
        spike = "" if self.spike is None else f", spike={self.spike:g}"
        return f"GModel({self.mixture!r}, {basis}{spike})"
