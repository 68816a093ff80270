"""Smoothing a peak. Source: closed form.

With d = (1, -2, 1), the estimate is  y - 2c (d'y) d / (1 + 12c).
"""

import numpy as np

import cigopt as cg

problem = cg.PenalizedMLE(cg.GLM(np.eye(3), cg.Normal(sd=1)), [0, 3, 0], cg.Roughness(1 / 12))

answer = {"alpha": "0.500000 2.000000 0.500000"}
