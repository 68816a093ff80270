"""A predicted row's derivatives through its predictors are those in the parameters themselves."""

import numpy as np
import pytest

import cigopt as cg
from cigopt.models.differences import differences

RNG = np.random.default_rng(3)
X, LEVELS = RNG.normal(size=(40, 2)), RNG.integers(3, size=40)


@pytest.mark.parametrize(
    ("family", "y"),
    [(cg.Ordinal(), LEVELS), (cg.Multinomial(), LEVELS), (cg.Weibull(), RNG.weibull(2, 40))],
)
def test_they_are_those_of_the_predictions(family, y):
    fit = cg.PenalizedMLE(cg.GLM(X, family, offset=0.3), y).solve()
    rows = fit.model.new_rows(X[:2], "mean")
    first, second = differences(rows.values, fit.alpha)
    for row, value in enumerate(rows.values(fit.alpha)):
        target = rows.target(row).scaled(fit.standard_errors())
        assert target.value(fit.alpha) == pytest.approx([value])
        assert target.jacobian(fit.alpha)[0] == pytest.approx(first[:, row], abs=1e-6)
        assert target.hessian(fit.alpha, [1.0]) == pytest.approx(second[..., row], abs=1e-5)
