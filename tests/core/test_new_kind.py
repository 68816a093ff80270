"""A kind of problem defined outside the package gets constraints, certificates and comparison."""

import cvxpy as cp
import numpy as np
import pytest

import cigopt as cg
from tests.support import CONIC


class MaxEntropy(cg.Problem):
    def __init__(self, values, mean):
        self.values, self.mean = np.asarray(values, dtype=float), mean

    def formulate(self):
        pi = cp.Variable(self.values.size)
        return cg.Formulation(
            cp.Maximize(cp.sum(cp.entr(pi))),
            {"pi": pi, "values": self.values},
            {"mean": self.values @ pi == self.mean},
            [cp.sum(pi) == 1],
        )


class Custom(cg.Problem):
    def __init__(self, build):
        self.build = build

    def formulate(self):
        return self.build()


DIE = MaxEntropy(range(1, 7), 4.5)


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_jaynes_die(solver):
    """Jaynes' Brandeis die: the probabilities rise by the factor exp(0.37105)."""
    solution = DIE.solve(solver)
    assert np.diff(np.log(solution.pi)) == pytest.approx(0.37105, abs=1e-3 if solver else 1e-5)
    assert solution.duals["mean"] == pytest.approx(-0.37105, abs=1e-4)
    assert "pi[5]" in repr(solution)


def test_it_takes_constraints_and_is_diagnosed():
    assert DIE.subject_to(lambda v: v.pi[5] <= 0.3).solve().pi[5] == pytest.approx(0.3)
    with pytest.raises(cg.Infeasible) as caught:
        DIE.subject_to(low=lambda v: cp.sum(v.pi[4:]) <= 0.1).solve()
    assert caught.value.names == ("mean", "low")


def test_it_is_compared():
    rows = cg.compare(DIE).set_index("solver")
    assert rows.certified[CONIC].all()
    assert rows.status["DIRECT"] == rows.status["HIGHS"] == "unsupported"


@pytest.mark.parametrize("solver", [None, "CLARABEL", "SCS"])
def test_a_semidefinite_cone(solver):
    matrix = np.random.default_rng(0).normal(size=(4, 4))
    matrix += matrix.T

    def build():
        X = cp.Variable((4, 4), symmetric=True)
        return cg.Formulation(
            cp.Maximize(cp.trace(matrix @ X)), {"X": X}, {"trace": cp.trace(X) == 1}, [X >> 0]
        )

    solution, (values, vectors) = Custom(build).solve(solver), np.linalg.eigh(matrix)
    assert solution.value == pytest.approx(values[-1], abs=1e-6)
    assert solution.duals["trace"] == pytest.approx(values[-1], abs=1e-5)
    assert pytest.approx(np.outer(vectors[:, -1], vectors[:, -1]), abs=1e-3) == solution.X


@pytest.mark.parametrize("solver", [None, "CLARABEL", "SCS"])
def test_a_power_cone(solver):
    def build():
        x = cp.Variable(3)
        cone = cp.PowCone3D(x[0], x[1], x[2], 0.3)
        return cg.Formulation(cp.Maximize(x[2]), {"x": x}, {"budget": x[0] + x[1] <= 1}, [cone])

    assert Custom(build).solve(solver).value == pytest.approx(0.3**0.3 * 0.7**0.7, abs=1e-6)


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_variables_with_attributes(solver):
    def build():
        x, y = cp.Variable(3, nonneg=True), cp.Variable(2, bounds=[-1, 1])
        objective = cp.sum_squares(x - np.array([1, -1, 2])) + cp.sum_squares(y - 3)
        return cg.Formulation(cp.Minimize(objective), {"x": x, "y": y})

    solution = Custom(build).solve(solver)
    assert solution.value == pytest.approx(9, abs=1e-6)
    assert solution.x == pytest.approx([1, 0, 2], abs=1e-3)


def test_an_unbounded_objective_is_not_an_answer():
    def build():
        x = cp.Variable()
        return cg.Formulation(cp.Minimize(x), {"x": x}, {"top": x <= 1})

    with pytest.raises(cg.SolverFailure, match="unbounded"):
        Custom(build).solve()


def test_an_objective_that_is_not_convex_is_refused():
    def build():
        x = cp.Variable()
        return cg.Formulation(cp.Maximize(cp.square(x)), {"x": x})

    with pytest.raises(cg.NotConvex, match="objective"):
        Custom(build).solve()
