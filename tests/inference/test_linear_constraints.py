"""Held fits under linear constraints by the direct route, against the cone programs."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cigopt as cg
from cigopt.inference.target import Linear
from cigopt.solvers.records import Options
from tests.support import with_intercept


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.booleans())
def test_the_two_routes_agree(seed, with_equation):
    rng = np.random.default_rng(seed)
    X, rows = with_intercept(*rng.normal(size=(4, 40))), rng.normal(size=(6, 5))
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), rng.poisson(3, 40))
    problem = problem.subject_to(lambda v: [rows @ v.alpha <= rows[:, 0] + 0.05, v.eta <= 1.5])
    fit = (
        problem.subject_to(lambda v: cp.sum(v.alpha[3:]) == 0) if with_equation else problem
    ).solve()
    direct, conic = (fit.interval(1, solver=solver) for solver in (None, "CLARABEL"))
    assert [direct.low, direct.high] == pytest.approx([conic.low, conic.high], abs=1e-4)
    held = fit.curve(Linear(np.eye(5)[1]), Options()).evaluate((direct.low + direct.high) / 2)
    assert held.answer.attempts[-1].route == "direct"
