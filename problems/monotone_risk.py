"""Risk of malformation that may not fall with drinking. Source: Graubard and Korn (1987).

The answer pools the first two groups: 86 of 31,616.
"""

import cvxpy as cp
import numpy as np

import cigopt as cg

model = cg.GLM(np.eye(5), cg.Binomial([17114, 14502, 793, 127, 38]), link="log")
problem = cg.PenalizedMLE(model, [48, 38, 5, 1, 1]).subject_to(
    monotone=lambda v: cp.diff(v.alpha) >= 0
)

answer = {"fitted": "0.002720142 0.002720142 0.006305170 0.007874016 0.026315789"}
