"""A formula reads a table as people hold it, or says what is wrong with it."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

import cigopt as cg
from tests.regression.tables import DATA, made_up

COUNTS = "count ~ x * group + offset(log(t))"


def alpha(*arguments, **named):
    return cg.glm(*arguments, **named).solve().alpha


def test_names_and_estimates_are_those_of_statsmodels():
    fit = cg.glm(COUNTS, DATA, "poisson").solve()
    peer = smf.glm("count ~ x * group", DATA, family=sm.families.Poisson(), exposure=DATA.t).fit()
    assert_allclose(fit.alpha, peer.params[list(fit.names)], 1e-7)
    assert fit.aic == pytest.approx(peer.aic)


def test_every_kind_of_table_gives_the_same_fit():
    tables = [DATA.to_dict("list"), dict(DATA.items()), DATA.convert_dtypes(), DATA.astype(object)]
    tables += [DATA.astype({"group": "category", "t": "int8"}), DATA.to_records()]
    tables += [dict(DATA.items()) | {"x": DATA.x[::-1]}]
    tables += [pytest.importorskip("polars").DataFrame(DATA.to_dict("list"))]
    tables += [pytest.importorskip("pyarrow").table(DATA.to_dict("list"))]
    for table in tables:
        assert_allclose(alpha(COUNTS, table, "poisson"), alpha(COUNTS, DATA, "poisson"), 1e-9)


def test_an_argument_may_be_a_column_an_array_or_a_series_in_any_order():
    data = DATA.assign(x=DATA.x.where(DATA.site != 3), log_t=np.log(DATA.t))
    expected = alpha("count ~ x + offset(log(t))", data.dropna(), "poisson")
    for offset in ("log_t", data.log_t[::-1], data.log_t.tolist(), data.dropna().log_t):
        assert_allclose(alpha("count ~ x", data, "poisson", offset=offset), expected)
    for exposure in ("t", data.t[::-1], data.t.to_numpy()):
        assert_allclose(alpha("count ~ x", data, cg.Poisson(exposure)), expected)


def test_binomial_responses_in_every_form():
    data = DATA.assign(misses=DATA.t - DATA.hits, yes=DATA.hits > 1)
    for left in ("cbind(hits, misses)", "hits + misses", "cbind(hits, t - hits)"):
        assert_allclose(
            alpha(f"{left} ~ x", data, "binomial"), alpha("hits ~ x", data, cg.Binomial("t"))
        )
    words = cg.glm(
        "word ~ x", data.assign(word=np.where(data.yes, "yes", "no")), "binomial"
    ).solve()
    assert_allclose(words.alpha, alpha("yes ~ x", data, "binomial"))
    assert "that of 'yes', against 'no'" in repr(words)


def test_only_missing_values_in_columns_in_use_drop_a_row():
    data = DATA.copy()
    data.loc["r1", "x"] = data.loc["r2", "z"] = data.loc["r4", "group"] = np.nan
    data["t"] = data.t.where(data.index != "r7")
    fit = cg.glm("count ~ scale(x) + group", data, cg.Poisson("t")).solve()
    assert fit.dropped == ["r1", "r4", "r7"]
    complete = DATA.drop(fit.dropped)
    assert_allclose(fit.alpha, alpha("count ~ scale(x) + group", complete, cg.Poisson("t")))
    for shown in (fit, fit.summary(), fit.anova()):
        assert "3 of 60 rows dropped, for missing values in x (1), group (1), t (1)" in repr(shown)


def test_the_callers_variables_are_read_once():
    data, knots, square = DATA.copy(), [1.0, 2.0], np.square  # noqa: F841
    problem = cg.glm("real ~ bs(z, knots=knots) + square(x)", data)
    expected = alpha("real ~ bs(z, knots=[1, 2]) + I(x**2)", DATA)
    knots[0], data["real"] = 0.5, 0.0
    fit = pickle.loads(pickle.dumps(problem.replace(link="identity"))).solve()
    assert_allclose(fit.alpha, expected)
    assert_allclose(fit.predict(DATA[:3], confidence_level=None).estimate, fit.fitted[:3])


def test_narrow_integers_do_not_overflow():
    data = DATA.assign(k=(DATA.dose * 30).astype("int8"))
    assert_allclose(alpha("real ~ I(k**2)", data), alpha("real ~ I((30.0 * dose)**2)", data))


def test_a_dot_leaves_out_the_columns_that_arguments_name():
    problem = cg.glm("count ~ .", DATA[["count", "x", "t", "z"]], cg.Poisson("t"))
    assert problem.names == ("Intercept", "x", "z")


def test_a_penalty_spares_the_intercept_and_a_familys_own_parameters():
    fit = cg.glm("real ~ x + z", DATA, penalty=cg.Lasso(1e4) + cg.Ridge(1)).solve()
    assert_allclose(fit.alpha, [DATA.real.mean(), 0, 0], atol=1e-9)
    ordinal = cg.glm("dose ~ x", DATA, "ordinal", penalty=cg.Lasso(1e4)).solve()
    assert_allclose(1 / (1 + np.exp(-ordinal.alpha[1:])), [0.2, 0.4, 0.6, 0.8], 1e-6)


def test_a_large_factor_stays_sparse_and_prints_without_a_covariance():
    data = made_up(1, 1600).assign(unit=np.arange(1600) % 400)
    fit = cg.glm("real ~ x + C(unit)", data).solve()
    assert sparse.issparse(fit.problem.model.X)
    within = data[["x", "real"]] - data.groupby("unit")[["x", "real"]].transform("mean")
    assert fit.alpha[1] == pytest.approx(within.x @ within.real / (within.x @ within.x))
    assert "401 parameters" in repr(fit)
    assert "<table" in fit._repr_html_()
    assert "expansion" not in vars(fit)
    assert list(fit.summary()["low"].dropna().index) == ["Intercept", "x"]


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.permutations(range(60)), st.floats(1e-4, 1e4))
def test_neither_the_order_of_rows_nor_units_matter(order, unit):
    formula, data = "count ~ concave(z) + group", DATA.iloc[order].assign(z=lambda d: unit * d.z)
    assert_allclose(alpha(formula, data, "poisson"), alpha(formula, DATA, "poisson"), atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "arguments", "message"),
    [
        ("real ~ grup", {}, "no column 'grup'; did you mean 'group'"),
        ("real ~ log(dose)", {}, r"log\(dose\) is -inf in row 'r\d+' and 11 more"),
        ("real ~ sqrt(x)", {}, r"sqrt\(x\) is nan in row"),
        ("real ~ X", {}, "did you mean 'x'"),
        ("real ~ I(dose^2)", {}, r"for a power write \*\*"),
        ("real ~ factor(dose)", {}, "no function 'factor'"),
        (
            "real ~ x",
            {"data": DATA.assign(x=["?", *map(str, DATA.x[1:])])},
            r"as text, and also '\?'",
        ),
        ("real ~ x + group", {"data": DATA.assign(group="a")}, "group is 'a' in every row"),
        ("real ~ x +", {}, "cannot be read"),
        ("x + z", {}, "needs a response"),
        ("real ~ x | z", {}, "parts split by"),
        ("real ~ x:offset(z)", {}, "offset"),
        ("real + z ~ x", {}, "2 responses"),
        ("real ~ C(group, levels=['a', 'b'])", {}, "level 'c' .* not among levels"),
        ("real ~ C(x):C(z):group", {}, "the limit is 5,000"),
        ("group ~ x", {}, "the response group must hold real numbers"),
        ("count ~ x", {"family": "binomial"}, r"the response count must .* in row 'r\d+'"),
        ("real ~ x", {"family": "poison"}, "family must be one of"),
        ("real ~ x", {"weights": [1, 2]}, "each of the 60 rows"),
        ("real ~ x", {"data": DATA.to_numpy()}, "data must be a pandas"),
        ("real ~ x", {"data": DATA.assign(x=np.nan)}, "no complete row"),
        ("real ~ x", {"data": DATA.rename(columns={"z": "x"})}, "2 columns named 'x'"),
        ("real ~ x", {"data": DATA.assign(x=pd.date_range("2020", periods=60))}, "datetime"),
        ("real ~ x.abs()", {"python": False}, "may use only columns"),
        ("real ~ I(len(x) * x)", {"python": False}, "may use only columns"),
        ("real ~ I(np.pi * x)", {"python": False}, "may use only columns"),
        ("real ~ I(x * DATA)", {"python": False}, "no column 'DATA'"),
    ],
)
def test_bad_input_is_named(formula, arguments, message):
    with pytest.raises(cg.InputError, match=message):
        cg.glm(formula, **{"data": DATA} | arguments)


def test_the_documented_transforms_need_no_python():
    formula = "log(size) ~ C(group, Treatment('b')) + I(x**2) + np.exp(x) + increasing(z, df=3)"
    assert_allclose(alpha(formula, DATA, python=False), alpha(formula, DATA))


@pytest.mark.parametrize(
    "right",
    [
        "x + z + dose",
        "group + x + flag",
        "0 + x + group + C(dose)",
        "C(unit) + log(abs(z)) + group + C(flag)",
        "ordered + x + C(unit) + bs(z, df=4)",
        "C(unit) + x * group + z",
        "0 + C(unit) + x:group",
    ],
)
def test_the_design_is_formulaics(right):
    data = made_up(2, 300).assign(unit=np.arange(300) % 70 / 2, flag=lambda d: d.x > 0)
    data["ordered"] = pd.Categorical(data.group, ["c", "a", "b"])
    theirs = formulaic.model_matrix(right, data, context={"abs": np.abs})
    model = cg.glm(f"real ~ {right}", data).model
    assert model.columns == tuple(theirs.columns)
    for ours, rows in (
        (model.X, slice(None)),
        (model.new_rows(data[::-7], "mean").X, slice(None, None, -7)),
    ):
        assert_allclose(sparse.csr_array(ours).toarray(), theirs.to_numpy(float)[rows], atol=1e-14)


def test_a_table_that_is_edited_afterwards_changes_nothing():
    data = DATA.copy()
    problem = cg.glm("real ~ x + z", data)
    data.loc[:, "x"] = 0.0
    expected = alpha("real ~ x", DATA)
    assert_allclose(problem.replace(formula="real ~ x").solve().alpha, expected)


def test_a_column_may_have_any_name_but_the_intercepts():
    usual = alpha("count ~ x + increasing(dose) + group", DATA, "poisson")
    table = DATA.rename(columns={"group": "self"}).assign(Intercept=1)
    formula = "count ~ 0 + x + Intercept + increasing(dose) + self"
    assert_allclose(alpha(formula, table, "poisson"), usual, atol=1e-8)
    with pytest.raises(cg.InputError, match="'Intercept' is not all ones"):
        cg.glm(formula, table.assign(Intercept=table.z), "poisson")
