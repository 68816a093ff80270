"""A kind of problem of your own: Jaynes' loaded die, by maximum entropy."""

import cvxpy as cp
import numpy as np

import cigopt as cg


class MaxEntropy(cg.Problem):
    """maximise  -sum_i pi_i log pi_i  over distributions on `values` with the given mean."""

    def __init__(self, values, mean):
        self.values, self.mean = np.array(values, dtype=float), mean

    def formulate(self):
        pi = cp.Variable(self.values.size)
        return cg.Formulation(
            objective=cp.Maximize(cp.sum(cp.entr(pi))),
            variables={"pi": pi, "values": self.values},
            constraints={"mean": self.values @ pi == self.mean},
            domain=[cp.sum(pi) == 1],
        )


die = MaxEntropy(range(1, 7), mean=4.5).subject_to(sixes=lambda v: v.pi[5] <= 0.3)
print(die.solve())
print(cg.compare(die)[["solver", "status", "certified", "objective", "gap"]])
