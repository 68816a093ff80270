"""A real table with no maximum likelihood estimate: who survived the Titanic.

Every child in first and second class was saved, so the odds ratio for being a child there is
infinite. The counts are those of the Board of Trade's inquiry, as in R's `Titanic` (Dawson 1995).
"""

import warnings

import numpy as np
import pandas as pd

import cigopt as cg

table = pd.DataFrame(
    [
        ("first", "boy", 0, 5), ("second", "boy", 0, 11), ("third", "boy", 35, 13),
        ("first", "girl", 0, 1), ("second", "girl", 0, 13), ("third", "girl", 17, 14),
        ("first", "man", 118, 57), ("second", "man", 154, 14), ("third", "man", 387, 75),
        ("first", "woman", 4, 140), ("second", "woman", 13, 80), ("third", "woman", 89, 76),
    ],
    columns=["class", "person", "lost", "saved"],
)  # fmt: skip
classes = pd.get_dummies(table["class"])
female, child = table.person.isin(["girl", "woman"]), table.person.isin(["boy", "girl"])
X = classes.join(classes.mul(female, axis=0).add_prefix("female, "))
X = X.join(classes.mul(child, axis=0).add_prefix("child, "))
model = cg.GLM(X, cg.Binomial(table.lost + table.saved))

verdict = cg.Recession(model, table.saved).solve()
print("The estimate exists:", verdict.exists, "| proof checked:", verdict.certificate.check())
print(table[verdict.fixed], end="\n\n")

problem = cg.PenalizedMLE(model, table.saved)
with warnings.catch_warnings(action="ignore", category=cg.BoundaryWarning):
    print(problem.solve(), end="\n\n")

print("Odds of being saved, child against adult, with 95% likelihood intervals")
for name in X.columns[-3:]:
    interval = problem.interval(name)
    estimate, low, high = np.exp([interval.estimate, interval.low, interval.high])
    print(f"  {name:14} {estimate:5.2f}  ({low:.2f}, {high:.2f})")
