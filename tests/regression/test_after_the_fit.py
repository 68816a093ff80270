"""Summaries, tests of terms, predictions, residuals and robust errors, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import cigopt as cg
from tests.coverage import formulas
from tests.regression.tables import DATA, made_up

pytestmark = pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning")
NEW = made_up(1, 6)


def test_a_linear_model_has_the_classical_tables():
    formula = "real ~ x + group + z"
    fit, peer = (
        cg.glm(formula, DATA, precision="t").solve(),
        smf.wls(formula, DATA, weights=DATA.t).fit(),
    )
    columns = [peer.params, peer.bse, *peer.conf_int(0.1).T.to_numpy(), peer.pvalues]
    expected = pd.DataFrame(np.transpose(columns), peer.params.index).loc[list(fit.names)]
    assert_allclose(fit.summary(confidence_level=0.9).to_frame(), expected, 1e-6)
    terms = sm.stats.anova_lm(peer, typ=2).loc[["x", "group", "z"]]
    assert_allclose(fit.anova().to_frame()[["df", "pvalue"]], terms[["df", "PR(>F)"]], 1e-6)
    predicted = peer.get_prediction(NEW, weights=NEW.t.to_numpy())
    for kind in ("mean", "observation"):
        found = fit.predict(NEW, kind)
        assert_allclose(found[["low", "high"]], predicted.conf_int(obs=kind != "mean"), 1e-6)
        assert found.index.equals(NEW.index)


def test_a_main_effect_is_tested_without_its_interactions_whatever_the_coding():
    deviance = {
        terms: smf.glm(f"count ~ {terms}", DATA, family=sm.families.Poisson()).fit().deviance
        for terms in ("x", "group", "x + group", "x * group")
    }
    full = [deviance["x + group"], deviance["x + group"], deviance["x * group"]]
    expected = np.array([deviance["group"], deviance["x"], deviance["x + group"]]) - full
    for group in ("group", "C(group, contr.sum)"):
        table = cg.glm(f"count ~ x * {group}", DATA, "poisson").solve().anova()
        assert_allclose(table["statistic"], expected, 1e-6)
        assert table["df"].tolist() == [1, 2, 2]


def test_a_summary_shows_the_verbs_own_numbers_and_their_ratios():
    fit = cg.glm("hits ~ x", DATA, cg.Binomial("t")).solve()
    for how in ({}, {"calibration": "chi-square"}, {"cluster": "site"}):
        row, interval = fit.summary(**how).to_frame().loc["x"], fit.interval("x", **how)
        assert (row.low, row.pvalue) == (interval.low, fit.test("x", **how).pvalue)
        assert row.ratio_high == pytest.approx(np.exp(interval.high))
    assert row.se == fit.standard_errors("robust", "site")[1]
    assert "odds ratio" in repr(fit.summary())
    with pytest.raises(cg.InputError, match="calibration must be one of"):
        fit.summary(calibration="wald")


def test_labels_stay_text_in_a_notebook():
    fit = cg.glm("real ~ group", DATA.replace({"group": {"b": "<i>"}})).solve()
    assert "<i>" not in fit.summary()._repr_html_() + fit.effect("group")._repr_html_()


def test_residuals_leverage_and_sandwiches():
    fit = cg.glm("count ~ x + z", DATA, "poisson").solve()
    model = smf.glm("count ~ x + z", DATA, family=sm.families.Poisson())
    peer = model.fit(tol=1e-13)
    for kind in ("deviance", "pearson", "response"):
        assert_allclose(fit.residuals(kind), getattr(peer, f"resid_{kind}"), 1e-6)
    assert_allclose(fit.leverage, peer.get_hat_matrix_diag(), 1e-6)
    clustered = model.fit(cov_type="cluster", cov_kwds={"groups": DATA.site}).cov_params()
    for cluster in ("site", DATA.site[::-1], DATA.site.astype(str).tolist()):
        assert_allclose(fit.covariance("robust", cluster), clustered, 1e-6)
    linear, peer = cg.glm("real ~ x + z", DATA).solve(), smf.ols("real ~ x + z", DATA).fit()
    for kind in ("HC0", "HC1", "HC3"):
        assert_allclose(linear.standard_errors(kind), getattr(peer, f"{kind}_se"), 1e-8)
    assert np.square(linear.residuals()).sum() == pytest.approx(peer.ssr)


def test_frequencies_are_repeated_rows():
    weighted = cg.glm("count ~ x", DATA, "poisson", weights="dose").solve()
    repeated = cg.glm("count ~ x", DATA.loc[DATA.index.repeat(DATA.dose)], "poisson").solve()
    for arguments in (["HC1"], ["robust"], ["robust", "site"]):
        assert_allclose(weighted.covariance(*arguments), repeated.covariance(*arguments), 1e-7)
    assert_allclose(np.repeat(weighted.leverage, DATA.dose), repeated.leverage)


def test_the_aic_of_a_ridge_fit_counts_effective_parameters():
    fit = cg.glm("real ~ x + z", DATA, cg.Normal(1), penalty=cg.Ridge(20)).solve()
    X = np.column_stack([np.ones(60), DATA.x, DATA.z])
    hat = X @ np.linalg.solve(X.T @ X + np.diag([0, 40, 40]), X.T)
    assert fit.aic == pytest.approx(2 * hat.trace() - 2 * fit.loglik)
    assert_allclose(fit.leverage, hat.diagonal())


def test_a_separated_fit_predicts_its_limit_with_one_sided_bounds():
    data = {"x": [0, 0, 0, 1, 1], "y": [2, 3, 4, 0, 0], "site": [1, 2, 3, 1, 2]}
    fit = cg.glm("y ~ x", data, "poisson").solve()
    table = fit.predict({"x": [0, 1, -1]})
    assert table.estimate.tolist() == [pytest.approx(3), 0, np.inf]
    # Two counts of 0 have a chance of 5% at this mean.
    assert (table.low[1], table.high[1]) == (0, pytest.approx(np.log(20) / 2))
    assert fit.predict({"x": [1]}, "observation").iloc[0].tolist() == [0, 0, 4]
    assert_allclose(fit.residuals("response"), [-1, 0, 1, 0, 0], atol=1e-7)
    assert_allclose(fit.leverage, [1 / 3] * 3 + [0, 0])
    assert fit.clusters("site").tolist() == [0, 1, 2]
    assert fit.aic == pytest.approx(4 - 2 * stats.poisson.logpmf([2, 3, 4], 3).sum())


def test_a_prediction_inside_the_gap_of_a_separation_is_undetermined():
    fit = cg.glm("y ~ x", {"x": [1, 2, 3, 6, 7, 8], "y": [0, 0, 0, 1, 1, 1]}, "binomial").solve()
    assert_allclose(fit.predict({"x": [2, 4.5, 9]}).estimate, [0, np.nan, 1])
    assert fit.predict({"x": [4.5]}).iloc[0].tolist()[1:] == [0, 1]


def test_new_responses_of_a_large_sample_have_the_familys_quantiles():
    data = made_up(2, 4000)
    fit = cg.glm("size ~ x", data, cg.Gamma(5), "log").solve()
    row = fit.predict({"x": [1.0]}, "observation").iloc[0]
    assert_allclose(row[1:], stats.gamma.ppf([0.025, 0.975], 5, scale=row.estimate / 5), 0.02)
    fit = cg.glm("size ~ x", data, "lognormal").solve()
    law = stats.lognorm(np.exp(fit.alpha[2]), scale=np.exp(fit.alpha[:2].sum()))
    assert_allclose(
        fit.predict({"x": [1.0]}, "observation").iloc[0], [law.mean(), *law.interval(0.95)], 0.02
    )


def test_many_rows_are_interpolated_to_within_a_percent():
    fit, new = cg.glm("hits ~ x + z", DATA, cg.Binomial("t")).solve(), made_up(3, 3000)
    many, few = fit.predict(new), fit.predict(new[:10])
    assert "interpolated" in many.attrs["calibration"]
    assert "interpolated" not in few.attrs["calibration"]
    assert ((many[:10] - few).abs().max(axis=1) < 0.01 * (few.high - few.low)).all()


def test_levels_are_predicted_as_probabilities():
    fit = cg.glm("group ~ sex", DATA, "multinomial").solve()
    table = fit.predict({"sex": ["m"]}).loc[0]
    assert_allclose(table.estimate, DATA.group[DATA.sex == "m"].value_counts(True).sort_index())
    assert ((table.low > 0) & (table.low < table.estimate) & (table.high < 1)).all()


def test_a_matrix_fit_matches_new_columns_by_label():
    X = DATA[["x", "z"]].assign(one=1.0)
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), DATA["count"]).solve()
    expected = cg.glm("count ~ x + z", DATA, "poisson").solve().predict(DATA[:2])
    for new in (X[:2], X[["one", "z", "x"]][:2], X[:2].to_numpy()):
        assert_allclose(fit.predict(new), expected, 1e-6)
    assert list(fit.anova().to_frame().index) == ["x", "z", "one"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict(NEW.assign(group="d")), "level 'd' of group was not among"),
        (lambda fit: fit.predict(NEW.assign(x="1")), "held numbers when it was fitted"),
        (lambda fit: fit.predict(NEW.assign(x=np.nan)), "missing 'x' in row 'r0'"),
        (lambda fit: fit.predict(NEW.drop(columns="x")), "new has no column 'x'"),
        (lambda fit: fit.predict(NEW), "new rows have no exposure"),
        (lambda fit: fit.covariance("observed", "site"), "needs a robust kind"),
        (lambda fit: fit.covariance("robust", [1, 2]), "each of the 60 rows"),
        (lambda fit: fit.covariance("robust", [1] * 60), "two distinct labels"),
        (lambda fit: fit.covariance("robust", DATA.site.where(DATA.x > 0)), "cluster is missing"),
        (lambda fit: fit.effect("z"), "column must be one of 'x', 'group'"),
    ],
)
def test_a_question_with_no_answer_is_refused(ask, message):
    fit = cg.glm("count ~ x + group", DATA, cg.Poisson(DATA.t)).solve()
    with pytest.raises(cg.InputError, match=message):
        ask(fit)


def test_pictures_show_the_tables():
    fit = cg.glm("count ~ x + group", DATA, cg.Poisson("t")).solve()
    ax = cg.plot(fit)
    assert_allclose(ax.lines[0].get_xdata(), np.exp(fit.alpha[1:]))
    assert (ax.get_xscale(), ax.get_yticklabels()[0].get_text()) == ("log", "x")
    effect = fit.effect("x", at={"group": "b", "t": 1, "x": [0, 1]})
    means = np.exp(fit.alpha[0] + fit.alpha[2] + np.array([0, fit.alpha[1]]))
    assert_allclose(cg.plot(effect).lines[0].get_ydata(), means)
    ax = cg.plot(fit, kind="effect", column="group")
    assert [label.get_text() for label in ax.get_xticklabels()] == list("abc")
    assert_allclose(cg.plot(fit, kind="residuals").lines[1].get_ydata(), fit.residuals("pearson"))
    pyplot.close("all")


@pytest.mark.parametrize("unit", [0.05, 0.3, 1, 10, 1000])
def test_an_axis_of_ratios_has_a_scale_however_narrow(unit):
    ax = cg.plot(cg.glm("count ~ x", DATA.assign(x=DATA["x"] * unit), cg.Poisson("t")).solve())
    ax.figure.canvas.draw()
    low, high = ax.get_xlim()
    shown = [one for one in ax.get_xticklabels() if low <= one.get_position()[0] <= high]
    assert len({one.get_text() for one in shown}) >= 3
    pyplot.close("all")


def test_the_coverage_study_runs(capsys):
    formulas.study(0.003, 1)
    assert capsys.readouterr().out.count("\n") == 2 + len(formulas.DESIGNS)


def test_a_term_is_a_target_however_it_is_spaced():
    fit = cg.glm("real ~ sex * bs(z,df=3)", DATA).solve()
    row = fit.anova().to_frame().iloc[-1]
    for spelling in ("sex:bs(z, df=3)", "bs(z,df=3):sex"):
        assert (fit.test(spelling).df, fit.test(spelling).pvalue) == (3, row.pvalue)


def test_a_function_that_the_limit_determines_has_its_ordinary_interval():
    data = pd.DataFrame({"g": list("aaaaabbb"), "y": [0, 1, 2, 1, 2, 2, 2, 2]})
    fit = cg.glm("y ~ g", data, "ordinal").solve()
    band = fit.predict(data[:1], calibration="chi-square")
    lowest = cg.glm("I(y == 0) ~ 1", data[:5], "binomial").solve()
    assert_allclose(band.iloc[0], lowest.predict(calibration="chi-square").iloc[0], 1e-5)
    assert "edge" not in fit.predict(data[:1]).attrs["calibration"]


def test_a_function_of_a_parameter_that_runs_off_has_its_exact_limit():
    data = DATA.assign(count=DATA["count"] * (DATA.group != "c"))
    with pytest.warns(cg.BoundaryWarning):
        fit = cg.glm("count ~ group + x", data, "poisson").solve()
    assert fit.limit(lambda a: np.exp(a[2]) + a["x"]) == pytest.approx(fit.alpha[3], 1e-9)
    assert fit.limit(lambda a: -a[2] * np.exp(a["x"])) == np.inf
    # The added term is positive, and is best left at 0 on the way down.
    assert fit.interval(lambda a: np.exp(a[2]) + a["x"]).low == pytest.approx(
        fit.interval("x", stats.chi2.cdf(stats.chi2.ppf(0.95, 2), 1), calibration="chi-square").low
    )


@pytest.mark.parametrize("family", ["weibull", "lognormal"])
def test_pearson_residuals_of_a_lifetime_use_its_laws_moments(family):
    fit = cg.glm("size ~ x", DATA, family).solve()
    scale, sd = np.exp(fit.alpha[0] + fit.alpha[1] * DATA.x), np.exp(fit.alpha[2])
    laws = {
        "weibull": stats.weibull_min(1 / sd, 0, scale),
        "lognormal": stats.lognorm(sd, 0, scale),
    }
    law = laws[family]
    assert_allclose(fit.residuals("pearson"), (DATA["size"] - law.mean()) / law.std())
