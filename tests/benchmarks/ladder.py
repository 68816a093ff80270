"""Sensitivity of a coefficient, and empirical likelihood for nonlinear equations."""

from functools import partial

import numpy as np

import cigopt as cg
from tests.benchmarks.harness import Job


def jobs():
    rng = np.random.default_rng(2027)
    for size, width in ((1000, 10), (10**5, 20)):
        X = np.column_stack([np.ones(size), rng.normal(size=(size, width - 1))])
        fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), rng.negative_binomial(2, 0.4, size)).solve()
        yield Job(f"ladder, {size:,} x {width}", partial(cg.sensitivity, fit, target=1))
    x = rng.gamma(2.0, size=30_000)
    X = np.column_stack([np.ones(2000), rng.normal(size=(2000, 9))])
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Weibull()), x[:2000]).solve()
    yield Job("ladder, Weibull, 2,000 x 10", partial(cg.sensitivity, fit, target=1))
    yield Job("ladder for a gamma mean, n = 30,000", partial(cg.sensitivity, cg.Gamma(), x))
    cells = cg.FiniteFamily.least_informative(np.ones(x.size), x)
    yield Job("search over 30,000 raw values", partial(cg.sensitivity, cells, x))
    variance = cg.EmpiricalLikelihood(cg.EstimatingEquations.variance(x[:1000]))
    yield Job("interval for a variance, n = 1,000", variance.interval)
