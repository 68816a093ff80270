import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import cigopt as cg
from tests.support import CONIC

ALTHAM = cg.FiniteFamily.binomial(12, "altham")
CUBIC = ALTHAM.extend(lambda x: (x - 6) ** 3)


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_with_no_nuisance_it_is_the_binomial(solver):
    member = cg.MixedParameters(ALTHAM, 3.0).solve(solver)
    assert member.pi == pytest.approx(stats.binom.pmf(range(13), 12, 0.25), abs=1e-5)
    assert member.natural == pytest.approx([np.log(1 / 3), 0], abs=1e-4)
    assert member.value == pytest.approx(12 * stats.entropy([0.25, 0.75], [0.5, 0.5]), abs=1e-6)


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_grids_go_round_all_three_parameters(solver):
    natural = np.stack(np.meshgrid([-0.5, 0, 0.8], [-0.05, 0.1]), -1)
    mean, close = ALTHAM.mean(natural), 1e-3 if solver else 1e-12
    mixed = cg.MixedParameters(ALTHAM, mean[..., 0], natural[..., 1]).solve(solver)
    assert mixed.natural == pytest.approx(natural, abs=close)
    assert mixed.mean == pytest.approx(mean, abs=close)
    assert cg.MeanParameters(ALTHAM, mean).solve(solver).natural == pytest.approx(
        natural, abs=close
    )
    assert len(mixed.to_frame()) == 6


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.tuples(*[st.floats(-1, 1)] * 3), st.integers(1, 2), st.sampled_from([1e-9, 1.0, 1e9]))
def test_any_split_and_any_units_give_the_same_member(point, leading, unit):
    alpha = np.array(point) * [1, 0.1, 0.01]
    model = cg.FiniteFamily(np.exp(CUBIC.log_base), unit * CUBIC.statistics)
    mean = unit * CUBIC.mean(alpha)[:leading]
    member = cg.MeanParameters(model, mean, alpha[leading:] / unit).solve()
    assert member.pi == pytest.approx(CUBIC.probabilities(alpha), abs=1e-11)


def test_near_an_end_the_natural_parameter_keeps_its_digits():
    means = np.array([1e-250, 1e-9, 12 - 1e-9])
    member = cg.MixedParameters(cg.FiniteFamily.binomial(12), means).solve()
    assert member.natural[:, 0] == pytest.approx(np.log(means / (12 - means)), rel=1e-13)


def test_on_the_boundary_the_member_is_the_limit():
    end = cg.MixedParameters(ALTHAM, 12).solve()
    assert (end.pi.tolist(), end.natural[0]) == ([0] * 12 + [1], np.inf)
    edge = cg.MeanParameters(ALTHAM, [6.25, -35.75]).solve()
    assert np.flatnonzero(edge.pi).tolist() == [6, 7]
    assert edge.pi[6:8] == pytest.approx([0.75, 0.25])
    assert edge.natural.tolist() == [np.inf, -np.inf]


@pytest.mark.parametrize(
    "problem", [cg.MixedParameters(ALTHAM, [3, 12.5]), cg.MeanParameters(ALTHAM, [6, -36.001])]
)
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_mean_outside_is_infeasible(problem, solver):
    with pytest.raises(cg.Infeasible, match="mean"):
        problem.solve(solver)


def test_a_constraint_gives_the_nearest_distribution_that_meets_it():
    member = cg.MixedParameters(ALTHAM, 6).subject_to(lambda v: v.pi[6] <= 0.1).solve()
    rest = np.delete(stats.binom.pmf(range(13), 12, 0.5), 6)
    assert member.pi == pytest.approx(np.insert(0.9 * rest / rest.sum(), 6, 0.1), abs=1e-9)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cg.MixedParameters(CUBIC, 6, [0.1]), "nuisance must have 2 entries"),
        (lambda: cg.MixedParameters(ALTHAM, [5, 6, 7], [0, 1]), "one grid"),
        (lambda: cg.MeanParameters(ALTHAM, [5, 6, 7]), "mean must have 2 entries"),
        (lambda: cg.MeanParameters(ALTHAM, 5, [0, 0]), "fewer than 2"),
        (lambda: cg.MixedParameters(ALTHAM.extend(lambda x: x**2), 6), "combinations"),
        (lambda: cg.MixedParameters(ALTHAM, np.nan), "NaN"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(cg.InputError, match=message):
        make()
