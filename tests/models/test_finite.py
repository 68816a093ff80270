import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cigopt as cg
from tests.support import CONIC, SAXONY, assert_digits

BINOMIAL = cg.FiniteFamily.binomial(12)
X = np.arange(13)


def test_named_families_are_scipys_distributions():
    assert BINOMIAL.probabilities(np.log(0.3 / 0.7)) == pytest.approx(stats.binom.pmf(X, 12, 0.3))
    poisson = stats.poisson.pmf(np.arange(2, 10), 4.0)
    assert cg.FiniteFamily.poisson(9, 2).probabilities(np.log(4)) == pytest.approx(
        poisson / poisson.sum()
    )
    genotypes = cg.FiniteFamily.hardy_weinberg()
    assert genotypes.probabilities(np.log(0.2 / 0.8)) == pytest.approx([0.64, 0.32, 0.04])
    assert genotypes.mean(np.log(0.2 / 0.8)) == pytest.approx([2 * 0.2 - 1])


def test_a_base_that_spans_more_than_a_float_still_fits():
    fit = cg.PenalizedMLE(cg.FiniteFamily.binomial(5000), [10, 20, 33]).solve()
    assert fit.alpha == pytest.approx([np.log(21 / 4979)])


@pytest.mark.parametrize("solver", [None, *CONIC])
@pytest.mark.parametrize(
    ("extension", "deviance"),
    [(None, "97.0065"), ("zero_inflated", "94.1222"), ("altham", "14.4686"), ("double", "13.0612")],
)
def test_saxony_deviances(extension, deviance, solver):
    fit = cg.PenalizedMLE(cg.FiniteFamily.binomial(12, extension), SAXONY).solve(solver)
    assert_digits(2 * (SAXONY.counts @ np.log(SAXONY.frequencies) - fit.loglik), deviance)


def test_a_constraint_on_a_probability_holds_exactly():
    fit = cg.PenalizedMLE(BINOMIAL, SAXONY).subject_to(lambda v: v.pi[-1] <= 3e-4).solve()
    p = 3e-4 ** (1 / 12)
    assert fit.alpha == pytest.approx([np.log(p / (1 - p))])


def test_the_two_perturbations_agree_to_first_order():
    """Definition 5."""
    direction = cg.SensitiveDirection(BINOMIAL, SAXONY).solve()
    alpha = cg.PenalizedMLE(BINOMIAL, SAXONY).solve().alpha
    gaps = []
    for delta in (1e-2, 1e-3):
        moved = BINOMIAL.perturb(direction.omega, delta, at=alpha).probabilities(alpha)
        assert moved == pytest.approx(direction.fitted + delta * direction.omega)
        tilted = BINOMIAL.extend(direction.added_statistic).probabilities([*alpha, delta])
        gaps.append(np.abs(moved - tilted).max())
    assert gaps[0] / gaps[1] == pytest.approx(100, rel=0.05)


def test_a_free_cell_is_fitted_exactly():
    fit = cg.PenalizedMLE(BINOMIAL.free_cell(10), SAXONY).solve()
    assert fit.fitted[10] == pytest.approx(181 / 6115)


def test_the_statistic_of_interest_replaces_one_that_it_repeats():
    assert BINOMIAL.with_interest(lambda x: x >= 10, "tail").names == ("tail", "x")
    assert BINOMIAL.with_interest(lambda x: x / 12, "share").names == ("share",)


def test_labels_and_order_do_not_change_a_fit():
    genotypes = cg.FiniteFamily.hardy_weinberg()
    fit = cg.PenalizedMLE(genotypes, cg.Counts({"AA": 30, "aa": 10, "Aa": 40})).solve()
    assert fit.alpha == pytest.approx([np.log(100 / 60)])
    assert genotypes.tabulate(pd.Series(["AA", "aa", "AA"])).counts.tolist() == [1, 0, 2]
    unsorted = cg.FiniteFamily.least_informative([2, 1, 1], [5.0, 9.0, 1.0])
    assert unsorted.probabilities(0) == pytest.approx([0.25, 0.5, 0.25])
    series = pd.Series([1.0, 0.0, 0.0], ["AA", "Aa", "aa"], name="homozygous")
    wider = genotypes.extend(series)
    assert (wider.names[1], wider.statistics[:, 1].tolist()) == ("homozygous", [0, 0, 1])


def test_derivatives_match_differences():
    likelihood = cg.FiniteFamily.binomial(12, "double").likelihood(SAXONY)
    alpha, steps = np.array([0.2, -0.1]), 1e-6 * np.eye(2)
    model = likelihood.derivatives(alpha)
    slopes = [likelihood.loss(alpha + h) - likelihood.loss(alpha - h) for h in steps]
    bends = [
        likelihood.derivatives(alpha + h).gradient - likelihood.derivatives(alpha - h).gradient
        for h in steps
    ]
    assert model.gradient == pytest.approx(np.array(slopes) / 2e-6, rel=1e-6)
    assert model.hessian == pytest.approx(np.array(bends) / 2e-6, rel=1e-6)


def test_a_full_family_has_no_curvature():
    fit = cg.PenalizedMLE(cg.FiniteFamily.hardy_weinberg(), cg.Counts([10, 20, 30])).solve()
    assert cg.stability(fit).distance == np.inf


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cg.FiniteFamily([1, 0], [0, 1]), "base must be positive"),
        (lambda: cg.FiniteFamily([1], [0]), "at least two cells"),
        (lambda: cg.FiniteFamily([1, 1], [0, 1, 2]), "statistics must have 2 rows"),
        (lambda: cg.FiniteFamily([1, 1], [0, 1], [3, 3]), "values must all differ"),
        (lambda: cg.FiniteFamily.binomial(3, "beta"), "extension must be one of"),
        (lambda: cg.FiniteFamily.poisson(2, 2), "largest must be"),
        (lambda: BINOMIAL.extend([1, 2]), "statistic must have length 13"),
        (lambda: BINOMIAL.free_cell(13), "value has the value 13"),
        (lambda: BINOMIAL.with_interest(np.ones(13)), "same in every cell"),
        (lambda: BINOMIAL.perturb(np.ones(13)), "omega must sum to 0"),
        (lambda: BINOMIAL.perturb(X - 6), "must be positive"),
        (lambda: BINOMIAL.tabulate([1, 14]), "data has the value 14"),
        (lambda: cg.FiniteFamily.hardy_weinberg().tabulate(cg.Counts({"MN": 1})), "label 'MN'"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(cg.InputError, match=message):
        make()
