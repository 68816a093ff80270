"""The point (0, 2) and the wedge below the diagonal. Source: closed form."""

import cigopt as cg

problem = cg.ConeProjection([[1, 0], [1, 1], [2, 1]], [0, 2])

answer = {"projection": "1.000000 1.000000", "polar": "-1.000000 1.000000"}
