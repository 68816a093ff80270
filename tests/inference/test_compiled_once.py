"""A bootstrap or a profile compiles its constraints once, and finds what separate solves do."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal

import cigopt as cg
from cigopt.solvers.conic.chain import Chain
from tests.inference.test_batches import BINARY, COUNTS, POSITIVE, OneByOne, problem


def ball(v):
    return cp.norm(v.alpha[1:]) <= 0.6


PROBLEMS = {
    "ball": problem(cg.Binomial(), BINARY).subject_to(ball),
    "exponential": problem(cg.Poisson(), COUNTS).subject_to(lambda v: cp.log_sum_exp(v.alpha) <= 1),
    "lasso": problem(cg.Normal(), POSITIVE, penalty=cg.Lasso(2)).subject_to(ball),
    "edge": problem(cg.Poisson(), COUNTS, "identity").subject_to(lambda v: cp.norm(v.alpha) <= 2),
    "data": problem(cg.Poisson(), COUNTS).subject_to(lambda v: v.alpha[0] <= v.data.mean() - 1.5),
}


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_replicates_are_those_of_separate_solves(name):
    shared, separate = (cg.bootstrap(one, 6) for one in (PROBLEMS[name], OneByOne(PROBLEMS[name])))
    assert shared.failed == 0
    assert_allclose(shared.replicates, separate.replicates, atol=1e-8)


@pytest.mark.parametrize("target", [1, lambda a: a[1] * np.exp(a[2])])
@pytest.mark.parametrize("name", ["ball", "lasso"])
def test_the_held_fits_are_too(name, target):
    fit = PROBLEMS[name].solve()
    shared, separate = (
        fit.test(target, 0.1, solver=solver, calibration="chi-square").statistic
        for solver in (None, "CLARABEL")
    )
    assert 0 < shared == pytest.approx(separate, abs=1e-5)


def test_the_compilations_do_not_grow_with_the_work(monkeypatch):
    compiled, compile_ = [], Chain.__init__
    monkeypatch.setattr(Chain, "__init__", lambda *a, **k: compiled.append(compile_(*a, **k)))
    cg.bootstrap(PROBLEMS["ball"], 10, statistic=lambda fit: fit.loglik)
    assert len(compiled) == 2
    PROBLEMS["ball"].profile(0, np.linspace(-0.5, 0.5, 10), calibration="chi-square")
    assert len(compiled) <= 5


def test_threads_and_processes_have_programs_of_their_own():
    posed = PROBLEMS["ball"]
    alone = cg.bootstrap(posed, 12).replicates
    with parallel_config(backend="threading"):
        assert_array_equal(cg.bootstrap(posed, 12, n_jobs=3).replicates, alone)
    shared = posed.for_refits(fit := posed.solve())
    here, shipped = (
        one.resample(fit, np.random.default_rng([0, 3]), "parametric").solve().alpha
        for one in (shared, pickle.loads(pickle.dumps(shared)))
    )
    assert_array_equal(shipped, here)
    assert_allclose(shipped, alone[3], atol=1e-9)
