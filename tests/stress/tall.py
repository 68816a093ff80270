"""Plain regressions with many rows, in the shapes that could mislead a sample of them.

The oracle is scipy's trust-region Newton method on a tame design. A level whose responses are all at
one end has no estimate, and the oracle then leaves its rows out.
"""

import numpy as np
from scipy import optimize, special

import cigopt as cg
from tests.stress.case import Case


def _design(rng):
    size, width = int(10 ** rng.uniform(2, 4.4)), rng.integers(1, 6)
    Z = rng.standard_t(rng.choice([2, 30]), (size, width))
    Z += rng.choice([0, 3]) * rng.normal(size=(size, 1))
    eta = (Z @ rng.normal(size=width) * rng.choice([0.1, 0.5])).clip(-5, 4) - rng.choice([0, 2])
    order = np.argsort(eta) if rng.random() < 0.3 else np.arange(size)
    rare = np.isin(np.arange(size), rng.choice(size, rng.choice([3, 30, size // 3]), replace=False))
    return np.column_stack([np.ones(size), Z[order], rare]), eta[order]


def _oracle(X, y, weights, offset, is_binary):
    def each(theta):
        eta = X @ theta + offset
        mean = special.expit(eta) if is_binary else np.exp(np.minimum(eta, 50))
        total = np.logaddexp(0, eta) if is_binary else mean + special.gammaln(y + 1)
        return weights @ (total - y * eta), mean, mean * (1 - mean) if is_binary else mean

    def hessian(theta):
        return (X.T * weights * each(theta)[2]) @ X

    def gradient(theta):
        return weights * (each(theta)[1] - y) @ X

    theta = optimize.minimize(
        lambda t: each(t)[0], np.zeros(X.shape[1]), method="trust-exact", jac=gradient, hess=hessian
    ).x
    for _ in range(3):
        theta = theta - np.linalg.solve(hessian(theta), gradient(theta))
    return theta, -each(theta)[0], np.sqrt(np.linalg.inv(hessian(theta)).diagonal())


def tall_glm(rng):
    (X, eta), is_binary = _design(rng), rng.random() < 0.5
    offset = rng.normal(size=eta.size) * rng.choice([0, 0.5])
    weights = rng.integers(1, rng.choice([2, 4]), eta.size)
    y = rng.binomial(1, special.expit(eta + offset)) if is_binary else rng.poisson(np.exp(eta))
    rare = X[:, -1] > 0
    y[np.flatnonzero(~rare)[:: eta.size // 30]] = np.arange(len(y[~rare][:: eta.size // 30])) % 2
    y[rare] *= rng.random() < 0.8
    exists = y[rare].any() and not (is_binary and y[rare].all())
    rows, width = ~rare | exists, X.shape[1] - (not exists)
    theta, value, errors = _oracle(X[rows, :width], y[rows], weights[rows], offset[rows], is_binary)
    units = 10 ** rng.uniform(-6, 6, X.shape[1])

    def check(fit):
        assert fit.exists == exists
        assert (np.abs((fit.alpha * units)[:width] - theta) < 2e-3 * errors).all()
        assert np.allclose((fit.standard_errors() * units)[:width], errors, rtol=1e-4, atol=0)

    family = cg.Binomial() if is_binary else cg.Poisson()
    model = cg.GLM(X * units, family, offset=offset, weights=weights)
    return Case(cg.PenalizedMLE(model, y), value, check=check)


GENERATORS = {"tall glm": tall_glm}
