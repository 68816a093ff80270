"""Constrained refits that are found many at a time are those that are found one by one."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cigopt as cg
from cigopt.solvers.records import Options
from tests.inference.test_batches import HARD, REGULAR, OneByOne, settled_share

CONSTRAINTS = {
    "ball": lambda v: cp.norm(v.alpha[1:]) <= 0.6,
    "seldom binding": lambda v: cp.sum_squares(v.alpha) <= 3,
    "bounds": lambda v: [v.alpha[1:] >= 0, v.alpha[1] <= 0.7],
    "plane and ball": lambda v: [cp.sum(v.alpha) == 0.5, cp.norm(v.alpha) <= 0.8],
    "diamond": lambda v: cp.norm1(v.alpha[1:]) <= 0.5,
    "apex": lambda v: cp.norm(v.alpha[1:]) <= -v.alpha[0],
}


def batch_of(posed, method="parametric"):
    return posed.batch(posed.solve(), method, None, Options())


@pytest.mark.parametrize(("name", "method"), [("logit", "parametric"), ("normal", "case")])
@pytest.mark.parametrize("constraint", CONSTRAINTS)
def test_the_replicates_are_those_of_single_refits(constraint, name, method):
    posed = REGULAR[name].subject_to(CONSTRAINTS[constraint])
    together, alone = (cg.bootstrap(one, 5, method=method) for one in (posed, OneByOne(posed)))
    assert_allclose(together.replicates, alone.replicates, atol=1e-8)
    assert settled_share(batch_of(posed, method), 40) > 0.7


def test_a_bound_of_zero_is_met_exactly():
    posed = REGULAR["logit"].subject_to(CONSTRAINTS["bounds"])
    together, alone = (cg.bootstrap(one, 12).replicates == 0 for one in (posed, OneByOne(posed)))
    assert together.any()
    assert_array_equal(together, alone)


def test_a_refit_that_does_not_exist_is_found_alone():
    posed = HARD["separated"].subject_to(lambda v: v.alpha[1] >= 0.5)
    together, alone = (cg.bootstrap(one, 15).replicates for one in (posed, OneByOne(posed)))
    assert np.isinf(together).any()
    assert_allclose(together, alone, atol=1e-8)


def test_a_statistic_sees_each_refits_own_multipliers():
    posed = REGULAR["logit"].subject_to(ball=CONSTRAINTS["ball"])

    def statistic(fit):
        return [fit.duals["ball"], fit.loglik, len(fit.binding)]

    together, alone = (cg.bootstrap(p, 6, statistic=statistic) for p in (posed, OneByOne(posed)))
    assert_allclose(together.replicates, alone.replicates, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "constraint"),
    [
        ("logit", lambda v: cp.log_sum_exp(v.alpha) <= 1),
        ("weighted", lambda v: v.alpha[0] <= v.data.mean() - 1.5),
        ("identity", CONSTRAINTS["ball"]),
        ("ridge", CONSTRAINTS["ball"]),
    ],
)
def test_other_cones_data_edges_and_penalties_are_left_to_single_refits(name, constraint):
    assert batch_of(REGULAR[name].subject_to(constraint)) is None
