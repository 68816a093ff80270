"""A constraint of your own: the distribution is no rougher than the data's."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

import cigopt as cg


@dataclass(frozen=True)
class Smooth:
    """The second differences of pi are at most `share` of the length of the data's."""

    share: float

    def __call__(self, v):
        limit = self.share * np.linalg.norm(np.diff(v.data.frequencies, 2))
        return cp.norm(cp.diff(v.pi, 2)) <= limit


# Geissler (1889): boys among 12 children, in 6,115 families.
boys = cg.Counts([3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7])

# One class serves every problem that has a pi, and everything derived from that problem.
print(cg.MinVariance(boys).subject_to(Smooth(1.0)).solve(), end="\n\n")
print(cg.EmpiricalLikelihood(boys).subject_to(Smooth(0.7)).interval(), end="\n\n")

try:
    cg.MinVariance(boys).subject_to(Smooth(1.0), peak=lambda v: v.pi[6] >= 0.5).solve()
except cg.Infeasible as conflict:
    print(conflict)
