"""Each rebuilt problem is held to statsmodels' own optimum, errors and log-likelihood."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special
from statsmodels.miscmodels.ordinal_model import OrderedModel

import cigopt as cg
from cigopt.audit.readers.statsmodels import read
from cigopt.solvers.records import Options
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")
F, L = sm.families, sm.families.links


def table(size=120):
    rng = np.random.default_rng(1)
    x, trials = rng.normal(size=size), rng.integers(2, 9, size)
    time, hits = rng.uniform(0.5, 2, size), rng.binomial(trials, special.expit(x / 2))
    columns = {
        "x": x,
        "g": rng.choice(list("abc"), size),
        "site": np.arange(size) % 20,
        "w": rng.uniform(0.5, 3, size),
        "f": rng.integers(1, 4, size),
        "time": time,
        "trials": trials,
        "hits": hits,
        "misses": trials - hits,
        "share": hits / trials,
        "yes": rng.binomial(1, special.expit(x / 2)),
        "count": rng.poisson(time * np.exp(2 + x / 5)),
        "size": rng.gamma(8, np.exp(1 + x / 8) / 8),
        "y": 1 + x + rng.normal(size=size),
    }
    return pd.DataFrame(columns, index=[f"r{i}" for i in range(size)])


D = table()
X = sm.add_constant(D[["x"]])


def glm(formula, family, **arguments):
    return smf.glm(formula, D, family=family, **arguments)


# These have the same likelihood here as there, so the model's own standard errors must agree too.
SAME_ERRORS = {
    "ols": lambda: smf.ols("y ~ x + g", D).fit(),
    "ols arrays": lambda: sm.OLS(D.y.to_numpy(), X.to_numpy()).fit(),
    "wls": lambda: smf.wls("y ~ x", D, weights=D.w).fit(),
    "known variances": lambda: sm.WLS(D.y, X, D.w).fit(cov_type="fixed scale"),
    "logit": lambda: smf.logit("yes ~ x + g", D).fit(disp=0),
    "logit offset": lambda: sm.Logit(D.yes, X, offset=D.w).fit(disp=0),
    "poisson": lambda: smf.poisson("count ~ x", D, exposure=D.time, offset=D.w / 9).fit(disp=0),
    "exposure": lambda: glm("count ~ x", F.Poisson(), exposure=D.time, offset=D.w / 9).fit(),
    "frequencies": lambda: glm("count ~ x", F.Poisson(), freq_weights=D.f).fit(),
    "rates": lambda: glm("I(count / time) ~ x", F.Poisson(), var_weights=D.time).fit(),
    "identity": lambda: glm("count ~ x", F.Poisson(L.Identity())).fit(tol=1e-13),
    "sqrt": lambda: glm("count ~ x", F.Poisson(L.Sqrt())).fit(tol=1e-13),
    "power": lambda: glm("count ~ x", F.Poisson(L.Power(0.3), check_link=False)).fit(tol=1e-13),
    "two columns": lambda: glm("hits + misses ~ x", F.Binomial()).fit(),
    "two columns, counted": lambda: glm("hits + misses ~ x", F.Binomial(), freq_weights=D.f).fit(),
    "proportions": lambda: glm("share ~ x", F.Binomial(), var_weights=D.trials).fit(),
    "proportions, counted": lambda: glm("share ~ x", F.Binomial(), freq_weights=D.trials).fit(),
    "probit link": lambda: glm("yes ~ x", F.Binomial(L.Probit())).fit(tol=1e-13),
    "cloglog": lambda: glm("yes ~ x", F.Binomial(L.CLogLog())).fit(tol=1e-13),
    "loglog": lambda: glm("yes ~ x", F.Binomial(L.LogLog())).fit(tol=1e-13),
    "cauchy": lambda: glm("yes ~ x", F.Binomial(L.Cauchy())).fit(tol=1e-13),
    "gamma": lambda: glm("size ~ x", F.Gamma()).fit(),
    "gamma log": lambda: glm("size ~ x", F.Gamma(L.Log()), var_weights=D.w).fit(tol=1e-13),
    "gamma scale": lambda: glm("size ~ x", F.Gamma(L.Log())).fit(scale=0.2, tol=1e-13),
    "gaussian log": lambda: glm("size ~ x", F.Gaussian(L.Log())).fit(tol=1e-13),
    "both weights": lambda: glm("y ~ x", F.Gaussian(), freq_weights=D.f, var_weights=D.w).fit(),
    "constrained": lambda: glm("count ~ x + w", F.Poisson()).fit_constrained("x + w = 0.2"),
}
OTHER_ERRORS = {
    "probit": lambda: smf.probit("yes ~ x", D).fit(disp=0),
    "negative binomial": lambda: glm(
        "count ~ x", F.NegativeBinomial(alpha=0.3), exposure=D.time
    ).fit(tol=1e-13),
    "fractional": lambda: smf.logit("share ~ x", D).fit(disp=0),
    "quasi": lambda: glm("count ~ x", F.Poisson()).fit(scale="X2"),
    "sampling weights": lambda: glm("yes ~ x", F.Binomial(), freq_weights=D.w).fit(),
    "hc1": lambda: smf.ols("y ~ x", D).fit(cov_type="HC1"),
    "cluster": lambda: smf.ols("y ~ x", D).fit(
        cov_type="cluster", cov_kwds={"groups": D.site}, use_t=True
    ),
}


@pytest.mark.parametrize("name", SAME_ERRORS | OTHER_ERRORS)
def test_the_rebuilt_problem_has_statsmodels_own_optimum(name):
    result = (SAME_ERRORS | OTHER_ERRORS)[name]()
    claim = read(result, Options())
    assert claim.fit.names == tuple(result.model.exog_names)
    assert claim.fit.alpha == pytest.approx(np.asarray(result.params), rel=1e-5, abs=1e-7)
    assert np.transpose(claim.wald(0.9)) == pytest.approx(np.asarray(result.conf_int(0.1)))
    assert claim.pvalue(1) == pytest.approx(np.asarray(result.pvalues)[1])
    if name in SAME_ERRORS:
        assert claim.fit.standard_errors() == pytest.approx(np.asarray(result.bse), rel=1e-5)
    assert claim.robust == (name in ("quasi", "sampling weights", "hc1", "cluster"))


SPREAD = D["count"] * D.f
GRADES = pd.cut(D.y, [-9, 0, 1, 2, 9], labels=list("dcba"))
TIGHT = {"disp": 0, "method": "newton", "tol": 1e-12}
SEVERAL_PREDICTORS = {
    "negative binomial": lambda: sm.NegativeBinomial(SPREAD, X, exposure=D.time).fit(**TIGHT),
    "multinomial": lambda: sm.MNLogit(D.g, X).fit(**TIGHT),
    "multinomial formula": lambda: smf.mnlogit("f ~ x + g", D).fit(**TIGHT),
    "ordered logit": lambda: OrderedModel(GRADES, D[["x", "w"]], distr="logit").fit(**TIGHT),
    "ordered probit": lambda: OrderedModel(D.f, D[["x"]], offset=D.w / 9).fit(**TIGHT),
}


@pytest.mark.parametrize("name", SEVERAL_PREDICTORS)
def test_a_model_with_more_than_a_mean_is_reported_in_its_coefficients(name):
    result = SEVERAL_PREDICTORS[name]()
    report = cg.audit(result)
    size = result.model.exog.shape[1] * np.size(result.params) // len(result.params)
    estimate, errors = (np.ravel(one, "F")[:size] for one in (result.params, result.bse))
    assert report.fit.loglik == pytest.approx(result.llf, abs=1e-7)
    assert report.estimate == pytest.approx(estimate, abs=1e-5)
    assert report.wald_high == pytest.approx(estimate + 1.959964 * errors, abs=1e-5)
    assert report.fit.standard_errors()[:size] == pytest.approx(errors, rel=1e-3)
    assert "convergence" not in [one.kind for one in report.findings]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_negative_binomial_of_counts_that_are_not_over_dispersed_has_the_poisson_slopes():
    report = cg.audit(sm.NegativeBinomial(D.f, X).fit(disp=0))
    assert report.estimate == pytest.approx(sm.Poisson(D.f, X).fit(disp=0).params.to_numpy())
    assert "size" in report.findings[0].message


@pytest.mark.parametrize(
    ("model", "alpha"),
    [
        (sm.Logit(D.yes, X), 4),
        (sm.Poisson(D.hits, X), np.array([0, 20])),
        (sm.NegativeBinomial(SPREAD, X), 8),
        (sm.MNLogit(D.f, X), np.array([[0, 0], [1, 30]])),
    ],
)
def test_the_lasso_of_a_discrete_model_is_rebuilt(model, alpha):
    result = model.fit_regularized(alpha=alpha, disp=0, acc=1e-13)
    claim = read(result, Options())
    assert claim.fit.alpha == pytest.approx(claim.estimate, abs=1e-4)
    assert np.ravel(result.params) != pytest.approx(np.ravel(model.fit(disp=0).params), abs=1e-2)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: smf.ols("y ~ x", D), "pass what .fit"),
        (lambda: smf.rlm("y ~ x", D).fit(), "RLM cannot be audited"),
        (lambda: smf.gee("y ~ x", "site", D).fit(), "GEE cannot be audited"),
        (lambda: smf.gls("y ~ x", D).fit(), "GLS cannot be audited"),
        (lambda: glm("size ~ x", F.InverseGaussian()).fit(), "InverseGaussian family"),
        (lambda: glm("count ~ x", F.Poisson()).fit_regularized(alpha=0.1), "its penalty"),
        (lambda: sm.OLS(D.y, X).fit_regularized(alpha=0.1, refit=True), "its penalty"),
        (lambda: sm.NegativeBinomial(D.hits, X, "nb1").fit(disp=0), "must be nb2"),
        (lambda: sm.OLS(D.y, X).fit(cov_type="HAC", cov_kwds={"maxlags": 2}), "cov_type='HAC'"),
        (lambda: sm.OLS(D[["y", "w"]].to_numpy(), X.to_numpy()).fit(), "several responses"),
        (
            lambda: sm.OLS(D.y, X).fit(
                cov_type="cluster", cov_kwds={"groups": D[["site", "f"]].to_numpy()}
            ),
            "two-way",
        ),
        (lambda: type("Logit", (sm.Logit,), {})(D.yes, X).fit(disp=0), "Logit cannot be audited"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused_by_name(make, cause):
    with pytest.raises(cg.InputError, match=cause):
        cg.audit(make())


def test_a_result_without_its_data_is_refused():
    result = smf.ols("y ~ x", D).fit()
    result.remove_data()
    with pytest.raises(cg.InputError, match="remove_data"):
        cg.audit(result)


def test_dropped_and_influential_rows_keep_their_labels():
    data = D.assign(x=D.x.mask(D.index.isin(["r3", "r7"])), y=D.y + 40 * (D.index == "r24"))
    found = {one.kind: one for one in cg.audit(smf.ols("y ~ x", data).fit()).findings}
    assert found["data"].rows == ("r3", "r7")
    assert found["influence"].rows == ("r24",)
    arrays = sm.OLS(data.y.to_numpy(), sm.add_constant(data.x.to_numpy()), missing="drop").fit()
    found = {one.kind: one for one in cg.audit(arrays).findings}
    assert (found["data"].rows, found["influence"].rows) == ((3, 7), (24,))


def test_clusters_reach_the_interval_to_report():
    rng = np.random.default_rng(2)
    shared = rng.normal(size=(2, 20))[:, D.site]
    data = D.assign(x=shared[0], y=2 * shared[1] + D.y - D.x)
    model = smf.ols("y ~ x", data)
    clustered = cg.audit(model.fit(cov_type="cluster", cov_kwds={"groups": data.site}))
    assert (clustered.widening > 1).all()
    assert (clustered.high - clustered.low > 2 * np.ptp(model.fit().conf_int().to_numpy(), 1)).all()


def test_neither_peer_is_imported_to_audit_a_fit_of_our_own():
    code = (
        "import sys, cigopt as cg; "
        "cg.audit(cg.PenalizedMLE(cg.GLM([[1]] * 3, cg.Poisson()), [1, 2, 3])); "
        "print({'sklearn', 'statsmodels', 'matplotlib', 'jinja2'} & set(sys.modules))"
    )
    run = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert run.stdout.strip() == "set()", run.stderr


def test_dependent_columns_are_named_and_the_rest_is_answered():
    report = cg.audit(smf.ols("y ~ x + w + I(2 * w)", D).fit())
    assert [one.kind for one in report.findings if one.severity != "note"] == ["data"]
    assert report.verdicts[2:] == ("not identified",) * 2
    expected = cg.audit(smf.ols("y ~ x + w", D).fit())
    assert report.low[:2] == pytest.approx(expected.low[:2])


def test_a_mean_outside_its_range_is_not_taken_for_an_estimate():
    x = np.arange(10.0)
    y = 1.0 * (x > 4)
    y[[4, 5]] = 1, 0
    report = cg.audit(sm.GLM(y, sm.add_constant(x), F.Binomial(L.Identity())).fit(maxiter=1))
    assert "outside the family's range" in report.findings[0].message


def test_a_fit_that_allows_for_its_dispersion_is_trusted():
    model = glm("I(3 * count + f) ~ x", F.Poisson(), exposure=D.time)
    assert not cg.audit(model.fit()).trusted
    assert cg.audit(model.fit(cov_type="HC3")).findings == ()
