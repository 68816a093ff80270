"""How often `cg.sensitivity` asks for more than the working model, and what its intervals cover.

The target of a regression is the slope of the first of two normal predictors. "Told" is the share
of samples in which some rung or direction is needed: a false alarm, where the model is true.
"""

import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy import special

import cigopt as cg
from cigopt.sensitivity.climb import screen_of
from cigopt.sensitivity.lognormal import direction_pvalue
from cigopt.sensitivity.screen import WORKING
from cigopt.sensitivity.search import widen
from cigopt.solvers.records import Options

SAMPLES, TABLE_SAMPLES, COVERAGE_SAMPLES, SLOPE = 1000, 400, 200, 0.5
# Each has a family and a link, and draws responses from a generator and the linear predictor.
REGRESSIONS = {
    "normal": (cg.Normal(), None, lambda r, e: r.normal(e)),
    "Poisson": (cg.Poisson(), None, lambda r, e: r.poisson(np.exp(1 + e))),
    "binomial of 5": (cg.Binomial(5), None, lambda r, e: r.binomial(5, special.expit(e))),
    "gamma": (cg.Gamma(), "log", lambda r, e: r.gamma(2, np.exp(e))),
    "Weibull": (cg.Weibull(), None, lambda r, e: np.exp(e) * r.weibull(2, e.size)),
    "false: Poisson, on negative binomial counts": (
        cg.Poisson(),
        None,
        lambda r, e: r.poisson(np.exp(1 + e) * r.gamma(2, 0.5, e.size)),
    ),
    "false: normal, with an sd that grows": (
        cg.Normal(),
        None,
        lambda r, e: r.normal(e, np.exp(e)),
    ),
}
# Each has a family, a generator's method with its arguments, and the true mean.
MEANS = {
    "mean: normal": (cg.Normal(), ("normal", 0, 1), 0),
    "mean: gamma": (cg.Gamma(), ("gamma", 2, 1), 2),
    "mean: lognormal": (cg.LogNormal(), ("lognormal", 0, 1), np.exp(0.5)),
    "false mean: normal, on lognormal data": (cg.Normal(), ("lognormal", 0, 1), np.exp(0.5)),
    "false mean: lognormal, on gamma data": (cg.LogNormal(), ("gamma", 1, 1), 1),
}
# Its coverage is nearest to the least that will do, so it gets more samples.
HARDEST = "false mean: normal, on lognormal data"
TABLES = {"table: binomial(12, 0.5)": (12, 0.5), "table: binomial(6, 0.25)": (6, 0.25)}


def regression(name, size, rng):
    family, link, draw = REGRESSIONS[name]
    X = np.column_stack([np.ones(size), rng.normal(size=(size, 2))])
    with warnings.catch_warnings(action="ignore", category=cg.BoundaryWarning):
        return cg.PenalizedMLE(cg.GLM(X, family, link), draw(rng, SLOPE * X[:, 1])).solve()


def sample(name, size, rng):
    family, (law, *arguments), _ = MEANS[name]
    return family, getattr(rng, law)(*arguments, size)


def told(name, size, rng):
    """The tests alone, which settle every verdict at a fraction of the intervals' cost."""
    if name in TABLES:
        model, data = cg.FiniteFamily.binomial(TABLES[name][0]), rng.binomial(*TABLES[name], size)
        stages = widen(cg.ProfileLikelihood(model, data), 0.95, 6, Options())[0].values()
        return any(one.cut.verdict == "needed" for one in stages if one.cut)
    if name in REGRESSIONS:
        fit = regression(name, size, rng)
        return screen_of(fit, np.eye(fit.alpha.size)[1]).needed() != (WORKING,)
    family, x = sample(name, size, rng)
    if isinstance(family, cg.LogNormal):
        return direction_pvalue(x, 0.95, 0, Options()) < 0.05
    fit = cg.PenalizedMLE(cg.GLM(np.ones(size), family, "identity"), x).solve()
    return screen_of(fit, np.ones(1)).needed() != (WORKING,)


def covers(name, size, rng):
    if name in REGRESSIONS:
        result, truth = cg.sensitivity(regression(name, size, rng), target=1, value=SLOPE), SLOPE
    else:
        result, truth = cg.sensitivity(*sample(name, size, rng)), MEANS[name][2]
    intervals = result.working, result.empirical, result.interval
    return result.needed != WORKING, *(one.low <= truth <= one.high for one in intervals)


def rate(task, name, size, count, jobs=1):
    streams = np.random.default_rng([16, size]).spawn(count)
    return 100 * np.mean(Parallel(jobs)(delayed(task)(name, size, one) for one in streams), 0)


def study(share, jobs):
    print("| true model | samples | told, n = 15 | told, n = 100 |\n" + "|---" * 4 + "|")
    for name in (*REGRESSIONS, *MEANS, *TABLES):
        if not name.startswith("false"):
            count = max(round(share * (TABLE_SAMPLES if name in TABLES else SAMPLES)), 2)
            shown = " | ".join(f"{rate(told, name, size, count, jobs):.1f}" for size in (15, 100))
            print(f"| {name} | {count} | {shown} |", flush=True)
    print(
        "\n| false model | n | samples | told | working | model-free | reported |\n"
        + "|---" * 7
        + "|"
    )
    for name in (name for name in (*REGRESSIONS, *MEANS) if name.startswith("false")):
        for size in (40, 200):
            count = max(round(share * (SAMPLES if name == HARDEST else COVERAGE_SAMPLES)), 2)
            shown = " | ".join(f"{one:.1f}" for one in rate(covers, name, size, count, jobs))
            print(f"| {name.split(': ')[1]} | {size} | {count} | {shown} |", flush=True)
