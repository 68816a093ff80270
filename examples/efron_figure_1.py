"""The toy model of Efron (2018): Figure 1, and its region of stability."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import cigopt as cg

x, y = np.arange(-3, 4), np.array([1, 1, 6, 11, 7, 14, 15])
model = cg.GLM(np.column_stack([np.ones(7), x]), cg.Poisson(), link="identity")
fit = cg.PenalizedMLE(model, y).solve()
penalized = cg.PenalizedMLE(model, y, cg.Norm(1)).solve()
region = cg.stability(fit)

draws = np.random.default_rng(0).poisson(fit.fitted, (20_000, 7))
ratios = draws @ (x / fit.fitted) ** 2 / fit.expected_information[1, 1]
normal = region.along(region.direction).normal
rows = [
    ("MLE (1.4)", "7.86 2.38", fit.alpha),
    ("w_u (3.28)", "-0.390 0.712 0.392 0.145 -0.049 -0.210 -0.347", normal),
    ("distance (3.29)", "2.85", region.distance),
    ("its direction", "0 1", region.direction),
    ("observed information (3.30)", "2.63 -5.75 -5.75 19.00", fit.observed_information),
    ("sd of observed / expected", "0.98", ratios.std()),
    ("penalized MLE", "6.84 2.06", penalized.alpha),
    ("penalized distance", "2.95", cg.stability(penalized).distance),
]
for name, paper, ours in rows:
    figures = " ".join(f"{number:z.3f}" for number in np.ravel(ours))
    print(f"{name:28} paper  {paper}\n{'':28} cigopt {figures}")
print(f"\n{region}")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
left.plot(x, y, "ko")
left.plot(x, fit.fitted, color="#0072B2", linewidth=2.5, label="MLE")
left.plot(x, penalized.fitted, "--", color="#D55E00", label="penalized MLE")
left.set(xlabel="x", ylabel="y", title="Poisson counts with a linear mean")
left.legend()
cg.plot(region.bootstrap(2000), right).set_title("Data sets, projected to give the same MLE")
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/efron_figure_1.png")
