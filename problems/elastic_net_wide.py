"""An elastic net with twice as many columns as rows. Source: Zou and Hastie (2005), by closed form.

Each response has two identical columns, which the ridge makes share its effect equally. Each then
takes (|y| - 2) / 3 if that is positive, so the fitted value is twice as much.
"""

import numpy as np

import cigopt as cg

model = cg.GLM(np.hstack([np.eye(12), np.eye(12)]), cg.Normal(1))
problem = cg.PenalizedMLE(model, [8, -5, 3.5, *[1] * 9], cg.Lasso(2) + cg.Ridge(0.5))

answer = {"fitted": "4.000000 -2.000000 1.000000" + " 0.000000" * 9}
