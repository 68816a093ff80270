"""Firth's (1993) penalty: Jeffreys' prior, which keeps every estimate finite."""

from functools import cached_property, partial
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cigopt.data import design
from cigopt.errors import InputError, NotConvex
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.laws import LAWS
from cigopt.models.families.poisson import Poisson
from cigopt.models.glm import GLM
from cigopt.models.glm_likelihood import GLMLikelihood
from cigopt.models.likelihood import Likelihood
from cigopt.models.links import Derivatives
from cigopt.models.recession import RowCone
from cigopt.solvers.newton.loop import minimize
from cigopt.solvers.newton.steps import direct_step
from cigopt.solvers.records import Options
from cigopt.terms.penalty import Penalty
from cigopt.util import validation as check
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

# The multiplications in one exact Hessian, the lesser of n p^3 and n^2 p: the most, and many.
MAX_WORK, DEAR = 1e11, 1e8


class Firth(Penalty):
    """s = -log det(expected information) / 2,  for binomial or Poisson responses.

    Under the logit or log link it removes the estimate's bias of order 1 / n. Under those and the
    probit and cloglog links the estimate is finite, even for separated data (Kosmidis and Firth
    2021). It covers the intercept too, and intervals invert its own penalized ratio (Heinze and
    Schemper 2002). It is not convex, so a fit is certified as local.
    """

    def expression(self, alpha: cp.Expression) -> cp.Expression:
        raise NotConvex("Firth's penalty is not convex, and has no cvxpy expression", self.name)

    def fold(self, likelihood: Likelihood) -> tuple[Likelihood, None]:
        if not (isinstance(likelihood, GLMLikelihood) and _is_covered(likelihood)):
            raise InputError(
                "penalty Firth() needs a GLM that is Binomial, with the logit, probit or cloglog "
                "link, or an untruncated Poisson with the log link"
            )
        return JeffreysLikelihood(likelihood.model, likelihood.response), None

    def sparing(self, spared: Array) -> Self:
        return self

    def __repr__(self) -> str:
        return "Firth()"


class JeffreysLikelihood(GLMLikelihood):
    """A GLM's likelihood, times the root of the determinant of its expected information."""

    own_ratio = "Firth's penalty is part of the likelihood"
    conic: Any = None
    _is_scoring = False

    def __init__(self, model: GLM, data: Any) -> None:
        super().__init__(model, data)
        self.convex, (size, width) = False, self.X.shape
        self._work = size * width * min(width**2, size)
        check.within_limit("Firth's penalty", self._work, MAX_WORK, "multiplications in each step")

    @cached_property
    def plain(self) -> GLMLikelihood:
        """The likelihood without that factor."""
        return GLMLikelihood(self.model, self.response)

    @property
    def recession(self) -> RowCone:  # type: ignore[override]
        """The information vanishes along every direction that the data leave open."""
        return RowCone(self, is_bounded=True)

    def start(self) -> Array:
        """If exact steps are dear, where cheap ones lead that hold the leverages fixed."""
        start = self.plain.start()
        if self._work < DEAR:
            return start
        scoring, step = self._replace(_is_scoring=True), partial(direct_step, None, None)
        return minimize(
            scoring, lambda _: 0.0, start, step, Options(), steps=20, is_feasible=True
        ).x

    def loss(self, alpha: Array) -> float:
        if not (plain := self.plain.loss(alpha)) < np.inf:
            return plain
        root = design.root(self.X, self.fisher_weights(self.predictor(alpha)))
        return plain - float(np.log(np.abs(root.diagonal())).sum())

    def derivatives(self, alpha: Array) -> Quadratic:
        X, eta = design.dense(self.X), self.predictor(alpha)
        weights, (slope, bend) = self.fisher_weights(eta), self._log_weight_derivatives(eta)
        hat = design.scale_rows(X, np.sqrt(weights)) @ design.quadratic(alpha, X, weights).basis
        half = np.square(hat).sum(axis=1) / 2
        slope, bend = (np.where(half > 0, one, 0.0) for one in (slope, bend))
        first, second = self.family.loss_derivatives(self.y, self.link, eta)
        if self._is_scoring:
            hessian = design.gram(X, self.weights * second - half * bend)
        else:
            hessian = design.gram(X, self.weights * second - half * (bend + slope**2))
            hessian += _through_squared_hat(design.scale_rows(X, slope), hat) / 2
        return Quadratic.from_hessian((self.weights * first - half * slope) @ X, hessian)

    def loglik(self, alpha: Array) -> float:
        return self.plain.loglik(alpha)

    def deviance(self, alpha: Array) -> float:
        return self.plain.deviance(alpha)

    def _log_weight_derivatives(self, eta: Array) -> Derivatives:
        """A Poisson's weight is its mean, and a binomial's is  f^2 / (F (1 - F))."""
        if (law := LAWS.get(self.link.name)) is None:
            return 1.0, 0.0
        hit, miss = self.link.log_mean_derivatives(eta), self.link.log_rest_derivatives(eta)
        first, second = (2 * own - hit[k] - miss[k] for k, own in enumerate(law.derivatives(eta)))
        return first, second


def _is_covered(likelihood: GLMLikelihood) -> bool:
    family, link = likelihood.family, likelihood.link
    if isinstance(family, Poisson):
        return likelihood.uncurved and not family.truncated
    return isinstance(family, Binomial) and any(law.link is link for law in LAWS.values())


def _through_squared_hat(rows: Array, hat: Array) -> Array:
    """rows' (H * H) rows  for  H = hat hat',  in the cheaper of two orders."""
    size, width = hat.shape
    if width**2 < size:
        turns = np.array([design.gram(hat, column).ravel() for column in rows.T])
        return turns @ turns.T
    parts = np.array_split(np.arange(size), 1 + size**2 // design.BLOCK)
    total = np.zeros((width, width))
    for part in parts:
        total += rows[part].T @ (np.square(hat[part] @ hat.T) @ rows)
    return total
