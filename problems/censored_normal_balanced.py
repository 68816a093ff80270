"""Normal responses censored alike on both sides of 5. Source: by symmetry."""

import numpy as np

import cigopt as cg

y = np.array([2, 2, 4, 5, 6, 8, 8])
model = cg.GLM(np.ones(7), cg.Censored(cg.Normal(sd=2), right=y == 8, left=y == 2))
problem = cg.PenalizedMLE(model, y)

answer = {"alpha": "5.000000"}
