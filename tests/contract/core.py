"""The models, penalties and constraints that `test_contract.py` crosses with every verb."""

import autograd.numpy as anp
import cvxpy as cp
import numpy as np

import cigopt as cg
from examples import new_family, new_likelihood, new_link
from tests.support import with_intercept

RNG = np.random.default_rng(7)
x = np.linspace(-1, 1, 24)
X = with_intercept(x, np.sin(5 * x))
MEAN = np.exp(1 + 0.8 * x)
COUNTS, REAL = RNG.poisson(MEAN), RNG.gamma(20, MEAN / 20)
HITS = RNG.binomial(5, MEAN / 8)
EMPTY_GROUP = with_intercept(x, x < -0.7)
Z = np.r_[RNG.normal(-0.5, 1.2, 150), RNG.normal(2, 1.2, 50)]
TABLE = cg.Counts([4, 9, 16, 12, 11, 5, 3])


def growth(a):
    return a[0] * anp.exp(a[1] * x)


def genotypes(a):
    return anp.array([0, a[0], 2 * a[0] + a[1], 3 * a[0] + a[1] ** 2])


# Each gives a problem. The verbs ask about parameter 1, whose estimate is finite.
MODELS = {
    "normal": lambda: cg.PenalizedMLE(cg.GLM(X, cg.Normal()), REAL),
    "normal, log link": lambda: cg.PenalizedMLE(cg.GLM(X, cg.Normal(), "log"), REAL),
    "gamma": lambda: cg.PenalizedMLE(cg.GLM(X, cg.Gamma(), "log", precision=1.5 + x), REAL),
    "poisson": lambda: cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), COUNTS),
    "poisson, identity link": lambda: cg.PenalizedMLE(cg.GLM(X, cg.Poisson(), "identity"), COUNTS),
    "probit": lambda: cg.PenalizedMLE(cg.GLM(X, cg.Binomial(5), "probit"), HITS),
    "separated": lambda: cg.PenalizedMLE(cg.GLM(EMPTY_GROUP, cg.Binomial(5)), HITS * (x > -0.7)),
    "curve": lambda: cg.PenalizedMLE(cg.CurvedFamily(cg.Normal(), growth, start=[1, 0]), REAL),
    "multinomial curve": lambda: cg.PenalizedMLE(
        cg.CurvedFamily(cg.Multinomial(), natural=genotypes, start=[0, 0]),
        [10, 14, 30, 31],
    ),
    "finite": lambda: cg.PenalizedMLE(cg.FiniteFamily.binomial(6, "altham"), TABLE),
    "own link": lambda: cg.PenalizedMLE(new_link.model, new_link.killed),
    "own family": lambda: cg.PenalizedMLE(new_family.model, new_family.shares),
    "own likelihood": lambda: cg.PenalizedMLE(new_likelihood.likelihood, None),
    "g-model": lambda: cg.PenalizedMLE(
        cg.GModel(cg.Mixture(cg.Normal(1), np.linspace(-3, 4, 15)), cg.Polynomial(2)),
        Z,
    ),
}


class OwnRidge:
    """`cg.Ridge(0.5, weights)`, written by hand."""

    def __init__(self, weights):
        self.weights = weights

    def expression(self, alpha):
        return cp.sum_squares(cp.multiply(self.weights, alpha)) / 2

    def gradient(self, alpha):
        return self.weights**2 * alpha

    def hessian(self, alpha):
        return np.diag(self.weights**2)


def penalties(size):
    """Each shrinks parameter 1 alone, so that whether the others exist is still a question."""
    weights = np.eye(size)[1]
    return {"none": cg.Ridge(0), "built in": cg.Ridge(0.5, weights), "own": OwnRidge(weights)}


class Cap:
    def __init__(self, bound):
        self.bound = bound

    def __call__(self, v):
        return v.alpha[1] <= self.bound


def constraints(estimate, error):
    binding = Cap(estimate - error)
    return {
        "none": None,
        "idle": Cap(estimate + 500 * error),
        "binding": binding,
        "wrapped": lambda v: binding(v),
    }
