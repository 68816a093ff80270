import numpy as np
import pytest
from scipy import special

import cigopt as cg
from tests import finite_oracles as oracle
from tests.support import SAXONY

BINOMIAL = cg.FiniteFamily.binomial(12)


def trinomial(size=5):
    """Of `size` trials, a + b are successes: their total is a cut for the split."""
    a, b = np.array([(a, b) for a in range(size + 1) for b in range(size + 1 - a)]).T
    base = 1 / (special.factorial(a) * special.factorial(b) * special.factorial(size - a - b))
    return cg.FiniteFamily(base, a + b), a


def test_exact_cuts_and_their_neighbours():
    model, split = trinomial()
    assert cg.is_cut(model.extend(split))
    assert cg.is_cut(BINOMIAL)
    assert cg.is_cut(BINOMIAL.with_interest(lambda x: x > 8))
    assert not cg.is_cut(model.extend(split**2))
    assert not cg.is_cut(
        cg.FiniteFamily(np.ones(split.size), np.column_stack([model.statistics, split]))
    )
    assert not cg.is_cut(cg.FiniteFamily.binomial(400).free_cell(400))


def test_at_an_exact_cut_the_direction_changes_nothing():
    model, split = trinomial()
    data = cg.Counts(np.random.default_rng(0).poisson(4, split.size))
    cut = cg.approximate_cut(model, data, split)
    assert (cut.exact, cut.change) == (True, 0)
    assert [cut.least, cut.greatest] == pytest.approx([cut.working_variance] * 2)
    wider, working = (cg.ProfileLikelihood(one, data).interval() for one in (cut.model, model))
    assert (wider.low, wider.high) == pytest.approx((working.low, working.high))


def test_the_range_and_its_variances_against_a_scan():
    added = SAXONY.values**2
    cut = cg.approximate_cut(BINOMIAL, SAXONY, added, name="square")
    coefficients = np.array([cut.low, cut.coefficient, cut.high, 0])[:, None]
    log_pi = oracle.with_mean(BINOMIAL.log_base + coefficients * added, SAXONY.values, SAXONY.mean)
    deviances = 2 * oracle.half_deviance(SAXONY.counts, log_pi)
    assert deviances - deviances[1] == pytest.approx(
        [3.841459, 0, 3.841459, cut.statistic], abs=1e-5
    )
    low, middle, high, without = np.exp(log_pi) @ SAXONY.centred**2
    assert cut.change == pytest.approx((high - low) / middle)
    assert cut.to_frame()["variance"].tolist() == pytest.approx([without, low, middle, high])
    assert cut.verdict == "needed"


def test_an_empty_far_cell_must_stay_an_assumption():
    data = cg.Counts(oracle.like_example_2())
    cut = cg.approximate_cut(cg.FiniteFamily.binomial(40), data, lambda x: x == 40)
    assert (cut.coefficient, cut.low, cut.verdict, cut.answerable) == (
        -np.inf,
        -np.inf,
        "assumption",
        False,
    )
    tilts = np.array([[-1e3], [cut.high]]) * (data.values == 40)
    log_pi = oracle.with_mean(cut.model.log_base + tilts, data.values, data.mean)
    assert 2 * np.diff(oracle.half_deviance(data.counts, log_pi)) == pytest.approx(
        3.841459, abs=1e-5
    )
    assert np.exp(log_pi) @ data.centred**2 == pytest.approx(
        [cut.variance_at_low, cut.variance_at_high]
    )


def test_an_empty_cell_that_the_model_expects_to_be_full_is_answerable():
    data = cg.Counts(SAXONY.counts * (SAXONY.values != 6))
    assert cg.approximate_cut(BINOMIAL, data, lambda x: x == 6).verdict == "needed"


def test_curvature_is_that_of_the_empirical_likelihood_curve():
    """Efron's curvature, from differences of the curve's log-probabilities."""
    step, pi = 1e-3, SAXONY.frequencies
    means = SAXONY.mean + step * np.array([-1, 0, 1])
    left, middle, right = (
        np.log(cg.EmpiricalLikelihood(SAXONY, mean).solve().pi) for mean in means
    )
    moments = np.cov(
        [(right - left) / 2 / step, (left + right - 2 * middle) / step**2], aweights=pi, ddof=0
    )
    curvature = np.sqrt(np.linalg.det(moments) / moments[0, 0] ** 3)
    assert cg.profile_curvature(SAXONY) == pytest.approx(curvature, rel=1e-4)
    assert cg.profile_curvature([0, 1, 1]) == 0


def test_bad_input():
    with pytest.raises(cg.InputError, match="direction is constant, or a combination"):
        cg.approximate_cut(BINOMIAL, SAXONY, lambda x: 2 * x)
    with pytest.raises(cg.InputError, match="two distinct values"):
        cg.profile_curvature([1, 1])
