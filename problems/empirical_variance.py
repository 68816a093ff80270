"""A mean and a variance, held together. Source: closed form, since they fix a law on three values."""

import cigopt as cg

equations = cg.EstimatingEquations.variance(cg.Counts([2, 5, 3], values=[-1, 0, 1]))
problem = cg.EmpiricalLikelihood(equations, {"mean": 0, "variance": 0.5})

answer = {"value": "-10.397208", "pi": "0.250000 0.500000 0.250000"}
