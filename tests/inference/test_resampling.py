import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal

import cigopt as cg
from tests.curved_models import LINKAGE, LINKAGE_COUNTS, PUROMYCIN, RATE
from tests.support import TOY, TOY_Y

PLAIN = cg.PenalizedMLE(TOY, TOY_Y)
MEAN = cg.PenalizedMLE(cg.GLM(np.ones(7), cg.Poisson(), "identity"), TOY_Y)


@pytest.mark.parametrize(("method", "variance"), [(None, TOY_Y.mean()), ("case", TOY_Y.var())])
def test_the_sd_of_a_mean(method, variance):
    found = cg.bootstrap(MEAN, 600, method=method)
    assert_allclose(found.standard_errors, np.sqrt(variance / 7), 0.1)
    low, high = found.interval(0.9)
    assert_allclose(high - low, 2 * 1.645 * np.sqrt(variance / 7), 0.12)
    assert found.failed == 0


@pytest.mark.parametrize("method", ["parametric", "case"])
def test_curved_families(method):
    for model, data in ((LINKAGE, LINKAGE_COUNTS), (PUROMYCIN, RATE)):
        problem = cg.PenalizedMLE(model, data)
        found = cg.bootstrap(problem, 60, method=method)
        assert_allclose(found.standard_errors, problem.solve().standard_errors(), 0.45)


def test_the_result_depends_only_on_the_seed():
    alone = cg.bootstrap(PLAIN, 30, seed=4).replicates
    with parallel_config(backend="threading"):
        assert_array_equal(cg.bootstrap(PLAIN, 30, seed=4, n_jobs=3).replicates, alone)
    shipped = cg.bootstrap(PLAIN, 30, seed=4, n_jobs=2, statistic=lambda fit: fit.alpha)
    assert_array_equal(shipped.replicates, alone)
    assert (cg.bootstrap(PLAIN, 30, seed=5).replicates != alone).any()


def test_constraints_hold_in_every_refit():
    slopes = cg.bootstrap(PLAIN.subject_to(lambda v: v.alpha[1] <= 2.4), 20).replicates[:, 1]
    assert slopes.max() == pytest.approx(2.4, abs=1e-9)
    assert slopes.min() < 2.3


def test_failed_refits_are_counted():
    def picky(fit):
        if fit.alpha[0] > 9:
            raise cg.SolverFailure("too large")
        return fit.alpha

    found, every = cg.bootstrap(MEAN, 50, statistic=picky), cg.bootstrap(MEAN, 50)
    assert found.failures == {"SolverFailure: too large": (every.replicates > 9).sum()}
    assert np.isnan(found.replicates).sum() == found.failed > 0
    assert f"{found.failed} failed with SolverFailure: too large" in repr(found)
    assert np.isfinite(found.to_frame()).all(axis=None)


def test_refits_with_no_estimate_are_kept_as_infinite():
    found = cg.bootstrap(cg.PenalizedMLE(cg.GLM([1.0], cg.Poisson()), [1]), 40)
    assert found.failed == 0
    assert found.interval()[0] == -np.inf
    assert found.standard_errors == np.inf
    assert "infinite" in repr(found)


@pytest.mark.parametrize("wrap", [dict, pd.Series])
def test_a_statistics_labels_reach_the_table(wrap):
    found = cg.bootstrap(PLAIN, 5, statistic=lambda fit: wrap({"top": fit.fitted[-1]}))
    assert found.to_frame().estimate.to_dict() == {"top": PLAIN.solve().fitted[-1]}


def test_a_users_problem_joins_through_the_mixin():
    class Widest(cg.MaxVariance, cg.ByCase):
        pass

    data = cg.Counts([5, 0, 5])
    variances = cg.bootstrap(Widest(data), 200).replicates
    assert variances.mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"problem": TOY}, "problem must be"),
        ({"replicates": 0}, "replicates"),
        ({"replicates": 10**7, "statistic": lambda fit: np.zeros(21)}, "200,000,000"),
        ({"method": "wild"}, "method"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"seed": -1}, "seed"),
        ({"statistic": "alpha"}, "statistic"),
        ({"statistic": lambda fit: fit}, "statistic"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(cg.InputError, match=message):
        cg.bootstrap(**{"problem": PLAIN, "replicates": 3} | arguments)


def test_the_time_limit_covers_every_refit():
    with pytest.raises(cg.SolverFailure, match="time_limit"):
        cg.bootstrap(PLAIN, 10**6, time_limit=0.05)


def test_bounds_are_resampled_with_their_region():
    data = cg.Counts([30, 50, 20])
    exact = cg.Bounds(data, lambda x: x).subject_to(lambda v: v.pi == v.data.frequencies)
    drawn = cg.bootstrap(exact, 40)
    assert drawn.names == ("low", "high")
    assert drawn.standard_errors == pytest.approx([np.sqrt(data.variance / 100)] * 2, rel=0.3)


def test_bounds_over_a_mixture_are_resampled_by_unit():
    rng = np.random.default_rng(0)
    mixture = cg.Mixture(cg.Normal(rng.choice([0.5, 1], 200)), np.linspace(-3, 3, 13))
    bounds = cg.Bounds(rng.normal(0, 1.3, 200), lambda t: t, mixture).subject_to(cg.CDFBand())
    drawn = cg.bootstrap(bounds, 4)
    assert drawn.failed == 0
    assert np.unique(drawn.replicates[:, 1]).size == 4
    assert drawn.replicates == pytest.approx(np.tile(drawn.estimate, (4, 1)), abs=0.5)


def test_how_often_an_estimate_exists():
    """It does unless the one success or all four failures are left out."""
    problem = cg.Recession(cg.GLM(np.ones(5), cg.Binomial()), [1, 0, 0, 0, 0])
    share = cg.bootstrap(problem, 300).replicates.mean()
    assert share == pytest.approx(1 - 0.8**5 - 0.2**5, abs=0.08)
