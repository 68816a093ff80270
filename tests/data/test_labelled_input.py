"""Data as people hold it gives the result of a clean array, or a message that names the cause."""

from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cigopt as cg
from cigopt.data.design import design
from cigopt.data.labels import column_labels
from cigopt.util import validation as check

K = pd.Series([0, 0, 0, 0, 1, 1, 5, 5, 5, 9], name="k")
LEVELS = ["never", "rarely", "sometimes", "often", "always"]
ANSWERS = pd.Series(np.repeat(LEVELS, [8, 20, 45, 90, 37]), name="answer")
TALLIES = {
    "value_counts": lambda x: x.value_counts(),
    "rising": lambda x: x.value_counts(ascending=True),
    "frame": lambda x: x.to_frame().value_counts(),
    "one column": lambda x: x.value_counts().to_frame(),
    "groupby": lambda x: x.to_frame().groupby(x.name, observed=True).size(),
    "crosstab": lambda x: pd.crosstab(x, np.ones(len(x)))[1.0],
}
tallies = pytest.mark.parametrize("tally", TALLIES.values(), ids=TALLIES)
FRAME = pd.DataFrame({"dose": [1.0, 2, 4], "site": [3, 1, 3]}, index=["a", "b", "c"])
ALTHAM = cg.FiniteFamily.binomial(4, "altham")


@tallies
@pytest.mark.parametrize(
    "column",
    [K.astype(kind) for kind in (int, float, object, str, "Int64", "string", "category")]
    + [K.map(Decimal), K.astype(str).astype("category")],
)
def test_numbers_are_values_however_they_are_stored(tally, column):
    table = cg.Counts(tally(column))
    assert (table.values.tolist(), table.counts.tolist()) == ([0, 1, 5, 9], [4, 2, 3, 1])
    assert table.mean == pytest.approx(2.6)


@tallies
@pytest.mark.parametrize("ordered", [True, False])
def test_levels_are_numbered_in_their_own_order(tally, ordered):
    table = cg.Counts(tally(ANSWERS.astype(pd.CategoricalDtype(LEVELS, ordered))))
    assert table.labels == tuple(LEVELS)
    assert table.mean == pytest.approx(2.64)


@tallies
def test_a_level_that_nobody_chose_keeps_its_place(tally):
    table = cg.Counts(tally(ANSWERS[ANSWERS != "rarely"].astype(pd.CategoricalDtype(LEVELS, True))))
    assert table.counts.tolist() == [8, 0, 45, 90, 37]


@tallies
def test_truth_values_intervals_and_dates_keep_their_order(tally):
    assert cg.Counts(tally(K < 9)).mean == pytest.approx(0.9)
    assert cg.Counts(tally((K < 9).astype("boolean"))).mean == pytest.approx(0.9)
    bins = pd.cut(K, [-1, 0, 2, 6, 10])
    for column in (bins, bins.astype("interval"), pd.to_datetime(K, unit="D")):
        assert cg.Counts(tally(column)).counts.tolist() == [4, 2, 3, 1]


@pytest.mark.parametrize("tally", [*TALLIES.values(), Counter], ids=[*TALLIES, "Counter"])
@pytest.mark.parametrize("words", [ANSWERS, ANSWERS.astype("category")])
def test_words_in_the_order_of_a_tally_have_no_values(tally, words):
    table = cg.Counts(tally(words))
    for use in (
        lambda: table.mean,
        lambda: cg.EmpiricalLikelihood(table),
        lambda: cg.MaxVariance(table),
        lambda: cg.FiniteFamily.binomial(4).tabulate(table),
    ):
        with pytest.raises(cg.InputError, match="ordered Categorical"):
            use()
    family = cg.FiniteFamily(pd.Series(1, LEVELS), range(5))
    assert family.tabulate(table).mean == pytest.approx(2.64)


def test_words_take_the_order_or_the_values_that_they_are_given():
    tally, scores = ANSWERS.value_counts(), dict(zip(LEVELS, range(5), strict=True))
    for table in (
        cg.Counts(tally.reindex(LEVELS)),
        cg.Counts(tally, scores),
        cg.Counts(tally, pd.Series(scores)),
        cg.Counts(dict(tally), pd.Series(scores)),
        cg.Counts(tally, tally.index.map(scores)),
    ):
        assert table.mean == pytest.approx(2.64)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cg.Counts(K.astype(str).replace("9", "9+").value_counts()), r"label '9\+'"),
        (lambda: cg.Counts({0: 4, 10**400: 1}), "labels of counts must hold real numbers"),
        (lambda: cg.Counts({0: 4, 1: 2, "9+": 1}), r"label '9\+'"),
        (lambda: cg.Counts(K.where(K < 9).value_counts(dropna=False)), "missing .* label"),
        (lambda: cg.Counts(K.astype("Int64").where(K < 9).value_counts(dropna=False)), "missing"),
        (lambda: cg.Counts(ANSWERS.shift().value_counts(dropna=False)), "missing .* label"),
        (lambda: cg.Counts(K.value_counts(), [0, 1, 5, 9]), "order of frequency"),
        (lambda: cg.EmpiricalLikelihood(K.value_counts()), "wrap it in cg.Counts"),
        (lambda: cg.FiniteFamily.poisson(9).tabulate(K.value_counts()), "wrap it in cg.Counts"),
        (lambda: cg.FiniteFamily.least_informative(ANSWERS.value_counts()), "base has the labels"),
        (lambda: design("X", FRAME.astype({"site": "category"})), "column 'site'.*formula"),
        (lambda: design("X", FRAME.site.astype("category")), "column 'site'.*dummies"),
        (lambda: design("X", FRAME.astype({"site": str})), "'3' in column 'site', row 'a'"),
        (lambda: design("X", FRAME.where(FRAME != 2)), "missing.*column 'dose', row 'b'"),
        (lambda: design("X", FRAME.convert_dtypes().where(FRAME != 2)), "missing.*column 'dose'"),
        (lambda: design("X", list(np.ma.masked_equal(FRAME.to_numpy(), 2))), "X has masked"),
        (lambda: design("X", [FRAME.iloc[0], FRAME.iloc[1, ::-1]]), "different indexes"),
        (lambda: cg.FiniteFamily.binomial(10**7 + 1), "between 1 and 10000000; got 10000001"),
        (lambda: check.integer("n", 1e7 + 0.5), r"whole number; got 10000000\.5"),
        (lambda: ALTHAM.extend(pd.Series(1.0, list("abcde"))), "statistic has the label 'a'"),
        (lambda: cg.BoundaryDistance(K.value_counts(normalize=True), [1]), "positions or labels"),
        (lambda: cg.GraphFamily(4).tabulate(pd.Series({"edges": 3, "stars": 1})), "'triangles'"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(make, cause):
    with pytest.raises(cg.InputError, match=cause):
        make()


@pytest.mark.parametrize(("library", "kind"), [("pyarrow", "table"), ("polars", "DataFrame")])
def test_other_tables_keep_their_names(library, kind):
    module = pytest.importorskip(library)
    make = getattr(module, kind)
    table = make(FRAME.to_dict("list"))
    assert column_labels(table, 2, "alpha") == ("dose", "site")
    assert design("X", table).tolist() == FRAME.to_numpy().tolist()
    assert cg.Counts.from_samples(table["site"]).counts.tolist() == [1, 2]
    assert cg.EmpiricalLikelihood(table).solve().estimates()["dose"] == pytest.approx(7 / 3)
    graphs = cg.GraphFamily(4).tabulate(make({"triangles": [1], "edges": [3]}))
    assert graphs.labels[graphs.counts.argmax()] == (3, 1)
    with pytest.raises(cg.InputError, match=r"missing.*column 'site', row 1"):
        design("X", make({"dose": [1, 2], "site": [1, None]}))
    pytest.importorskip("pyarrow")
    coded = make(FRAME.astype({"site": str}).astype({"site": "category"}).reset_index(drop=True))
    for value in (coded, coded["site"]):
        with pytest.raises(cg.InputError, match="holds categories"):
            design("X", value)


def test_the_matrix_of_a_formula_keeps_its_names():
    patsy, formulaic = pytest.importorskip("patsy"), pytest.importorskip("formulaic")
    matrices = [patsy.dmatrix("dose", FRAME, return_type=kind) for kind in ("matrix", "dataframe")]
    for output in ("pandas", "numpy", "sparse"):
        matrices.append(formulaic.model_matrix("dose", FRAME, output=output))
    for matrix in matrices:
        assert column_labels(matrix, 2, "alpha") == ("Intercept", "dose")
        assert sparse.csr_array(design("X", matrix)).toarray().tolist() == [[1, 1], [1, 2], [1, 4]]


def test_a_finite_family_pairs_its_arguments_by_label():
    base, statistics = pd.Series({"1": 1.0, "5": 2, "2": 3}), pd.Series({"2": 20, "1": 10, "5": 50})
    family = cg.FiniteFamily(base, statistics).extend(statistics**2)
    assert family.values.tolist() == [1, 2, 5]
    assert family.statistics.tolist() == [[10, 100], [20, 400], [50, 2500]]
    assert family.probabilities([0, 0]) == pytest.approx([1 / 6, 3 / 6, 2 / 6])


def test_parameters_of_a_finite_family_are_matched_by_name():
    alpha = pd.Series([0.3, -0.2], ALTHAM.names)
    pi, omega = ALTHAM.probabilities([0.3, -0.2]), [0.01, -0.01, 0, 0, 0]
    for given in (alpha[::-1], dict(alpha[::-1]), alpha[::-1].to_frame().T):
        assert ALTHAM.probabilities(given).ravel() == pytest.approx(pi)
    assert ALTHAM.perturb(omega, at=alpha[::-1]).probabilities(alpha) == pytest.approx(pi + omega)
    mean = pd.Series(pi @ ALTHAM.statistics, ALTHAM.names)
    assert cg.MeanParameters(ALTHAM, mean[::-1]).solve().pi == pytest.approx(pi, abs=1e-6)


def test_regions_match_their_cells_by_label():
    problem, centre = cg.MaxVariance(cg.Counts.from_samples(K)), K.value_counts(normalize=True)
    for given in (centre, dict(centre)):
        assert problem.subject_to(cg.KLBall(0.1, given)).solve().value == pytest.approx(
            problem.subject_to(cg.KLBall(0.1)).solve().value
        )
    allowed = pd.Series({5: True, 9: False, 0: False, 1: True})
    greatest = problem.subject_to(cg.Support(allowed)).solve().value
    assert greatest == pytest.approx((2.6 - 1) * (5 - 2.6))


def test_distances_and_projections_match_by_label():
    pi = pd.Series({"a": 0.2, "b": 0.3, "c": 0.5})
    assert cg.BoundaryDistance(pi, pi[::-1] < 0.25).solve().value == pytest.approx(0.25)
    ray, point = pd.Series({"x": 1.0, "y": 0.0}), pd.Series({"y": 3.0, "x": 2.0})
    for generators in (ray, ray.to_frame().T):
        assert cg.ConeProjection(generators, point).solve().projection == pytest.approx([0, 2])


def test_a_table_of_graphs_is_matched_by_label():
    family = cg.GraphFamily(4)
    table = pd.DataFrame(family.table, columns=family.names).iloc[:, ::-1]
    counts = pd.Series(family.multiplicities)[::-1]
    twin = cg.GraphFamily.from_table(table, counts, family.names)
    assert twin.table.tolist() == family.table.tolist()
    assert twin.multiplicities.tolist() == family.multiplicities.tolist()


def test_empirical_likelihood_pairs_rows_and_parameters_by_label():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"one": 1.0, "x": rng.normal(size=30)})
    y, weights = X.x + rng.normal(size=30), pd.Series(rng.integers(1, 4, 30))
    plain = cg.EmpiricalLikelihood(
        cg.RegressionEquations(X.values, y.values), weights=weights.values
    )
    equations = cg.RegressionEquations(X, y.sort_values(), X[::-1])
    mixed = cg.EmpiricalLikelihood(equations, weights=weights.sort_values())
    assert mixed.test({"x": 1, "one": 0}).statistic == pytest.approx(plain.test([0, 1]).statistic)
    assert cg.EmpiricalLikelihood(y, weights=weights[::-1]).interval().estimate == pytest.approx(
        np.average(y, weights=weights)
    )
    with pytest.raises(cg.InputError, match="y and weights have different pandas indexes"):
        cg.EmpiricalLikelihood(cg.RegressionEquations(X.values, y), weights=weights[::-1])
