"""The tests that decide a ladder's verdicts, and the direction that they look along.

Whole ladders are too slow for every model. `sensitivity/test_ladder.py` climbs a few of them.
"""

import numpy as np

import cigopt as cg
from cigopt.sensitivity.climb import screen_of


def screen(problem, fit, value):
    found = screen_of(fit, np.eye(fit.alpha.size)[1])
    return [*found.errors[0], *found.pvalues()[0]]


VERBS = {
    "ladder's tests": screen,
    "direction": lambda problem, fit, value: cg.RegressionDirection(fit, 1).solve().value,
}
MAY_REFUSE = set(VERBS)
