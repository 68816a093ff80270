"""`Bounds` under every run of many cells, held to the program with all its rows."""

import numpy as np
import pytest

import cigopt as cg

T = np.arange(70)
DATA = cg.Counts(np.bincount(np.random.default_rng(0).poisson(T.repeat(4) / 1.5), minlength=70))
BUMP = np.exp(-np.square((T - 30) / 9))
# Each functional, and whether its level sets are runs or the rests of runs.
FUNCTIONALS = {
    "tail": (T > 40, True),
    "unseen tail": (T > 65, True),
    "mean": (T, True),
    "bump": (BUMP, True),
    "mean of a tail": (cg.Ratio(T * (T > 20), T > 20), True),
    "wave": (np.sin(T / 4), False),
    "ratio of waves": (cg.Ratio(np.sin(T / 4), 2 + np.cos(T / 3)), False),
}


@pytest.mark.parametrize("name", FUNCTIONALS)
def test_a_few_runs_give_the_bounds_of_all(name):
    functional, is_greedy = FUNCTIONALS[name]
    region, problem = cg.SubsetBounds(), cg.Bounds(DATA, functional)
    few, whole = (problem.subject_to(runs=one).solve() for one in (region, region.runs(DATA)))
    assert (few.solver == "DIRECT") == is_greedy
    for ours, theirs in ((few.least, whole.least), (few.greatest, whole.greatest)):
        assert ours.value == pytest.approx(theirs.value, abs=1e-6)
        assert region.runs(DATA).excess(ours.pi).max() < 1e-8


@pytest.mark.parametrize("name", ["bump", "mean of a tail", "wave"])
def test_the_multipliers_are_the_rates_of_change(name):
    problem = cg.Bounds(DATA, FUNCTIONALS[name][0])
    here, there = (cg.SubsetBounds(level) for level in (0.95, 0.9501))
    found, moved = (problem.subject_to(runs=one).solve() for one in (here, there))
    limits = [np.clip([one.runs(DATA).low, one.runs(DATA).high], 0, 1) for one in (here, there)]
    for end, other in ((found.least, moved.least), (found.greatest, moved.greatest)):
        change = np.vdot(end.duals["runs"], limits[1] - limits[0])
        assert change == pytest.approx(other.value - end.value, rel=1e-2)


def test_another_constraint_is_kept():
    problem = cg.Bounds(DATA, T > 40).subject_to(cg.Moment(1, DATA.mean))
    few, whole = (
        problem.subject_to(one) for one in (cg.SubsetBounds(), cg.SubsetBounds().runs(DATA))
    )
    assert few.solve().value == pytest.approx(whole.solve().value, abs=1e-6)
