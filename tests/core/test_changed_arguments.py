"""A constructor shows its arguments, and a problem can be built again with some of them changed."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest

import cigopt as cg
from cigopt.util.frozen import Frozen
from tests.support import TOY, TOY_Y


def test_every_public_class_shows_its_constructors_arguments():
    assert list(inspect.signature(cg.PenalizedMLE).parameters)[:3] == ["model", "data", "penalty"]
    for kind in (getattr(cg, name) for name in cg.__all__):
        if isinstance(kind, type) and issubclass(kind, Frozen):
            assert not {"self", "args", "kwargs"} & set(inspect.signature(kind).parameters), kind


def test_a_constraint_shows_the_arguments_of_its_call():
    assert len(inspect.signature(cg.Unimodal(0)).parameters) == 1


def test_a_new_start_gives_the_same_fit():
    problem = cg.PenalizedMLE(TOY, TOY_Y)
    assert problem.replace(start=[9, 1]).solve().alpha == pytest.approx(problem.solve().alpha)


def test_constraints_and_earlier_changes_are_kept():
    problem = cg.PenalizedMLE(TOY, TOY_Y).subject_to(flat=lambda v: v.alpha[1] == 0)
    fit = problem.replace(data=2 * TOY_Y).replace(start=[9, 1]).solve()
    assert fit.alpha == pytest.approx([2 * TOY_Y.mean(), 0], abs=1e-6)
    assert list(fit.duals) == ["flat"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"start": [1, 2, 3]}, "start"), ({"strat": [9, 1]}, "no argument 'strat'; it has model")],
)
def test_a_change_is_checked(change, cause):
    with pytest.raises(cg.InputError, match=cause):
        cg.PenalizedMLE(TOY, TOY_Y).replace(**change)


@pytest.mark.parametrize("form", [list, np.array, pd.Series])
def test_later_edits_to_the_data_do_not_reach_it(form):
    data = form([0.0, 1, 2, 5])
    problem = cg.EmpiricalLikelihood(data, 1)
    data[3] = 50
    again = pickle.loads(pickle.dumps(problem)).replace(mean=2)
    assert again.solve().pi == pytest.approx(np.full(4, 0.25))


def test_a_derived_problem_does_not_go_back_to_its_parents_data():
    problem = cg.PenalizedMLE(TOY, TOY_Y)
    drawn = problem.resample(problem.solve(), np.random.default_rng(0), "parametric")
    with pytest.raises(cg.InputError, match="derived from another"):
        drawn.replace(start=[9, 1])


def test_later_edits_behind_a_table_do_not_reach_it():
    values = np.array([[0.0, 0], [1, 1], [2, 2], [3, 7]])
    table = pd.DataFrame(values, columns=["x", "y"], copy=False)
    problem = cg.glm("y ~ x", table)
    values[:] = values[::-1].copy() * [1, 0]
    assert problem.replace(formula="y ~ 1").solve().alpha == pytest.approx([2.5])
    assert problem.solve().alpha[1] == pytest.approx(2.2)
