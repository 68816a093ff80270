"""A likelihood of your own: Cox's partial likelihood, with Breslow's rule for ties."""

import numpy as np
from scipy import special

import cigopt as cg


class Cox(cg.Likelihood):
    names = ("treated", "age")
    convex = True

    def __init__(self, X, time, died):
        self.X, self.died, self.at_risk = X, died, time >= time[died, None]

    def start(self):
        return np.zeros(2)

    def loss(self, alpha):
        eta = self.X @ alpha
        return (special.logsumexp(eta * self.at_risk, 1, self.at_risk) - eta[self.died]).sum()


# A simulated trial, closed at time 2.
rng = np.random.default_rng(0)
X = np.column_stack([np.arange(60) % 2, rng.normal(size=60)])
time = rng.exponential(np.exp(X @ [0.7, -0.4]))
likelihood = Cox(X, time.clip(max=2), time < 2)

if __name__ == "__main__":
    problem = cg.PenalizedMLE(likelihood).subject_to(ageing=lambda v: v.alpha["age"] >= 0)
    print(problem.solve())
    print(problem.interval(lambda a: np.exp(a["treated"])))
