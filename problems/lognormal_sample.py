"""A lognormal sample. Source: closed form; the logarithms have mean 2 log 2 and sd 2^(1/2) log 2."""

import numpy as np

import cigopt as cg

problem = cg.PenalizedMLE(cg.GLM(np.ones(5), cg.LogNormal()), [1, 2, 4, 8, 16])

answer = {"alpha": "1.386294 -0.019939"}
