import numpy as np
import pytest
from numpy.testing import assert_allclose

import cigopt as cg
from tests.support import CONIC, TOY_Y

MEANS = cg.GLM(np.eye(7), cg.Normal(1))


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_it_is_whittakers_smoother(solver):
    steps = np.diff(np.eye(7), 2, axis=0)
    smoother = np.linalg.inv(np.eye(7) + 6 * steps.T @ steps)
    fit = cg.PenalizedMLE(MEANS, TOY_Y, cg.Roughness(3)).solve(solver)
    assert_allclose(fit.alpha, smoother @ TOY_Y, atol=1e-10 if solver is None else 2e-3)
    assert_allclose(fit.covariance(), smoother @ smoother, atol=1e-10)
    assert_allclose(fit.influence, smoother, atol=1e-10)


@pytest.mark.parametrize("over", [[1, 2, 3], np.isin(range(7), [1, 2, 3])])
def test_it_acts_only_on_the_sequence(over):
    fit = cg.PenalizedMLE(MEANS, TOY_Y, cg.Roughness(1e8, 1, over)).solve()
    assert_allclose(fit.alpha, [1, 6, 6, 6, 7, 14, 15], 1e-6)


@pytest.mark.parametrize(("over", "message"), [([0, 1], "order 2"), ([5, 6, 7], "over must be")])
def test_a_bad_sequence_is_refused(over, message):
    with pytest.raises(cg.InputError, match=message):
        cg.PenalizedMLE(MEANS, TOY_Y, cg.Roughness(over=over)).solve()
