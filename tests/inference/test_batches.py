"""Refits that are found many at a time are those that are found one by one."""

import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal

import cigopt as cg
from cigopt.inference.resampling import replicate
from cigopt.solvers.records import Options
from tests.support import with_intercept

RNG = np.random.default_rng(7)
X = with_intercept(*RNG.uniform(-1, 1, size=(2, 40)))
ETA = X @ [0.3, 0.8, -0.5]
BINARY, COUNTS = RNG.random(40) < 1 / (1 + np.exp(-ETA)), RNG.poisson(np.exp(ETA))
POSITIVE, TRIALS = RNG.gamma(5, np.exp(ETA) / 5), RNG.integers(0, 6, 40)
ROWS = {"weights": RNG.integers(0, 3, 40), "precision": RNG.integers(0, 3, 40), "offset": ETA / 3}


def problem(family, y, link=None, penalty=None, design=X, **rows):
    return cg.PenalizedMLE(cg.GLM(design, family, link, **rows), y, penalty)


REGULAR = {
    "logit": problem(cg.Binomial(), BINARY),
    "probit": problem(cg.Binomial(TRIALS), RNG.binomial(TRIALS, 0.4), "probit"),
    "cloglog": problem(cg.Binomial(), BINARY, "cloglog"),
    "weighted": problem(cg.Poisson(), COUNTS, **ROWS),
    "truncated": problem(cg.Poisson(truncated=True), COUNTS + 1),
    "identity": problem(cg.Poisson(), COUNTS + 3, "identity"),
    "normal": problem(cg.Normal(), POSITIVE, **ROWS),
    "gamma": problem(cg.Gamma(), POSITIVE),
    "ridge": problem(cg.Binomial(), BINARY, penalty=cg.Ridge(1, [0, 1, 2])),
    "units": problem(cg.Poisson(), COUNTS, design=X * [1, 1e-6, 1e3] + [0, 0, 1e7]),
}
# Many of their refits are separated, singular or on an edge.
HARD = {
    "separated": problem(cg.Binomial(), [0, 0, 1, 0, 1, 1], design=with_intercept(np.arange(6))),
    "rare level": problem(cg.Poisson(), [1, 0, 4, 6, 3], design=with_intercept([1, 1, 0, 0, 0])),
    "edge": problem(cg.Poisson(), [1, 0, 2, 1, 5], "identity", design=with_intercept(np.arange(5))),
}


class OneByOne:
    """A problem that shares nothing between its refits."""

    def __init__(self, posed):
        self.resampling, self.resample = posed.resampling, posed.resample
        self.solve_with, self.batch = posed.solve_with, lambda *_: None
        self.for_refits = lambda _: self


def settled_share(batch, count):
    with np.errstate(all="ignore"):
        rows = batch.run([np.random.default_rng([0, k]) for k in range(count)], Options())
    return np.isfinite(rows).reshape(count, -1).all(axis=1).mean()


@pytest.mark.parametrize("method", ["parametric", "case"])
@pytest.mark.parametrize("name", REGULAR | HARD)
def test_the_replicates_are_those_of_single_refits(name, method):
    posed, count = (REGULAR | HARD)[name], 20 if name in HARD else 8
    together = cg.bootstrap(posed, count, method=method)
    alone = cg.bootstrap(OneByOne(posed), count, method=method)
    assert_allclose(together.replicates, alone.replicates, 1e-7, 1e-10)
    assert together.failures == alone.failures
    share = settled_share(posed.batch(posed.solve(), method, None, Options()), count)
    assert 0 < share < 1 if name in HARD else share > 0.8


@pytest.mark.parametrize("name", ["ridge", "gamma", "separated"])
def test_a_statistic_sees_whole_fits(name):
    def statistic(fit):
        errors = fit.standard_errors() if fit.exists else fit.alpha
        return [fit.value, fit.loglik, fit.deviance, fit.fitted[0], fit.exists, *errors]

    posed = (REGULAR | HARD)[name]
    together, alone = (
        cg.bootstrap(one, 6, statistic=statistic) for one in (posed, OneByOne(posed))
    )
    assert_allclose(together.replicates, alone.replicates, 1e-7, 1e-10)


@pytest.mark.parametrize(
    ("name", "target", "value"),
    [
        ("logit", 1, 0.0),
        ("logit", cg.Joint(0, 1, 2), [0, 1, 0]),
        ("weighted", [0, 1, -1], None),
        ("ridge", 2, 0.5),
        ("separated", 1, 0.5),
    ],
)
def test_so_are_the_ratios_of_a_calibration(name, target, value):
    fit, options = (REGULAR | HARD)[name].solve(), Options()
    curve = fit.curve(fit.read_target(target, options), options)
    null = None if value is None else curve.at(value)
    task, batch = curve.replicate(null), curve.batch(null)
    together, alone = (replicate(task, 10, 0, 1, options, one).values for one in (batch, None))
    assert_allclose(together, alone, atol=1e-8)
    assert settled_share(batch, 10) > 0.3


def test_the_result_depends_only_on_the_seed():
    posed = REGULAR["logit"]
    alone = cg.bootstrap(posed, 600, seed=2**40).replicates
    with parallel_config(backend="threading"):
        assert_array_equal(cg.bootstrap(posed.solve(), 600, seed=2**40, n_jobs=3).replicates, alone)
    y = np.random.default_rng([2**40, 599]).binomial(1, posed.solve().fitted)
    assert_allclose(alone[-1], problem(cg.Binomial(), y).solve("CLARABEL").alpha, atol=1e-4)


@pytest.mark.parametrize(
    "posed",
    [
        problem(cg.Binomial(), BINARY, penalty=cg.Lasso(1)),
        problem(cg.Binomial(), BINARY, penalty=cg.Firth()),
        problem(cg.Normal(), POSITIVE, penalty=cg.Ridge(1)),
        problem(cg.Normal(), POSITIVE, "log"),
        REGULAR["ridge"].subject_to(lambda v: v.alpha[1] <= 0),
    ],
)
def test_other_problems_are_refitted_one_by_one(posed):
    assert posed.batch(posed.solve(), "parametric", None, Options()) is None


def test_a_subclass_that_resamples_in_its_own_way_is_obeyed():
    class Unchanged(cg.PenalizedMLE):
        def resample(self, solution, rng, method):
            return self

    drawn = cg.bootstrap(Unchanged(cg.GLM(X, cg.Poisson()), COUNTS), 5)
    assert_allclose(drawn.replicates, np.tile(drawn.estimate, (5, 1)))
