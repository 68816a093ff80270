"""The linear program with subset bounds beside its dense form, and each verb of the analysis."""

from functools import partial

import cvxpy as cp
import numpy as np
from scipy import optimize, special, stats

import cigopt as cg
from tests import finite_oracles as oracle
from tests.benchmarks.harness import Job
from tests.support import SAXONY

binomial = cg.FiniteFamily.binomial


def jobs():
    data = _table(151)
    yield Job(
        "subset bounds, 151 cells",
        partial(_subsets, data),
        partial(_dense, data),
        "dense cvxpy",
        20,
        _relative,
    )
    yield Job(
        "subset bounds, 1,001 cells",
        partial(_subsets, _table(1001)),
        partial(_subsets, _table(301)),
        "ours at 301 cells",
        1 / 10,
        lambda ours, theirs: 0.0,
    )
    yield Job("subset bounds, sparse system, 5,000 cells", partial(_subsets, _table(5000)))
    yield Job("bounds on a tail under subset bounds, 301 cells", partial(_tail, _table(301)))
    example = cg.Counts(oracle.like_example_2())
    altham = binomial(40, "altham")
    yield Job(
        "profile interval, 41 cells",
        partial(_interval, altham, example),
        partial(_scipy_interval, altham, example),
        "scipy.optimize",
        2,
    )
    for data in (SAXONY, example, _table(401)):
        yield from _verbs(data)


def _table(cells):
    truth = np.diff(stats.beta.cdf(np.linspace(0, 1, cells + 1), 4, 5))
    return cg.Counts(np.random.default_rng(cells).multinomial(50 * cells, truth))


def _relative(ours, theirs):
    return abs(ours / theirs - 1)


def _subsets(data):
    return cg.MaxVariance(data).subject_to(cg.SubsetBounds()).solve().value


def _tail(data):
    return cg.Bounds(data, data.values > 200).subject_to(cg.SubsetBounds()).solve()


def _dense(data):
    rows, low, high = oracle.dense_runs(data.counts)
    pi, z = cp.Variable(len(data)), data.centred / np.sqrt(data.variance)
    constraints = [pi >= 0, cp.sum(pi) == 1, z @ pi == 0, rows @ pi >= low, rows @ pi <= high]
    return cp.Problem(cp.Maximize(z**2 @ pi), constraints).solve("CLARABEL") * data.variance


def _interval(model, data):
    interval = cg.ProfileLikelihood(model, data).interval()
    return interval.low, interval.high


def _scipy_interval(model, data):
    """Nested one-dimensional searches, which find a local optimum only."""
    s, added = model.statistics.T

    def loss(mean, nuisance):
        weights = model.log_base + nuisance * added
        theta = optimize.brentq(lambda t: special.softmax(weights + t * s) @ s - mean, -5, 5)
        return -data.counts @ special.log_softmax(weights + theta * s)

    def profile(mean):
        return optimize.minimize_scalar(
            partial(loss, mean), bounds=(-0.1, 0.1), options={"xatol": 1e-7}
        ).fun

    level = profile(data.mean) + stats.chi2.ppf(0.95, 1) / 2
    return [
        optimize.brentq(lambda m: profile(m) - level, data.mean, data.mean + d, xtol=1e-8)
        for d in (-2, 2)
    ]


def _verbs(data):
    cells = len(data)
    working, wider = binomial(cells - 1), binomial(cells - 1, "altham")
    profile, direction = (
        cg.ProfileLikelihood(wider, data),
        partial(cg.SensitiveDirection, working, data),
    )
    capped = profile.subject_to(lambda v: v.alpha[1] <= 0)
    means, nuisance = np.meshgrid(np.linspace(1, cells - 2, 30), np.linspace(-1, 1, 30) / cells)
    targets, floor = (
        cg.MixedParameters(wider, means, nuisance).solve().mean,
        cg.LikelihoodFloor(deviance=3.84),
    )
    verbs = {
        "sensitivity": lambda: cg.sensitivity(working, data),
        "sensitivity, with a likelihood floor": lambda: cg.sensitivity(working, data, region=floor),
        "profile interval": profile.interval,
        "profile interval, constrained": capped.interval,
        "profile curve, 61 means": profile.profile,
        "direction": lambda: direction().solve(),
        "direction, constrained": lambda: (
            direction().subject_to(lambda v: v.omega[cells // 2] == 0).solve()
        ),
        "approximate cut": lambda: cg.approximate_cut(working, data, np.square),
        "mixed parameters, 900 points": lambda: cg.MixedParameters(wider, means, nuisance).solve(),
        "mean parameters, 900 points": lambda: cg.MeanParameters(wider, targets).solve(),
        "likelihood surface": lambda: cg.likelihood_surface(wider, data),
    }
    for name, run in verbs.items():
        yield Job(f"{name}, {cells} cells", run)
