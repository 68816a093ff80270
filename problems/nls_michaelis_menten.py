"""A curve written as for curve_fit, with a bound. Source: Treloar (1974), the treated cells."""

import numpy as np

import cigopt as cg


def saturation(concentration, Vm, K):
    return Vm * concentration / (K + concentration)


concentration = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.10], 2)
rate = [76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200]
problem = cg.nls(saturation, concentration, rate, [100, 1], bounds={"K": (0, None)})

answer = {"alpha": "212.68374 0.06412128"}
