"""Fits, their intervals and their stability."""

import autograd.numpy as anp
import numpy as np
from scipy import optimize, special

import cigopt as cg
from tests.benchmarks.harness import Job
from tests.curved_models import dti_fit


def jobs():
    rng = np.random.default_rng(2027)
    yield from _proximities(rng)
    for size in (100, 10**4, 10**5):
        yield from _verbs(rng, size)
        yield from _nonlinear(rng, size)


def _design(rng, size, width):
    X = np.column_stack([np.ones(size), rng.standard_normal((size, width - 1))])
    return X, X @ rng.normal(0, width**-0.5, width)


def _proximities(rng):
    fit = dti_fit(exact_bins=True)
    region = cg.stability(fit, total="free")

    def draw():
        return fit.likelihood.draw(fit.alpha, np.random.default_rng(0), 4000)

    def sampled(y):
        along = region.along(region.directions(5000))
        return (region.standardise(y) @ (along.normal.T / along.distance)).max(axis=1)

    y, peer = draw(), "5,000 directions"
    yield Job(
        "proximities of 4,000 DTI draws", lambda: region.proximity(y), lambda: sampled(y), peer, 5
    )
    yield Job(
        "the same, drawing them too",
        lambda: region.bootstrap().proximity,
        lambda: sampled(draw()),
        peer,
    )
    yield Job("DTI distance with its certificate", lambda: cg.stability(fit))


def _verbs(rng, size):
    X, eta = _design(rng, size, 10)
    free = cg.PenalizedMLE(cg.GLM(X, cg.Binomial(), "probit"), rng.binomial(1, special.ndtr(eta)))
    alpha = free.solve().alpha
    grid, refits = alpha[1] + np.linspace(-3, 3, 7) / np.sqrt(size), 10**6 // (size + 10**4) // 3
    held = free.subject_to(lambda v: v.alpha[2] >= alpha[2] + 0.01)
    for label, problem in (("", free), (", constrained", held)):
        yield from _each_verb(f"probit {size:,} x 10{label}", problem, grid, refits)


def _each_verb(name, problem, grid, refits):
    fit = problem.solve()
    yield Job(f"test, {name}", lambda: problem.test(1))
    yield Job(f"interval, {name}", lambda: problem.interval(1))
    yield Job(f"7-point profile, {name}", lambda: problem.profile(1, grid))
    yield Job(f"{refits} bootstrap refits, {name}", lambda: cg.bootstrap(problem, refits))
    yield Job(f"stability, {name}", lambda: cg.stability(fit))


def _nonlinear(rng, size):
    x, start = rng.uniform(0, 5, size), [1.0, 0.5, 0.0]
    y = 2 * np.exp(-x) + 0.5 + 0.1 * rng.standard_normal(size)

    def problem():
        model = cg.CurvedFamily(
            cg.Normal(), lambda a: a[0] * anp.exp(-a[1] * x) + a[2], start=start
        )
        return cg.PenalizedMLE(model, y)

    yield Job(
        f"nonlinear regression, n = {size:,}",
        lambda: problem().solve().alpha,
        lambda: optimize.curve_fit(lambda x, a, b, c: a * np.exp(-b * x) + c, x, y, start)[0],
        "curve_fit",
    )
    yield Job(
        f"nonlinear regression, n = {size:,}, constrained",
        lambda: problem().subject_to(lambda v: v.alpha[2] <= 0.45).solve(),
    )
