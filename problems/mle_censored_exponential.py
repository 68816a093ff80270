"""A log-likelihood in plain numpy: exponential remission times, 12 of 21 of them censored.

Source: Freireich et al. (1963), the treated group. The rate is the 9 relapses over the 359 weeks.
"""

import numpy as np

import cigopt as cg

weeks = np.array([6, 6, 6, 7, 10, 13, 16, 22, 23, 6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35])
relapsed = np.arange(21) < 9


def loglik(rate):
    return relapsed * np.log(rate) - rate * weeks


problem = cg.mle(loglik, [0.1], bounds={"rate": (0, None)})

answer = {"alpha": "0.02506964", "loglik": "-42.17488"}
