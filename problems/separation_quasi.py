"""Quasi-complete separation fixes the two outer rows. Source: by inspection."""

import cigopt as cg

model = cg.GLM([[1, x] for x in (-1, 0, 0, 0, 1)], cg.Binomial())
problem = cg.Recession(model, [0, 0, 1, 1, 1])

answer = {"fixed": "1 0 0 0 1", "direction": "0.000000 1.000000"}
