"""A face of the simplex, with a cap. Source: Anaya-Izquierdo et al., Theorem 3; closed form."""

import cigopt as cg

problem = cg.BoundaryDistance([0.2, 0.4, 0.4], [0]).subject_to(cap=lambda v: v.pi[1] <= 0.3)

answer = {"value": "0.450000", "pi": "0.000000 0.300000 0.700000"}
