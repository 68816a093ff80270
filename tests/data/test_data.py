from collections import Counter

import numpy as np
import pandas as pd
import pytest

import cigopt as cg

X = [3, 1, 3, 7, 3, 1]


@pytest.mark.parametrize(
    "table",
    [
        cg.Counts([2, 3, 1], [1, 3, 7]),
        cg.Counts([1.0, 1.0, 2.0, 2.0], [7, 3, 1, 3]),
        cg.Counts(Counter(X)),
        cg.Counts(pd.Series(X).value_counts()),
        cg.Counts.from_samples(X),
        cg.Counts.from_samples(pd.DataFrame({"x": X})),
    ],
)
def test_tables_as_people_hold_them_are_the_same_table(table):
    assert table.values.tolist() == [1, 3, 7]
    assert table.counts.tolist() == [2, 3, 1]


def test_a_support_declares_empty_cells_and_matches_within_rounding():
    table = cg.Counts.from_samples([0.3, 0.3, 0.7], np.linspace(0, 1, 11))
    assert table.counts.tolist() == [0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0]


def test_moments_keep_their_digits_far_from_zero():
    assert cg.Counts([1, 2], [1e15, 1e15 + 3]).variance == pytest.approx(2, rel=1e-15)


def test_labels_reach_the_table_and_stay_text_in_html():
    solution = cg.MaxVariance(cg.Counts({"<b>$a$</b>": 1, "b": 2, "c": 1})).solve()
    assert solution.to_frame().index[0] == "<b>$a$</b>"
    assert "&lt;b&gt;$a$&lt;/b&gt;" in solution._repr_html_()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cg.Counts([]), "counts is empty"),
        (lambda: cg.Counts([0, 0]), "all zero"),
        (lambda: cg.Counts([1, -1]), "counts must not be negative; got -1 at position 1"),
        (lambda: cg.Counts([1, np.nan]), "counts must have no missing"),
        (lambda: cg.Counts([1, None]), "counts must have no missing"),
        (lambda: cg.Counts(pd.Series([1, None], dtype="Int64")), "counts must"),
        (lambda: cg.Counts(np.ma.array([1, 2], mask=[0, 1])), "counts has masked"),
        (lambda: cg.Counts([1, 1j]), "counts must hold real numbers"),
        (lambda: cg.Counts([[1, 2], [3, 4]]), "counts must be one-dimensional"),
        (lambda: cg.Counts([[1, 2], [3]]), "rows of equal length"),
        (lambda: cg.Counts([1, 2], [0, np.inf]), "values must be finite"),
        (lambda: cg.Counts([1, 2], [0, 1e200]), "rescale"),
        (lambda: cg.Counts([1, 2], [0]), "values must have length 2"),
        (lambda: cg.Counts.from_samples([1, 5], range(3)), "x has the value 5, which is not in"),
    ],
)
def test_bad_input_is_named(make, cause):
    with pytest.raises(cg.InputError, match=cause):
        make()
