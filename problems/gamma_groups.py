"""Gamma responses in two groups. Source: closed form, since each fitted mean is its group's."""

import cigopt as cg

data = {"time": [1, 2, 6, 4, 8], "group": list("aaabb")}
problem = cg.glm("time ~ group", data, cg.Gamma(shape=2), "log")

answer = {"fitted": "3.000000 3.000000 3.000000 6.000000 6.000000"}
