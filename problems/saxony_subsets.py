"""The greatest variance under Anaya-Izquierdo et al. (8). Source: Geissler (1889)."""

import cigopt as cg

boys = cg.Counts([3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7])
problem = cg.MaxVariance(boys).subject_to(cg.SubsetBounds(0.95, simultaneous=False))

answer = {"value": "3.673969"}
