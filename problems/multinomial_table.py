"""A saturated multinomial regression. Source: closed form; each is a log odds, or their ratio."""

import cigopt as cg

model = cg.GLM([[1, 0]] * 3 + [[1, 1]] * 3, cg.Multinomial(), weights=[4, 8, 2, 3, 3, 12])
problem = cg.PenalizedMLE(model, ["bus", "car", "train"] * 2)

answer = {"alpha": "0.693147 -0.693147 -0.693147 2.079442"}
