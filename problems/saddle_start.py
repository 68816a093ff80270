"""A normal mean on a parabola, begun at a minimum of the likelihood. Source: a closed form.

The maxima are where alpha^2 = 5/2.
"""

import autograd.numpy as anp

import cigopt as cg

model = cg.CurvedFamily(cg.Normal(1), lambda a: anp.array([a[0], a[0] ** 2]), start=0)
problem = cg.PenalizedMLE(model, [0, 3]).subject_to(positive=lambda v: v.alpha >= 0)

answer = {"alpha": "1.5811388"}
