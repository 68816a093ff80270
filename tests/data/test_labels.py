import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cigopt as cg
from cigopt.data.labels import Rows, by_name

NAMES = ("a", "b", "c")


@pytest.mark.parametrize(
    "value",
    [
        [1, 2, 3],
        {"c": 3, "a": 1, "b": 2},
        pd.Series({"c": 3, "a": 1, "b": 2}),
        pd.Series({"c": 3, "a": 1, "b": 2}).to_frame(),
        pd.Series({("c",): 3, ("a",): 1, ("b",): 2}),
        pd.Series([1, 2, 3]),
        pd.Series([1, 2, 3]).sort_values(ascending=False),
    ],
)
def test_numbers_are_matched_to_names(value):
    assert by_name("start", value, NAMES).tolist() == [1, 2, 3]


def test_integers_are_names_before_they_are_positions():
    assert by_name("w", pd.Series([5, 6, 7]), (2, 0, 1)).tolist() == [7, 5, 6]
    assert by_name("w", pd.Series([5, 6, 7]), (1, 2, 3)).tolist() == [5, 6, 7]
    with pytest.raises(cg.InputError, match="label 0, which is not one of 1, 2, 3"):
        by_name("w", pd.Series([5, 6, 7], [2, 0, 1]), (1, 2, 3))


def test_a_name_left_out_takes_the_fill():
    assert by_name("w", {"b": 0}, NAMES, fill=1).tolist() == [1, 0, 1]
    assert by_name("w", {}, NAMES, fill=1).tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": 1, "b": 2}, "no entry for 'c'"),
        ({"a": 1, "b": 2, "z": 3}, "label 'z', which is not one of 'a', 'b', 'c'"),
        (pd.Series([1, 2, 3], list("aab")), "'a' occurs more than once"),
        ([1, 2], "length 3"),
    ],
)
def test_numbers_that_do_not_match_the_names_are_refused(value, message):
    with pytest.raises(cg.InputError, match=f"start .*{message}"):
        by_name("start", value, NAMES)


@given(st.permutations(range(4)))
def test_rows_follow_the_anchor(order):
    for index in (
        pd.RangeIndex(4),
        pd.Index(["w", None, "y", "x"]),
        pd.interval_range(0, 4),
        pd.date_range("2020", periods=4),
        pd.MultiIndex.from_product([[2, 1], ["a", "b"]]),
    ):
        y = pd.Series([1.0, 2, 3, 4], index)
        rows, mixed = Rows("X", y.to_frame()), y.iloc[list(order)]
        assert rows.align("y", mixed)[1].tolist() == [1, 2, 3, 4]
        assert rows.align("y", mixed.to_numpy(), mixed.index)[1].tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("index", "message"),
    [("abz", "y has the label 'z'"), ("ab", "X has the label 'c'"), ("abcc", "'c' is repeated")],
)
def test_rows_that_cannot_be_paired_are_refused(index, message):
    with pytest.raises(cg.InputError, match=f"X and y .*{message}"):
        Rows("X", pd.Series(0, NAMES)).align("y", pd.Series(0, list(index)))


def test_an_anchor_without_labels_needs_the_others_to_agree():
    y = pd.Series([1, 2, 3], NAMES)
    rows, _ = Rows("X", np.eye(3)).align("offset", y)
    assert rows.index is None
    assert rows.align("y", y)[1] is y
    with pytest.raises(cg.InputError, match=r"offset and y .* X has no labels"):
        rows.align("y", y[::-1])
