"""The most sensitive direction for the binomial. Source: Geissler (1889), boys among 12 children."""

import cigopt as cg

boys = cg.Counts([3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7])
problem = cg.SensitiveDirection(cg.FiniteFamily.binomial(12), boys)

answer = {"value": "4.056020"}
