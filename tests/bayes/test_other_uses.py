"""Mixtures put to the uses that any model has: planning, cross-validation, printing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import cigopt as cg
from tests.mixtures import DTI, DTI_MIXTURE, DTI_MODEL, spike_and_slab

QUADRATIC = cg.GModel(DTI_MIXTURE, cg.Polynomial(2))


def test_a_planned_g_model_has_the_curvature_of_its_own_expected_counts():
    fit = cg.PenalizedMLE(QUADRATIC, DTI).solve()
    planned = QUADRATIC.planned(fit.alpha, DTI.total)
    assert QUADRATIC.names == fit.names
    assert_allclose(planned.derivatives(fit.alpha).hessian, fit.expected_information, 1e-8)


def test_cross_validation_rejects_a_flat_prior():
    for data in (DTI, spike_and_slab(300)):
        model = DTI_MODEL if data is DTI else cg.GModel(cg.Mixture(cg.Normal(1)), spike=0)
        assert cg.PenalizedMLE(model, data).cross_validate([1, 1e3], folds=2).best == 1


def test_a_matrix_takes_rows_as_observations_and_answers_as_its_kernel_does():
    grid, x = np.linspace(0, 1, 6), np.array([0, 0, 0, 1, 2, 4, 4, 5, 5])
    matrix = cg.Mixture.from_matrix(stats.binom.pmf(np.c_[:6], 5, grid), grid)
    one, other = (cg.NPMLE(m, x).solve() for m in (matrix, cg.Mixture(cg.Binomial(5), grid)))
    assert_allclose(cg.posterior(one, [1, 3]).mean, cg.posterior(other, [1, 3]).mean, 1e-5)
    assert cg.MostNullPrior(one, 0).solve().value == pytest.approx(
        cg.MostNullPrior(other, 0).solve().value, 1e-4
    )
    with pytest.raises(cg.InputError, match="null must be a value"):
        cg.MostNullPrior(one, 0.1)


def test_the_parts_of_a_result_print():
    npmle, shrunk = cg.NPMLE(DTI_MIXTURE, DTI).solve(), cg.shrink(spike_and_slab(200), 1)
    said = {
        "95% credible intervals": cg.posterior(npmle, [0, 3]).interval(),
        "lfdr": cg.posterior(npmle, [0, 3]),
        "At most": cg.MostNullPrior(npmle).solve(),
        "Chosen": shrunk.families,
        "rank": shrunk.ranks(),
        "cdf": shrunk.fit,
    }
    for words, result in said.items():
        assert words in repr(result)
