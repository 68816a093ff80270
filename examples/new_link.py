"""A link of your own: the Cauchy quantile, whose heavy tails forgive a stray response."""

import numpy as np

import cigopt as cg


class Cauchit(cg.Link):
    def predictor(self, mean):
        return np.tan(np.pi * (mean - 0.5))

    def mean(self, eta):
        return 0.5 + np.arctan(eta) / np.pi


# Beetles killed by carbon disulphide (Bliss 1935).
dose = np.array([1.6907, 1.7242, 1.7552, 1.7842, 1.8113, 1.8369, 1.8610, 1.8839])
exposed, killed = [59, 60, 62, 56, 63, 59, 62, 60], [6, 13, 18, 28, 52, 53, 61, 60]
model = cg.GLM(np.column_stack([np.ones(8), dose - 1.8]), cg.Binomial(exposed), Cauchit())

if __name__ == "__main__":
    problem = cg.PenalizedMLE(model, killed).subject_to(rising=lambda v: v.alpha[1] >= 0)
    print(problem.solve())
    print(problem.interval(lambda a: 1.8 - a[0] / a[1]))
