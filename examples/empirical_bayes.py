"""How large are the effects behind 477 z-values, and how much do the data really say?

The voxels at the back of the brain in a diffusion tensor imaging study of dyslexia (Schwartzman,
Dougherty and Taylor 2005), in the bins of Efron (2018), section 5. Neighbouring voxels are
correlated, which the analysis ignores, as the paper's does.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cigopt as cg

left = [1, 1, 0, 3, 3, 4, 8, 11, 16, 16, 16, 30, 40, 28, 34, 31, 30, 23]
counts = cg.Counts([*left, 23, 28, 29, 18, 14, 19, 10, 4, 9, 10, 4, 2, 3, 0, 3, 3, 1, 1, 1])
edges = np.linspace(-3.3, 4.1, 38)
mixture = cg.Mixture(cg.Normal(1), np.arange(-12, 19) / 5, edges)

fit = cg.PenalizedMLE(cg.GModel(mixture, cg.Polynomial(7), spike=0), counts).solve()
null = fit.to_frame().loc[0.0]
print(f"Null voxels: {null.g:.3f}, standard error {null.g_se:.3f}, bias {null.g_bias:.3f}")
print(f"Fit of the marginal: p = {fit.goodness_of_fit().pvalue:.2f}")
print(f"The NPMLE is {fit.distance_from_npmle():.2f} higher in log-likelihood\n")
print(cg.posterior(fit, [1, 2, 3, 4]), end="\n\n")

# Those posteriors take the fitted prior as known. The bounds range over all plausible priors.
z = np.linspace(-3, 4, 15)
band = cg.Bounds(counts, cg.PosteriorMean(z), mixture).subject_to(cg.CDFBand(0.95)).solve()
print(band, end="\n\n")

# With no grid given, the prior may have mass anywhere.
anywhere = cg.Mixture(cg.Normal(1), edges=edges)
at_three = cg.Bounds(counts, cg.PosteriorMean(3), anywhere).subject_to(cg.CDFBand(0.95)).solve()
print(at_three)

figure, (prior, curve, extremes) = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
cg.plot(fit, prior)
cg.plot(cg.posterior(fit, np.linspace(-3, 4, 71)), curve, level=None)
cg.plot(band, curve, label="95% simultaneous bounds, on the paper's grid")
cg.plot(at_three, extremes)
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/empirical_bayes.png", dpi=120)
