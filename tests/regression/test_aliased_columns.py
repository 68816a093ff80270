"""What a design cannot identify is NaN, and the rest is as if the redundant columns were not there."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cigopt as cg
from tests.regression.tables import DATA

TWICE = DATA.assign(twice=2 * DATA.x, over=DATA["count"] * (1 + 3 * (DATA.site < 3)))
HOLED = DATA[(DATA.group != "a") | (DATA.sex != "m")]


def ends(interval):
    return interval.estimate, interval.low, interval.high


@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("dose", "ordinal")])
def test_a_level_of_no_weight_has_no_fitted_values(response, family):
    used = DATA.group != "a"
    fit = cg.glm(f"{response} ~ x + group", DATA, family, weights=1 * used).solve()
    assert np.isnan(fit.fitted[~used]).all()
    without = cg.glm(f"{response} ~ x + group", DATA[used], family).solve()
    assert_allclose(fit.fitted[used], without.fitted, 1e-6)


@pytest.mark.parametrize(
    ("response", "family", "penalty"),
    [
        ("real", "normal", None),
        ("count", "poisson", cg.Firth()),
        ("over", "negative binomial", None),
        ("dose", "ordinal", None),
    ],
)
def test_whatever_is_estimable_is_answered(response, family, penalty):
    aliased, plain = (
        cg.glm(f"{response} ~ z + {terms}", TWICE, family, penalty=penalty).solve()
        for terms in ("x + twice", "x")
    )
    assert aliased.aliased == ("x", "twice")
    assert (aliased.loglik, aliased.df, aliased.aic) == pytest.approx(
        (plain.loglik, plain.df, plain.aic)
    )
    for table in (aliased.to_frame(), aliased.summary().to_frame()):
        assert table.loc[["x", "twice"]].isna().all(axis=None)
    assert_allclose(aliased.to_frame().loc["z"], plain.to_frame().loc["z"], 1e-6)
    assert ends(aliased.interval({"x": 1, "twice": 2})) == pytest.approx(
        ends(plain.interval("x")), 1e-5
    )
    assert ends(aliased.interval("x"))[1:] == (-np.inf, np.inf)
    for method in ("parametric", "case"):
        one, other = (
            cg.bootstrap(f.problem, 2, method=method).to_frame() for f in (aliased, plain)
        )
        assert_allclose(one.loc["z"], other.loc["z"], 1e-5)


def test_an_empty_cell_costs_its_term_a_degree_of_freedom_and_has_no_prediction():
    fit = cg.glm("real ~ group * sex", HOLED).solve()
    additive = cg.glm("real ~ group + sex", HOLED, cg.Normal(np.sqrt(fit.dispersion))).solve()
    row = fit.anova().to_frame().loc["group:sex"]
    assert (row.df, row.statistic) == (1, pytest.approx(additive.deviance - fit.df))
    predicted = fit.predict({"group": "a", "sex": ["f", "m"]})
    assert predicted.estimate[0] == pytest.approx(HOLED.real[HOLED.group == "a"].mean())
    assert predicted.loc[1].isna().all()


def test_a_constant_column_is_aliased_with_thresholds():
    fit = cg.glm("dose ~ x + one", DATA.assign(one=1.0), "ordinal").solve()
    assert fit.aliased == fit.names[1:]
    assert_allclose(fit.fitted, cg.glm("dose ~ x", DATA, "ordinal").solve().fitted, 1e-7)


def test_a_constraint_identifies_only_what_it_sees():
    problem, slope = (
        cg.glm("real ~ z + x + twice", TWICE),
        cg.glm("real ~ z + x", DATA).solve().alpha[2],
    )
    equal = problem.subject_to(lambda v: v.alpha["x"] == v.alpha["twice"]).solve()
    assert_allclose(equal.alpha[2:], slope / 3, 1e-6)
    capped = problem.subject_to(cap=lambda v: v.alpha["z"] <= -1).solve()
    assert (capped.alpha[1], capped.binding) == (pytest.approx(-1), ("cap",))
    assert capped.aliased == ("x", "twice")


def test_a_cap_that_identifies_nothing_is_refused_before_any_fit(monkeypatch):
    monkeypatch.setattr("cigopt.fitting.penalized.with_any_dispersion", None)
    capped = cg.glm("real ~ z + x + twice", TWICE).subject_to(lambda v: v.alpha["x"] <= 0.1)
    with pytest.raises(cg.InputError, match="combinations of others"):
        capped.solve()


def test_a_penalty_identifies_everything():
    fit = cg.glm("real ~ x + twice", TWICE, penalty=cg.Ridge(1)).solve()
    assert fit.alpha[2] == pytest.approx(2 * fit.alpha[1])


def test_separation_is_found_beside_aliases():
    data = TWICE.assign(count=DATA["count"] * (DATA.group != "c"))
    with pytest.warns(cg.BoundaryWarning):
        fit = cg.glm("count ~ group + x + twice", data, "poisson").solve()
    assert (fit.alpha[2], fit.aliased) == (-np.inf, ("x", "twice"))
    assert np.isfinite(fit.interval("group[T.c]").high)


def test_accuracy_and_functions_are_those_of_the_fit_without_the_redundant_column():
    aliased, plain = (cg.glm(f"real ~ z + {x}", TWICE).solve() for x in ("x + twice", "x"))
    assert_allclose(aliased.covariance()[:2, :2], plain.covariance()[:2, :2])
    assert_allclose(aliased.influence[:2], plain.influence[:2], atol=1e-12)
    assert np.isnan(aliased.covariance()[2:]).all()
    assert np.isnan(aliased.influence[2:]).all()
    assert_allclose(
        aliased.limits(np.array([[0, 0, 1, 2], [0, 0, 1, 0.0]])), [plain.alpha[2], np.nan]
    )
    assert ends(aliased.interval(lambda a: (a["x"] + 2 * a["twice"]) / a["Intercept"])) == (
        pytest.approx(ends(plain.interval(lambda a: a["x"] / a["Intercept"])), 1e-5)
    )
    assert ends(aliased.interval(lambda a: a["x"] * a["z"]))[1:] == (-np.inf, np.inf)
    assert aliased.test("x", 3).pvalue == 1
    assert aliased.anova().to_frame().df.tolist() == [1, 0, 0]
    with pytest.raises(cg.InputError, match="cannot be tested"):
        aliased.test(cg.Joint("x", "z"))


def test_an_ordinal_prediction_needs_the_constant_that_was_fitted():
    fit = cg.glm("dose ~ x + one", DATA.assign(one=1.0), "ordinal").solve()
    plain = cg.glm("dose ~ x", DATA, "ordinal").solve().predict({"x": [0.5]}, confidence_level=None)
    predicted = fit.predict({"x": 0.5, "one": [1, 2]}, confidence_level=None).estimate
    assert_allclose(predicted, [*plain.estimate, *[np.nan] * 5], 1e-6)
