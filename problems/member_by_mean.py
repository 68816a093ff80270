"""The binomial on two trials whose mean is a half. Source: closed form, with chance 1 / 4."""

import cigopt as cg

problem = cg.MeanParameters(cg.FiniteFamily.binomial(2), [0.5])

answer = {"pi": "0.562500 0.375000 0.0625000"}
