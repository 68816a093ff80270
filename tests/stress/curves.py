"""Curves and log-likelihoods in plain numpy, in random units and from poor starts.

The oracle for a curve solves its linear parameters exactly and scans the other. That for a
log-likelihood is the root of the Weibull shape's own equation.
"""

import autograd.numpy as anp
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


def counts(rng):
    """The height of a Poisson or gamma curve is in closed form, given its scale."""
    shape, size = SHAPES[rng.integers(len(SHAPES))], int(10 ** rng.uniform(1.3, 2.5))
    scale, height = 10 ** rng.uniform(-6, 6), 10 ** rng.uniform(1.5, 5)
    x, is_gamma = scale * np.linspace(0.05, 3, size), rng.random() < 0.5

    def law(mean):
        return stats.gamma(50, scale=mean / 50) if is_gamma else stats.poisson(mean)

    y = law(height * shape(x, scale)).rvs(random_state=rng)

    def loss(log_scale):
        form = shape(x, scale * np.exp(log_scale))
        best = law(form * (np.mean(y / form) if is_gamma else y.sum() / form.sum()))
        return -(best.logpdf(y) if is_gamma else best.logpmf(y)).sum()

    start = np.array([height, scale]) * 10 ** rng.uniform(-0.5, 0.5, 2)
    family = cg.Gamma(50) if is_gamma else cg.Poisson()
    problem = cg.nls(lambda x, a, s: a * shape(x, s), x, y, start, family=family)
    return Case(problem, -optimize.minimize_scalar(loss, (-0.2, 0.2)).fun)


def correlated(rng):
    """Generalised least squares, in the logarithms of its coefficients."""
    width = rng.choice([1, 3, 18])
    size, units = width + rng.integers(2, 20), 10 ** rng.uniform(-4, 4, width)
    root = np.tril(rng.uniform(-0.3, 0.3, (size, size)), -1) + np.eye(size)
    whitened, noise = 100 * rng.standard_normal((size, width)), rng.standard_normal(size)
    X, left = root @ whitened / units, np.linalg.lstsq(whitened, noise)[1][0]
    family, start = cg.MultivariateNormal(root @ root.T), np.log(units) + rng.uniform(-1, 1, width)
    model = cg.CurvedFamily(family, lambda a: anp.dot(X, anp.exp(a)), start=start)
    problem = cg.PenalizedMLE(model, X @ units + root @ noise)
    return Case(problem, -left / 2 - size * np.log(2 * np.pi) / 2)


GENERATORS = {"nls": curve, "mle": loglik, "nls of counts": counts, "correlated curve": correlated}
