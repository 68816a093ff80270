"""The most null prior, seen without noise. Source: the binomial likelihood interval for 60 of 100."""

import numpy as np

import cigopt as cg

fit = cg.NPMLE(cg.Mixture.from_matrix(np.eye(3)), cg.Counts([60, 25, 15])).solve()
problem = cg.MostNullPrior(fit)

answer = {"value": "0.69259"}
