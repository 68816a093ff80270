"""Weeks of remission under 6-MP and placebo, with a constant hazard. Source: Freireich et al. (1963).

Each mean is the time at risk over the relapses: 359 / 9 and 182 / 21.
"""

import numpy as np

import cigopt as cg

relapsed = [6, 6, 6, 7, 10, 13, 16, 22, 23]
in_remission = [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
placebo = [1, 1, 2, 2, 3, 4, 4, 5, 5, 8, 8, 8, 8, 11, 11, 12, 12, 15, 17, 22, 23]
family = cg.Censored(cg.Weibull(shape=1), right=np.repeat([False, True, False], [9, 12, 21]))
model = cg.GLM(np.repeat(np.eye(2), 21, axis=0), family)
problem = cg.PenalizedMLE(model, relapsed + in_remission + placebo)

answer = {"alpha": "3.686098 2.159484"}
