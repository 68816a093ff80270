"""Figures 12 and 13 of Anaya-Izquierdo et al.: extreme variances, without and with a region.

The data of their Example 2 were not published. These are simulated like them.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cigopt as cg

rng = np.random.default_rng(1)
data = cg.Counts.from_samples(rng.binomial(40, rng.beta(22.5, 27.5, 200)), support=range(41))
Path("figures").mkdir(exist_ok=True)

# Figure 12: with only the mean held, all the mass goes to the two ends.
unconstrained = cg.MaxVariance(data).solve()
cg.plot(unconstrained).figure.savefig("figures/anaya_12.png", dpi=110)
print(unconstrained.headline()[0])

# Figure 13: the paper gives each run of cells its own 95% interval. The default is simultaneous.
figure, axes = plt.subplots(2, 2, figsize=(10, 7), sharey=True, layout="constrained")
for row, (title, simultaneous) in zip(axes, (("each run", False), ("all runs", True)), strict=True):
    for ax, kind in zip(row, (cg.MaxVariance, cg.MinVariance), strict=True):
        extreme = kind(data).subject_to(cg.SubsetBounds(0.95, simultaneous)).solve()
        cg.plot(extreme, ax).set_title(f"95% for {title}")
        print(f"95% for {title}: {extreme.extreme.lower()} variance {extreme.value:.4g}")
figure.savefig("figures/anaya_13.png", dpi=110)
