"""Bounded GLMs and bootstraps. The oracles use numpy and scipy alone."""

from itertools import product

import cvxpy as cp
import numpy as np
from numpy.testing import assert_allclose
from scipy import optimize, special

import cigopt as cg
from tests.stress.case import Case


class _Sample:
    """A logistic or Poisson regression in standard `Z`, which cigopt sees in the units of `X`."""

    def __init__(self, rng, rows, columns):
        self.is_binary, shared = rng.random() < 0.5, rng.choice([0, 1, 10]) * rng.normal(size=rows)
        Z = rng.normal(size=(rows, columns)) + shared[:, None]
        Z /= Z.std(axis=0)
        Z[:, 0] = 1
        Z[:, -1] = rng.random(rows) < 0.3 if rng.random() < 0.3 else Z[:, -1]
        Z[:2, -1] = 0, 1
        self.Z, self.units = Z, 10.0 ** rng.uniform(-6, 6, columns)
        self.y = self.draw(rng.normal(0, 1 / np.sqrt(columns), columns), rng)
        family = cg.Binomial() if self.is_binary else cg.Poisson()
        self.problem = cg.PenalizedMLE(cg.GLM(Z * self.units, family), self.y)

    def mean(self, beta):
        return (special.expit if self.is_binary else np.exp)(self.Z @ beta)

    def draw(self, beta, rng):
        return rng.binomial(1, self.mean(beta)) if self.is_binary else rng.poisson(self.mean(beta))

    def loglik(self, beta):
        eta, y = self.Z @ beta, self.y
        if self.is_binary:
            return y @ eta - np.logaddexp(0, eta).sum()
        return y @ eta - np.exp(eta).sum() - special.gammaln(y + 1).sum()

    def derivatives(self, beta, y, weights=1):
        mean = self.mean(beta)
        variance = weights * mean * (1 - mean * self.is_binary)
        return (weights * (y - mean)) @ self.Z, (self.Z.T * variance) @ self.Z

    def exists(self, y, weights):
        """Whether the rows in use have full rank, and no direction separates them."""
        Z, y = self.Z[weights > 0], y[weights > 0]
        signs = np.where(y == 0, -1, 1 * self.is_binary)
        loose, tight = (Z * signs[:, None])[signs != 0], Z[signs == 0]
        zeros = np.zeros(len(loose)), np.zeros(len(tight))
        best = optimize.linprog(-loose.sum(axis=0), -loose, zeros[0], tight, zeros[1], (-1, 1))
        return best.fun > -1e-9 and np.linalg.matrix_rank(Z) == Z.shape[1]


def bounded(rng):
    """The best over every choice of the bounds that hold."""
    sample = _Sample(rng, int(10 ** rng.uniform(1.3, 3.8)), size := int(rng.integers(2, 5)))
    low = rng.choice([0, -0.2, -3, 0.1], size)
    high, units = low + rng.choice([0.05, 0.5, 6], size), sample.units
    best = -np.inf, None
    for sides in map(np.array, product((-1, 0, 1), repeat=size)):
        free, beta = sides == 0, np.where(sides < 0, low, np.where(sides > 0, high, 0.0))
        with np.errstate(all="ignore"):
            for _ in range(40):
                score, information = sample.derivatives(beta, sample.y)
                ridge = 1e-12 * np.eye(free.sum())
                step = np.linalg.solve(information[free][:, free] + ridge, score[free])
                beta[free] += step / max(np.abs(step).max(initial=0), 1)
                if not np.abs(step).max(initial=0) > 1e-12 or np.abs(beta).max() > 12:
                    break
        if (low <= beta).all() and (beta <= high).all():
            best = max(best, (sample.loglik(beta), beta), key=lambda one: one[0])

    def check(fit):
        rates = (fit.duals["low"] + fit.duals["high"]) / units
        assert_allclose(rates, sample.derivatives(best[1], sample.y)[0], 1e-2, 0.1)

    problem = sample.problem.subject_to(
        low=lambda v: v.alpha >= low / units, high=lambda v: v.alpha <= high / units
    )
    return Case(problem, best[0], check=check)


def _refits(sample, problem, fit, method, count):
    """Each replicate in standard units, with the responses and weights that it should be fitted to."""
    drawn, size = cg.bootstrap(problem, count, method=method, seed=1).replicates, len(sample.y)
    for position, alpha in enumerate(drawn):
        rng = np.random.default_rng([1, position])
        if method == "case":
            yield alpha * sample.units, sample.y, rng.multinomial(size, np.full(size, 1 / size))
        else:
            yield alpha * sample.units, sample.draw(fit.alpha * sample.units, rng), np.ones(size)


def bootstrap(rng):
    """A replicate is finite just when its estimate exists, and then its score is zero."""
    sample = _Sample(rng, int(10 ** rng.uniform(1, 2.5)), int(rng.integers(2, 5)))
    method = rng.choice(["parametric", "case"]) if sample.exists(sample.y, sample.y + 1) else "case"

    def check(fit):
        exact = sample.problem.solve()
        for beta, y, weights in _refits(sample, sample.problem, exact, str(method), 6):
            assert np.isfinite(beta).all() == sample.exists(y, weights)
            if np.isfinite(beta).all():
                score, information = sample.derivatives(beta, y, weights)
                assert score @ np.linalg.solve(information, score) < 1e-12

    return Case(sample.problem, check=check)


def bootstrap_in_a_ball(rng):
    """The loss is convex, so the most that its tangent plane gains over the ball bounds the gap."""
    sample = _Sample(rng, int(10 ** rng.uniform(1, 3)), int(rng.integers(2, 6)))
    radius, method = 10 ** rng.uniform(-1.5, 0.5), str(rng.choice(["parametric", "case"]))
    problem = sample.problem.subject_to(
        lambda v: cp.norm(cp.multiply(sample.units, v.alpha)) <= radius
    )

    def check(fit):
        for beta, y, weights in _refits(sample, problem, problem.solve(), method, 3):
            score = sample.derivatives(beta, y, weights)[0]
            assert np.linalg.norm(beta) <= radius * (1 + 1e-7)
            assert radius * np.linalg.norm(score) - score @ beta < 2e-6

    return Case(problem, check=check)


GENERATORS = {
    "bounded glm": bounded,
    "bootstrap": bootstrap,
    "bootstrap in a ball": bootstrap_in_a_ball,
}
