"""The weights behind `shrink`. The oracle is EM and stationarity, on scipy's densities."""

import numpy as np
from scipy import stats

import cigopt as cg
from cigopt.bayes.shrinkage.problem import DEVIANCE
from tests.coverage.shrink import DESIGNS, draw
from tests.stress.case import Case


def shrinkage(rng):
    design, unit = DESIGNS[rng.integers(len(DESIGNS))], 10.0 ** rng.uniform(-9, 9)
    _, x, se = unit * np.array(draw(*design, int(10 ** rng.uniform(0.7, 2.3)), rng.integers(10**9)))
    result = cg.shrink(x, se, prior=rng.choice(["scale", "free"]), independent=True)
    laws, scale = result.fit.family.components, result.fit.family.dependence.unit
    means, sds = (scale * np.append(0, one)[:, None] for one in (laws.mean, laws.sd))
    matrix = stats.norm.pdf(x, means, np.hypot(sds, se)) * se

    def check(fit):
        # No prior within the floor has a heavier spike if some multiplier makes this one stationary.
        marginal, w = fit.weights @ matrix, fit.weights
        slopes = matrix @ (1 / marginal)
        assert np.isclose(fit.loglik, np.log(marginal / se).sum(), atol=1e-6), "log-likelihood"
        assert fit.loglik >= _best(matrix) - np.log(se).sum() - DEVIANCE / 2 - 1e-4, "the floor"
        if w[0] < 0.999:
            assert slopes[1:].max() <= 1.02 * (w[1:] @ slopes[1:]) / w[1:].sum(), "stationarity"

    return Case(result.problem, check=check)


def _best(matrix):
    w = np.full(len(matrix), 1 / len(matrix))
    for _ in range(2_000):
        w *= matrix @ (1 / (w @ matrix)) / matrix.shape[1]
    return np.log(w @ matrix).sum()


GENERATORS = {"shrink": shrinkage}
