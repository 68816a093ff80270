"""Counts that may not fall with the dose. Source: pooling adjacent violators (Ayer et al. 1955).

The doses' means are 2, 5, 3 and 9, and the middle two pool to 4.
"""

import cigopt as cg

data = {"dose": [0, 0, 1, 1, 2, 2, 3, 3], "count": [1, 3, 4, 6, 2, 4, 8, 10]}
problem = cg.glm("count ~ increasing(dose)", data, "poisson")

answer = {"fitted": "2.00000 2.00000 4.00000 4.00000 4.00000 4.00000 9.00000 9.00000"}
