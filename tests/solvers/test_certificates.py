"""A solver's word counts for nothing: answers are spoiled on their way back, and must be caught."""

from dataclasses import replace
from unittest.mock import Mock

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cigopt as cg
from cigopt.solvers import table
from cigopt.solvers.conic import backends, compiled
from cigopt.solvers.conic.compiled import Compiled
from cigopt.solvers.conic.program import Point
from tests.support import CONIC, SAXONY, TOY, TOY_X, TOY_Y

PROBLEMS = {
    "fit": cg.PenalizedMLE(TOY, TOY_Y, cg.Norm(1)),
    "fit, constrained": cg.PenalizedMLE(TOY, TOY_Y).subject_to(lambda v: v.alpha[1] <= 1.5),
    "probit": cg.PenalizedMLE(cg.GLM(TOY_X, cg.Binomial(20), "probit"), TOY_Y).subject_to(
        lambda v: v.alpha[1] <= 0.2
    ),
    "direction": cg.SensitiveDirection(cg.FiniteFamily.binomial(12), SAXONY),
    "variance": cg.MaxVariance(SAXONY).subject_to(cg.SubsetBounds()),
    "floor": cg.MinVariance(SAXONY).subject_to(cg.LikelihoodFloor(deviance=3.84)),
    "empirical": cg.EmpiricalLikelihood(SAXONY, 6.2),
    "distance": cg.BoundaryDistance(SAXONY.frequencies, [0, 1]),
    "projection": cg.ConeProjection([[1, 0], [1, 1]], [1, 3]),
}


def spoil(monkeypatch, change, solvers=None):
    honest = backends.run

    def run(program, chain, solver, *limits):
        if solvers and solver.name not in solvers:
            return honest(program, chain, solver, *limits)
        return replace(
            change(program, lambda p: honest(p, chain, solver, *limits)), status="optimal"
        )

    monkeypatch.setattr(backends, "run", run)


def nudged(program, solve):
    claim = solve(program)
    noise = np.random.default_rng(0).normal(0, 0.02, claim.point.x.size)
    return replace(claim, point=Point(claim.point.x + noise, claim.point.y))


def feasible_but_not_optimal(program, solve):
    lean = np.random.default_rng(0).normal(0, 1, program.c.size)
    pull = program.P if program.P is not None else 0
    return solve(replace(program, c=program.c + 50 * lean, P=pull + 5 * np.eye(program.c.size)))


@pytest.mark.parametrize("change", [nudged, feasible_but_not_optimal])
@pytest.mark.parametrize("name", PROBLEMS)
def test_a_spoiled_answer_is_rejected(monkeypatch, name, change):
    PROBLEMS[name].solve("CLARABEL")
    spoil(monkeypatch, change)
    with pytest.raises(cg.SolverFailure) as caught:
        PROBLEMS[name].solve("CLARABEL")
    assert [attempt.certified for attempt in caught.value.attempts] == [False]


@pytest.mark.parametrize("solver", CONIC)
def test_an_answer_that_ignores_the_users_constraint_is_rejected(monkeypatch, solver):
    def loosened(program, solve):
        bound = program.b.copy()
        bound[program.cones.nonneg.stop - 1] += 100
        return solve(replace(program, b=bound))

    spoil(monkeypatch, loosened)
    problem = cg.MaxVariance(SAXONY).subject_to(lambda v: 1e-9 * v.pi[-1] <= 1e-11)
    with pytest.raises(cg.SolverFailure) as caught:
        problem.solve(solver)
    assert caught.value.attempts[0].status == "optimal"
    assert caught.value.attempts[0].violation > 1


def test_a_false_claim_of_infeasibility_is_not_believed(monkeypatch):
    def lie(program, chain, solver, *limits):
        return backends.Claim("infeasible", None, backends.Effort(), np.ones(program.b.size))

    monkeypatch.setattr(backends, "run", lie)
    with pytest.raises(cg.SolverFailure):
        PROBLEMS["variance"].solve()


def test_the_default_moves_on_and_records_each_attempt(monkeypatch):
    def crash(program, solve):
        raise cg.SolverFailure("boom")

    expected = PROBLEMS["floor"].solve().value
    spoil(monkeypatch, crash, ["CLARABEL"])
    solution = PROBLEMS["floor"].solve()
    assert solution.value == pytest.approx(expected, abs=1e-9)
    assert solution.solver != "CLARABEL"
    assert solution.attempts[0].message == "boom"
    assert [attempt.certified for attempt in solution.attempts][-2:] == [False, True]


@pytest.mark.parametrize("solver", CONIC)
def test_a_named_solver_runs_alone(solver):
    solution = PROBLEMS["floor"].solve(solver.lower())
    assert [(attempt.solver, attempt.route) for attempt in solution.attempts] == [(solver, "conic")]


def test_a_tolerance_out_of_reach_is_a_failure():
    with pytest.raises(cg.SolverFailure, match="runs alone"):
        PROBLEMS["floor"].solve("SCS", tolerance=1e-30)


def test_a_time_limit_stops_every_route():
    with pytest.raises(cg.SolverFailure, match="Raise time_limit") as caught:
        PROBLEMS["floor"].solve(time_limit=1e-9)
    assert len(caught.value.attempts) == 1


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"solver": "nope"}, "solver"),
        ({"tolerance": 0}, "tolerance"),
        ({"time_limit": -1}, "time_limit"),
    ],
)
def test_bad_options_are_named(arguments, name):
    with pytest.raises(cg.InputError, match=f"^{name} must"):
        PROBLEMS["fit"].solve(**arguments)


@given(st.integers(0, 2**32 - 1), st.sampled_from([1e-6, 1e-3, 1.0]))
def test_any_multipliers_bound_the_optimum_from_below(seed, noise):
    """Minimum of log-sum-exp plus a norm on a plane, which is log 3 + sqrt 3 by symmetry."""
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.log_sum_exp(x) + cp.norm(x) - 1), [cp.sum(x) >= 3])
    compiled = Compiled(problem, [x], table.CLARABEL)
    point, rng = compiled.solve(table.options(None, 1e-6, None)).point, np.random.default_rng(seed)
    spoiled = Point(*(part + rng.normal(0, noise, part.size) for part in (point.x, point.y)))
    with np.errstate(all="ignore"):
        assert compiled.program.lower_bound(point) == pytest.approx(np.log(3) + 3**0.5, abs=1e-10)
        assert compiled.program.lower_bound(spoiled) <= np.log(3) + 3**0.5 + 1e-12


def test_the_polish_reaches_a_vertex_among_many_cells_that_nearly_tie(monkeypatch):
    """A rough answer here is as far from its vertex as a full one is over 60,000 cells."""
    monkeypatch.setattr(compiled, "ENOUGH_TO_POLISH", 1e-1)
    monkeypatch.setattr(compiled.screening, "run", run := Mock(wraps=compiled.screening.run))
    data = cg.Counts(np.full(4001, 20))
    best = cg.MaxVariance(data).subject_to(lambda v: v.pi[0] <= 0.1).solve()
    assert best.pi[[0, 1, -1]] == pytest.approx(
        [0.1, 0.4 + 0.4 / 3999, 0.5 - 0.4 / 3999], abs=1e-12
    )
    assert run.call_count == 1
