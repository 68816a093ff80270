"""Sums and multiples of penalties, and parameters that a penalty leaves alone."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cigopt as cg
from tests.contract.core import OwnRidge
from tests.support import CONIC

Y = np.array([5.0, 0.5, -3.0, 2.0])
MEANS = cg.GLM(pd.DataFrame(np.eye(4), columns=list("abcd")), cg.Normal(1))


class OwnLasso:
    def expression(self, alpha):
        return cp.norm1(alpha)


def estimate(penalty, solver=None, **arguments):
    return cg.PenalizedMLE(MEANS, Y, penalty, **arguments).solve(solver).alpha


def shrunk(absolute, squared):
    return np.sign(Y) * (np.abs(Y) - absolute).clip(0) / (1 + 2 * squared)


@pytest.mark.parametrize("solver", [None, "DIRECT", *CONIC])
def test_the_elastic_net_has_its_closed_form(solver):
    assert_allclose(estimate(cg.Lasso(1) + cg.Ridge(2), solver), shrunk(1, 2), atol=1e-4)


@pytest.mark.parametrize(
    "penalty",
    [
        OwnLasso() + cg.Ridge(2),
        cg.Lasso(1) + OwnRidge(np.full(4, 2.0)),
        sum([cg.Lasso(0.25), cg.Ridge(2), cg.Lasso(0.75), cg.Norm(0)]),
        np.float64(2) * (cg.Lasso(0.5) + OwnRidge(np.ones(4)) + cg.Ridge(0.5)),
    ],
)
def test_any_mix_adds(penalty):
    assert_allclose(estimate(penalty), shrunk(1, 2), atol=1e-6)


@pytest.mark.parametrize(
    "penalty",
    [
        cg.Lasso(1) + cg.Roughness(1),
        cg.Norm(1) + cg.Ridge(1, [0, 1, 2, 3]),
        cg.Roughness(2, 1) + cg.Ridge(1),
        cg.Lasso(1) + cg.Lasso(1, [1, 0, 0, 1]) + cg.Roughness(1),
    ],
)
def test_the_direct_route_agrees_with_the_cone_program(penalty):
    assert_allclose(estimate(penalty, "DIRECT"), estimate(penalty, "CLARABEL"), atol=1e-4)


@pytest.mark.parametrize(
    "penalty",
    [
        cg.Lasso(1) + cg.Ridge(2),
        OwnLasso() + cg.Ridge(2),
        cg.Lasso(1, {"b": 1}) + OwnRidge(np.full(4, 2)),
    ],
)
def test_an_unpenalized_parameter_is_left_alone_by_every_term(penalty):
    assert_allclose(estimate(penalty, unpenalized=["a"]), [5, *shrunk(1, 2)[1:]], atol=1e-6)


def test_roughness_runs_over_the_others():
    assert_allclose(estimate(cg.Roughness(1e8, 1), unpenalized="a"), [5, *[Y[1:].mean()] * 3], 1e-5)


def test_a_penalty_that_singles_a_parameter_out_keeps_it():
    class OnFirst:
        def expression(self, alpha):
            return cp.abs(alpha[0])

    for penalty in (cg.Lasso(1, {"a": 1}), cg.Lasso(1, [1, 1, 1, 1]), OnFirst()):
        assert estimate(penalty, unpenalized=["a"])[0] == pytest.approx(4)


def test_what_is_no_penalty_or_name_is_refused():
    with pytest.raises(cg.InputError, match="expression"):
        cg.Lasso(1) + 3
    with pytest.raises(cg.InputError, match="factor"):
        -1 * cg.Lasso(1)
    with pytest.raises(cg.InputError, match="unpenalized has the label 'z'"):
        estimate(cg.Lasso(1), unpenalized=["z"])


def test_parameters_are_spared_by_position_too():
    model = cg.GLM(np.eye(2), cg.Normal(1))
    fit = cg.PenalizedMLE(model, [3, 3], cg.Lasso(1), unpenalized=[1]).solve()
    assert fit.alpha == pytest.approx([2, 3])
    for wrong in ([2], [True, False]):
        with pytest.raises(cg.InputError, match="unpenalized"):
            cg.PenalizedMLE(model, [3, 3], cg.Lasso(1), unpenalized=wrong)
