"""Empirical likelihood at the low end of the 95% interval for the mean number of boys.

Source: Geissler (1889), 6,115 families of 12 children in Saxony.
"""

import cigopt as cg

boys = cg.Counts([3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7])
problem = cg.EmpiricalLikelihood(boys, mean=6.183757)

answer = {"pvalue": "0.05000"}
