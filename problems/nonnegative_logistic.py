"""A dose that may not protect, though 6 of 10 fall to 2 of 10. Source: closed form.

The two groups are pooled.
"""

import cigopt as cg

model = cg.GLM([[1, 0], [1, 1]], cg.Binomial(10), names=["base", "dose"])
problem = cg.PenalizedMLE(model, [6, 2]).subject_to(harmful=lambda v: v.alpha["dose"] >= 0)

answer = {"fitted": "0.4000000 0.4000000"}
