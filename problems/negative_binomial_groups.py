"""Two groups of counts with a known size, whose means may differ at most twofold.

Source: closed form. The bound holds, and the score equation  3 (2 - m) / (2 + m) + 3 (8 - 2 m) /
(2 + 2 m) = 0  for the lower mean is  2 m^2 - 3 m - 10 = 0.
"""

import numpy as np

import cigopt as cg

model = cg.GLM([[1, 0]] * 3 + [[1, 1]] * 3, cg.NegativeBinomial(size=2))
problem = cg.PenalizedMLE(model, [0, 1, 5, 2, 7, 15]).subject_to(
    twofold=lambda v: v.alpha[1] <= np.log(2)
)

answer = {"fitted": "3.108495 3.108495 3.108495 6.216991 6.216991 6.216991"}
