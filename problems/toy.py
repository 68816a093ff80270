"""Efron's toy model (1.1)-(1.3): Poisson with an identity link. Source: Efron (2018), section 1."""

import cigopt as cg

model = cg.GLM([[1, x] for x in range(-3, 4)], cg.Poisson(), link="identity")
problem = cg.PenalizedMLE(model, [1, 1, 6, 11, 7, 14, 15])

answer = {"alpha": "7.8571429 2.3789018"}
