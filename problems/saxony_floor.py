"""The least variance under Anaya-Izquierdo et al. (8), (9) and (10). Source: Geissler (1889)."""

import cigopt as cg

boys = cg.Counts([3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7])
problem = cg.MinVariance(boys).subject_to(
    cg.SubsetBounds(0.95), cg.LikelihoodFloor(deviance=3.841459), cg.UnseenMass(0.001)
)

answer = {"value": "3.373529"}
