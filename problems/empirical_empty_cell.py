"""An empty cell takes mass. Source: Anaya-Izquierdo et al., the problem stated in Theorem 4."""

import cigopt as cg

data = cg.Counts([5, 5, 0], values=[0, 1, 10])
problem = cg.EmpiricalLikelihood(data, mean=0.9, support="declared")

answer = {"statistic": "0.832608"}
