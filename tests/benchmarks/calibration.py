"""Profile intervals beside R's, and a calibrated interval beside the first-order one."""

from functools import partial

import cvxpy as cp
import numpy as np
from scipy import special

import cigopt as cg
from tests.benchmarks.harness import Job, run_r
from tests.support import with_intercept

CONFINT = """
run <- function() suppressMessages(confint(glm(input$y ~ input$X - 1, family=binomial)))
count <- if (length(input$y) < 1000) 20 else 1
if (count > 1) run()
seconds <- system.time(for (i in 1:count) result <- unname(run()))[[3]] / count
"""


def jobs():
    yield from _all_intervals()
    yield from _calibrated()
    yield from _constrained()


def _logistic(n, p, seed):
    rng = np.random.default_rng(seed)
    X = with_intercept(*rng.normal(size=(p - 1, n)))
    return X, rng.binomial(1, special.expit(X @ rng.normal(size=p) / p**0.5))


def _all_intervals():
    """The fit is included. A summary has each p-value too, and r* is not meant to match R."""
    for n, p in ((200, 5), (10_000, 20)):
        X, y = _logistic(n, p, 12)
        for name, read in (("interval()", _loop), ("summary()", _summary)):
            for calibration in ("chi-square", "r*"):
                yield Job(
                    f"All logistic intervals by {name}, {calibration}, {n:,} x {p}",
                    partial(read, X, y, calibration),
                    partial(run_r, "MASS", CONFINT, {"X": X, "y": y}),
                    "R's confint",
                    10,
                )


def _loop(X, y, calibration):
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y).solve()
    found = (fit.interval(j, calibration=calibration) for j in range(X.shape[1]))
    return [(one.low, one.high) for one in found]


def _summary(X, y, calibration):
    summary = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y).solve().summary(calibration=calibration)
    return summary.table.to_numpy()[:, 2:4]


def _constrained():
    X, y = _logistic(200, 5, 13)
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y)
    constraints = {
        "a ball": lambda v: cp.norm(v.alpha[1:]) <= 0.5,
        "an L1 ball": lambda v: cp.norm1(v.alpha[1:]) <= 0.8,
    }
    for name, constraint in constraints.items():
        held = problem.subject_to(constraint)
        yield Job(f"Logistic interval in {name}, 200 x 5", partial(held.interval, 1))
        yield Job(f"Logistic profile in {name}, 200 x 5", partial(held.profile, 1))
    means = cg.PenalizedMLE(cg.GLM(np.eye(10), cg.Normal(1)), X[:10, 1])
    rising = means.subject_to(lambda v: cp.diff(v.alpha) >= 0)
    yield Job("The range of 10 monotone means", partial(rising.interval, {9: 1, 0: -1}))


def _calibrated():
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
