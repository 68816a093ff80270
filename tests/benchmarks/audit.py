"""A whole audit, which is to take at most 1 s at 1,000 x 10 and 10 s at 100,000 x 20."""

from functools import partial

import numpy as np

import cigopt as cg
from tests.benchmarks.harness import Job
from tests.coverage.audit import binary, counts, normal

FITS = {
    "logistic": binary,
    "probit": partial(binary, probit=True),
    "least squares": normal,
    "Poisson": counts,
    "over-dispersed Poisson": partial(counts, shape=1),
}


def jobs():
    rng = np.random.default_rng(2027)
    for size, width in ((1000, 10), (10**5, 20)):
        for name, make in FITS.items():
            result = make(rng, size, width)[0]
            yield Job(
                f"Audit of a statsmodels {name} fit, {size:,} x {width}", partial(cg.audit, result)
            )
    levels, x = rng.integers(0, 3000, 30_000), rng.normal(size=30_000)
    data = {"g": levels, "x": x, "y": rng.poisson(np.exp(3 + x / 3 + np.sin(levels)))}
    fit = cg.glm("y ~ x + C(g)", data, "poisson").solve()
    yield Job("Audit of a slope beside 3,000 levels", partial(cg.audit, fit, parameters=["x"]))
