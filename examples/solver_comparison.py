"""Rank the solvers on empirical likelihood as the sample grows, and draw their performance profile."""

from pathlib import Path

import numpy as np

import cigopt as cg

rng = np.random.default_rng(0)
problems = {
    f"n = {size}, mean {mean}": cg.EmpiricalLikelihood(rng.lognormal(size=size), mean)
    for size in (30, 100, 300)
    for mean in (1.2, 1.7, 2.5)
}
table = cg.compare(problems, time_limit=1)
print(table.groupby("solver").agg(certified=("certified", "sum"), seconds=("total_time", "median")))

Path("figures").mkdir(exist_ok=True)
cg.plot(table).figure.savefig("figures/solver_comparison.png")
