"""Constrained fits and bootstraps, beside glum, statsmodels and well-scaled cvxpy scripts."""

from functools import partial
from importlib import import_module
from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.special import expit

import cigopt as cg
from tests.benchmarks.harness import Job, NoPeer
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
    for rows, columns in ((200, 10), (10_000, 20)):
        yield from _non_negative(*_binary(rng, rows, columns))
    X, y = _binary(rng, 200, 5)
    yield from _bootstraps(X, y)
    yield _bootstrap_in_a_ball(X, y)


def _peer(module):
    try:
        return import_module(module)
    except ImportError as error:
        raise NoPeer(module) from error


def _binary(rng, rows, columns):
    X = with_intercept(*rng.normal(size=(columns - 1, rows)))
    return X, 1.0 * (rng.random(rows) < expit(X @ rng.normal(0, columns**-0.5, columns)))


def _non_negative(X, y):
    rows, columns = X.shape
    table = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y)
    formula = "y ~ " + " + ".join(table.columns[:-1])
    doors = {
        "": lambda: cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y),
        ", formula": lambda: cg.glm(formula, table, "binomial"),
    }

    def glum(door):
        settings = {"family": "binomial", "alpha": 0, "gradient_tol": 1e-8}
        make = partial(_peer("glum").GeneralizedLinearRegressor, **settings)
        bounds = np.zeros(columns - 1)
        fit = make(lower_bounds=bounds, formula=formula).fit(table) if door else None
        fit = fit or make(lower_bounds=bounds).fit(X[:, 1:], y)
        return np.append(fit.intercept_, fit.coef_)

    for door, make in doors.items():
        yield Job(
            f"non-negative logistic, {rows:,} x {columns}{door}",
            lambda make=make: make().subject_to(lambda v: v.alpha[1:] >= 0).solve().alpha,
            partial(glum, door),
            "glum",
            2,
        )


def _draws(y, mean, method, count):
    """The rows and responses of cigopt's own replicates."""
    for position in range(count):
        rng, rows = np.random.default_rng([0, position]), np.arange(y.size)
        if method == "case":
            rows = rows.repeat(rng.multinomial(y.size, np.full(y.size, 1 / y.size)))
        yield rows, y[rows] if method == "case" else rng.binomial(1, mean)


def _bootstraps(X, y):
    def ours(method):
        problem = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y)
        return cg.bootstrap(problem, 1000, method=method).replicates

    def loop(method, kind):
        sm = _peer("statsmodels.api")
        model = sm.Logit if kind == "Logit" else partial(sm.GLM, family=sm.families.Binomial())
        start = model(y, X).fit(disp=0).params
        draws = _draws(y, expit(X @ start), method, 1000)
        return [model(drawn, X[rows]).fit(start, disp=0).params for rows, drawn in draws]

    for method, kind in product(("parametric", "case"), ("GLM", "Logit")):
        name = f"1,000 {method} refits, logistic 200 x 5"
        yield Job(name, partial(ours, method), partial(loop, method, kind), f"sm.{kind}", 30)


def _bootstrap_in_a_ball(X, y):
    plain = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y)
    radius = 0.7 * np.linalg.norm(plain.solve().alpha[1:])
    problem = plain.subject_to(lambda v: cp.norm(v.alpha[1:]) <= radius)

    def script():
        alpha, totals = cp.Variable(X.shape[1]), cp.Parameter(X.shape[1])
        objective = cp.Maximize(totals @ alpha - cp.sum(cp.logistic(X @ alpha)))
        compiled = cp.Problem(objective, [cp.norm(alpha[1:]) <= radius])

        def fit(responses):
            totals.value = responses @ X
            compiled.solve("CLARABEL")
            return alpha.value

        return [fit(drawn) for _, drawn in _draws(y, expit(X @ fit(y)), "parametric", 100)]

    name = "100 refits within a ball, logistic 200 x 5"
    return _job(name, lambda: cg.bootstrap(problem, 100).replicates, script)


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
