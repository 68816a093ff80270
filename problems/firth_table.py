"""In a 2 x 2 table Firth's penalty adds a half to each cell. Source: Firth (1993).

So 0 of 10 against 3 of 10 give the shares 0.5 / 11 and 3.5 / 11.
"""

import cigopt as cg

problem = cg.PenalizedMLE(cg.GLM([[1, 0], [1, 1]], cg.Binomial(10)), [0, 3], cg.Firth())

answer = {"fitted": "0.04545455 0.3181818"}
