"""A logistic regression given the total of each level of a factor (Cox 1958; Andersen 1970)."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse, special

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.models.likelihood import Likelihood
from cigopt.models.parts import Cases
from cigopt.util.latest import remembered
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.models.glm_likelihood import GLMLikelihood

# By Hoeffding, a total strays from its mean by this times the root of its trials with chance e^-40.
REACH = 4.5
CENTRING_STEPS = 60


class GivenTotals(Likelihood):
    """The likelihood over the chance of the totals, in which the levels' intercepts cancel.

    That chance is a discrete Fourier sum of the total's characteristic function, and so are the
    conditional moments. It keeps its digits at intercepts that put each mean near its total.

    Args:
        glm: A binomial likelihood under the logit link, with whole counts.
        X: The columns that vary within levels.
        codes: Each row's level.
        first: Their coefficients in the ordinary fit.
    """

    convex = True

    def __init__(self, glm: "GLMLikelihood", X: Design, codes: Array, first: Array) -> None:
        self.X, self.codes, self.first, self.offset, self.size = X, codes, first, glm.offset, X.size
        self.trials = glm.weights * glm.family.expectation(np.ones(codes.size))
        self.counts = glm.weights * glm.y
        self.totals, self.sizes = (np.bincount(codes, one) for one in (self.counts, self.trials))
        # An odd number of nodes keeps clear of the characteristic function's zero.
        self.nodes = np.minimum(self.sizes + 1, REACH * np.sqrt(self.sizes) + 2) // 2 * 2 + 1
        self.members = sparse.csc_array((np.ones(codes.size), codes, np.arange(codes.size + 1)))

    def start(self) -> Array:
        return self.first

    def verify(self) -> None:
        """Differences would cost more than the fit."""

    def loss(self, alpha: Array) -> float:
        total = -float(self._moments(alpha)[0].sum())
        return total if abs(total) < np.inf else np.inf

    def derivatives(self, alpha: Array) -> Quadratic:
        _, scores, hessian = self._moments(alpha)
        return Quadratic.from_hessian(-scores.sum(axis=0), hessian)

    def cases(self, alpha: Array) -> Cases:
        logliks, scores, _ = self._moments(alpha)
        return Cases(scores, np.ones(logliks.size), None, logliks, is_canonical=True)

    @remembered
    def _moments(self, alpha: Array) -> tuple[Array, Array, Array]:
        """Each level's log-likelihood and score, and the information."""
        eta, X, codes = self._centred(self.X @ alpha + self.offset), self.X, self.codes
        chance, nodes = special.expit(eta), range(int(self.nodes.max()) // 2 + 1)
        # Two passes, so that memory does not grow with the nodes.
        mass = sum(self._tilted(k, chance)[0].real for k in nodes)
        (means, variances), between = np.zeros((2, eta.size)), np.zeros((alpha.size,) * 2)
        for k in nodes:
            weights, tilted = self._tilted(k, chance)
            shares, moved = (weights / mass)[codes] * self.trials, self.trials * (tilted - chance)
            means += (shares * (tilted - chance)).real
            variances += (shares * tilted * (1 - tilted)).real
            sums = self._by_level(moved.real) + 1j * self._by_level(moved.imag)
            between += ((sums.T * (weights / mass)) @ sums).real
        shifts = self._by_level(means)
        logliks = self.members @ (self.counts * eta - self.trials * np.logaddexp(0, eta))
        scores = self._by_level(self.counts - self.trials * chance) - shifts
        hessian = design.gram(X, variances) + between - shifts.T @ shifts
        return logliks - np.log(mass), scores, hessian

    def _tilted(self, k: int, chance: Array) -> tuple[Array, Array]:
        """Each level's term at its kth node and the conjugate one, and each row's complex chance."""
        angles = 2 * np.pi * k / self.nodes
        turned = chance * np.exp(1j * angles)[self.codes]
        factors = 1 - chance + turned
        phases = self.members @ (self.trials * np.angle(factors)) - angles * self.totals
        logs = self.members @ (self.trials * np.log(np.abs(factors)))
        return np.exp(logs + 1j * phases) * (2 * k < self.nodes) * (2 if k else 1), turned / factors

    def _by_level(self, weights: Array) -> Array:
        return design.dense(self.members @ design.scale_rows(self.X, weights))

    def _centred(self, eta: Array) -> Array:
        """With intercepts at which each total is within a fraction of a count of its mean."""
        shares = (self.totals + 0.01) / (self.sizes + 0.02)
        eta = (
            eta
            + (special.logit(shares) - self.members @ (self.trials * eta) / self.sizes)[self.codes]
        )
        for step in range(CENTRING_STEPS):
            chance = special.expit(eta)
            miss = self.totals - self.members @ (self.trials * chance)
            if np.abs(miss).max() < 0.5:
                break
            spread, most = self.members @ (self.trials * chance * (1 - chance)), 3 * 0.95**step
            eta = eta + (miss / (spread + np.abs(miss) / most + 1e-300))[self.codes]
        return eta
