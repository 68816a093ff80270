"""Efron's toy model (1.1)-(1.3) with the penalty (4.2). Source: Efron (2018), section 4."""

import cigopt as cg

model = cg.GLM([[1, x] for x in range(-3, 4)], cg.Poisson(), link="identity")
problem = cg.PenalizedMLE(model, [1, 1, 6, 11, 7, 14, 15], cg.Norm(1))

answer = {"alpha": "6.8371241 2.0579629"}
