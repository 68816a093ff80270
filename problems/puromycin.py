"""Michaelis-Menten regression with an estimated sd. Source: Treloar (1974), the treated cells."""

import numpy as np

import cigopt as cg

concentration = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.10], 2)
rate = [76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200]
model = cg.CurvedFamily(
    cg.Normal(),
    lambda a: a[0] * concentration / (a[1] + concentration),
    start={"Vm": 200, "K": 0.1},
)
problem = cg.PenalizedMLE(model, rate)

answer = {"alpha": "212.68374 0.06412128"}
