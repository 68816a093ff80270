"""An estimated sd or shape, and the log-likelihood, belong to the optimum that is returned."""

import autograd.numpy as anp
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cigopt as cg
from tests.nist import nist
from tests.support import assert_digits, shared_data, shared_reference, with_intercept

TIME = np.linspace(0, 20, 100)
WAVE = 3 * np.sin(2 * TIME) + np.random.default_rng(0).normal(0, 0.1, 100)
SINE = cg.CurvedFamily(cg.Normal(), mean=lambda a: a[0] * anp.sin(a[1] * TIME), start=[1, 1])


def cars(**options):
    data = shared_data("mtcars")
    X = data[["wt", "hp"]].assign(one=1)
    options = {name: make(data) for name, make in options.items()}
    return cg.PenalizedMLE(cg.GLM(X, cg.Normal(), **options), data.mpg).solve()


def test_the_sd_is_that_of_the_constrained_optimum():
    band = lambda v: [v.alpha[1] >= 1.9, v.alpha[1] <= 2.1]  # noqa: E731
    fit = cg.PenalizedMLE(SINE, WAVE).subject_to(band).solve()
    assert fit.dispersion == pytest.approx(np.square(WAVE - fit.fitted).sum() / 98)
    assert fit.dispersion**0.5 == pytest.approx(0.1, rel=0.15)


def test_the_sd_follows_a_penalty_to_another_optimum():
    class Near:
        def expression(self, alpha):
            return 1e3 * (alpha[1] - 2) ** 2

    assert cg.PenalizedMLE(SINE, WAVE, Near()).solve().dispersion ** 0.5 < 0.12


@pytest.mark.parametrize("name", ["Lanczos1", "Lanczos2", "Lanczos3"])
def test_certified_errors_when_the_residuals_are_tiny(name):
    case = nist(name)

    def decay(b):
        return sum(b[j] * anp.exp(-b[j + 1] * case.x) for j in (0, 2, 4))

    model = cg.CurvedFamily(cg.Normal(), mean=decay, start=case.starts[0])
    fit, digits = cg.PenalizedMLE(model, case.y).solve(), 1e-2 if name == "Lanczos1" else 1e-4
    assert fit.dispersion**0.5 == pytest.approx(case.sd, rel=digits)
    assert np.sort(fit.standard_errors()) == pytest.approx(np.sort(case.errors), rel=digits)


def test_an_equality_gives_the_errors_of_the_smaller_model():
    rng = np.random.default_rng(1)
    X, y = with_intercept(*rng.normal(size=(2, 12))), rng.normal(size=12)
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Normal()), y).subject_to(lambda v: v.alpha[2] == 0).solve()
    peer = sm.OLS(y, X[:, :2]).fit()
    assert fit.standard_errors()[:2] == pytest.approx(peer.bse)
    assert (fit.loglik, fit.df, fit.deviance) == pytest.approx((peer.llf, 10, peer.ssr))


def test_the_log_likelihood_is_rs():
    assert_digits(cars().loglik, "-74.326169")


@given(st.integers(0, 10**6), st.sampled_from([cg.Normal(), cg.Gamma()]))
def test_a_column_never_lowers_the_log_likelihood(seed, family):
    rng = np.random.default_rng(seed)
    X, y = with_intercept(*rng.normal(size=(2, 10))), rng.gamma(9, size=10)
    small, large = (cg.PenalizedMLE(cg.GLM(X[:, :k], family, "log"), y).solve() for k in (2, 3))
    assert large.loglik >= small.loglik - 1e-9


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_data_with_no_noise_have_an_sd_of_zero(unit):
    x = np.arange(21.0)
    polynomial = cg.GLM(np.vander(x, 6), cg.Normal())  # NIST's Wampler1.
    curve = cg.CurvedFamily(
        cg.Normal(), mean=lambda a: a[0] * anp.exp(-a[1] * x), start=[unit, 0.1]
    )
    for model, y, truth in (
        (polynomial, unit * np.vander(x, 6).sum(axis=1), [unit] * 6),
        (curve, 3 * unit * np.exp(-0.2 * x), [3 * unit, 0.2]),
    ):
        problem = cg.PenalizedMLE(model, y)
        fit, interval = problem.solve(), problem.interval(1)
        assert fit.alpha == pytest.approx(truth, rel=1e-8, abs=0)
        assert fit.dispersion == 0
        assert not fit.standard_errors().any()
        assert "sd=0" in repr(fit)
        assert interval.low == interval.high == fit.alpha[1]
        assert problem.test(1, 1.1 * truth[1]).pvalue == 0


def test_a_large_level_leaves_the_interval_for_a_slope_as_it_was():
    rng = np.random.default_rng(2)
    X, y = with_intercept(rng.normal(size=30)), rng.normal(size=30)
    found = cg.PenalizedMLE(cg.GLM(X, cg.Normal()), y + 1e9).interval(1)
    assert [found.low, found.high] == pytest.approx(sm.OLS(y, X).fit().conf_int()[1], abs=1e-5)


def test_precision_is_rs_prior_weights():
    reference = shared_reference("regression")["mtcars_precision_weights"]
    fit = cars(precision=lambda data: 1000 / data.disp)
    assert_digits(fit.standard_errors()[0], "0.791640")
    assert fit.loglik == pytest.approx(reference["loglik"])
    with pytest.raises(cg.InputError, match="weights must be whole.*precision="):
        cars(weights=lambda data: 1000 / data.disp)


@pytest.mark.parametrize("family", ["Gamma", "Poisson"])
def test_precision_agrees_with_statsmodels(family):
    rng = np.random.default_rng(3)
    X, y, w = with_intercept(rng.normal(size=40)), 1.0 + rng.poisson(5, 40), rng.uniform(1, 3, 40)
    fit = cg.PenalizedMLE(cg.GLM(X, getattr(cg, family)(), "log", precision=w), y).solve()
    law = getattr(sm.families, family)(sm.families.links.Log())
    peer = sm.GLM(y, X, law, var_weights=w).fit(tol=1e-13)
    assert fit.standard_errors() == pytest.approx(peer.bse, rel=1e-6)
    assert (fit.deviance, fit.df) == pytest.approx((peer.deviance, 38))


def test_a_bootstrap_draws_each_row_with_its_own_precision():
    rng, w = np.random.default_rng(4), np.geomspace(1, 100, 30)
    problem = cg.PenalizedMLE(cg.GLM(np.ones(30), cg.Normal(2), precision=w), rng.normal(size=30))
    draws = cg.bootstrap(problem, 300).replicates[:, 0] - problem.solve().alpha
    assert stats.kstest(draws * np.sqrt(w.sum()) / 2, "norm").pvalue > 0.01


def test_a_skewed_response_under_a_log_link_reaches_least_squares():
    rng = np.random.default_rng(5)
    X = with_intercept(*rng.normal(size=(6, 300)) * np.geomspace(0.1, 300, 6)[:, None])
    y = np.exp(X @ (0.5 / X.std(axis=0).clip(0.1)) / 2 + rng.normal(0, 1.2, 300))
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Normal(), "log"), y).solve()
    law = sm.families.Gaussian(sm.families.links.Log())
    assert fit.deviance <= sm.GLM(y, X, law).fit(maxiter=500).deviance * (1 + 1e-9)
