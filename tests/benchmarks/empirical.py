"""Empirical likelihood."""

import numpy as np
from statsmodels.emplike.descriptive import DescStat
from statsmodels.tools import add_constant

import cigopt as cg
from tests.benchmarks.harness import Job


def jobs():
    rng = np.random.default_rng(2027)
    for size, test_target, interval_target in ((100, 2, 3), (10**4, 2, 10), (10**6, 2, 10)):
        yield from _jobs(rng.gamma(2.0, size=size), test_target, interval_target)
    for size in (100, 10**4, 10**5):
        yield from _vector_jobs(rng, size)


def _jobs(x, test_target, interval_target):
    error = x.std() / np.sqrt(x.size)
    null, grid = x.mean() + 1.5 * error, x.mean() + error * np.linspace(-4, 4, 200)

    def interval():
        found = cg.EmpiricalLikelihood(x).interval()
        return found.low, found.high

    yield Job(
        f"test, n = {x.size:,}",
        lambda: cg.EmpiricalLikelihood(x).test(null).statistic,
        lambda: DescStat(x).test_mean(null)[0],
        "statsmodels",
        test_target,
    )
    yield Job(
        f"interval, n = {x.size:,}",
        interval,
        lambda: DescStat(x).ci_mean(),
        "statsmodels",
        interval_target,
    )
    # At a million observations the peer takes minutes over 200 points.
    grid = grid if x.size < 10**6 else grid[95:105]
    yield Job(
        f"{grid.size}-point profile, n = {x.size:,}",
        lambda: cg.EmpiricalLikelihood(x).profile(grid).statistic,
        lambda: [DescStat(x).test_mean(mean)[0] for mean in grid],
        "statsmodels",
        10,
    )


def _vector_jobs(rng, size):
    x = rng.gamma(2.0, size=(size, 3))
    null = x.mean(axis=0) + x.std(axis=0) / np.sqrt(size)
    yield Job(
        f"test of a vector mean, {size:,} x 3",
        lambda: cg.EmpiricalLikelihood(x).test(null).statistic,
        lambda: DescStat(x).mv_test_mean(null)[0],
        "statsmodels",
        2 if size == 10**4 else None,
    )
    known = cg.EmpiricalLikelihood(x).subject_to(lambda v: v.values[:, 0] @ v.pi == 2)
    yield Job(f"interval with side information, n = {size:,}", lambda: known.interval(parameter=1))
    X, y = add_constant(x[:, :2]), x.sum(axis=1)
    problem = cg.EmpiricalLikelihood(cg.RegressionEquations(X, y))
    yield Job(f"interval for a coefficient, {size:,} x 3", lambda: problem.interval(parameter=1))
