"""Is g-modelling stable on the DTI data? Efron (2018), section 5 and Figure 6.

The counts are z-values at 477 voxels, from Schwartzman, Dougherty and Taylor (2005).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import cigopt as cg

y = np.fromstring(
    "1 1 0 3 3 4 8 11 16 16 16 30 40 28 34 31 30 23 23 28 29 18 14 19 10 4 9 10 4 2 3 0 3 3 1 1 1",
    sep=" ",
)
centres, grid = np.linspace(-3.2, 4, 37), np.linspace(-2.4, 3.6, 31)
# The paper's figures come from the density at each bin's centre, not the bin's probability.
mixture = cg.Mixture.from_matrix(0.2 * norm.pdf(centres[:, None] - grid), grid)
fit = cg.PenalizedMLE(cg.GModel(mixture, cg.Polynomial(7), spike=0), cg.Counts(y)).solve()

region = cg.stability(fit, total="free")
u = region.directions(5000)
sampled = region.along(u)
middle = sampled.normal.mean(axis=0)
angles = np.degrees(np.arccos(sampled.normal @ middle / np.linalg.norm(middle)))
# Its panel D matches Poisson counts, though (5.19) says multinomial.
poisson = region.bootstrap(4000, directions=u, sampling="poisson")
multinomial, exact = region.bootstrap(4000, directions=u), region.bootstrap(4000)

print(f"{'':44}{'paper':>8}{'cigopt':>10}")
for name, paper, ours in [
    ("Pr(theta = 0)", "0.644", fit.g[12]),
    ("least d_u of 5,000", "20.2", sampled.distance.min()),
    ("greatest d_u of 5,000", "678", sampled.distance.max()),
    ("least d_u over all u", "20.015", region.distance),
    ("  proved to be at least", "", region.lower_bound),
    ("  with the total fixed", "", cg.stability(fit).distance),
    ("mean angle in degrees", "3.5", angles.mean()),
    ("the data's proximity, 5,000 u", "0.002", region.proximity(y, u)),
    ("  over all u", "", region.proximity(y)),
    ("greatest proximity, Poisson draws", "0.161", poisson.proximity.max()),
    ("  multinomial draws", "", multinomial.proximity.max()),
    ("  multinomial draws, over all u", "", exact.proximity.max()),
    ("share in the polar cone, Poisson draws", "0.18", poisson.polar_share),
    ("  multinomial draws, over all u", "", exact.polar_share),
    ("radius of a cap that holds 18%, in degrees", "73.9", np.degrees(cg.cap_radius(0.18, 29))),
]:
    print(f"{name:44}{paper:>8}{ours:10.5g}")

figure, ((a, b), (c, d)) = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
a.bar(centres, y / y.sum(), 0.2, color="#BBBBBB", label="data")
a.plot(grid, fit.g, color="#0072B2", label=f"prior, with {fit.g[12]:.3f} at 0")
a.set(title="A. Data and estimated prior", xlabel="z", ylabel="probability", ylim=(0, 0.12))
a.legend()
b.hist(sampled.distance, np.geomspace(18, 800, 50), color="#56B4E9")
b.axvline(region.distance, color="#D55E00")
b.set(title="B. Critical distances, and their exact minimum", xlabel="$d_u$", xscale="log")
b.set_xticks([20, 50, 100, 200, 500], [20, 50, 100, 200, 500])
b.minorticks_off()
c.hist(angles, 50, color="#56B4E9")
c.set(title="C. Angles of $w_u$ from their average", xlabel="degrees")
d.hist(poisson.proximity, 50, color="#56B4E9")
d.plot(region.proximity(y, u), 0, "^", color="#D55E00", markersize=10, clip_on=False)
d.set(title="D. Simulated data sets, and the real one", xlabel="share of the way to the boundary")
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/efron_figure_6.png")
