"""Shrinkage beside ashr, on the same samples."""

import numpy as np
from joblib import Parallel, delayed

import cigopt as cg
from tests.benchmarks.harness import NoPeer, run_r

SEED, TARGET = 7_000, 0.1
SAMPLES = {200: 40, 5_000: 3}
# With no effects, a few unlucky samples make nearly all the squared error.
MORE_SAMPLES = {("all null", 200): 10}


def _some(share, draw):
    return lambda rng, s: np.where(rng.random(s.size) < share, draw(rng, s.size), 0.0)


PRIORS = {
    "all null": lambda rng, s: np.zeros(s.size),
    "sparse": _some(0.1, lambda rng, n: rng.normal(0, 3, n)),
    "heavy-tailed": _some(0.2, lambda rng, n: 2 * rng.standard_t(2, n)),
    "skewed": _some(0.4, lambda rng, n: rng.exponential(2, n)),
    "one-sided": _some(0.2, lambda rng, n: rng.normal(2.5, 1, n)),
    "bimodal": _some(0.5, lambda rng, n: rng.choice([-3, 3], n) + rng.normal(0, 0.5, n)),
    "no null": lambda rng, s: rng.normal(0, 1.5, s.size),
    "no null, small": lambda rng, s: rng.normal(0, 0.5, s.size),
    "off centre": lambda rng, s: rng.normal(2, 0.7, s.size),
    "dependent": lambda rng, s: -1.5 * (np.log(s) + 0.3) + rng.normal(0, 0.4, s.size),
    # With equal errors its marginal is all but that of "no null", which has the same four moments.
    "close humps": _some(0.55, lambda rng, n: rng.choice([-1, 1], n) * rng.normal(1.835, 0.85, n)),
}
ERRORS = {"equal": lambda rng, n: np.ones(n), "spread": lambda rng, n: rng.lognormal(-0.3, 0.8, n)}
DESIGNS = [(p, e) for p in PRIORS for e in ERRORS if (p, e) != ("dependent", "equal")]
ASH = """
seconds <- 0
result <- lapply(seq_len(nrow(input$x)), function(i) {
  fit <- ash(input$x[i, ], input$se[i, ])
  rbind(get_pm(fit), get_qvalue(fit))
})
"""


def draw(prior, errors, units, seed):
    """theta, x and se."""
    rng = np.random.default_rng([seed, units, DESIGNS.index((prior, errors))])
    se = ERRORS[errors](rng, units)
    theta = PRIORS[prior](rng, se)
    return theta, theta + se * rng.normal(size=units), se


def ash(samples):
    """For each sample, ashr's posterior means and q-values; NaN without R."""
    _, x, se = np.swapaxes(samples, 0, 1)
    try:
        return np.array(run_r("ashr", ASH, {"x": x, "se": se}).result)
    except NoPeer:
        return np.full((len(x), 2, x.shape[1]), np.nan)


def score(theta, mean, qvalue):
    chosen = qvalue <= TARGET
    false = (chosen & (theta == 0)).sum()
    return np.square(mean - theta).mean(), false / max(chosen.sum(), 1), chosen.sum() - false


def ours(theta, x, se):
    table = cg.shrink(x, se).to_frame()
    covered = ((table["low"] <= theta) & (theta <= table["high"])).to_numpy()
    fifths = np.array_split(covered[np.argsort(se, kind="stable")], 5)
    found = score(theta, table["mean"].to_numpy(), table["qvalue"].to_numpy())
    return *found, covered.mean(), fifths[0].mean(), fifths[-1].mean()


def row(design, units, count):
    samples = np.array([draw(*design, units, SEED + k) for k in range(count)])
    peer = ash(samples)
    mse, false, true, *cover = np.mean([ours(*one) for one in samples], axis=0)
    theirs = np.mean([score(one[0], *fit) for one, fit in zip(samples, peer, strict=True)], axis=0)
    theirs[np.isnan(theirs[0])] = np.nan
    return [
        f"{100 * false:.1f} ({100 * theirs[1]:.1f})",
        f"{true:.1f} ({theirs[2]:.1f})",
        " / ".join(f"{100 * one:.1f}" for one in cover),
        "0 (both 0)" if mse == theirs[0] == 0 else f"{mse:.3g} ({mse / theirs[0]:.2f})",
    ]


def study(share, jobs):
    for units, usual in SAMPLES.items():
        count = max(round(share * usual), 1)
        counts = [count * MORE_SAMPLES.get((prior, units), 1) for prior, _ in DESIGNS]
        rows = Parallel(jobs)(
            delayed(row)(d, units, n) for d, n in zip(DESIGNS, counts, strict=True)
        )
        print(
            f"{units:,} units, {count} samples of each design or more; ashr's figures in brackets.\n"
        )
        print(
            "| Prior | Errors | False, % | True discoveries | Coverage: all / most / least precise "
            "| Squared error (over ashr's) |\n" + "|---" * 6 + "|"
        )
        for design, cells in zip(DESIGNS, rows, strict=True):
            print(f"| {' | '.join([*design, *cells])} |")
        print()
