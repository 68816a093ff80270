"""Four responses held to a convex curve. Source: the projection on one halfspace, in closed form.

Only the second difference (1, -2, 1, 0) is negative. It is -6, so the fit adds that row once.
"""

import cigopt as cg

problem = cg.glm("y ~ convex(x)", {"x": [0, 1, 2, 3], "y": [1, 5, 3, 9]}, cg.Normal(1))

answer = {"fitted": "2.00000 3.00000 4.00000 9.00000", "deviance": "6.00000"}
