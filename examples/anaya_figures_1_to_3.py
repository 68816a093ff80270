"""Figures 1-3 of Anaya-Izquierdo et al.: two working models, and the most sensitive direction.

The data of their Example 2 were not published. These are simulated like them: counts on 0..40 with
a mean near 18, more dispersed than a binomial's.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cigopt as cg

rng = np.random.default_rng(1)
data = cg.Counts.from_samples(rng.binomial(40, rng.beta(22.5, 27.5, 200)), support=range(41))
binomial = cg.FiniteFamily.binomial(40)
Path("figures").mkdir(exist_ok=True)

# Figure 1: the Hardy-Weinberg model in the simplex.
corners = np.array([[0, 0], [0.5, 0.75**0.5], [1, 0]])
pi = cg.MixedParameters(cg.FiniteFamily.hardy_weinberg(), np.linspace(-1, 1, 101)).solve().pi
figure, ax = plt.subplots(figsize=(4.5, 4), layout="constrained")
ax.fill(*corners.T, fill=False)
ax.plot(*(pi @ corners).T)
for name, place in zip(("aa", "Aa", "AA"), 1.12 * corners - [0.06, 0.05], strict=True):
    ax.text(*place, name, ha="center")
ax.axis("equal")
ax.axis("off")
figure.savefig("figures/anaya_01.png", dpi=110)

# Figure 2: the data, the fitted binomial, and the two deviances.
means = np.linspace(17, 18.8, 41)
working, free = cg.ProfileLikelihood(binomial, data), cg.EmpiricalLikelihood(data)
figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
axes[0].bar(data.values, data.counts, color="grey")
axes[0].set(xlabel="value", ylabel="count")
cg.plot(working.solve(), axes[1], label="fitted binomial")
cg.plot(working.profile(means), axes[2], label="binomial")
cg.plot(free.profile(means), axes[2], label="empirical likelihood")
figure.savefig("figures/anaya_02.png", dpi=110)

# Figure 3: the direction is a quadratic, and adding it all but gives empirical likelihood.
direction = cg.SensitiveDirection(binomial, data, epsilon=0.1).solve()
wider = cg.ProfileLikelihood(binomial.extend(direction.added_statistic), data)
figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
cg.plot(direction, axes[0], show="added_statistic")
cg.plot(direction, axes[1])
cg.plot(working.profile(means), axes[2], label="binomial")
cg.plot(wider.profile(means), axes[2], label="with the direction")
figure.savefig("figures/anaya_03.png", dpi=110)

print(cg.sensitivity(binomial, data))
