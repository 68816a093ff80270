"""A geometric mean, by an equation that is not linear. Source: closed form.

On the values 1 and 16 it is 2 only with the weights 3 / 4 and 1 / 4.
"""

import numpy as np

import cigopt as cg

equations = cg.EstimatingEquations.from_function(lambda x, a: np.log(x / a[0]), [1.0, 16.0], [4])
problem = cg.EmpiricalLikelihood(equations, 2)

answer = {"pi": "0.750000 0.250000", "value": "-1.673976"}
