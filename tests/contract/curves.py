"""The front doors for a user's own function."""

import numpy as np

import cigopt as cg

x = np.linspace(-1, 1, 24)
y = np.random.default_rng(3).gamma(20, np.exp(1 + 0.8 * x) / 20)


def growth(x, a, b):
    return a * np.exp(b * x)


def gamma_terms(a, b):
    return -20 * (y / growth(x, a, b) + np.log(growth(x, a, b)))


MODELS = {
    "nls": lambda: cg.nls(growth, x, y, [1, 0], {"a": (0, None)}),
    "mle": lambda: cg.mle(gamma_terms, [1, 0]),
}
