"""Counts that vary less than a Poisson's have an infinite size. Source: closed form.

The Poisson limit has the mean 155 / 90.
"""

import numpy as np

import cigopt as cg

model = cg.GLM(np.ones(5), cg.NegativeBinomial(), weights=[10, 30, 30, 15, 5])
problem = cg.PenalizedMLE(model, [0, 1, 2, 3, 4])

answer = {"alpha": "0.5436154 inf"}
