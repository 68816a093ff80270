"""The regression families, against R, statsmodels and scipy."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import cigopt as cg
from tests.coverage import families as study
from tests.support import shared_data, shared_reference, with_intercept

pytestmark = pytest.mark.usefixtures("first_order")
SEEDS = range(3)


def fit_of(X, family, y, link=None, **given):
    return cg.PenalizedMLE(cg.GLM(X, family, link, **given), y).solve()


def dummies(table, references):
    columns = {"(Intercept)": np.ones(len(table))}
    for name, reference in references.items():
        levels = sorted(set(table[name]) - {reference})
        columns |= {f"{name}{level}": 1.0 * (table[name] == level) for level in levels}
    return pd.DataFrame(columns)


def assert_matches(fit, expected, errors=True):
    estimates = expected["coefficients"] | expected.get("thresholds", {})
    found = dict(zip(fit.names, fit.alpha, strict=True))
    assert {name: found[name] for name in estimates} == pytest.approx(estimates, 5e-7)
    assert fit.loglik == pytest.approx(expected["loglik"], 1e-9)
    assert 2 * (fit.alpha.size - fit.loglik) == pytest.approx(expected["aic"], 1e-9)
    if errors:
        names = [{"log scale": "Log(scale)"}.get(name, name) for name in fit.names]
        found = dict(zip(names, fit.standard_errors(), strict=True))
        assert found == pytest.approx(expected["se"], 1e-6)


def random_design(seed, size=120):
    rng = np.random.default_rng(seed)
    X = with_intercept(rng.normal(size=size), 10 * rng.random(size), rng.random(size) < 0.4)
    return rng, X, X @ (rng.normal(size=4) * [0.5, 0.5, 0.05, 0.5])


def test_negative_binomial_agrees_with_r():
    quine, expected = (
        shared_data("quine"),
        shared_reference("regression")["quine_negative_binomial"],
    )
    X = dummies(quine, {"Eth": "A", "Sex": "F", "Age": "F0", "Lrn": "AL"})
    fit = fit_of(X, cg.NegativeBinomial(), quine["Days"])
    assert_matches(fit, expected, errors=False)
    assert (fit.names[-1], fit.alpha[-1]) == ("size", pytest.approx(expected["size"], 1e-8))


def test_cloglog_agrees_with_r():
    cars = shared_data("mtcars").assign(**{"(Intercept)": 1})
    fit = fit_of(cars[["(Intercept)", "wt"]], cg.Binomial(), cars["am"], "cloglog")
    assert_matches(fit, shared_reference("regression")["mtcars_cloglog"])


def test_ordinal_and_multinomial_agree_with_r():
    housing, expected = shared_data("housing"), shared_reference("regression")
    X = dummies(housing, {"Infl": "Low", "Type": "Tower", "Cont": "Low"})
    family, y, weights = cg.Ordinal(["Low", "Medium", "High"]), housing["Sat"], housing["Freq"]
    assert_matches(fit_of(X.iloc[:, 1:], family, y, weights=weights), expected["housing_ordinal"])
    fit = fit_of(X, cg.Multinomial(), y, weights=weights)
    assert fit.loglik == pytest.approx(expected["housing_multinomial"]["loglik"], 1e-10)


def test_weibull_agrees_with_r():
    lung, expected = shared_data("lung"), shared_reference("regression")["lung_weibull"]
    X = lung.assign(**{"(Intercept)": 1})[["(Intercept)", "age", "sex"]]
    fit = fit_of(X, cg.Censored(cg.Weibull(), right=lung["status"] == 1), lung["time"])
    assert_matches(fit, expected)
    assert np.exp(fit.alpha[-1]) == pytest.approx(expected["scale"], 1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_negative_binomial_agrees_with_statsmodels(seed):
    rng, X, eta = random_design(seed)
    offset = rng.random(eta.size)
    y = rng.negative_binomial(2, 2 / (2 + np.exp(eta + offset + 1)))
    fit = fit_of(X, cg.NegativeBinomial(), y, offset=offset)
    peer = sm.NegativeBinomial(y, X, offset=offset)
    peer = peer.fit(peer.fit(disp=0, maxiter=200).params, "newton", tol=1e-12, disp=0)
    size, errors = fit.alpha[-1], fit.standard_errors()
    assert [*fit.alpha[:-1], 1 / size, fit.loglik] == pytest.approx([*peer.params, peer.llf], 1e-7)
    assert [*errors[:-1], errors[-1] / size**2] == pytest.approx(peer.bse, 1e-6)
    held = sm.GLM(y, X, sm.families.NegativeBinomial(alpha=1 / size), offset=offset).fit(tol=1e-13)
    for one in (fit, fit_of(X, cg.NegativeBinomial(size), y, offset=offset)):
        assert [one.deviance, *one.fitted] == pytest.approx([held.deviance, *held.mu], 1e-6)
        for kind in ("deviance", "pearson", "response"):
            expected = getattr(held, f"resid_{kind}")
            assert one.likelihood.residuals(one.alpha, kind) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_cloglog_agrees_with_statsmodels(seed):
    rng, X, eta = random_design(seed)
    y = rng.binomial(3, 1 - np.exp(-np.exp(eta - 1)))
    fit = fit_of(X, cg.Binomial(3), y, "cloglog")
    law = sm.families.Binomial(sm.families.links.CLogLog())
    peer = sm.GLM(np.column_stack([y, 3 - y]), X, law).fit(tol=1e-14)
    assert [*fit.alpha, *fit.standard_errors()] == pytest.approx([*peer.params, *peer.bse], 1e-5)


@pytest.mark.parametrize(
    ("seed", "link", "law"),
    [(0, "logit", stats.logistic), (1, "probit", stats.norm), (2, "cloglog", stats.gumbel_l)],
)
def test_ordinal_agrees_with_statsmodels(seed, link, law):
    rng, X, eta = random_design(seed)
    y = np.digitize(eta - eta.mean() + law.rvs(size=eta.size, random_state=rng), [-1, 0, 0.7])
    fit, model = fit_of(X[:, 1:], cg.Ordinal(), y, link), OrderedModel(y, X[:, 1:], distr=law)
    peer = model.fit(method="newton", disp=0)
    thresholds = model.transform_threshold_params(peer.params)[1:-1]
    assert fit.names[3:] == ("0|1", "1|2", "2|3")
    assert fit.alpha == pytest.approx([*peer.params[:3], *thresholds], abs=1e-6)
    assert fit.standard_errors()[:4] == pytest.approx(peer.bse[:4], 1e-4)
    assert fit.fitted == pytest.approx(peer.predict(), abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_multinomial_agrees_with_statsmodels(seed):
    rng, X, eta = random_design(seed)
    y = (np.outer(eta, [0, 1, -1, 0.5]) / 2 + rng.gumbel(size=(eta.size, 4))).argmax(axis=1)
    fit = fit_of(X, cg.Multinomial(), np.array(list("abcd"))[y])
    peer = sm.MNLogit(y, X).fit(disp=0, tol=1e-12)
    assert fit.names[3:5] == ("b: alpha[3]", "c: alpha[0]")
    assert fit.alpha == pytest.approx(peer.params.T.ravel(), 1e-7)
    assert fit.standard_errors() == pytest.approx(peer.bse.T.ravel(), 1e-7)
    assert fit.fitted == pytest.approx(peer.predict(), 1e-7)
    assert fit.likelihood.cases(fit.alpha).scores == pytest.approx(
        peer.model.score_obs(peer.params.T.ravel()), abs=1e-7
    )


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (cg.Weibull(), lambda eta, scale: stats.weibull_min(1 / scale, scale=np.exp(eta))),
        (cg.LogNormal(), lambda eta, scale: stats.lognorm(scale, scale=np.exp(eta))),
        (cg.Normal(), stats.norm),
    ],
    ids=["weibull", "lognormal", "normal"],
)
def test_a_censored_fit_maximises_the_likelihood_that_scipy_gives(family, law):
    rng, X, eta = random_design(4, 80)
    true = law(eta, 0.7).rvs(random_state=rng)
    low, high = np.quantile(true, [0.2, 0.7])
    y, right, left = true.clip(low, high), true > high, true < low

    def loss(alpha):
        each = law(X @ alpha[:-1], np.exp(alpha[-1]))
        return -np.select([right, left], [each.logsf(y), each.logcdf(y)], each.logpdf(y)).sum()

    fit = fit_of(X, cg.Censored(family, right, left), y)
    assert fit.loglik == pytest.approx(-loss(fit.alpha), 1e-12)
    assert optimize.approx_fprime(fit.alpha, loss, 1e-8) == pytest.approx(0, abs=2e-4)
    hessian = sm.tools.numdiff.approx_hess(fit.alpha, loss)
    assert fit.observed_information == pytest.approx(hessian, rel=1e-3, abs=1e-3)
    assert fit.fitted == pytest.approx(law(X @ fit.alpha[:-1], np.exp(fit.alpha[-1])).mean())


@pytest.mark.parametrize("name", study.DESIGNS)
def test_a_few_samples_of_the_coverage_study_are_covered(name):
    assert sum(study.sample(name, seed)[1] for seed in range(4)) >= 3
