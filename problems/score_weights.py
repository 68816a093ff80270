"""The weights that debias a lasso. Source: Javanmard and Montanari (2014), by closed form.

With unit vectors for the other columns, the bound clips each entry of the column.
"""

import numpy as np

from cigopt.fitting.score_weights import ScoreWeights

problem = ScoreWeights([3, -0.5, -2, 4], np.eye(4)[:, :3], bound=1)

answer = {"z": "1.000000 -0.500000 -1.000000 4.000000"}
