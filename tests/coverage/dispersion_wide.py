"""The estimated sd with more columns than rows, when the true one is 1."""

import numpy as np
from joblib import Parallel, delayed

import cigopt as cg
from tests.coverage.debiased import columns

SAMPLES = 30
DESIGNS = [
    ("no effect", [], cg.Lasso(30)),
    ("5 effects of 1", [1] * 5, cg.Lasso(30)),
    ("5 effects of 1", [1] * 5, cg.Ridge(30)),
    ("20 effects of 0.3", [0.3, -0.3] * 10, cg.Lasso(30)),
    ("199 effects of 0.1", [0.1] * 199, cg.Ridge(30)),
]


def sample(effects, penalty, seed):
    rng = np.random.default_rng(seed)
    X = columns(rng, 100, 200, "chain 0.3")
    y = rng.normal(X[:, 1 : 1 + len(effects)] @ np.array(effects, dtype=float))
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Normal()), y, penalty, unpenalized=["alpha[0]"])
    return np.sqrt(problem.solve().dispersion)


def study(share, jobs):
    count = max(round(share * SAMPLES), 2)
    print("| 100 x 200 with | penalty | samples | median | quartiles |\n" + "|---" * 5 + "|")
    for name, effects, penalty in DESIGNS:
        found = Parallel(jobs)(delayed(sample)(effects, penalty, seed) for seed in range(count))
        low, median, high = np.percentile(found, [25, 50, 75])
        print(f"| {name} | {penalty.name} | {count} | {median:.2f} | {low:.2f}, {high:.2f} |")
