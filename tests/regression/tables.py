"""Made-up tables for the tests of formulas."""

import numpy as np
import pandas as pd
from scipy import special


def made_up(seed=0, size=60):
    rng = np.random.default_rng(seed)
    x, z, t = rng.normal(size=size), rng.uniform(0, 4, size), rng.integers(1, 5, size)
    group, dose = rng.permutation(size) % 3, rng.permutation(size) % 5
    columns = {
        "x": x,
        "z": z,
        "t": t,
        "group": np.array(list("abc"))[group],
        "sex": np.array(["f", "m"])[rng.permutation(size) % 2],
        "dose": dose,
        "site": np.arange(size) % 10,
        "real": 1 + x + 0.5 * group + 0.2 * dose + rng.normal(size=size),
        "count": rng.poisson(t * np.exp(0.3 * x + 0.2 * group)),
        "hits": rng.binomial(t, special.expit(x)),
        "size": rng.gamma(5, np.exp(0.3 * x) / 5),
    }
    return pd.DataFrame(columns).set_axis([f"r{i}" for i in range(size)])


DATA = made_up()
