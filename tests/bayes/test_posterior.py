"""Posteriors, and the pictures of priors and bounds."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import cigopt as cg
from tests.mixtures import DTI, DTI_EDGES, DTI_MIXTURE, DTI_MODEL, spike_and_slab
from tests.support import SAXONY, assert_digits


def test_a_far_observation_keeps_its_small_probability():
    found = cg.Posterior(cg.Mixture(cg.Normal(1), [0, 1]), [0.5, 0.5], -40)
    assert_digits(found.probability(lambda theta: theta == 1), "2.57676e-18")
    assert found.sd == pytest.approx(np.sqrt(2.57676e-18), rel=1e-5)


def test_each_unit_has_its_own_sd():
    found = cg.Posterior(cg.Mixture(cg.Normal([1, 2, np.inf]), [0, 1]), [0.5, 0.5], [1, 1, 1])
    assert_digits(found.mean, "0.622459 0.531209 0.500000")


def test_mass_far_from_the_observation_is_still_found():
    found = cg.Posterior(cg.Mixture(cg.Normal(1), [0, 1, 100]), [0.5, 0.5, 0], 100)
    assert found.mean == pytest.approx(1)


def test_a_gamma_prior_gives_gamma_posteriors():
    grid, x, exposure = np.linspace(0.004, 20, 5000), np.array([0, 7, 3]), np.array([1, 2, 0.5])
    g = stats.gamma.pdf(grid, 3, scale=0.5)
    found = cg.Posterior(cg.Mixture(cg.Poisson(exposure), grid), g / g.sum(), x, null=1.001)
    exact, interval = stats.gamma(3 + x, scale=1 / (2 + exposure)), found.interval(0.9)
    np.testing.assert_allclose([found.mean, found.sd], [exact.mean(), exact.std()], rtol=1e-6)
    np.testing.assert_allclose([interval.low, interval.high], exact.interval(0.9), atol=0.004)
    np.testing.assert_allclose(found.lfsr, np.minimum(exact.cdf(1), exact.sf(1)), atol=0.003)
    np.testing.assert_allclose(found.expectation(lambda t: t**2), exact.moment(2), rtol=1e-6)


def test_false_discovery_and_sign_rates():
    grid, g = np.array([2, 0, -1]), np.array([0.3, 0.6, 0.1])
    weights = g * stats.norm.pdf(1.2 - grid)
    positive, null, negative = weights / weights.sum()
    found = cg.Posterior(cg.Mixture(cg.Normal(1), grid), g, [1.2])
    assert (found.lfdr[0], found.lfsr[0]) == pytest.approx((null, null + negative))
    assert found.probability([True, False, False]) == pytest.approx(positive)
    assert found.weights[0] == pytest.approx([negative, null, positive])


def test_fitted_units_keep_their_order_labels_and_unbinned_values():
    x = pd.Series(spike_and_slab(200), [f"gene {i}" for i in range(200)])
    sd = pd.Series(np.resize([1.0, 1.5], 200), x.index)
    fit = cg.NPMLE(cg.Mixture(cg.Normal(sd), edges=DTI_EDGES), x).solve()
    table = cg.posterior(fit).to_frame()
    weights = fit.g * stats.norm.pdf(x.to_numpy()[:, None], fit.grid, sd.to_numpy()[:, None])
    np.testing.assert_allclose(table["mean"], weights @ fit.grid / weights.sum(axis=1), atol=1e-12)
    assert table.index.equals(x.index)
    assert cg.posterior(fit, x.iloc[1], cg.Normal(1.5)).mean == pytest.approx(table["mean"].iloc[1])
    with pytest.raises(cg.InputError, match="pass kernel=cg.Normal"):
        cg.posterior(fit, [1.0])


def test_at_the_npmle_the_posteriors_average_to_the_prior():
    fit = cg.NPMLE(DTI_MIXTURE, DTI).solve()
    np.testing.assert_allclose(DTI.frequencies @ cg.posterior(fit).weights, fit.g, atol=1e-9)


def test_the_null_value_is_the_spike():
    model = cg.GModel(cg.Mixture(cg.Normal(1)), spike=5)
    found = cg.posterior(cg.PenalizedMLE(model, 5 + spike_and_slab(2000)).solve(), [5, 10])
    assert found.lfdr[0] > 0.8 > 0.01 > found.lfdr[1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: cg.Posterior(cg.Mixture(cg.Normal(1)), [1], 0), "only if the mixture is given"),
        (lambda: cg.Posterior(cg.Mixture(cg.Normal(1), [0, 1]), [1, 1], 0), "g must sum to 1"),
        (
            lambda: cg.Posterior(cg.Mixture(cg.Poisson(), [0, 1]), [1, 0], 2),
            "impossible under the prior",
        ),
        (
            lambda: cg.Posterior(cg.Mixture(cg.Normal(1), [2]), [1], 0).probability(abs),
            "true or false",
        ),
        (lambda: cg.posterior(cg.NPMLE(DTI_MIXTURE, DTI)), "fit must be the solution"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(cg.InputError, match=message):
        build()


def drawn(result):
    return cg.plot(result, Figure().subplots())


def test_the_pictures_show_the_results():
    fit = cg.PenalizedMLE(DTI_MODEL, DTI).solve()
    ax = drawn(fit)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), np.delete(fit.g, 12) / 0.2)
    np.testing.assert_allclose(ax.patches[0].get_data().values, DTI.frequencies / 0.2)
    npmle = cg.NPMLE(DTI_MIXTURE, DTI).solve()
    np.testing.assert_allclose(cg.plot(npmle, ax).lines[-1].get_ydata(), npmle.g[npmle.g > 0])
    assert [one.get_gid() for one in ax.patches].count("data") == 1
    posterior = cg.posterior(fit, [2, 0])
    np.testing.assert_allclose(drawn(posterior).lines[0].get_ydata(), posterior.mean[::-1])
    band = cg.Bounds(DTI, cg.PosteriorMean([0, 2]), DTI_MIXTURE).subject_to(cg.CDFBand()).solve()
    np.testing.assert_allclose(
        [line.get_ydata() for line in drawn(band).lines], [band.low, band.high]
    )
    bounds = cg.Bounds(SAXONY, lambda t: t).subject_to(cg.CDFBand()).solve()
    assert [line.get_ydata().sum() for line in drawn(bounds).lines] == pytest.approx([1, 1])
    assert len(drawn(fit.path([1, 2])).lines) == 2
    test = fit.goodness_of_fit()
    np.testing.assert_allclose(drawn(test).lines[-1].get_ydata(), test.residuals)


@pytest.mark.parametrize(
    ("kernel", "x"),
    [
        (cg.Poisson(), [0, 0, 1, 4, 9]),
        (cg.Poisson(2, truncated=True), [1, 1, 1]),
        (cg.Binomial([3, 5, 0]), [1, 5, 0]),
        (cg.Binomial(1), [0, 1]),
        (cg.Normal(1), [2.0]),
    ],
)
def test_the_histogram_of_any_kernel_is_a_density(kernel, x):
    fit = cg.PenalizedMLE(cg.GModel(cg.Mixture(kernel)), x).solve()
    heights, edges, _ = drawn(fit).patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)
