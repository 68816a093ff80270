"""A calibrated interval, beside the first-order one."""

import numpy as np
from scipy import special

import cigopt as cg
from tests.benchmarks.harness import Job
from tests.support import with_intercept


def jobs():
    rng = np.random.default_rng(11)
    for n, p in ((100, 5), (10_000, 20)):
        X = with_intercept(*rng.normal(size=(p - 1, n)))
        hits, amounts = rng.binomial(1, special.expit(X[:, 1])), rng.gamma(2, np.exp(X[:, 1] / 2))
        logistic = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), hits)
        problems = {
            "logistic": logistic,
            "probit": cg.PenalizedMLE(cg.GLM(X, cg.Binomial(), "probit"), hits),
            "gamma": cg.PenalizedMLE(cg.GLM(X, cg.Gamma(), "log"), amounts),
            "non-negative logistic": logistic.subject_to(lambda v: v.alpha[1:] >= 0),
        }
        for name, problem in problems.items():
            yield Job(
                f"{name}, {n:,} x {p}",
                lambda problem=problem: problem.interval(1),
                lambda problem=problem: problem.interval(1, calibration="chi-square"),
                "chi-square",
                1 / 1.5,
                lambda ours, theirs: abs(ours.high - theirs.high),
            )
