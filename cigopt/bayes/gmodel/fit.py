"""The fit of a g-model: the prior, its accuracy, and checks on the model."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.bayes import goodness
from cigopt.bayes.bounds.functionals import Functional
from cigopt.bayes.floor import FloorCurve, OfPrior
from cigopt.bayes.gmodel.likelihood import GLikelihood
from cigopt.bayes.goodness import GoodnessOfFit
from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.npmle.problem import NPMLE
from cigopt.bayes.prior import PriorEstimate
from cigopt.core.constraints import Constraint
from cigopt.core.result import frame
from cigopt.errors import InputError, SolverFailure
from cigopt.fitting.fit import Fit
from cigopt.fitting.path import FitPath
from cigopt.fitting.runaway_fit import RunawayFit
from cigopt.inference.curve import Curve
from cigopt.inference.target import Target
from cigopt.solvers.records import Options
from cigopt.terms.penalties import Norm
from cigopt.util.frozen import read_only
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# A penalty this weak keeps alpha finite, and leaves no bias that a test could see.
FAINT = 0.02


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PenaltyPath(FitPath):
    """A g-model's `fits` at each strength `c` of its penalty."""

    if TYPE_CHECKING:

        @cached_property
        def fits(self) -> tuple["PriorFit", ...]: ...

    @property
    def g(self) -> Array:
        """The priors, in rows."""
        return np.array([fit.g for fit in self.fits])

    def to_frame(self) -> "pd.DataFrame":
        names = ("loglik", "effective_parameters", "information_ratio")
        columns = {name: [_or_nan(fit, name) for fit in self.fits] for name in names}
        columns["prior_mean"] = [fit.g @ fit.grid for fit in self.fits]
        return frame(columns, self.c, "c")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PriorFit(Fit, PriorEstimate):
    """A fitted g-model. The accuracy of `g` is that of alpha, Efron (6.20), by the delta method.

    That leaves out the bias of the basis and the penalty. So the verbs, given an `Expectation`, a
    `Ratio` or a `PosteriorMean`, range over all priors within the likelihood floor.

    At the penalty's kink, where alpha is 0 and the prior is flat, those formulas do not hold:
    `g_se`, `g_bias` and `cdf_se` raise an `InputError`, and the table shows NaN.
    """

    likelihood: GLikelihood

    @property
    def sample(self) -> Sample:
        """The data against the grid."""
        return self.likelihood.sample

    @cached_property
    def g(self) -> Array:
        """The prior's probability at each point of `grid`."""
        return read_only(self.likelihood.prior(self.point))

    @property
    def spike(self) -> float | None:
        """The value of theta that has a parameter of its own."""
        spike: float | None = self.problem.model.spike
        return spike

    @property
    def prior_constraints(self) -> Mapping[str, Constraint]:
        """The constraints on `v.g` and `v.pi`. Those on `v.alpha` apply to no other prior."""
        free = NPMLE.of(self.sample)
        return {name: one for name, one in self.problem.constraints.items() if free.can_take(one)}

    @property
    def g_covariance(self) -> Array:
        """The covariance matrix of `g`."""
        jacobian = self._jacobian
        return jacobian @ self._accuracy[0] @ jacobian.T

    @property
    def g_se(self) -> Array:
        """The standard errors of `g`."""
        return self._errors(self._jacobian)

    @property
    def cdf_se(self) -> Array:
        """The standard errors of `cdf`."""
        return self._errors(self._jacobian.cumsum(axis=0))

    @property
    def g_bias(self) -> Array:
        """The bias in `g` that the penalty causes, to first order."""
        return self._jacobian @ self._accuracy[1]

    @property
    def information_ratio(self) -> float:
        """trace(s'') / trace(I): how much of the information is the penalty's (Efron 2016).

        It is infinite at a kink.
        """
        if self._is_flat:
            return np.inf
        added = max(self.expansion.penalty_derivatives[1].trace(), 0.0)
        return float(added / self.expected_information.trace())

    @property
    def effective_parameters(self) -> float:
        """trace((I + s'')^-1 I). Nothing is taken off for a constraint that binds."""
        if self._is_flat:
            return 0.0
        information = self.expected_information
        penalized = information + self.expansion.penalty_derivatives[1]
        return float(np.linalg.lstsq(penalized, information)[0].trace())

    def goodness_of_fit(self) -> GoodnessOfFit:
        """Whether some prior of this model could have given the data.

        A penalty's bias would count as misfit, so the model is refitted with next to none.
        """
        fit = self
        if self.problem.penalty is not None:
            with suppress(SolverFailure):
                fit = self.problem._replace(penalty=Norm(FAINT), start=self.point).solve()
        held = goodness.is_held(fit.duals)
        return goodness.of_prior(
            fit.sample, fit.g, None if held else lambda cells: fit.effective_parameters
        )

    def distance_from_npmle(
        self, solver: str | None = None, tolerance: float = 1e-6, time_limit: float | None = None
    ) -> float:
        """The log-likelihood that the best prior on the same grid has over this one.

        That prior keeps the constraints on `v.g` and `v.pi`. Those on `v.alpha` do not apply to it.
        """
        free = NPMLE.of(self.sample).subject_to(**self.prior_constraints)
        best = free.solve(solver, tolerance, time_limit)
        return max(best.loglik - self.loglik, 0.0)

    def path(
        self,
        c: ArrayLike | None = None,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> PenaltyPath:
        """Refits at each strength `c`; by default from a sixteenth of this one's to 16 times it.

        The strength of a sum of penalties, or of a user's own, is a factor on it.
        """
        penalty = self.problem.penalty or Norm(1)
        given = penalty.own_strength() * 2.0 ** np.arange(-4, 5) if c is None else c
        problem = self.problem._replace(penalty=penalty, start=self.point)
        path = problem.path(given, solver, tolerance, time_limit)
        return PenaltyPath(c=path.c, solutions=path.solutions, dress=path.dress)

    def read_target(self, given: Any, options: Options) -> Target:
        if isinstance(given, Functional):
            return OfPrior(given, self)
        return super().read_target(given, options)

    def curve(self, target: Target, options: Options) -> Curve:
        if isinstance(target, OfPrior):
            return FloorCurve(self, target, options)
        return super().curve(target, options)

    def estimates(self) -> dict[Any, float]:
        """What `cg.bootstrap` records by default: `g`, by grid point."""
        return dict(zip(self.grid.tolist(), self.g.tolist(), strict=True))

    def headline(self) -> list[str]:
        return [*super().headline(), *self.sample.describe(self.g)]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each grid point."""
        names = ("g", "g_se", "g_bias", "cdf", "cdf_se")
        return frame({name: _or_nan(self, name) for name in names}, self.grid, "theta")

    @property
    def _is_flat(self) -> bool:
        return not self.point.any() and not self.face.basis().size

    @cached_property
    def _jacobian(self) -> Array:
        return self.likelihood.prior_jacobian(self.point)

    @cached_property
    def _accuracy(self) -> tuple[Array, Array]:
        """The covariance of alpha, and its bias: none where a bound holds it."""
        covariance, bias = self.covariance(), self.bias
        return covariance, np.where(np.isnan(bias), 0, bias)

    def _errors(self, jacobian: Array) -> Array:
        return np.sqrt(((jacobian @ self._accuracy[0]) * jacobian).sum(axis=1).clip(0))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PriorLimitFit(PriorFit, RunawayFit):
    """A g-model whose optimum is not attained. `g` is the limit, and has no standard errors."""


def _or_nan(fit: PriorFit, name: str) -> Any:
    try:
        return getattr(fit, name)
    except InputError:
        return np.nan
