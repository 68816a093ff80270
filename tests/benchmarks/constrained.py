"""A default solve with a constraint, beside a hand-written, well-scaled cvxpy script."""

import cvxpy as cp
import numpy as np

import cigopt as cg
from tests.benchmarks.harness import Job
from tests.support import SAXONY, TOY_X, TOY_Y, with_intercept

# "At most 1.5 times the script's time", as a ratio of its time to ours.
TARGET = 1 / 1.5


def jobs():
    rng = np.random.default_rng(2027)
    yield _toy()
    for rows, columns in ((200, 4), (2_000, 9)):
        yield _logistic(rng, rows, columns)
    yield _variance("Saxony", SAXONY)
    yield _variance("1,001 cells", cg.Counts(rng.poisson(20, 1001)))
    yield _floor(SAXONY)
    for size in (100, 2_000):
        yield _empirical(rng.gamma(2.0, size=size))


def _job(name, ours, script):
    return Job(name, ours, script, "cvxpy", TARGET)


def _toy():
    def ours():
        problem = cg.PenalizedMLE(cg.GLM(TOY_X, cg.Poisson(), "identity"), TOY_Y, cg.Norm(1))
        return problem.subject_to(lambda v: v.alpha[1] <= 1.5).solve().alpha

    def script():
        alpha = cp.Variable(2)
        mean = TOY_X @ alpha
        objective = TOY_Y @ cp.log(mean) - cp.sum(mean) - cp.norm(alpha)
        cp.Problem(cp.Maximize(objective), [alpha[1] <= 1.5]).solve("CLARABEL")
        return alpha.value

    return _job("toy model with Norm(1), slope bounded", ours, script)


def _logistic(rng, rows, columns):
    X = with_intercept(*rng.normal(size=(columns, rows)))
    y = rng.random(rows) < 1 / (1 + np.exp(-X @ rng.normal(0, 0.5, columns + 1)))

    def ours():
        problem = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y)
        return problem.subject_to(lambda v: cp.diff(v.alpha[1:]) >= 0).solve().alpha

    def script():
        alpha = cp.Variable(columns + 1)
        objective = (y @ X) @ alpha - cp.sum(cp.logistic(X @ alpha))
        cp.Problem(cp.Maximize(objective), [cp.diff(alpha[1:]) >= 0]).solve("CLARABEL")
        return alpha.value

    return _job(f"monotone logistic, {rows:,} x {columns + 1}", ours, script)


def _variance_script(data, constraint):
    pi, z = cp.Variable(len(data)), (data.values - data.mean) / np.sqrt(data.variance)
    constraints = [pi >= 0, cp.sum(pi) == 1, z @ pi == 0, constraint(pi)]
    return cp.Problem(cp.Maximize(z**2 @ pi), constraints).solve("CLARABEL") * data.variance


def _variance(name, data):
    return _job(
        f"greatest variance, tail bounded, {name}",
        lambda: cg.MaxVariance(data).subject_to(lambda v: v.pi[-1] <= 0.01).solve().value,
        lambda: _variance_script(data, lambda pi: pi[-1] <= 0.01),
    )


def _floor(data):
    def floor(pi):
        return -2 * data.counts @ cp.log(pi / data.frequencies) <= 3.84

    return _job(
        "greatest variance, likelihood floor, Saxony",
        lambda: cg.MaxVariance(data).subject_to(cg.LikelihoodFloor(deviance=3.84)).solve().value,
        lambda: _variance_script(data, floor),
    )


def _empirical(x):
    tail = np.quantile(x, 0.9)

    def ours():
        problem = cg.EmpiricalLikelihood(x)
        return problem.subject_to(lambda v: (v.values > tail) @ v.pi <= 0.08).solve().value

    def script():
        weights = cp.Variable(x.size)
        constraints = [cp.sum(weights) == x.size, (x > tail) @ weights <= 0.08 * x.size]
        best = cp.Problem(cp.Maximize(cp.sum(cp.log(weights))), constraints).solve("CLARABEL")
        return best - x.size * np.log(x.size)

    return _job(f"empirical likelihood, tail bounded, n = {x.size:,}", ours, script)
