"""The variances that most hurt a slope, none above 1.8. Source: closed form.

The slope's loadings are x / 10, and variances that grow by d use up sum d^2 / 2 of the unit ball.
The two outer rows reach the cap, and the two inner ones share what is left.
"""

import numpy as np

import cigopt as cg

design = np.column_stack([np.ones(5), np.arange(-2, 3)])
fit = cg.PenalizedMLE(cg.GLM(design, cg.Normal(sd=1)), [0, 2, 1, 3, 5]).solve()
problem = cg.RegressionDirection(fit, 1).subject_to(cap=lambda v: v.variance <= 1.8)

answer = {"value": "0.0760000", "variance": "1.80000 1.60000 1.00000 1.60000 1.80000"}
