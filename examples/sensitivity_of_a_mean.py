"""How much of the interval for the mean number of boys comes from the binomial model?

The data are Geissler's (1889): boys among 12 children, in 6,115 families of Saxony.
"""

from pathlib import Path

import matplotlib.pyplot as plt

import cigopt as cg

boys = cg.Counts([3, 24, 104, 286, 670, 1033, 1343, 1112, 829, 478, 181, 45, 7])
binomial = cg.FiniteFamily.binomial(12)

result = cg.sensitivity(binomial, boys)
print(result, result.cells, sep="\n\n")

print("\nThe usual extensions of the binomial:")
for extension in ("zero_inflated", "altham", "double"):
    interval = cg.ProfileLikelihood(cg.FiniteFamily.binomial(12, extension), boys).interval()
    print(f"{extension:>14}: {interval.low:.6f} to {interval.high:.6f}")

print("\nThe limits that hold the greatest variance back:")
print(cg.SubsetBounds().binding(result.greatest).head().to_string(index=False))

figure, axes = plt.subplots(2, 2, figsize=(10, 7.5), layout="constrained")
cg.plot(result, axes[0, 0]).set_xlabel("mean number of boys")
cg.plot(cg.SensitiveDirection(binomial, boys).solve(), axes[0, 1])
cg.plot(result.cells, axes[1, 0])
cg.plot(result.greatest, cg.plot(result.least, axes[1, 1]))
for ax in axes.flat[1:]:
    ax.set_xlabel("boys")
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/saxony_sensitivity.png", dpi=110)
