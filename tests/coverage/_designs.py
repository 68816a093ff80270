"""The simulated designs of the coverage study. Each draws one `Sample` from a generator."""

from dataclasses import dataclass
from typing import Any

import autograd.numpy as anp
import cvxpy as cp
import numpy as np
import statsmodels.api as sm
from scipy import special

import cigopt as cg
from tests.support import with_intercept

LINKS = sm.families.links


@dataclass(frozen=True)
class Sample:
    """`peer` is the statsmodels model whose Wald interval goes beside ours, if there is one."""

    problem: Any
    target: Any
    truth: Any
    peer: Any = None
    calibration: str = "auto"


def glm(X, y, family, peer, target, truth, link=None, **options):
    problem = cg.PenalizedMLE(cg.GLM(X, family, link), y)
    return Sample(problem, target, truth, sm.GLM(y, X, peer), **options)


def logistic(n, p):
    def draw(rng):
        X, truth = rng.normal(size=(n, p)), np.r_[1, np.full(p // 4, 2 / p**0.5), np.zeros(p)][:p]
        y = rng.binomial(1, special.expit(X @ truth))
        return glm(X, y, cg.Binomial(), sm.families.Binomial(), 0, 1.0)

    return draw


def matched_pairs(rng):
    """Concordant pairs say nothing, and are left out to save time."""
    y = rng.binomial(1, special.expit(rng.normal(size=(100, 1)) + np.array([0, 1])))
    y = y[y.sum(axis=1) == 1]
    X = np.column_stack([np.tile([0, 1], len(y)), np.eye(len(y)).repeat(2, axis=0)])
    return glm(X, y.ravel(), cg.Binomial(), sm.families.Binomial(), 0, 1.0)


def gamma(n, p, shape, link="log"):
    def draw(rng):
        X = with_intercept(*rng.uniform(-1, 1, (p - 1, n)))
        eta = 1 + 0.4 * X[:, 1]
        y = rng.gamma(shape, (np.exp(eta) if link == "log" else 1 / eta) / shape)
        peer = sm.families.Gamma(LINKS.Log() if link == "log" else LINKS.InversePower())
        return glm(X, y, cg.Gamma(), peer, 0, 1.0, link)

    return draw


def probit(rng):
    X = with_intercept(*rng.normal(size=(7, 60)))
    y = rng.binomial(1, special.ndtr(0.3 + 0.6 * X[:, 1] - 0.4 * X[:, 2]))
    return glm(X, y, cg.Binomial(), sm.families.Binomial(LINKS.Probit()), 1, 0.6, "probit")


def log_binomial(rng):
    X = with_intercept(*rng.uniform(0, 1, (3, 80)))
    y = rng.binomial(1, np.exp(-1.6 + 0.8 * X[:, 1]))
    return glm(X, y, cg.Binomial(), sm.families.Binomial(LINKS.Log()), 1, 0.8, "log")


def sparse_poisson(rng):
    X = with_intercept(*rng.normal(size=(9, 40)))
    y = rng.poisson(np.exp(-0.3 + 0.5 * X[:, 1]))
    return glm(X, y, cg.Poisson(), sm.families.Poisson(), 0, -0.3)


def often_separated(n, *truth):
    def draw(rng):
        X = with_intercept(*rng.normal(size=(len(truth) - 1, n)))
        y = rng.binomial(1, special.expit(X @ truth))
        return glm(X, y, cg.Binomial(), sm.families.Binomial(), 1, float(truth[1]))

    return draw


def median_dose(rng):
    dose = np.arange(6.0)
    y = rng.binomial(6, special.expit(0.9 * (dose - 3.2)))
    problem = cg.PenalizedMLE(cg.GLM(with_intercept(dose), cg.Binomial(6)), y)
    return Sample(problem, lambda a: -a[0] / a[1], 3.2)


def risk_difference(rng):
    X = with_intercept(np.arange(50) % 2, *rng.normal(size=(4, 50)))
    y = rng.binomial(1, special.expit(-0.5 + X[:, 1] + 0.5 * X[:, 2]))
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y)
    truth = special.expit(0.5) - special.expit(-0.5)
    return Sample(problem, lambda a: special.expit(a[0] + a[1]) - special.expit(a[0]), truth)


TIMES = np.linspace(0, 4, 12)
DECAY = cg.CurvedFamily(cg.Poisson(), lambda a: a[0] * anp.exp(-a[1] * TIMES) + 1, start=[12, 0.8])
DOSES = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.10], 2)
KINETICS = cg.CurvedFamily(cg.Normal(), lambda a: a[0] * DOSES / (a[1] + DOSES), start=[200, 0.06])


def poisson_decay(rng):
    return Sample(cg.PenalizedMLE(DECAY, rng.poisson(12 * np.exp(-0.8 * TIMES) + 1)), 1, 0.8)


def kinetics(rng):
    return Sample(cg.PenalizedMLE(KINETICS, rng.normal(200 * DOSES / (0.06 + DOSES), 20)), 1, 0.06)


def negative_binomial(rng):
    X = with_intercept(*rng.normal(size=(4, 50)))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.4 * X[:, 1])))
    return Sample(cg.PenalizedMLE(cg.GLM(X, cg.NegativeBinomial()), y), 1, 0.4)


def censored_weibull(rng):
    X = with_intercept(*rng.normal(size=(4, 40)))
    time = np.exp(0.5 * X[:, 1]) * rng.weibull(1.5, 40)
    family = cg.Censored(cg.Weibull(), right=time > 1.3)
    return Sample(cg.PenalizedMLE(cg.GLM(X, family), time.clip(max=1.3)), 1, 0.5)


def ordinal(rng):
    X = rng.normal(size=(60, 6))
    y = np.digitize(X[:, 0] + rng.logistic(size=60), [-1, 0, 1])
    return Sample(cg.PenalizedMLE(cg.GLM(X, cg.Ordinal()), y), 0, 1.0)


def negative_binomial_counts(rng):
    X = with_intercept(rng.normal(size=200))
    y = rng.negative_binomial(2, 2 / (2 + np.exp(1 + 0.4 * X[:, 1])))
    return glm(X, y, cg.Poisson(), sm.families.Poisson(), 1, 0.4, calibration="robust")


def growing_errors(rng):
    X = with_intercept(rng.exponential(size=200))
    y = rng.normal(X[:, 1], 0.2 + X[:, 1])
    return glm(X, y, cg.Normal(), sm.families.Gaussian(), 1, 1.0, calibration="robust")


def normal_means(truth, constraint, target, rng):
    y, X = rng.normal(truth), np.eye(len(truth))
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Normal(1)), y).subject_to(constraint)
    return Sample(problem, target, float(target @ truth))


def flat_monotone(rng):
    return normal_means(np.zeros(10), lambda v: cp.diff(v.alpha) >= 0, np.r_[-1, [0] * 8, 1], rng)


def sum_of_non_negative(rng):
    return normal_means(np.r_[5, 5, np.zeros(28)], lambda v: v.alpha >= 0, np.ones(30), rng)


def random_cone(rng):
    """A fresh cone, target and truth each time; the truth is at the apex or on a face."""
    size = rng.integers(2, 9)
    rays = rng.normal(size=(size, size)) + rng.uniform(0, 1)
    truth, rows = (
        rays @ (rng.exponential(size=size) * (rng.random(size) < 0.3)),
        np.linalg.inv(rays),
    )
    return normal_means(truth, lambda v: rows @ v.alpha >= 0, rng.normal(size=size), rng)


def monotone_logistic(rng):
    truth = np.array([-1, -1, -1, -0.5, -0.5, -0.5])
    model = cg.GLM(np.eye(6), cg.Binomial(25))
    problem = cg.PenalizedMLE(model, rng.binomial(25, special.expit(truth)))
    return Sample(problem.subject_to(lambda v: cp.diff(v.alpha) >= 0), [-1, 0, 0, 0, 0, 1], 0.5)


def non_negative_poisson(rng):
    X = with_intercept(*(rng.normal(size=(5, 50)) + rng.normal(size=50)))
    y = rng.poisson(np.exp(0.5 + 0.3 * X[:, 1]))
    sample = glm(X, y, cg.Poisson(), sm.families.Poisson(), 1, 0.3)
    return Sample(sample.problem.subject_to(lambda v: v.alpha[1:] >= 0), 1, 0.3, sample.peer)


def ridge(rng):
    """The strength is the one that predicts best when coefficients have an sd of 0.15."""
    X, truth = rng.normal(size=(100, 20)), np.r_[0.4, np.random.default_rng(0).normal(0, 0.12, 19)]
    y = rng.normal(X @ truth)
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Normal()), y, cg.Ridge(1 / (2 * 0.15**2)))
    return Sample(problem, 0, 0.4, sm.OLS(y, X))


def lasso_poisson(rng):
    X = with_intercept(*rng.normal(size=(10, 80)))
    y = rng.poisson(np.exp(0.5 + 0.3 * X[:, 1] - 0.2 * X[:, 2]))
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y, cg.Lasso(15, np.arange(11) > 0))
    return Sample(problem, 1, 0.3, sm.GLM(y, X, sm.families.Poisson()))


def joint(family, link, tested):
    def draw(rng):
        X = with_intercept(*rng.normal(size=(19, 100)))
        eta = 0.2 + (0.5 * X[:, 1] if tested < 19 else 0 * X[:, 1])
        y = {
            cg.Binomial: lambda: rng.binomial(1, (special.ndtr if link else special.expit)(eta)),
            cg.Poisson: lambda: rng.poisson(np.exp(eta - 0.7)),
            cg.Gamma: lambda: rng.gamma(1, np.exp(eta)),
        }[family]()
        problem = cg.PenalizedMLE(cg.GLM(X, family(), link), y)
        return Sample(problem, cg.Joint(*range(20 - tested, 20)), 0.0)

    return draw


def ordering(model, draw, no_trend):
    def sample(rng):
        problem, rising = cg.PenalizedMLE(model, draw(rng)), lambda v: cp.diff(v.alpha) >= 0
        if no_trend:
            return Sample(problem.subject_to(rising), lambda v: cp.diff(v.alpha) == 0, None)
        return Sample(problem, rising, None)

    return sample


GROUPS = cg.GLM(np.eye(4).repeat(4, axis=0), cg.Normal()), lambda rng: rng.normal(size=16)
RATES = cg.GLM(np.eye(5), cg.Binomial(40)), lambda rng: rng.binomial(40, 0.3, 5)

# A name that ends in * is of a design that the rules were not chosen on.
REGULAR = {
    "Logistic, 100 x 20": logistic(100, 20),
    "Logistic, 400 x 80": logistic(400, 80),
    "100 matched pairs": matched_pairs,
    "Gamma, 30 x 5, shape 0.5": gamma(30, 5, 0.5),
    "Negative binomial counts as Poisson, robust": negative_binomial_counts,
    "Errors that grow with x, robust": growing_errors,
    "Gamma, inverse link, 12 x 3*": gamma(12, 3, 3.0, "inverse"),
    "Probit, 60 x 8*": probit,
    "Log-binomial, 80 x 4*": log_binomial,
    "Poisson of small counts, 40 x 10*": sparse_poisson,
    "Logistic, 20 x 3, 10% separated": often_separated(20, 0, 2, 1),
    "Logistic, 25 x 5, often separated*": often_separated(25, 0.5, 1.5, -1.5, 1, 0),
    "Negative binomial, 50 x 5*": negative_binomial,
    "Censored Weibull, 40 x 5*": censored_weibull,
    "Ordinal, 60 x 6*": ordinal,
    "Median dose -a / b*": median_dose,
    "Risk difference, 50 x 6*": risk_difference,
    "Poisson decay curve*": poisson_decay,
    "Michaelis-Menten constant*": kinetics,
}
RESTRICTED = {
    "10 monotone means, flat; last less first": flat_monotone,
    "Sum of 30 non-negative means": sum_of_non_negative,
    "Ridge, 100 x 20": ridge,
    "Random cones, 2 to 8 dimensions*": random_cone,
    "Monotone log odds, 6 doses*": monotone_logistic,
    "Poisson with non-negative slopes*": non_negative_poisson,
    "Lasso, Poisson, 80 x 11*": lasso_poisson,
}
JOINT = {
    "Logistic, 19 of 20*": joint(cg.Binomial, None, 19),
    "Logistic, 5 of 20*": joint(cg.Binomial, None, 5),
    "Probit, 10 of 20*": joint(cg.Binomial, "probit", 10),
    "Poisson, 10 of 20*": joint(cg.Poisson, None, 10),
    "Gamma, 10 of 20*": joint(cg.Gamma, "log", 10),
}
ORDERS = {
    "4 normal means are ordered*": ordering(*GROUPS, no_trend=False),
    "4 normal means, no trend against an order*": ordering(*GROUPS, no_trend=True),
    "5 proportions are ordered*": ordering(*RATES, no_trend=False),
    "5 proportions, no trend against an order*": ordering(*RATES, no_trend=True),
}
