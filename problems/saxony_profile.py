"""Altham's model at the upper end of its 95% interval for the mean. Source: Geissler (1889)."""

import cigopt as cg

boys = cg.Counts([3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7])
problem = cg.ProfileLikelihood(cg.FiniteFamily.binomial(12, "altham"), boys, mean=6.277394)

answer = {"statistic": "3.841"}
