"""Whether the estimate exists, against published verdicts, brute force and its own proof."""

import itertools
import tracemalloc
from dataclasses import replace

import cloudpickle
import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cigopt as cg
from cigopt.existence.faces import prove
from cigopt.models.cone import Cone
from tests import closure_oracles as oracle
from tests.support import CONIC, with_intercept

SOLVERS = [None, "DIRECT", "HIGHS", *CONIC]
seeds = st.integers(0, 2**32 - 1)


def logistic(x, y):
    return cg.Recession(cg.GLM(with_intercept(x), cg.Binomial()), y)


def regression(X, y, trials):
    return cg.Recession(cg.GLM(X, cg.Poisson() if trials is None else cg.Binomial(trials)), y)


SEPARATED = logistic([-2, -1, 1, 2], [0, 0, 1, 1])


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("x", "y", "fixed"),
    [
        ([-2, -1, 1, 2], [0, 0, 1, 1], [1, 1, 1, 1]),
        ([-1, 0, 0, 0, 1], [0, 0, 1, 1, 1], [1, 0, 0, 0, 1]),
        ([-1, -1e-6, 1e-6, 1], [0, 1, 0, 1], [0, 0, 0, 0]),
    ],
)
def test_every_solver_finds_the_fixed_rows(solver, x, y, fixed):
    verdict = logistic(x, y).solve(solver)
    assert verdict.fixed.tolist() == fixed
    assert (verdict.exists, verdict.value) == (not any(fixed), sum(fixed))
    moves = with_intercept(x) @ verdict.direction * (2 * np.array(y) - 1)
    assert np.sign(moves).tolist() == fixed
    assert verdict.certificate.check()
    assert not verdict.close_call


def test_the_bare_linear_program_counts_the_fixed_rows():
    problem = logistic([-1, 0, 0, 0, 1], [0, 0, 1, 1, 1]).to_cvxpy()
    assert problem.is_lp()
    assert problem.solve("HIGHS") == pytest.approx(2)


def by_extreme_rays(V, tight):
    """Each extreme ray of the cone is a generalised cross product of p - 1 rows."""
    width, fixed = V.shape[1], np.zeros(len(V), dtype=bool)
    for rows in itertools.combinations(V, width - 1):
        minors = [np.linalg.det(np.delete(rows, j, axis=1)) * (-1) ** j for j in range(width)]
        for moves in (V @ np.round(minors), -V @ np.round(minors)):
            if (moves <= 0).all() and not moves[tight].any():
                fixed |= moves < 0
    return fixed


@given(seeds)
def test_agrees_with_brute_force_in_any_units_order_and_storage(seed):
    rng = np.random.default_rng(seed)
    X = oracle.small_design(rng, rows=8, columns=rng.integers(2, 5))
    y, trials = rng.choice([0, 0, 1, 2, 2], 8), rng.choice([None, 2])
    expected = by_extreme_rays(*oracle.rays(X, y, trials))
    order, units = rng.permutation(8), 10.0 ** rng.uniform(-9, 9, X.shape[1])
    for design in (X[order], X[order] * units, sparse.csr_array(X[order] * units)):
        verdict = regression(design, y[order], trials).solve()
        assert np.array_equal(verdict.fixed, expected[order])
        assert verdict.certificate.check()


def test_the_certificate_rejects_a_spoiled_answer():
    proof = logistic([-1, 0, 0, 0, 1], [0, 0, 1, 1, 1]).solve().certificate
    assert not replace(proof, direction=proof.direction + 0.01).check()
    assert not replace(proof, direction=-proof.direction).check()
    assert not replace(proof, weights=proof.weights * [1, 2, 1, 1, 1]).check()
    assert not replace(proof, fixed=proof.fixed & [True, True, True, True, False]).check()


def test_a_wrong_split_cannot_be_proved():
    cone = Cone(np.array([[1.0, -1], [1, 0], [-1, 0], [-1, -1]]), np.zeros(4, dtype=bool))
    for fixed in itertools.product([False, True], repeat=4):
        face = prove(cone, np.array(fixed), np.array([0.0, 1]), np.ones(4))
        assert (face is not None) == (fixed == (True, False, False, True))


@pytest.mark.parametrize("centre", [0, 1])
@pytest.mark.parametrize("gap", 10.0 ** -np.arange(3, 16))
@pytest.mark.parametrize("y", [[0, 1, 0, 1], [0, 0, 1, 1]])
def test_near_separation_is_right_or_says_that_it_is_too_close(centre, gap, y):
    try:
        verdict = logistic(centre + np.array([-1, -gap, gap, 1]), y).solve()
        doubt = repr(verdict) if verdict.close_call else ""
    except cg.SolverFailure as error:
        doubt = str(error)
    if doubt:
        assert gap < 1e-11
        assert "oo close to call" in doubt
    else:
        assert verdict.value == (0 if y[1] else 4)


@pytest.mark.parametrize(
    ("constraint", "exists"),
    [
        (lambda v: v.alpha[1] <= 5, True),
        (lambda v: v.alpha[1] >= 5, False),
        (lambda v: v.eta[0] >= -30, True),
        (lambda v: cp.norm(v.alpha) <= 5, True),
        (lambda v: cp.sum_squares(cp.hstack([v.eta, v.eta, v.eta])) <= 5, True),
        (lambda v: cp.abs(v.eta) <= 10, True),
        (lambda v: cp.pos(v.eta[:2]) <= 10, False),
        (lambda v: 3 * cp.abs(v.alpha[1]) <= 2 * v.alpha[0], True),
        (lambda v: 2 * cp.abs(v.alpha[1]) <= 3 * v.alpha[0], False),
        (lambda v: cp.norm1(v.alpha) <= 5, True),
        (lambda v: cp.sum_squares(v.alpha) <= 5, True),
        (lambda v: cp.square(v.alpha[0]) <= 5, False),
        (lambda v: cp.exp(v.alpha[1]) <= 5, True),
        (lambda v: cp.exp(-v.alpha[1]) <= 5, False),
        (lambda v: cp.log_sum_exp(v.alpha) <= 5, True),
        (lambda v: cp.norm(v.alpha) <= 1.4 * v.alpha[0], True),
        (lambda v: cp.norm(v.alpha) <= 1.43 * v.alpha[0], False),
        (lambda v: cp.lambda_max(cp.diag(v.alpha)) <= 5, True),
        (lambda v: cp.lambda_min(cp.diag(v.alpha)) >= 5, False),
        (lambda v: cp.PowCone3D(cp.Constant(1), cp.Constant(2), v.alpha[1], 0.3), True),
        (lambda v: v.direction[1] <= 0, True),
        (lambda v: v.direction[0] == 1, False),
    ],
)
def test_constraints_decide_existence(constraint, exists):
    verdict = SEPARATED.subject_to(constraint).solve()
    assert verdict.exists == exists
    assert verdict.certificate.check()


def test_a_parabola_lets_a_curve_recede_where_no_ray_can():
    problem = cg.Recession(cg.GLM(np.eye(2), cg.Binomial()), [1, 1])
    assert problem.subject_to(lambda v: cp.square(v.alpha[0]) <= v.alpha[1]).solve().value == 2
    assert problem.subject_to(lambda v: cp.square(v.alpha[0]) <= -v.alpha[1]).solve().value == 0


@pytest.mark.parametrize("solver", ["HIGHS", *CONIC])
def test_a_constraint_on_the_direction_holds_as_written(solver):
    verdict = SEPARATED.subject_to(tilt=lambda v: v.direction[0] == 3).solve(solver)
    assert verdict.direction[0] == pytest.approx(3, abs=1e-5)
    assert verdict.fixed.all()


@pytest.mark.parametrize("name", ["alpha", "direction"])
def test_conflicting_constraints_are_named(name):
    problem = SEPARATED.subject_to(
        low=lambda v: getattr(v, name)[1] >= 2,
        idle=lambda v: getattr(v, name)[0] <= 9,
        high=lambda v: getattr(v, name)[1] <= 1,
    )
    with pytest.raises(cg.Infeasible) as raised:
        problem.solve()
    assert set(raised.value.names) == {"low", "high"}


@pytest.mark.parametrize(
    ("family", "link", "y", "fixed"),
    [
        (cg.Binomial(2), "probit", [0, 1, 2], [1, 0, 1]),
        (cg.Binomial(2), "log", [0, 1, 2], [1, 0, 0]),
        (cg.Binomial(2), "identity", [0, 1, 2], [0, 0, 0]),
        (cg.Binomial([2, 2, 0]), "logit", [0, 1, 0], [1, 0, 0]),
        (cg.Poisson(), "sqrt", [0, 1, 2], [0, 0, 0]),
        (cg.Poisson(truncated=True), "log", [2, 1, 3], [0, 1, 0]),
        (cg.Normal(), "identity", [0, 1, 2], [0, 0, 0]),
    ],
)
def test_only_an_end_that_needs_an_infinite_predictor_recedes(family, link, y, fixed):
    assert cg.Recession(cg.GLM(np.eye(3), family, link), y).solve().fixed.tolist() == fixed


def test_a_finite_family_keeps_the_face_that_holds_its_data():
    model = cg.FiniteFamily.binomial(4, "altham")
    assert cg.Recession(model, [1, 2, 2]).solve().fixed.tolist() == [1, 0, 0, 1, 1]
    assert cg.Recession(model, [0, 4]).solve().fixed.tolist() == [0, 1, 1, 1, 0]
    assert cg.Recession(model, [1, 3]).solve().exists


def test_a_sparse_design_stays_sparse():
    rng, size, width = np.random.default_rng(0), 60_000, 400
    group = rng.integers(width, size=size)
    X = sparse.csr_array((np.ones(size), (np.arange(size), group)))
    y = (rng.random(size) < 0.3) & (group >= 10)
    tracemalloc.start()
    with pytest.warns(cg.BoundaryWarning):
        fit = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y).solve()
    errors = fit.standard_errors()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size * width * 8 / 4
    assert np.array_equal(fit.fixed, group < 10)
    hits, total = np.bincount(group, y)[10:], np.bincount(group)[10:]
    np.testing.assert_allclose(errors[10:], np.sqrt(1 / hits + 1 / (total - hits)))


def test_labels_reach_the_table_and_everything_pickles():
    X = pd.get_dummies(pd.Series(list("aabb")), sparse=True, dtype=float)
    problem = cg.Recession(cg.GLM(X, cg.Poisson()), [1, 2, 0, 0]).subject_to(lambda v: v.alpha <= 9)
    verdict = cloudpickle.loads(
        cloudpickle.dumps(cloudpickle.loads(cloudpickle.dumps(problem)).solve())
    )
    assert sparse.issparse(verdict.certificate.rays)
    assert verdict.to_frame().direction.to_dict() == {"a": 0, "b": -1}


def test_bad_input_and_the_time_limit():
    with pytest.raises(cg.InputError, match="model must be a model"):
        cg.Recession(np.eye(2), [0, 1])
    with pytest.raises(cg.InputError, match="concave"):
        cg.Recession(cg.GLM(np.eye(2), cg.Normal(1), "log"), [0, 1])
    with pytest.raises(cg.InputError, match="NaN"):
        cg.GLM(sparse.csr_array([[1, np.nan]]), cg.Poisson())
    with pytest.raises(cg.InputError, match="direction alone"):
        SEPARATED.subject_to(lambda v: v.alpha[0] <= v.direction[0]).solve()
    with pytest.raises(cg.SolverFailure, match="time_limit"):
        SEPARATED.solve(time_limit=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_wide_sparse_tables_agree_with_the_simplex_method(seed):
    rng = np.random.default_rng(seed)
    X = oracle.interactions(np.array(list(itertools.product(range(3), repeat=4))), 3)
    y = rng.poisson(0.8 + 0.3 * seed, len(X))
    verdict = regression(sparse.csr_array(X) if seed % 2 else X, y, None).solve()
    assert np.array_equal(verdict.fixed, oracle.fixed_rows(*oracle.rays(X, y)))
    assert verdict.certificate.check()
    assert not verdict.close_call


@pytest.mark.parametrize("seed", range(10))
def test_the_rounding_in_an_orthogonal_basis_changes_no_verdict(seed):
    """The second column is zero, to rounding, in most rows."""
    rng = np.random.default_rng(seed)
    contrast = np.append([1, -1, 1, -1], np.zeros(36))
    X = with_intercept(contrast, rng.integers(2, size=40), rng.random(40) < 0.2)
    y = np.maximum(rng.integers(2, size=40), X[:, 3])
    verdict = regression(np.linalg.qr(X)[0] + 1e-17 * rng.normal(size=X.shape), y, 1).solve()
    assert np.array_equal(verdict.fixed, oracle.fixed_rows(*oracle.rays(X, y, 1)))
