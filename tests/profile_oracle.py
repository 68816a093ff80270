"""A profile likelihood and its r* by brute force, for any curved exponential family.

A model is given by its natural parameter as a function of omega, whose first entry is the target.
Every derivative is a complex step or a difference, and u is Skovgaard's (1996) formula as printed.
"""

import numpy as np
from scipy import optimize, special


def slopes(function, omega):
    """The derivatives in rows, by complex steps."""
    return np.array([np.imag(function(omega + 1e-30j * e)) for e in np.eye(omega.size)]) / 1e-30


class Profile:
    """`law(omega)` gives the log-likelihood and the natural parameters, statistics by rows.

    `spread(omega)` gives each row's covariance of its statistics, in the first two axes.
    """

    def __init__(self, law, spread, start):
        self.law, self.spread = law, spread
        self.best = self._maximise(np.array(start, dtype=float), 0)
        self.observed = self._hessian(self.best)
        self.error = np.sqrt(np.linalg.inv(self.observed)[0, 0])

    def loglik(self, omega):
        return self.law(omega)[0]

    def root(self, value):
        """r, rising with the value, and the held fit."""
        line = np.linalg.inv(self.observed)[0] / self.error**2
        starts = self.best + (value - self.best[0]) * np.array([line, np.eye(line.size)[0]])
        held = self._maximise(
            max(starts, key=lambda one: np.nan_to_num(self.loglik(one), nan=-1e300)), 1
        )
        fall = max(self.loglik(self.best) - self.loglik(held), 0)
        return np.sign(value - self.best[0]) * np.sqrt(2 * fall), held

    def adjusted_root(self, value):
        """r*, with the manual's cap on r* - r; and r."""
        root, held = self.root(value)
        here, there = (slopes(lambda one: self.law(one)[1], at) for at in (self.best, held))
        moves = np.einsum("pai,abi->pbi", here, self.spread(self.best))
        expected, S = (np.tensordot(moves, one, ([1, 2], [1, 2])) for one in (here, there))
        q = np.tensordot(moves, self.law(self.best)[1] - self.law(held)[1])
        det = np.linalg.det
        u = -np.linalg.solve(S, q)[0] * det(S) / det(expected)
        u *= np.sqrt(det(self.observed) / det(self._hessian(held)[1:, 1:]))
        cap = 0.25 * (held.size + 1)
        return root + np.clip(np.log(u / root) / root, -cap, cap), root

    def _hessian(self, omega):
        steps = 1e-5 * np.eye(omega.size)
        rows = [slopes(self.loglik, omega - h) - slopes(self.loglik, omega + h) for h in steps]
        return np.array(rows) / 2e-5

    def _maximise(self, start, fixed):
        def whole(x):
            return np.concatenate([start[:fixed], x])

        def gradient(x):
            return -slopes(lambda y: self.loglik(whole(y)), x)

        if start.size == fixed:
            return start
        loss = lambda x: np.nan_to_num(-self.loglik(whole(x)), nan=1e100, posinf=1e100)  # noqa: E731
        x = optimize.minimize(loss, start[fixed:], jac=gradient, tol=1e-5).x
        return whole(x - np.linalg.solve(self._hessian(whole(x))[fixed:, fixed:], gradient(x)))


def _softplus(z):
    """log(1 + exp(z)), which takes complex steps and does not overflow under separation."""
    top = z * (np.real(z) > 0)
    return top + np.log(np.exp(-top) + np.exp(z - top))


# The logarithms of the chances of a success and of a failure.
BINOMIAL = {
    "logit": lambda eta: (-_softplus(-eta), -_softplus(eta)),
    "probit": lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta)),
    "cloglog": lambda eta: (np.log(-np.expm1(-np.exp(eta))), -np.exp(eta)),
}


def binomial(link, trials, y, predictor):
    def law(omega):
        hit, miss = BINOMIAL[link](predictor(omega))
        return y @ hit + (trials - y) @ miss, np.array([hit - miss])

    return law, lambda omega: trials * np.exp(sum(BINOMIAL[link](predictor(omega))))[None, None]


def poisson(y, predictor):
    def law(omega):
        eta = predictor(omega)
        return y @ eta - np.exp(eta).sum(), eta[None]

    return law, lambda omega: np.exp(predictor(omega))[None, None]


def gamma(y, predictor, shape):
    """Under the log link, with the statistics y and log(y). `shape` is a function of omega."""

    def law(omega):
        k = shape(omega) + 0 * y
        rate = k * np.exp(-predictor(omega))
        return (k * np.log(rate * y) - rate * y - special.loggamma(k)).sum(), np.array([-rate, k])

    def spread(omega):
        rate, k = law(omega)[1] * [[-1], [1]]
        return np.array([[k / rate**2, 1 / rate], [1 / rate, special.polygamma(1, k)]])

    return law, spread


def normal(y, predictor):
    """With an sd of 1."""
    return (
        lambda omega: (-np.sum((y - predictor(omega)) ** 2) / 2, predictor(omega)[None]),
        lambda omega: np.ones((1, 1, y.size)),
    )
