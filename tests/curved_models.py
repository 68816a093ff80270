"""Curved families that several test files use."""

import autograd.numpy as anp
import numpy as np
from scipy import stats

import cigopt as cg

LINKAGE = cg.CurvedFamily(
    cg.Multinomial(), lambda a: anp.array([2 + a[0], 1 - a[0], 1 - a[0], a[0]]) / 4, start=0.5
)
LINKAGE_COUNTS = [125, 18, 20, 34]
DISC = cg.CurvedFamily(
    cg.Normal(1),
    lambda a: anp.array([a[0], a[1], (a[0] ** 2 - a[1] ** 2) / 2, a[0] * a[1]]),
    start=[0.1, 0.2],
)
PARABOLA = cg.CurvedFamily(cg.Normal(1), lambda a: anp.array([a[0], a[0] ** 2]), start=0)

# Treloar (1974), the treated cells, as given by Bates and Watts (1988).
CONCENTRATION = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.10], 2)
RATE = np.array([76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200])


def saturation(alpha):
    return alpha[0] * CONCENTRATION / (alpha[1] + CONCENTRATION)


PUROMYCIN = cg.CurvedFamily(cg.Normal(), saturation, start={"Vm": 200, "K": 0.1})

# Schwartzman, Dougherty and Taylor (2005), in the bins of Efron (5.8).
DTI_COUNTS = np.fromstring(
    "1 1 0 3 3 4 8 11 16 16 16 30 40 28 34 31 30 23 23 28 29 18 14 19 10 4 9 10 4 2 3 0 3 3 1 1 1",
    sep=" ",
)


def dti_fit(exact_bins):
    grid = np.linspace(-2.4, 3.6, 31)
    if exact_bins:
        mixture = cg.Mixture(cg.Normal(1), grid, np.linspace(-3.3, 4.1, 38))
    else:
        centres = np.linspace(-3.2, 4, 37)
        mixture = cg.Mixture.from_matrix(0.2 * stats.norm.pdf(centres[:, None] - grid), grid)
    model = cg.GModel(mixture, cg.Polynomial(7), spike=0)
    return cg.PenalizedMLE(model, cg.Counts(DTI_COUNTS)).solve()


def numeric_hessian(function, point, step=1e-4):
    moves = step * np.eye(len(point))

    def entry(a, b):
        corners = (s * t * function(point + s * a + t * b) for s in (1, -1) for t in (1, -1))
        return sum(corners) / (4 * step**2)

    return np.array([[entry(a, b) for b in moves] for a in moves])
