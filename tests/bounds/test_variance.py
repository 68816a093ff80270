import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cigopt as cg
from tests import finite_oracles as oracle
from tests.support import CONIC, SAXONY, assert_digits

PAPERS = cg.SubsetBounds(0.95, simultaneous=False)
FLOOR = cg.LikelihoodFloor(deviance=3.841459)
KINDS = (cg.MinVariance, cg.MaxVariance)


def dense(data, kind, simultaneous=True, rows=(), limits=()):
    runs, low, high = oracle.dense_runs(data.counts, 0.95, simultaneous)
    matrix, bound = np.vstack([runs, -runs, *rows]), np.concatenate([high, -low, limits])
    return oracle.extreme_variance(data.counts, data.values, kind is cg.MaxVariance, matrix, bound)


@pytest.mark.parametrize(
    ("region", "answers", "solvers"),
    [
        ([], "0.177413 35.946833", [*CONIC, "HIGHS", "DIRECT"]),
        ([PAPERS], "3.318999 3.673969", [*CONIC, "HIGHS"]),
        ([FLOOR], "3.373529 3.609778", CONIC),
        ([cg.SubsetBounds(), FLOOR, cg.UnseenMass(0.001)], "3.373529 3.609778", CONIC),
    ],
    ids=["alone", "subsets", "floor", "together"],
)
def test_saxony(region, answers, solvers):
    problems = [kind(SAXONY).subject_to(*region) for kind in KINDS]
    values = [problem.solve().value for problem in problems]
    assert_digits(values, answers)
    for solver in solvers:
        assert [p.solve(solver).value for p in problems] == pytest.approx(values, abs=4e-6), solver


def test_alone_the_mass_goes_to_the_ends_with_exact_zeros():
    problem = cg.MaxVariance(cg.Counts.from_samples([17, 19], range(41)))
    for found in (problem.solve(), problem.subject_to(lambda v: v.pi[0] <= 0.9).solve()):
        assert found.value == pytest.approx(396)
        assert found.pi[[0, -1]] == pytest.approx([0.55, 0.45])
        assert not found.pi[1:-1].any()


@pytest.mark.parametrize("solver", [None, *CONIC, "HIGHS"])
def test_unseen_mass_goes_to_the_far_cells(solver):
    problem = cg.MaxVariance(cg.Counts([0, 5, 5, 5, 0])).subject_to(cg.UnseenMass(0.1))
    found = problem.solve(solver)
    assert found.value == pytest.approx(0.1 * 4 + 0.9, abs=1e-6)
    assert found.duals["UnseenMass"] == pytest.approx(3, abs=1e-4)
    assert found.binding == ("UnseenMass",)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("simultaneous", [True, False])
def test_the_nested_runs_give_the_dense_programs_answer(kind, simultaneous):
    data = cg.Counts(oracle.like_example_2())
    found = kind(data).subject_to(cg.SubsetBounds(0.95, simultaneous)).solve()
    assert found.value == pytest.approx(dense(data, kind, simultaneous), rel=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_another_constraint_brings_in_other_runs(kind):
    data = cg.Counts(oracle.like_example_2())
    odd = data.values % 2
    found = kind(data).subject_to(cg.SubsetBounds(), lambda v: odd @ v.pi <= 0.2).solve()
    assert found.value == pytest.approx(dense(data, kind, True, [odd], [0.2]), rel=1e-8)
    assert found.binding == ("SubsetBounds", "constraint")


def test_screened_rows_give_the_same_answer_as_nested_runs():
    data, region = cg.Counts(np.random.default_rng(0).poisson(8, 120)), cg.SubsetBounds()
    hidden = cg.MaxVariance(data).subject_to(lambda v: region(v)).solve()
    assert hidden.value == pytest.approx(
        cg.MaxVariance(data).subject_to(region).solve().value, rel=1e-7
    )
    with pytest.raises(cg.Infeasible) as raised:
        cg.MaxVariance(data).subject_to(region, cg.UnseenMass(1), cg.Support(low=30)).solve()
    assert raised.value.names == ("SubsetBounds", "Support")


def test_half_a_million_subsets_all_hold():
    data = cg.Counts(np.random.default_rng(0).poisson(20, 1001))
    found = cg.MaxVariance(data).subject_to(cg.SubsetBounds()).solve()
    runs = cg.SubsetBounds().runs(data)
    assert runs.start.size == found.duals["SubsetBounds"][0].size == 500_500
    assert -1e-10 < runs.excess(found.pi).max() < 1e-10


@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.sampled_from([1e-9, 1.0, 1e9]), st.sampled_from([0, 1e6]), st.permutations(range(13)))
def test_units_and_order_change_nothing(unit, shift, order):
    data = cg.Counts(SAXONY.counts[order], (SAXONY.values[order] + shift) * unit)
    found = cg.MaxVariance(data).subject_to(PAPERS).solve()
    assert_digits(found.value / unit**2, "3.673969")


def test_constant_data_have_no_variance():
    assert cg.MaxVariance([3.0, 3.0]).subject_to(cg.SubsetBounds()).solve().value == 0


def test_an_empty_region_names_just_the_constraints_at_fault():
    problem = cg.MaxVariance(cg.Counts([0, 0, 1, 1, 1])).subject_to(
        cg.UnseenMass(0.5), tail=lambda v: v.pi[3] + v.pi[4] <= 0.1
    )
    with pytest.raises(cg.Infeasible) as raised:
        problem.solve()
    assert raised.value.names == ("mean", "tail")
