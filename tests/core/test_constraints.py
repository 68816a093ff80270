import dataclasses
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import Parallel, delayed

import cigopt as cg
from tests.support import CONIC, SAXONY, TOY, TOY_X, TOY_Y

FIVE = cg.Counts([1, 1, 1, 1, 1])


def toy():
    return cg.PenalizedMLE(TOY, TOY_Y)


def test_subject_to_leaves_the_problem_as_it_was():
    problem = toy()
    bounded = problem.subject_to(slope=lambda v: v.alpha[1] <= 1.5)
    assert bounded.solve().alpha[1] == pytest.approx(1.5, abs=1e-12)
    assert not problem.constraints
    assert problem.solve().alpha[1] > 2


def test_problems_and_solutions_are_frozen():
    problem = toy()
    solution = problem.solve()
    with pytest.raises(dataclasses.FrozenInstanceError):
        problem.penalty = cg.Norm(1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        solution.value = 0
    with pytest.raises(ValueError, match="read-only"):
        solution.alpha[0] = 0
    with pytest.raises(TypeError):
        solution.duals["new"] = 1


def test_arrays_changed_after_a_problem_is_built_do_not_reach_it():
    X, y, weights = TOY_X.copy(), TOY_Y.astype(float), np.ones(2)
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Poisson(), "identity"), y, cg.Norm(1, weights))
    X[:], y[:], weights[:] = 0, 1, 5
    assert problem.solve().alpha == pytest.approx([6.8371241, 2.0579629])


def test_to_cvxpy_is_fresh_and_in_the_users_units():
    problem = cg.MaxVariance(SAXONY).subject_to(lambda v: v.pi[-1] <= 0.01)
    first, second = problem.to_cvxpy(), problem.to_cvxpy()
    assert first.solve("CLARABEL") == pytest.approx(problem.solve().value, rel=1e-6)
    assert second.value is None


def test_a_class_and_a_lambda_are_on_the_same_footing():
    class Cap:
        def __call__(self, v):
            return [v.pi[0] <= 0.1, v.pi[-1] <= 0.1]

    by_class = cg.MaxVariance(FIVE).subject_to(Cap()).solve()
    by_lambda = cg.MaxVariance(FIVE).subject_to(lambda v: v.pi[[0, -1]] <= 0.1).solve()
    assert by_class.value == pytest.approx(0.2 * 4 + 0.8) == by_lambda.value
    assert set(by_class.duals) == {"mean", "Cap"}


@pytest.mark.parametrize("solver", [None, *CONIC])
@pytest.mark.parametrize(
    ("make", "bound"),
    [
        (lambda b: toy().subject_to(c=lambda v: v.alpha[1] <= b), 1.5),
        (lambda b: toy().subject_to(c=lambda v: v.alpha[1] >= b), 2.6),
        (lambda b: toy().subject_to(c=lambda v: v.alpha[1] == b), 1.5),
        (lambda b: toy().subject_to(c=lambda v: cp.Constant(b) == v.alpha[1]), 1.5),
        (lambda b: toy().subject_to(c=lambda v: 1e6 * v.alpha[1] <= b), 1.5e6),
        (lambda b: toy().subject_to(c=lambda v: cp.norm(v.alpha) <= b), 6.0),
        (lambda b: cg.MaxVariance(SAXONY).subject_to(c=lambda v: v.pi[-1] <= b), 0.01),
        (lambda b: cg.MinVariance(SAXONY).subject_to(c=lambda v: v.pi[-1] >= b), 0.01),
        (lambda b: cg.EmpiricalLikelihood(SAXONY).subject_to(c=lambda v: v.pi[6] <= b), 0.2),
        (lambda b: cg.EmpiricalLikelihood(SAXONY).subject_to(c=lambda v: v.pi[6] >= b), 0.25),
    ],
)
def test_a_multiplier_is_the_derivative_of_the_value_in_the_bound(make, bound, solver):
    nudge = 1e-5 * bound
    slope = (make(bound + nudge).solve().value - make(bound - nudge).solve().value) / (2 * nudge)
    assert make(bound).solve(solver).duals["c"] == pytest.approx(slope, rel=1e-3)


def test_a_slack_constraint_has_a_multiplier_of_exactly_zero():
    solution = toy().subject_to(loose=lambda v: v.alpha[1] <= 10, tight=lambda v: v.alpha[0] <= 7)
    solution = solution.solve()
    assert solution.duals["loose"] == 0
    assert solution.binding == ("tight",)


@given(st.integers(-9, 9))
def test_the_units_of_a_constraint_do_not_matter(power):
    unit = 10.0**power
    solution = cg.MaxVariance(FIVE).subject_to(lambda v: unit * v.pi[[0, -1]] <= unit * 0.1).solve()
    assert solution.pi == pytest.approx([0.1, 0.4, 0, 0.4, 0.1], abs=1e-12)


@pytest.mark.parametrize(
    "constraint",
    [
        lambda v: cp.square(v.alpha[0]) >= 1,
        lambda v: cp.norm(v.alpha) == 1,
        lambda v: v.alpha[0] == cp.Variable(integer=True),
    ],
)
def test_a_constraint_that_is_not_convex_is_named(constraint):
    with pytest.raises(cg.NotConvex, match="'ring'") as caught:
        toy().subject_to(fine=lambda v: v.alpha[1] <= 3, ring=constraint).solve()
    assert caught.value.name == "ring"


@pytest.mark.parametrize("solver", [None, *CONIC, "HIGHS"])
def test_infeasibility_names_a_minimal_conflict(solver):
    problem = cg.MaxVariance(cg.Counts([0, 0, 0, 1, 0])).subject_to(
        harmless=lambda v: v.pi[1] <= 0.9,
        tail=lambda v: cp.sum(v.pi[3:]) <= 0.1,
        idle=lambda v: v.pi[0] >= 0,
    )
    with pytest.raises(cg.Infeasible) as caught:
        problem.solve(solver)
    assert set(caught.value.names) == {"mean", "tail"}


def test_a_constraint_that_leaves_the_data_no_likelihood_is_infeasible():
    with pytest.raises(cg.Infeasible, match="zero likelihood") as caught:
        cg.EmpiricalLikelihood(FIVE).subject_to(gone=lambda v: v.pi[0] <= 0).solve()
    assert caught.value.names == ("gone",)


def test_a_constraint_outside_the_means_domain_is_infeasible():
    with pytest.raises(cg.Infeasible) as caught:
        toy().subject_to(ok=lambda v: v.alpha[1] <= 9, low=lambda v: v.alpha[0] <= -1).solve()
    assert caught.value.names == ("low",)


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        (3, "must be a function"),
        (cg.UnseenMass, "is a class"),
        (lambda v: True, "must return a comparison"),
        (lambda v: v.beta <= 1, "has no v.beta"),
        (lambda v: v.alpha <= np.ones(3), "could not be built"),
        (lambda v: v.alpha[0] <= np.nan, "NaN"),
        (lambda v: v.alpha[0] <= cp.Parameter(), "unset"),
    ],
)
def test_a_malformed_constraint_is_named(constraint, cause):
    with pytest.raises(cg.InputError, match=f"'mine'.*{cause}"):
        toy().subject_to(mine=constraint).solve()


def test_a_name_cannot_be_used_twice():
    with pytest.raises(cg.InputError, match="already has a constraint named 'a'"):
        toy().subject_to(a=lambda v: v.alpha >= 0).subject_to(a=lambda v: v.alpha <= 9)


def test_an_infinite_bound_is_no_bound():
    solution = toy().subject_to(lambda v: v.alpha <= np.array([np.inf, 1.5])).solve()
    assert solution.alpha == pytest.approx(
        toy().subject_to(lambda v: v.alpha[1] <= 1.5).solve().alpha
    )


def test_one_problem_can_be_solved_from_several_threads():
    problem = toy().subject_to(lambda v: v.alpha[1] <= 1.5)
    solvers = [None, *CONIC] * 6
    with ThreadPoolExecutor(6) as pool:
        values = [solution.value for solution in pool.map(problem.solve, solvers)]
    assert values == pytest.approx([problem.solve().value] * len(solvers), abs=1e-6)


def test_problems_solutions_and_errors_travel_between_processes():
    problem = toy().subject_to(slope=lambda v: v.alpha[1] <= 1.5)
    [there] = Parallel(2)([delayed(problem.solve)()])
    assert there.duals == problem.solve().duals
    assert not there.alpha.flags.writeable
    with pytest.raises(cg.Infeasible) as caught:
        Parallel(2)([delayed(problem.subject_to(steep=lambda v: v.alpha[1] >= 2).solve)()])
    assert caught.value.names == ("slope", "steep")


def test_a_lambda_keeps_the_values_that_it_was_given():
    problem, caps = cg.PenalizedMLE(cg.GLM(np.eye(2), cg.Normal(1)), [5, 5]), np.zeros(2)
    scope = {"problem": problem}
    exec("made = []\nfor c in 1, 9: made.append(problem.subject_to(lambda v: v.alpha <= c))", scope)
    nested = [problem.subject_to(lambda v: v.alpha <= c) for c in (1, 9)]  # noqa: B023
    caps[:] = 1
    edited = problem.subject_to(lambda v: v.alpha <= caps)
    caps[:] = 9
    for first in (scope["made"][0], nested[0], edited):
        fit = first.solve()
        assert [*fit.alpha, fit.interval(0).high] == pytest.approx([1, 1, 1])
