"""The weights of a family of priors, as an NPMLE whose grid points are its components."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import cvxpy as cp
import numpy as np

from cigopt.bayes.mixture import grids
from cigopt.bayes.mixture.model import Mixture
from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.mixture.units import Units
from cigopt.bayes.most_null import MostNullPrior
from cigopt.bayes.npmle.constrained import closed_points
from cigopt.bayes.npmle.problem import NPMLE
from cigopt.bayes.npmle.result import NonparametricPrior
from cigopt.bayes.prior import adapted
from cigopt.bayes.shrinkage.integrals import ClosedForm, Family, Integral, OnGrid
from cigopt.bayes.shrinkage.panel import Panel
from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint, Variables
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.presolve import is_linear_in
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data import grid as on_grid
from cigopt.solvers.records import Answer
from cigopt.terms.shapes import Symmetric
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import read_only
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# The null share is raised until the deviance has grown by this: about one standard error's worth.
DEVIANCE = 1.25
# The prior behind the intervals has this many more units, spread evenly over the components.
DOUBT = 3.0
# The grid of theta goes this many times the data's range beyond them.
REACH = 10.0


@dataclass(frozen=True)
class Setting:
    """What every family of priors for one data set shares."""

    panel: Panel
    null: float
    constraints: Mapping[str, Constraint]

    @cached_property
    def on_grid(self) -> OnGrid:
        """The grid that constraints see, and on which a kernel with no closed form is summed."""
        panel, kernel = self.panel, self.panel.kernel
        core = grids.default_grid(kernel, panel.x, panel.argument)
        if self.constraints and not kernel.discrete:
            # A symmetric family must stay so on the grid, or a mean of 0 would rule it out.
            core = Symmetric(self.null).for_grid(core)
        ends = kernel.stabilise(on_grid.including(core, self.null)[[0, -1]])
        far = kernel.restore(ends + REACH * np.ptp(ends) * np.array([-1, 1]))
        grid = on_grid.including(np.union1d(core, far), self.null)
        grid = adapted(grids.graded(kernel, grid), Mixture(kernel), self.constraints.values())
        grid = on_grid.including(grid, self.null)
        g = cp.Variable(grid.size)
        closed = closed_points(self.constraints, g, {"g": g, "grid": grid}).values()
        allowed = ~np.any([np.zeros(grid.size, dtype=bool), *closed], axis=0)
        return OnGrid(read_only(grid), allowed | ~allowed.any())

    @property
    def integral(self) -> Integral:
        """Under constraints it is over their grid, so that the posteriors keep them exactly."""
        exact = self.panel.kernel.is_normal and not self.constraints
        return ClosedForm() if exact else self.on_grid

    def npmle(self, family: Family, doubt: float = 0.0) -> NPMLE:
        """The problem for the likeliest weights, with `doubt` more units spread over them all."""
        panel, size = self.panel.take(self.panel.counts > 0), family.components.sd.size + 1
        unit = "distinct units times components"
        check.within_limit("the prior", size * panel.x.size, limits.SHRINKAGE_ENTRIES, unit)
        log, counts = self.integral.log_likelihoods(family, panel), panel.counts
        if doubt:
            # These units are not quite sure of their components, so a constraint may empty one.
            log = np.hstack([log, np.log(np.eye(size) + 1e-3 / size)])
            counts = np.append(counts, np.full(size, doubt / size))
        rows, mixture = np.arange(counts.size, dtype=float), _ComponentMixture(log)
        units = Units(rows, rows, counts, rows.astype(np.intp), rows, counts, None)
        sample = Sample(mixture, units, mixture.grid)
        return NPMLE.of(sample).subject_to(**self.on_weights(family, self.constraints))

    def on_weights(self, family: Family, given: Mapping[str, Constraint]) -> dict[str, Constraint]:
        """Constraints on the prior of theta, as constraints on the family's weights."""
        if not given:
            return {}
        masses = self.on_grid.masses(family, self.panel)
        masses[masses < 1e-14] = 0
        own = {name: _OnWeights(one, masses, self.on_grid.grid) for name, one in given.items()}
        return {name: one for name, one in own.items() if not one.is_implied()}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShrinkagePrior(Solution):
    """The prior behind `shrink`: a spike at `null` and normal components, with these `weights`.

    Where it depends on errors or covariates, `g` and `null_share` are its averages over the units.
    """

    weights: Array
    loglik: float
    family: Family
    setting: Setting

    @property
    def null(self) -> float:
        """The value of theta at the spike."""
        return self.family.null

    @property
    def null_share(self) -> float:
        """The mass of the spike."""
        panel = self.setting.panel
        share = np.average(self.family.dependence.at(panel).share, weights=panel.counts)
        return float(np.clip(1 - share * self.weights[1:].sum(), 0, 1))

    @property
    def grid(self) -> Array:
        """The sorted values of theta that `g` runs over."""
        return self.setting.on_grid.grid

    @cached_property
    def g(self) -> Array:
        """The mass in the cell of each point of `grid`, the spike's included."""
        family, weights = self.family.support(self.weights)
        return read_only(self.setting.on_grid.masses(family, self.setting.panel) @ weights)

    @property
    def cdf(self) -> Array:
        """The running total of `g`."""
        return self.g.cumsum()

    def headline(self) -> list[str]:
        return [
            f"A prior with {self.null_share:.4g} at {self.null:g}, and normal components for the "
            f"rest ({np.count_nonzero(self.weights[1:])}): log-likelihood {self.loglik:.10g}"
        ]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each grid point."""
        return frame({"g": self.g, "cdf": self.cdf}, self.grid, "theta")


class MostNullWeights(MostNullPrior):
    """maximise  w_0  over the weights w of a family, within `DEVIANCE` of their best likelihood.

    Constraints see the prior that the weights imply, as `v.g` over `v.grid`.
    """

    def __init__(self, best: NonparametricPrior, family: Family, setting: Setting) -> None:
        super().__init__(best, 0.0, DEVIANCE)
        self.family, self.setting = family, setting

    def subject_to(self, /, *unnamed: Constraint, **named: Constraint) -> Self:
        merged = rules.extend(self.constraints, unnamed, named)
        added = {name: one for name, one in merged.items() if name not in self.constraints}
        return super().subject_to(**self.setting.on_weights(self.family, added))

    def solution(self, answer: Answer) -> Any:
        weights = answer.point["g"]
        return ShrinkagePrior(
            **answer.report(),
            weights=weights,
            loglik=self.sample.loglik(weights),
            family=self.family,
            setting=self.setting,
        )


class _ComponentMixture(Mixture):
    """A mixture whose grid points number the components, and whose observations number the rows."""

    grid: Array
    has_kernel, is_pooled, cells = False, False, None

    def __init__(self, log: Array) -> None:
        self.grid, self._log = np.arange(len(log), dtype=float), log

    def log_matrix(self, x: Array, argument: Array, grid: Array) -> Array:
        return self._log[:, x.astype(np.intp)][grid.astype(np.intp)]


@dataclass(frozen=True)
class _OnWeights:
    constraint: Constraint
    masses: Array
    grid: Array

    def __call__(self, v: Variables) -> Any:
        return self.constraint(Variables({"g": self.masses @ v.g, "grid": self.grid}, set()))

    def is_implied(self) -> bool:
        """Whether each component meets it, and so any mixture of them.

        Its rows may then cancel to rounding error, which a solver would scale up and enforce.
        """
        g = cp.Variable(self.grid.size)
        form = Formulation(cp.Maximize(0), {"g": g, "grid": self.grid})
        parts = BuiltProblem(form, {"constraint": self.constraint}).named["constraint"]
        if not all(is_linear_in(part, g) for part in parts):
            return False
        # How far a prior with no pattern breaks each row gives that row's size.
        g.value = np.sin(np.arange(g.size) ** 2 + 1.0) ** 2 / g.size
        slack = [1e-10 * np.abs(part.expr.value).max() for part in parts]
        for column in self.masses.T:
            g.value = column
            if any(
                np.max(part.violation()) > most for part, most in zip(parts, slack, strict=True)
            ):
                return False
        return True
