"""Odds of oesophageal cancer that may not fall with age, alcohol or tobacco.

The data are R's `esoph` (Breslow and Day 1980), read from shared/data beside the checkout. Where
that is absent, a table of the same form is simulated.
"""

from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

import cigopt as cg


def simulated():
    ages = ["25-34", "35-44", "45-54", "55-64", "65-74", "75+"]
    alcohol, tobacco = ["0-39", "40-79", "80-119", "120+"], ["0-9", "10-19", "20-29", "30+"]
    table = pd.DataFrame(product(ages, alcohol, tobacco), columns=["agegp", "alcgp", "tobgp"])
    effects = product([-6, -4, -3, -2.5, -2, -2], [0, 1.4, 2, 3.5], [0, 0.4, 0.4, 1.6])
    cases = np.random.default_rng(0).binomial(10, expit([sum(row) for row in effects]))
    return table.assign(ncases=cases, ncontrols=10 - cases)


source = Path(__file__).resolve().parents[2] / "shared/data/esoph.csv"
data = pd.read_csv(source) if source.exists() else simulated()

# Labels that are ranges of numbers carry their own order.
shapes = "increasing(agegp) + increasing(alcgp) + increasing(tobgp)"
monotone = cg.glm(f"cbind(ncases, ncontrols) ~ {shapes}", data, "binomial").solve()
print(monotone.summary("increasing(alcgp)"), end="\n\n")
print(monotone.anova(), end="\n\n")  # No trend, against an increasing one.
print(monotone.test_constraint("increasing(agegp)"))  # Do the data contradict the ordering?

free = cg.glm("cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp", data, "binomial").solve()
heavy_use = {"alcgp": "120+", "tobgp": "30+"}
ax = cg.plot(free.effect("agegp", at=heavy_use), label="free")
cg.plot(monotone.effect("agegp", at=heavy_use), ax, label="increasing")
ax.set(xlabel="age", ylabel="share of cases, at the heaviest use")
Path("figures").mkdir(exist_ok=True)
plt.savefig("figures/monotone_dose_response.png")
