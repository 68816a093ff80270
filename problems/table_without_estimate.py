"""A 2x2x2 table with positive margins and no estimate. Source: closed form; the limit is the data."""

from itertools import product

import cigopt as cg

X = [[1, a, b, c, a * b, a * c, b * c] for a, b, c in product((0, 1), repeat=3)]
problem = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), [0, 3, 5, 2, 4, 6, 1, 0])

answer = {
    "fitted": "0.0000 3.0000 5.0000 2.0000 4.0000 6.0000 1.0000 0.0000",
    "exists": "0",
    "df": "0",
}
