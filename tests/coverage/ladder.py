"""How often `cg.sensitivity` asks for more than the working model, and what its intervals cover.

The target of a regression is the slope of the first of two normal predictors. "Told" is the share
of samples in which some rung or direction is needed: a false alarm, where the model is true.
"""

import warnings
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from scipy import special

import cigopt as cg
from cigopt.sensitivity.search import widen
from cigopt.solvers.records import Options

SAMPLES, SLOPE, SIZES = 1000, 0.5, (15, 50, 200)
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
TABLES = {"table: binomial(12, 0.5)": (12, 0.5), "table: binomial(6, 0.25)": (6, 0.25)}


def judge(result, truth):
    covers = (
        one.low <= truth <= one.high for one in (result.working, result.empirical, result.interval)
    )
    return result.needed != "working model", *covers


def regression(name, size, rng):
    family, link, draw = REGRESSIONS[name]
    X = np.column_stack([np.ones(size), rng.normal(size=(size, 2))])
    with warnings.catch_warnings(action="ignore", category=cg.BoundaryWarning):
        fit = cg.PenalizedMLE(cg.GLM(X, family, link), draw(rng, SLOPE * X[:, 1])).solve()
    return judge(cg.sensitivity(fit, target=1, value=SLOPE), SLOPE)


def mean(name, size, rng):
    family, (law, *arguments), truth = MEANS[name]
    return judge(cg.sensitivity(family, getattr(rng, law)(*arguments, size)), truth)


def table(name, size, rng):
    """The search alone, which settles every verdict."""
    trials, chance = TABLES[name]
    working = cg.ProfileLikelihood(
        cg.FiniteFamily.binomial(trials), rng.binomial(trials, chance, size)
    )
    stages = widen(working, 0.95, 6, Options())[0].values()
    return any(one.cut.verdict == "needed" for one in stages if one.cut), np.nan, np.nan, np.nan


DESIGNS = {
    name: partial(kind, name)
    for kind, names in ((regression, REGRESSIONS), (mean, MEANS), (table, TABLES))
    for name in names
}


def rates(name, size, count, jobs=1):
    streams = np.random.default_rng([16, size]).spawn(count)
    return 100 * np.mean(Parallel(jobs)(delayed(DESIGNS[name])(size, one) for one in streams), 0)


def study(share, jobs, names=DESIGNS, sizes=SIZES):
    count = max(round(share * SAMPLES), 2)
    print("| design | n | samples | told | working covers | model-free covers | needed covers |")
    print("|---" * 7 + "|")
    for name in names:
        for size in sizes:
            shown = " | ".join(f"{one:.1f}" for one in rates(name, size, count, jobs))
            print(f"| {name} | {size} | {count} | {shown.replace('nan', '')} |", flush=True)
