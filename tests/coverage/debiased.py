"""Debiased 95% intervals with more columns than rows.

Each design has an intercept and a few effects on the columns that follow it. The targets are the
first effect and the first column with none. The sd of a normal response is estimated.
"""

import numpy as np
from joblib import Parallel, delayed
from scipy import special

import cigopt as cg
from cigopt.fitting.debiased import debiased

SAMPLES = 200
# The constants of the method were chosen on the first four.
DESIGNS = [
    ("normal", 100, 200, "chain 0.7", [1, 1, 1, 0.5, 0.5]),
    ("normal", 100, 200, "common 0.5", [0.5] * 5),
    ("logistic", 200, 300, "chain 0", [1, 1, -1, 0.5]),
    ("poisson", 100, 200, "chain 0.7", [0.5, 0.5, -0.4]),
    ("normal", 60, 60, "chain 0.4", [2, -1, 0.6, 0.3]),
    ("normal", 120, 500, "chain 0.9", list(1.5 / np.arange(1, 9) ** 2)),
    ("logistic", 150, 200, "common 0.3", [1.2, -0.8, 0.6]),
    ("poisson", 80, 120, "binary 0.3", [0.8, -0.6, 0.4]),
]


def columns(rng, size, width, pattern):
    kind, level = pattern.split()[0], float(pattern.split()[1])
    X = rng.standard_normal((size, width))
    if kind == "chain":
        for j in range(1, width):
            X[:, j] = level * X[:, j - 1] + np.sqrt(1 - level**2) * X[:, j]
    elif kind == "common":
        X = np.sqrt(1 - level) * X + np.sqrt(level) * rng.standard_normal((size, 1))
    else:
        X = 1.0 * (special.ndtr(X) < level)
    X[:, 0] = 1
    return X


def sample(design, seed):
    """For each target, its miss in standard errors, and that error."""
    name, size, width, pattern, effects = design
    rng, alpha = np.random.default_rng(seed), np.zeros(width)
    alpha[1 : len(effects) + 1] = effects
    X = columns(rng, size, width, pattern)
    if name == "normal":
        family, y = cg.Normal(), rng.normal(X @ alpha)
    elif name == "logistic":
        family, y = cg.Binomial(), rng.binomial(1, special.expit(X @ alpha))
    else:
        family, y = cg.Poisson(), rng.poisson(np.exp(X @ alpha))
    fit = cg.PenalizedMLE(cg.GLM(X, family), y, cg.Lasso(30), unpenalized=["alpha[0]"]).solve()
    found = {j: debiased(fit, np.arange(width) == j) for j in (1, len(effects) + 1)}
    return [((estimate - alpha[j]) / error, error) for j, (estimate, error) in found.items()]


def study(share, jobs, designs=DESIGNS):
    count = max(round(share * SAMPLES), 2)
    print(
        "| responses | rows x columns | columns | samples | an effect | no effect | median error |"
    )
    print("|---" * 7 + "|")
    for design in designs:
        found = np.array(Parallel(jobs)(delayed(sample)(design, 1000 + k) for k in range(count)))
        covered = 100 * (np.abs(found[..., 0]) <= special.ndtri(0.975)).mean(axis=0)
        name, size, width, pattern, _ = design
        print(
            f"| {name} | {size} x {width} | {pattern} | {count} | {covered[0]:.1f} | "
            f"{covered[1]:.1f} | {np.median(found[..., 1]):.2f} |",
            flush=True,
        )
