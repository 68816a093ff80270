"""Curves and log-likelihoods in plain numpy, in random units and from poor starts.

The oracle for a curve solves its linear parameters exactly and scans the other. That for a
log-likelihood is the root of the Weibull shape's own equation.
"""

import numpy as np
from scipy import optimize, stats

import cigopt as cg
from tests.stress.case import Case

SHAPES = (
    lambda x, s: np.exp(-x / s),
    lambda x, s: x / (s + x),
    lambda x, s: 1 / (1 + (x / s) ** 2),
    lambda x, s: np.tanh(x / float(s)),
)


def curve(rng):
    shape, size = SHAPES[rng.integers(len(SHAPES))], int(10 ** rng.uniform(1.2, 3))
    scale, height = 10 ** rng.uniform(-6, 6, 2)
    x, sd = scale * np.linspace(0, 6, size), height * 10 ** rng.uniform(-3, -1.3)
    y = height * (shape(x, scale) + rng.normal()) + sd * rng.standard_normal(size)

    def squares(log_scale):
        return np.polyfit(shape(x, scale * np.exp(log_scale)), y / sd, 1, full=True)[1][0]

    first = min(np.linspace(-2, 2, 21), key=squares)
    least = optimize.minimize_scalar(squares, (first - 0.2, first + 0.2)).fun
    start = np.array([height, height, scale]) * 10 ** rng.uniform(-0.7, 0.7, 3)
    bounds = {"s": (0, None)} if rng.random() < 0.5 else None
    problem = cg.nls(lambda x, a, b, s: a + b * shape(x, s), x, y, start, bounds, sd)
    return Case(problem, -least / 2 - size * np.log(sd * np.sqrt(2 * np.pi)))


def loglik(rng):
    unit = 10 ** rng.uniform(-6, 6)
    z = rng.weibull(10 ** rng.uniform(-0.4, 0.7), int(10 ** rng.uniform(1, 3)))
    best = optimize.brentq(
        lambda k: 1 / k + np.log(z).mean() - z**k @ np.log(z) / (z**k).sum(), 0.05, 50
    )
    value = stats.weibull_min.logpdf(
        unit * z, best, scale=unit * (z**best).mean() ** (1 / best)
    ).sum()

    def exact(k, s):
        return np.log(k / s) + (k - 1) * np.log(unit * z / s) - (unit * z / s) ** k

    def differenced(k, s):
        return stats.weibull_min.logpdf(unit * z, k, scale=s).sum()

    start = np.array([1, unit]) * 10 ** rng.uniform(-0.5, 0.5, 2)
    return Case(cg.mle((exact, differenced)[rng.integers(2)], start), value)


GENERATORS = {"nls": curve, "mle": loglik}
