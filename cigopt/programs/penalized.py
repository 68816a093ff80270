"""Penalized maximum likelihood: Efron (4.1)."""

from functools import cached_property
from typing import Any

import numpy as np

from cigopt import validation as check
from cigopt.core.smooth import SmoothProblem
from cigopt.core.solution import Solution
from cigopt.errors import InputError
from cigopt.models.base import Likelihood, Model
from cigopt.programs.existence import fit_in_closure
from cigopt.programs.fit import Fit, fit_class
from cigopt.solvers.records import Answer, Options
from cigopt.terms.penalties import Norm


class PenalizedMLE(SmoothProblem[Fit]):
    """maximise  loglik(alpha) - penalty(alpha).

    No starting value is needed, and every mean stays within its family's range. An sd or shape
    that is not given is estimated once, from the fit with no penalty and no constraint, and then
    held fixed, so that it means the same in every fit, test and interval on these data.

    Args:
        model: Such as a `GLM` or a `FiniteFamily`.
        data: The responses or counts.
        penalty: `Norm`, `Ridge`, `Lasso`, or any object with a convex `expression(alpha)`.
    """

    def __init__(self, model: Model, data: Any, penalty: Any = None) -> None:
        check.instance("model", model, Model, "a model, such as cg.GLM(X, cg.Poisson())")
        if isinstance(penalty, type) or not (penalty is None or hasattr(penalty, "expression")):
            raise InputError(
                f"penalty must be an object with an expression(alpha) method, such as cg.Norm(1); "
                f"got {penalty!r}"
            )
        self.model, self.bound = model, model.likelihood(data)
        default = self.bound.default_norm
        self.penalty = Norm(default) if penalty is None and default else penalty
        if getattr(penalty, "is_zero", False):
            self.penalty = None

    @cached_property
    def likelihood(self) -> Likelihood:  # type: ignore[override]
        """The model bound to the data, with any sd or shape estimated."""
        if not self.bound.needs_dispersion:
            return self.bound
        pilot = _Pilot(self.bound).answer(Options())
        with np.errstate(all="ignore"):
            return self.bound.with_dispersion(pilot.point["alpha"])

    def solve_with(self, options: Options) -> Fit:
        return fit_in_closure(self, options)

    def solution(self, answer: Answer) -> Fit:
        alpha, likelihood = answer.point["alpha"], self.likelihood
        return fit_class(likelihood)(
            **answer.report(),
            alpha=alpha,
            fitted=likelihood.fitted(alpha),
            loglik=answer.value + self.penalty_at(alpha),
            exists=True,
            likelihood=likelihood,
            problem=self,
        )


class _Pilot(SmoothProblem[Solution]):
    """The plain fit from which a dispersion is estimated."""

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood = likelihood
