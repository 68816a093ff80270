"""Predictions, and intervals under a formula's shapes."""

import warnings

import numpy as np
from joblib import Parallel, delayed
from scipy import special

import cigopt as cg


def holds(row, truth):
    return row.low - 1e-7 <= truth <= row.high + 1e-7


def flat_doses(rng):
    data = {"dose": np.arange(6), "y": rng.binomial(30, 0.3, 6)}
    fit = cg.glm("y ~ increasing(C(dose))", data, cg.Binomial(30)).solve()
    return holds(fit.interval("increasing(C(dose))[T.5]"), 0)


def hinge(rng):
    x = np.linspace(0, 1, 60)
    y = rng.poisson(np.exp(1 + 4 * np.maximum(x - 0.6, 0) ** 2))
    fit = cg.glm("y ~ increasing(x)", {"x": x, "y": y}, "poisson").solve()
    return holds(fit.predict({"x": [0.0]}).iloc[0], np.e)


def straight(rng):
    x = np.linspace(0, 1, 40)
    fit = cg.glm("y ~ convex(x)", {"x": x, "y": rng.normal(x)}).solve()
    return holds(fit.predict({"x": [1.0]}).iloc[0], 1)


def often_separated(rng):
    x = np.linspace(-1, 1, 12)
    fit = cg.glm("y ~ x", {"x": x, "y": rng.binomial(1, special.expit(4 * x))}, "binomial").solve()
    return holds(fit.predict({"x": [0.5]}).iloc[0], special.expit(2))


def new_response(family, link, draw):
    def design(rng):
        x = np.linspace(0, 1, 20)
        fit = cg.glm("y ~ x", {"x": x, "y": draw(rng, np.exp(1 + x))}, family, link).solve()
        row, fresh = (
            fit.predict({"x": [1.0]}, "observation").iloc[0],
            draw(rng, np.full(500, np.e**2)),
        )
        return np.mean((row.low <= fresh) & (fresh <= row.high))

    return design


def small_levels(levels, each, family, link, draw):
    def design(rng):
        g, effects = np.arange(levels * each) // each, rng.normal(0, 0.5, levels)
        x = rng.normal(effects[g])
        data = {"y": draw(rng, 0.8 * x + effects[g]), "x": x, "g": g}
        return cg.glm("y ~ x + C(g)", data, family, link).test("x", 0.8).pvalue > 0.05

    return design


DESIGNS = {
    "`increasing`, 6 binomial doses with one risk; the last against the first": flat_doses,
    "`increasing` spline, 60 counts, flat and then rising; the mean at the flat end": hinge,
    "`convex` spline, 40 normal responses on a line; the mean at an end": straight,
    "Logistic, n = 12, often separated; a probability": often_separated,
    "A new Poisson count, n = 20": new_response("poisson", None, lambda rng, m: rng.poisson(m)),
    "A new gamma response, n = 20": new_response(
        "gamma", "log", lambda rng, m: rng.gamma(2, m / 2)
    ),
    "A new Weibull time, n = 20": new_response(
        "weibull", None, lambda rng, m: m * rng.weibull(1.5, m.size)
    ),
    "Logistic, 500 levels of 3 rows; a slope": small_levels(
        500, 3, "binomial", None, lambda rng, eta: 1 * (rng.logistic(eta) > 0)
    ),
    "Probit, 500 levels of 8 rows; a slope": small_levels(
        500, 8, "binomial", "probit", lambda rng, eta: 1 * (rng.normal(eta) > 0)
    ),
    "Gamma, 500 levels of 3 rows; a slope": small_levels(
        500, 3, "gamma", "log", lambda rng, eta: rng.gamma(2, np.exp(eta) / 2)
    ),
}


def trial(name, seed):
    with warnings.catch_warnings(action="ignore", category=cg.BoundaryWarning):
        return DESIGNS[name](np.random.default_rng(seed))


def study(share, jobs):
    samples = max(round(200 * share), 1)
    print("| Design | Samples | Coverage of 95% intervals |\n|---|---|---|")
    for name in DESIGNS:
        found = Parallel(jobs)(delayed(trial)(name, seed) for seed in range(samples))
        print(f"| {name} | {samples} | {100 * np.mean(found):.1f} |", flush=True)
