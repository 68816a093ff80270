"""A spike-and-slab prior for 477 DTI voxels. Source: Efron (2018), (5.7)-(5.16), with exact bins."""

import numpy as np

import cigopt as cg

left = [1, 1, 0, 3, 3, 4, 8, 11, 16, 16, 16, 30, 40, 28, 34, 31, 30, 23]
counts = cg.Counts([*left, 23, 28, 29, 18, 14, 19, 10, 4, 9, 10, 4, 2, 3, 0, 3, 3, 1, 1, 1])
mixture = cg.Mixture(cg.Normal(1), np.arange(-12, 19) / 5, np.linspace(-3.3, 4.1, 38))
problem = cg.PenalizedMLE(cg.GModel(mixture, cg.Polynomial(7), spike=0), counts)

answer = {"value": "-1539.805216"}
