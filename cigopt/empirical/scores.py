"""A regression's score equations, which assume its mean and nothing else (Kolaczyk 1994)."""

from collections.abc import Callable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.data import design
from cigopt.empirical.base import Instrumented, LinearEquations
from cigopt.empirical.nonlinear import SECOND_STEP, Nonlinear
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.models.glm_likelihood import GLMLikelihood
from cigopt.models.parts import Cases, need
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.validation import Array

# The step of a difference, in standard errors.
STEP = 1e-4


class Scores(Nonlinear):
    """Each case's score in any likelihood that has `cases`, under the fit's constraints."""

    def __init__(self, fit: Fit) -> None:
        self.likelihood = likelihood = fit.expansion.likelihood
        self.names, self.start, self.constraints = fit.names, fit.point, fit.problem.constraints
        self.linearised, cases = likelihood.linearised, self._cases(fit.point)
        self.shape, self.frequencies = cases.scores.shape, cases.frequencies
        self.values = np.arange(float(self.shape[0]))
        self._errors = fit.expansion.quadratic.scale
        self._check_shape("fit")

    def terms(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            if not self.likelihood.loss(theta) < np.inf:
                return np.full(self.shape, np.nan)
            return design.dense(self._cases(theta).scores)

    def tangent(self, theta: Array) -> LinearEquations:
        return _Tangent(self, theta)

    def curvature(self, theta: Array, weights: Array, multiplier: Array, basis: Array) -> Array:
        """Third derivatives are symmetric, so this is the slope's change along the multiplier."""
        bent = self.fall(lambda at: self.tangent(at).slope(weights), theta, multiplier, SECOND_STEP)
        return np.nan_to_num(basis.T @ bent @ basis, posinf=0.0, neginf=0.0)

    def fall(
        self, function: Callable[[Array], Array], theta: Array, way: Array, step: float
    ) -> Array:
        """How fast `function` falls along `way`, over a `step` in standard errors."""
        share = step / (np.abs(way / self._errors).max() or 1.0)
        return (function(theta - share * way) - function(theta + share * way)) / (2 * share)

    def variables(self, theta: cp.Expression, at: Array) -> Mapping[str, Any]:
        return self.likelihood.variables(theta, at)

    def _cases(self, theta: Array) -> Cases:
        with np.errstate(all="ignore"):
            return need(self.likelihood.cases(theta), "cases", "empirical likelihood")


class _Tangent(LinearEquations):
    """Each B_i is a Hessian, and so symmetric: one difference gives its product with any vector."""

    def __init__(self, scores: Scores, origin: Array) -> None:
        self.scores, self.origin, self.names, self.shape = (
            scores,
            origin,
            scores.names,
            scores.shape,
        )

    def terms(self, theta: Array) -> Array:
        return self.scores.terms(self.origin) - self.pulled(theta - self.origin)

    def slope(self, weights: Array) -> Array:
        return np.array([weights @ self.pulled(way) for way in np.eye(self.origin.size)]).T

    def pulled(self, multiplier: Array) -> Array:
        return self.scores.fall(self.scores.terms, self.origin, multiplier, STEP)


class GLMScores(Scores):
    """x_i r_i(eta_i),  where r is the derivative of a row's log density in its predictor."""

    likelihood: GLMLikelihood

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        self.values = np.asfortranarray(design.dense(self.likelihood.X))
        self.rows = self.likelihood.model.rows if self.shape[0] == fit.fitted.size else self.rows

    def terms(self, theta: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.values * -self._derivatives(theta)[0][:, None]

    def tangent(self, theta: Array) -> Instrumented:
        first, second = self._derivatives(theta)
        y = second * (self.values @ theta) - first
        return Instrumented(self.values, y, self.values, self.names, second)

    def _derivatives(self, theta: Array) -> Array:
        """Those of each row's loss in its predictor; NaN where that is out of its range."""
        likelihood = self.likelihood
        eta = self.values @ theta + likelihood.offset
        with np.errstate(all="ignore"):
            first, second = likelihood.family.loss_derivatives(likelihood.y, likelihood.link, eta)
        inside = (likelihood.low <= eta) & (eta <= likelihood.high)
        return np.array([first, second]) * np.where(inside, likelihood.precision, np.nan)


def scores_of(given: Any, data: Any) -> Scores:
    """The score equations of a fit, of a problem, or of a model and its data."""
    if data is not None:
        given = PenalizedMLE(given, data)
    fit = given.solve_with(Options()) if isinstance(given, PenalizedMLE) else given
    check.instance(
        "model", fit, Fit, "a fit, a problem such as cg.glm(...), or a GLM with its data"
    )
    if fit.aliased:
        raise InputError(f"the design cannot identify {fit.aliased[0]!r}; pass fit.identified")
    if not fit.exists:
        raise InputError("the model has no estimate on these data, so its equations have no root")
    return (GLMScores if isinstance(fit.likelihood, GLMLikelihood) else Scores)(fit)
