"""Audits: false alarms, faults caught, and the coverage of the interval to report."""

import warnings
from functools import partial

import numpy as np
import statsmodels.api as sm
from joblib import Parallel, delayed
from scipy import special

import cigopt as cg

SAMPLES = 400
F = sm.families


def design(rng, size, width):
    """An intercept, a treatment and normal predictors, with the truth."""
    X = np.column_stack([np.ones(size), rng.normal(size=(size, width - 1))])
    X[:, 2] = np.arange(size) % 2
    truth = np.concatenate([[0.5, 0.4], 0.3 * np.cos(np.arange(width - 2)) / np.sqrt(width / 4)])
    return X, truth, X @ truth


def normal(rng, size, width=4, growth=0.0, df=None):
    X, truth, eta = design(rng, size, width)
    noise = rng.normal(size=size) if df is None else rng.standard_t(df, size)
    return sm.OLS(eta + noise * (1 + growth * np.abs(X[:, 1])), X).fit(), truth


def counts(rng, size, width=4, shape=None, zeros=0.0, skewed=False):
    X, truth, eta = design(rng, size, width)
    if skewed:
        X[:, 1] = np.exp(X[:, 1] / 2)
        eta = X @ truth
    mean = np.exp(eta) * (1 if shape is None else rng.gamma(shape, 1 / shape, size))
    y = rng.poisson(mean / (1 - zeros)) * (rng.random(size) >= zeros)
    return sm.GLM(y, X, F.Poisson()).fit(), truth


def binary(rng, size, width=4, probit=False, steps=35, steepness=1):
    X, truth, eta = design(rng, size, width)
    kind, mean = (sm.Probit, special.ndtr) if probit else (sm.Logit, special.expit)
    y = rng.binomial(1, mean(steepness * eta))
    return kind(y, X).fit(disp=0, maxiter=steps), steepness * truth


def grouped(rng, size, total=None):
    X, truth, eta = design(rng, size, 4)
    chance = special.expit(eta)
    y = rng.binomial(
        12, chance if total is None else rng.beta(total * chance, total * (1 - chance))
    )
    return sm.GLM(np.column_stack([y, 12 - y]), X, F.Binomial()).fit(), truth


def gamma(rng, size, lognormal=False):
    X, truth, eta = design(rng, size, 4)
    noise = rng.lognormal(-0.32, 0.8, size) if lognormal else rng.gamma(3, 1 / 3, size)
    return sm.GLM(np.exp(eta) * noise, X, F.Gamma(F.links.Log())).fit(), truth


def separated(rng, size, complete):
    X, _, eta = design(rng, size, 4)
    y = eta > 0.5 if complete else rng.binomial(1, special.expit(eta)) * (1 - X[:, 2])
    return sm.GLM(1.0 * y, X, F.Binomial()).fit(), None


def stopped(rng, size):
    X, truth, eta = design(rng, size, 4)
    result = sm.Poisson(rng.poisson(np.exp(eta + 1)), X).fit(method="nm", maxiter=20, disp=0)
    return result, truth + np.eye(4)[0]


# Each design, with the kind of finding that it should get.
DESIGNS = {
    "Normal, 200 x 4": (partial(normal, size=200), None),
    "Normal, 500 x 10": (partial(normal, size=500, width=10), None),
    "Poisson, 200 x 4": (partial(counts, size=200), None),
    "Poisson, a lognormal predictor, 100 x 4": (partial(counts, size=100, skewed=True), None),
    "Logistic, 500 x 6": (partial(binary, size=500, width=6), None),
    "Probit, 300 x 4": (partial(binary, size=300, probit=True), None),
    "Binomial of 12, 100 x 4": (partial(grouped, size=100), None),
    "Gamma, 200 x 4": (partial(gamma, size=200), None),
    "Poisson fitted to negative binomial, shape 1, 200 x 4": (
        partial(counts, size=200, shape=1),
        "model",
    ),
    "Poisson with 40% extra zeros, 200 x 4": (partial(counts, size=200, zeros=0.4), "model"),
    "Binomial fitted to beta-binomial, 100 x 4": (partial(grouped, size=100, total=4), "model"),
    "Normal, sd 1 + 3 abs(x), 200 x 4": (partial(normal, size=200, growth=3), "model"),
    "Complete separation, 60 x 4": (partial(separated, size=60, complete=True), "existence"),
    "No events under treatment, 60 x 4": (partial(separated, size=60, complete=False), "existence"),
    "Logistic after one Newton step, 300 x 4": (
        partial(binary, size=300, steps=1, steepness=3),
        "convergence",
    ),
    "Poisson after 20 simplex steps, 200 x 4": (partial(stopped, size=200), "convergence"),
    "Slight: negative binomial, shape 6, 100 x 4": (partial(counts, size=100, shape=6), "model"),
    "Slight: sd 1 + 0.7 abs(x), 60 x 4": (partial(normal, size=60, growth=0.7), "model"),
    "Slight: t errors on 4 df, 100 x 4": (partial(normal, size=100, df=4), "model"),
    "Slight: gamma fitted to lognormal, 100 x 4": (
        partial(gamma, size=100, lognormal=True),
        "model",
    ),
}


def trial(name, seed):
    """Whether it was trusted, whether the fault was named, and whether each slope's interval covers."""
    make, kind = DESIGNS[name]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        result, truth = make(np.random.default_rng([seed, list(DESIGNS).index(name)]))
    report = cg.audit(result)
    caught = any(one.kind == kind and one.severity != "note" for one in report.findings)
    if truth is None:
        return report.trusted, caught, np.nan, np.nan, np.nan
    wald = (report.wald_low <= truth) & (truth <= report.wald_high)
    ours = (report.low <= truth) & (truth <= report.high)
    return report.trusted, caught, wald[1], ours[1], ours.mean()


def rates(name, samples, jobs=1, first=0):
    found = Parallel(jobs)(delayed(trial)(name, first + seed) for seed in range(samples))
    return 100 * np.mean(found, axis=0)


def study(share, jobs):
    samples = max(round(share * SAMPLES), 2)
    print(f"Percentages of {samples} samples. Coverage is of 95% intervals.\n")
    print("| Design | Trusted | Caught | Wald covers x | Report covers x | Report covers, mean |")
    print("|---|---|---|---|---|---|")
    for name, (_, kind) in DESIGNS.items():
        found = rates(name, samples, jobs, first=100_000)
        found[1] = found[1] if kind else np.nan
        cells = ["" if np.isnan(rate) else f"{rate:.1f}" for rate in found]
        print(f"| {' | '.join([name, *cells])} |", flush=True)
