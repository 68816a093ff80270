"""Risk ratios that may not fall as the dose rises.

Malformations in 32,574 infants, by the mother's drinks per day (Graubard and Korn 1987).
"""

from pathlib import Path

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import cigopt as cg

drinks = ["none", "under 1", "1 to 2", "3 to 5", "over 5"]
cases, births = np.array([48, 38, 5, 1, 1]), np.array([17114, 14502, 793, 127, 38])
X = pd.DataFrame(np.eye(5), columns=drinks)  # Each parameter is a log risk.
free = cg.PenalizedMLE(cg.GLM(X, cg.Binomial(births), link="log"), cases)
monotone = free.subject_to(monotone=lambda v: cp.diff(v.alpha) >= 0)
print(monotone.solve())

figure, ax = plt.subplots(layout="constrained")
for name, problem, shift, style in (("free", free, -0.1, "o"), ("monotone", monotone, 0.1, "s")):
    intervals = [problem.interval({level: 1, "none": -1}) for level in drinks[1:]]
    ratios = np.exp(pd.concat(interval.to_frame() for interval in intervals))
    print(f"\nRisk ratios against no drinks, {name}:\n{ratios.round(2)}")
    print(f"Calibration of the last: {intervals[-1].calibration}")
    arms = (ratios.estimate - ratios.low).abs(), ratios.high - ratios.estimate
    ax.errorbar(np.arange(4) + shift, ratios.estimate, arms, fmt=style, label=name)

# Under the null every step is at its bound, so the chi-square law is wrong: simulate the null.
print(f"\n{monotone.test({'over 5': 1, 'none': -1}, bootstrap=99)}")

ax.axhline(1, color="grey", linewidth=0.8)
ax.set(yscale="log", xlabel="drinks per day", ylabel="risk ratio, with 95% interval")
ax.set_xticks(range(4), drinks[1:])
ax.set_yticks([0.2, 1, 5, 25], [0.2, 1, 5, 25])
ax.legend(loc="upper left")
Path("figures").mkdir(exist_ok=True)
figure.savefig("figures/risk_ratio.png")
