"""Data that the tests and benchmarks of mixtures share."""

import numpy as np

import cigopt as cg

# Efron (2018), (5.7)-(5.8): 477 voxels of Schwartzman, Dougherty and Taylor (2005), in 37 bins.
_LEFT = [1, 1, 0, 3, 3, 4, 8, 11, 16, 16, 16, 30, 40, 28, 34, 31, 30, 23]
DTI = cg.Counts([*_LEFT, 23, 28, 29, 18, 14, 19, 10, 4, 9, 10, 4, 2, 3, 0, 3, 3, 1, 1, 1])
DTI_GRID, DTI_EDGES = np.arange(-12, 19) / 5, np.linspace(-3.3, 4.1, 38)
DTI_MIXTURE = cg.Mixture(cg.Normal(1), DTI_GRID, DTI_EDGES)
DTI_MODEL = cg.GModel(DTI_MIXTURE, cg.Polynomial(7), spike=0)


def spike_and_slab(size, null=0.8):
    """z-values whose effects are 0 with probability `null`, and otherwise N(2, 1.5^2)."""
    rng = np.random.default_rng(2)
    return np.where(rng.random(size) < null, 0, rng.normal(2, 1.5, size)) + rng.normal(size=size)
