"""Theorem 3's distance and the projection on a cone, against closed forms and Moreau's theorem."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cigopt as cg
from tests.support import CONIC

SOLVERS = [None, "DIRECT", *CONIC]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("cells", [[0, 3], {3, 0}, [True, False, False, True, False], [0, -2, 0]])
def test_the_distance_is_the_odds_of_the_cells(solver, cells):
    nearest = cg.BoundaryDistance([0.1, 0.2, 0.4, 0.3, 0], cells).solve(solver)
    assert nearest.value == pytest.approx(2 / 3, abs=2e-6)
    assert nearest.distance == pytest.approx(np.sqrt(2 / 3), abs=2e-6)
    np.testing.assert_allclose(nearest.pi, [0, 1 / 3, 2 / 3, 0, 0], atol=1e-3 if solver else 1e-15)


def test_a_tiny_mass_keeps_its_digits():
    assert cg.BoundaryDistance([1e-30, 1], [0]).solve().value == pytest.approx(1e-30, abs=0)
    assert cg.BoundaryDistance([1e-30, 1], [1]).solve().value == pytest.approx(1e30)


def test_a_constrained_distance_and_its_multiplier():
    pi = pd.Series([0.2, 0.4, 0.4], list("abc"))
    nearest = cg.BoundaryDistance(pi, ["a"]).subject_to(cap=lambda v: v.pi[1] <= 0.3).solve()
    assert nearest.to_frame().pi.to_dict() == pytest.approx({"a": 0, "b": 0.3, "c": 0.7})
    assert nearest.value == pytest.approx(0.2 + 0.1**2 / 0.4 + 0.3**2 / 0.4)
    assert nearest.duals["cap"] == pytest.approx(-2 * (0.1 + 0.3) / 0.4)
    with pytest.raises(cg.Infeasible):
        cg.BoundaryDistance(pi, [0]).subject_to(lambda v: v.pi[0] >= 0.1).solve()


def test_no_cells_are_at_no_distance():
    assert cg.BoundaryDistance([0.5, 0.5], []).solve().value == 0


@pytest.mark.parametrize(
    ("pi", "cells", "cause"),
    [
        ([0.5, 0.6], [0], "sum to 1"),
        ([1.5, -0.5], [0], "negative"),
        ([0.5, np.nan], [0], "NaN"),
        ([0.5, 0.5], [2], "positions"),
        ([0.5, 0.5], ["a"], "cells"),
        ([0.5, 0.5], [0, 1], "all the mass"),
    ],
)
def test_bad_distances(pi, cells, cause):
    with pytest.raises(cg.InputError, match=cause):
        cg.BoundaryDistance(pi, cells)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("point", "expected"),
    [([3, 1], [3, 1]), ([0, 2], [1, 1]), ([2, -1], [2, 0]), ([-2, 1], [0, 0])],
)
def test_projection_on_a_wedge(solver, point, expected):
    found = cg.ConeProjection([[1, 0], [5, 5], [2, 1], [0, 0]], point).solve(solver)
    np.testing.assert_allclose(found.projection, expected, atol=2e-3 if solver else 1e-14)
    assert found.value == pytest.approx(np.square(np.subtract(point, expected)).sum(), abs=1e-5)


@given(st.integers(0, 2**32 - 1))
def test_moreau_decomposition_in_any_units(seed):
    rng = np.random.default_rng(seed)
    generators, point = rng.normal(size=(rng.integers(1, 9), 4)), rng.normal(size=4)
    scale, lengths = 10 ** rng.uniform(-9, 9), 10 ** rng.uniform(-9, 9, (len(generators), 1))
    found = cg.ConeProjection(generators * lengths, point * scale).solve()
    projection, polar = found.projection / scale, found.polar / scale
    assert found.coefficients.min() >= 0
    assert (generators @ polar).max() < 1e-9
    assert projection @ polar == pytest.approx(0, abs=1e-9)
    np.testing.assert_allclose(projection + polar, point)


def test_a_constrained_projection_and_bad_input():
    found = (
        cg.ConeProjection(np.eye(2), [3, -1]).subject_to(cap=lambda v: v.projection[0] <= 1).solve()
    )
    assert (found.value, found.duals["cap"]) == pytest.approx((5, -4))
    assert cg.ConeProjection(np.eye(2), [0, 0]).solve().value == 0
    assert cg.ConeProjection([1, 1], [2, 0]).solve().projection == pytest.approx([1, 1])
    with pytest.raises(cg.InputError, match="generators must be in rows"):
        cg.ConeProjection(np.ones((2, 3)), [1, 1])
