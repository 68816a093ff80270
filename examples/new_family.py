"""A family of your own, with two parameters: beta responses, for shares between 0 and 1."""

import numpy as np
import pandas as pd
from scipy import special, stats

import cigopt as cg


class Beta(cg.Family):
    parameters = ("log odds", "log precision")

    def log_density(self, y, log_odds, log_precision):
        return stats.beta.logpdf(y, *self.shapes(log_odds, log_precision))

    def sample(self, rng, log_odds, log_precision):
        return rng.beta(*self.shapes(log_odds, log_precision))

    def fitted(self, log_odds, log_precision):
        return special.expit(log_odds)

    def shapes(self, log_odds, log_precision):
        precision = np.exp(log_precision)
        return precision * special.expit(log_odds), precision * special.expit(-log_odds)


# Simulated shares.
x = np.linspace(-1, 1, 40)
shares = Beta().sample(np.random.default_rng(0), 0.3 + x, np.log(12))
model = cg.GLM(pd.DataFrame({"Intercept": 1, "x": x}), Beta())

if __name__ == "__main__":
    problem = cg.PenalizedMLE(model, shares).subject_to(cap=lambda v: v.alpha["x"] <= 2)
    print(problem.solve())
    print(problem.interval(lambda a: np.exp(a["log precision"])))
