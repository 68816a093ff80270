"""Figures 4-11 of Anaya-Izquierdo et al.: four added directions, their boundaries and likelihoods.

The data of their Example 2 were not published. These are simulated like them, with one outlier.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cigopt as cg

rng = np.random.default_rng(1)
sample = np.append(rng.binomial(40, rng.beta(22.5, 27.5, 200)), 36)
data = cg.Counts.from_samples(sample, support=range(41))
binomial, x = cg.FiniteFamily.binomial(40), data.values
Path("figures").mkdir(exist_ok=True)

directions = {
    4: ("quadratic", x * (x - 40) / 400),
    6: ("random", rng.normal(size=41) * (data.counts > 0)),
    8: ("central cell", x == 18),
    10: ("largest value", x == sample.max()),
}
working = cg.ProfileLikelihood(binomial, data).interval()
print(f"{'binomial':>14}: {working.low:.3f} to {working.high:.3f}")
for number, (name, statistic) in directions.items():
    cut = cg.approximate_cut(binomial, data, statistic, name=name)
    interval = cg.ProfileLikelihood(cut.model, data).interval()
    print(
        f"{name:>14}: {interval.low:.3f} to {interval.high:.3f}; "
        f"over its plausible range the variance moves by {cut.change:.1%}"
    )

    figure, axes = plt.subplots(1, 3, figsize=(12, 3.6))
    axes[0].stem(x, statistic, basefmt="k-")
    axes[0].set(xlabel="value", ylabel=f"added statistic: {name}")
    boundary = cg.boundary(cut.model)
    cg.plot(boundary.polar, axes[1])
    cg.plot(boundary, axes[2])
    figure.subplots_adjust(0.07, 0.15, 0.99, 0.95, 0.3)
    figure.savefig(f"figures/anaya_{number:02}.png", dpi=110)

    figure, axes = plt.subplots(1, 3, figsize=(12, 3.6))
    surface = cg.likelihood_surface(cut.model, data)
    for ax, parameters in zip(axes, ("natural", "mixed", "mean"), strict=True):
        cg.plot(surface, ax, parameters=parameters)
    figure.subplots_adjust(0.07, 0.15, 0.99, 0.95, 0.3)
    figure.savefig(f"figures/anaya_{number + 1:02}.png", dpi=110)
