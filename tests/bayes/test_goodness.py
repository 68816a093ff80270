"""Every prior fit can be tested against its data."""

import numpy as np
import pytest

import cigopt as cg

FITS = {
    "npmle": lambda mixture, x: cg.NPMLE(mixture, x).solve(),
    "g-model": lambda mixture, x: cg.PenalizedMLE(cg.GModel(mixture), x).solve(),
}
SIZES = np.linspace(1, 20, 300)
TRIALS = np.round(SIZES + 9)
pytestmark = pytest.mark.parametrize("fit", FITS.values(), ids=FITS)


@pytest.mark.parametrize(
    ("mixture", "x"),
    [
        (cg.Mixture(cg.Poisson()), np.full(100, 5)),
        (cg.Mixture(cg.Poisson(truncated=True)), np.full(100, 5)),
        (cg.Mixture(cg.Binomial(10)), np.full(100, 5)),
        (cg.Mixture(cg.Normal(1)), np.full(100, 5.0)),
        (cg.Mixture(cg.Poisson(SIZES)), np.round(5 * SIZES)),
        (cg.Mixture(cg.Poisson(SIZES), edges=np.arange(0, 120, 3)), np.round(5 * SIZES)),
        (cg.Mixture(cg.Binomial(TRIALS)), np.round(0.4 * TRIALS)),
        (cg.Mixture(cg.Normal(SIZES)), 0.5 * SIZES * np.random.default_rng(0).normal(size=300)),
    ],
)
def test_too_little_spread_is_rejected(fit, mixture, x):
    assert fit(mixture, x).goodness_of_fit().pvalue < 1e-4


@pytest.mark.parametrize("exposure", [1.0, SIZES], ids=["common", "by unit"])
def test_a_true_model_is_seldom_rejected(fit, exposure):
    rng, mixture = np.random.default_rng(0), cg.Mixture(cg.Poisson(exposure), np.arange(1, 25) / 2)
    draws = (rng.poisson(exposure * rng.gamma(8, 0.5, 300)) for _ in range(40))
    assert sum(fit(mixture, x).goodness_of_fit().pvalue < 0.05 for x in draws) <= 5


def test_too_few_units_are_said_to_be_untested(fit):
    test = fit(cg.Mixture(cg.Normal(1)), [0.0, 1, 5]).goodness_of_fit()
    assert (test.df, test.pvalue) == (0, 1)
    assert "not tested" in str(test)


def test_rounding_is_not_taken_for_misfit(fit):
    z = np.random.default_rng(0).normal(0, 1.5, 5000).round(1)
    assert fit(cg.Mixture(cg.Normal(1)), z).goodness_of_fit().pvalue > 0.01


def test_a_penalty_s_bias_is_not_taken_for_misfit(fit):
    draws = np.random.default_rng(1).normal(0, 1.6, (60, 40))
    mixture = cg.Mixture(cg.Normal(1))
    assert sum(fit(mixture, z).goodness_of_fit().pvalue < 0.05 for z in draws) <= 7
