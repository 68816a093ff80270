"""Shapes in a formula, against isotonic regression and against their definitions."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import isotonic_regression

import cigopt as cg
from tests.regression.tables import DATA

WAVY = DATA.assign(y=np.sin(2 * DATA.z) + DATA.z / 4 + DATA.x / 5)
LABELS = np.array(["0-4", "5-9", "10-49", "50-119", "120+"])


def pooled(data, response, increasing=True):
    cells = data.groupby("dose")[response]
    return isotonic_regression(cells.mean(), weights=cells.size(), increasing=increasing).x[
        data.dose
    ]


@pytest.mark.parametrize(
    "term",
    [
        "increasing(dose)",
        "increasing(C(dose))",
        "increasing(ranges)",
        "increasing(ordered)",
        "increasing(word, levels=['v', 'w', 'c', 'a', 'b'])",
        "0 + increasing(ordered)",
    ],
)
def test_a_monotone_factor_is_isotonic_regression(term):
    words = np.array(list("vwcab"))[DATA.dose]
    ordered = pd.Categorical(words, list("vwcab"), ordered=True)
    data = DATA.assign(ranges=LABELS[DATA.dose], word=words, ordered=ordered)
    fit = cg.glm(f"count ~ {term}", data, "poisson").solve()
    assert_allclose(fit.fitted, pooled(DATA, "count"), 1e-6)
    assert fit.binding == tuple(fit.duals) == (term.removeprefix("0 + "),)


def test_it_is_the_mean_that_decreases_under_a_link_that_falls():
    fit = cg.glm("size ~ decreasing(dose)", DATA, "gamma").solve()
    assert_allclose(fit.fitted, pooled(DATA, "size", increasing=False), 1e-6)


def test_in_an_interaction_each_level_has_the_shape():
    fit = cg.glm("real ~ increasing(C(dose)) * sex", DATA).solve()
    for sex in "fm":
        assert_allclose(fit.fitted[DATA.sex == sex], pooled(DATA[DATA.sex == sex], "real"), 1e-6)


def test_convexity_of_a_numeric_factor_allows_for_its_spacing():
    places = np.array([0, 1, 3, 10, 30])
    fit = cg.glm("real ~ concave(C(place))", DATA.assign(place=places[DATA.dose])).solve()
    hinges, start = cp.Variable(3, nonneg=True), cp.Variable(2)
    values = start[0] + start[1] * places - np.maximum(places[:, None] - places[1:4], 0) @ hinges
    cp.Problem(
        cp.Minimize(cp.sum_squares(values[DATA.dose.to_numpy()] - DATA.real.to_numpy()))
    ).solve("CLARABEL")
    assert_allclose(fit.fitted, values.value[DATA.dose], atol=1e-4)


@pytest.mark.parametrize(
    ("term", "signs"),
    [
        ("increasing(z)", {1: 1}),
        ("decreasing(bs(z, df=5))", {1: -1}),
        ("convex(z, knots=[0.5, 1, 3])", {2: 1}),
        ("increasing(concave(z))", {1: 1, 2: -1}),
    ],
)
def test_a_spline_has_its_shape_between_the_data_and_beyond(term, signs):
    fit = cg.glm(f"y ~ {term}", WAVY).solve()
    curve = fit.predict({"z": np.linspace(-2, 6, 400)}, confidence_level=None).estimate
    assert fit.binding == (term,)
    for order, sign in signs.items():
        assert (sign * np.diff(curve, order)).min() > -1e-9


def test_a_function_with_the_shape_is_fitted_exactly():
    data = DATA.assign(y=DATA.z**3 + np.maximum(DATA.z - 1, 0) ** 3)
    fit = cg.glm("y ~ increasing(convex(z, knots=[1, 1.2]))", data, cg.Normal(1)).solve()
    assert_allclose(fit.fitted, data.y, atol=1e-5)


def test_a_shape_holds_in_intervals_and_predictions():
    fit = cg.glm("real ~ nonpositive(x) + increasing(C(dose))", DATA).solve()
    table = fit.summary(["nonpositive(x)", "increasing(C(dose))[T.1]"]).to_frame()
    assert (table.high.iloc[0], table.low.iloc[1]) == pytest.approx((0, 0), abs=1e-7)
    assert fit.duals["nonpositive(x)"] < 0
    band = fit.predict({"x": 0, "dose": [0, 1, 4]}, calibration="chi-square")
    assert band.diff().min(axis=None) > -1e-6
    assert fit.problem.replace(formula="real ~ x").constraints == {}


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("increasing(group)", "needs an order"),
        ("increasing(z):x", "only with plain factors"),
        ("log(increasing(z))", "must enclose the whole"),
        ("nonnegative(group)", "takes a numeric column"),
        ("convex(C(site > 4))", "at least 3 distinct values"),
        ("increasing(z, knots=[9])", "strictly between"),
        ("increasing(z, size=3)", "takes df, knots"),
        ("increasing(poly(z, 2))", "must be of one column"),
    ],
)
def test_a_shape_with_no_meaning_is_refused(term, message):
    with pytest.raises(cg.InputError, match=message):
        cg.glm(f"real ~ {term}", DATA)
