"""What a regression is given is read as what it is, or refused."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cigopt as cg
from tests.curved_models import LINKAGE
from tests.support import TOY, TOY_X, TOY_Y, assert_digits, shared_data, with_intercept

FRAME = pd.DataFrame(TOY_X, list("abcdefg"), ["one", "dose"])
ROWS = pd.DataFrame(
    {
        "y": TOY_Y,
        "exposure": np.arange(1.0, 8),
        "offset": np.linspace(0, 1, 7),
        "weights": [1, 2, 1, 3, 1, 1, 2],
        "precision": [2, 1, 1, 1, 4, 1, 1],
    },
    FRAME.index,
)


def fit_rows(X, columns):
    y, exposure, *others = columns
    return cg.PenalizedMLE(cg.GLM(X, cg.Poisson(exposure), None, *others), y).solve()


@given(st.lists(st.permutations(range(7)), min_size=5, max_size=5))
def test_each_row_argument_follows_the_designs_index(orders):
    shuffled = [ROWS[name].iloc[order] for name, order in zip(ROWS, orders, strict=True)]
    assert fit_rows(FRAME, shuffled).alpha == pytest.approx(fit_rows(TOY_X, ROWS.values.T).alpha)


@pytest.mark.parametrize("X", [TOY_X, sparse.csr_array(TOY_X)])
@pytest.mark.parametrize("turned", ROWS)
def test_indexes_that_disagree_are_refused_if_the_design_has_none(X, turned):
    with pytest.raises(cg.InputError, match="different pandas indexes"):
        fit_rows(X, [ROWS[name][:: -1 if name == turned else 1] for name in ROWS])


def test_a_curve_refuses_responses_and_errors_in_two_orders():
    model = cg.CurvedFamily(cg.Normal(ROWS.exposure), lambda a: TOY_X @ a, start=[0, 0])
    with pytest.raises(cg.InputError, match="sd and data have different"):
        cg.PenalizedMLE(model, ROWS.y[::-1])


def test_a_covariance_is_read_by_its_column_labels():
    matrix = pd.DataFrame([[1, 0.5], [0.5, 4]], ["u", "v"], ["u", "v"])
    root = cg.MultivariateNormal(matrix[["v", "u"]]).root
    assert root @ root.T == pytest.approx(matrix.values)


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_what_is_given_for_each_parameter_goes_by_name(kind):
    model = cg.GLM(FRAME, cg.Poisson())
    for penalty in (cg.Lasso, cg.Ridge, cg.Norm):
        named = cg.PenalizedMLE(model, TOY_Y, penalty(9, kind({"dose": 1, "one": 0}))).solve()
        assert named.alpha == pytest.approx(
            cg.PenalizedMLE(model, TOY_Y, penalty(9, [0, 1])).solve().alpha
        )
    problem = cg.PenalizedMLE(model, TOY_Y, start=kind({"dose": 0.1, "one": 2}))
    assert problem.start.tolist() == [2, 0.1]
    assert problem.test(kind({"dose": 1})).statistic == problem.test("dose").statistic
    with pytest.raises(cg.InputError, match="'does'.*'one', 'dose'"):
        cg.PenalizedMLE(model, TOY_Y, cg.Lasso(1, kind({"does": 1})))


def test_roughness_takes_its_sequence_by_name():
    X = pd.DataFrame(np.eye(4), columns=list("dcab"))
    model, y = cg.GLM(X, cg.Normal(1)), [1, 5, 2, 7]
    named, placed = (cg.Roughness(1, 1, over) for over in (list("abc"), [2, 3, 1]))
    assert cg.PenalizedMLE(model, y, named).solve().alpha == pytest.approx(
        cg.PenalizedMLE(model, y, placed).solve().alpha
    )


def test_multinomial_cells_go_by_label():
    tally = pd.Series(np.repeat(["AB", "Ab", "aB", "ab"], [125, 18, 20, 34])).value_counts()
    with pytest.raises(cg.InputError, match=r"Multinomial\(cells="):
        cg.PenalizedMLE(LINKAGE, tally)
    named = cg.Multinomial(["AB", "Ab", "aB", "ab"])
    coded = pd.Series(np.repeat(range(4), [125, 18, 20, 34])).value_counts()
    for model, data in (
        (cg.CurvedFamily(named, LINKAGE.function, start=0.5), tally),
        (LINKAGE, coded),
        (LINKAGE, coded.to_dict()),
    ):
        assert_digits(cg.PenalizedMLE(model, data).solve().alpha, "0.6268215")


def test_other_libraries_tables_keep_their_names():
    for module, make in (("pyarrow", "table"), ("polars", "DataFrame")):
        table = getattr(pytest.importorskip(module), make)(FRAME.to_dict("list"))
        assert cg.PenalizedMLE(cg.GLM(table, cg.Poisson()), TOY_Y).solve().names == ("one", "dose")
    with pytest.raises(cg.InputError, match="'dose'.*formula"):
        cg.GLM(FRAME.astype({"dose": "category"}), cg.Poisson())


def test_proportions_are_not_taken_for_counts():
    heart = shared_data("heart")
    X = pd.get_dummies(heart.iloc[:, 2:].astype(str), drop_first=True, dtype=float).assign(one=1)
    share = heart.Deaths / heart.Patients
    with pytest.raises(cg.InputError, match="counts of successes, not proportions"):
        cg.PenalizedMLE(cg.GLM(X, cg.Binomial(heart.Patients)), share)
    counted = cg.PenalizedMLE(cg.GLM(X, cg.Binomial(heart.Patients)), heart.Deaths).solve()
    weighted = cg.PenalizedMLE(cg.GLM(X, cg.Binomial(), precision=heart.Patients), share).solve()
    assert weighted.alpha == pytest.approx(counted.alpha)
    assert weighted.standard_errors() == pytest.approx(counted.standard_errors())


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3, 1e6])
def test_responses_that_are_not_counts_get_robust_errors_in_any_unit(unit):
    X, y = with_intercept(np.arange(6)), np.array([1.3, 0.4, 2.2, 3.9, 2.5, 7.1])
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), unit * y).solve()
    peer = sm.GLM(y, X, sm.families.Poisson()).fit(tol=1e-13)
    scores = X * ((y - peer.mu) / (1 - peer.get_influence().hat_matrix_diag))[:, None]
    errors = np.linalg.norm(scores @ peer.cov_params(), axis=0)
    assert fit.standard_errors() == pytest.approx(errors, rel=1e-6)
    assert "robust" in repr(fit)


def test_robust_errors_treat_a_frequency_as_repeated_rows():
    weights = ROWS.weights.values
    short = cg.PenalizedMLE(cg.GLM(TOY_X, cg.Normal(), weights=weights), TOY_Y).solve()
    peer = sm.OLS(TOY_Y.repeat(weights), TOY_X.repeat(weights, axis=0)).fit(cov_type="HC3")
    assert short.standard_errors("robust") == pytest.approx(peer.bse)


@pytest.mark.parametrize("wrong", ["value", "gradient", "hessian", "proximal"])
def test_a_penalty_that_contradicts_its_expression_is_refused(wrong):
    ridge = cg.Ridge(1)

    class Own:
        expression = staticmethod(cp.sum_squares)
        value, gradient, hessian, proximal = (
            ridge.value,
            ridge.gradient,
            ridge.hessian,
            ridge.proximal,
        )

    assert cg.PenalizedMLE(TOY, TOY_Y, Own()).solve().solver == "DIRECT"
    setattr(Own, wrong, getattr(cg.Ridge(2), wrong))
    with pytest.raises(cg.InputError, match=f"the {wrong} of penalty Own disagrees"):
        cg.PenalizedMLE(TOY, TOY_Y, Own())


def test_a_bootstrap_under_a_log_link_is_silent():
    X = with_intercept(np.arange(3))
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Binomial(10), "log"), [2, 7, 10])
    assert cg.bootstrap(problem, 30).failed == 0
