"""A g-model's 95% interval for E(theta | z), at 3,000 units."""

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

import cigopt as cg

UNITS, SAMPLES, SEED = 3_000, 60, 9_000
POINTS = np.array([1.0, 2.0, 3.0])
# Each is a mixture of normal laws: their weights, means and sds.
PRIORS = {
    "spike and slab": ([0.8, 0.2], [0, 2.5], [0, 1]),
    "two humps": ([0.5, 0.5], [-1.5, 1.5], [0.4, 0.4]),
    "heavy-tailed": ([0.7, 0.25, 0.05], [0, 0, 0], [0.3, 1, 3]),
}


def truth(weights, means, sds):
    z, variance = POINTS[:, None], 1 + np.square(sds)
    shares = weights * stats.norm.pdf(z, means, np.sqrt(variance))
    return (shares * (z - (z - means) / variance)).sum(axis=1) / shares.sum(axis=1)


def one(prior, seed):
    """The ends by the floor, and by the delta method on Efron's covariance."""
    weights, means, sds = map(np.array, PRIORS[prior])
    rng = np.random.default_rng([seed, list(PRIORS).index(prior)])
    which = rng.choice(weights.size, UNITS, p=weights)
    z = rng.normal(means[which], np.hypot(1, sds[which]))
    model = cg.GModel(cg.Mixture(cg.Normal(1)), spike=None if sds.all() else 0)
    fit = cg.PenalizedMLE(model, z).solve()
    band, kernel = fit.band(cg.PosteriorMean(POINTS)), stats.norm.pdf(POINTS[:, None], fit.grid)
    mean = cg.posterior(fit, POINTS).mean
    slopes = kernel * (fit.grid - mean[:, None]) / (kernel @ fit.g)[:, None]
    half = 1.96 * np.sqrt(np.diag(slopes @ fit.g_covariance @ slopes.T))
    return [band.low, band.high], [mean - half, mean + half]


def study(share, jobs):
    count = max(round(share * SAMPLES), 1)
    print(f"{count} samples of each prior, at z = 1 / 2 / 3.\n")
    print("| Prior | Floor: coverage | Mean width | Delta method: coverage | Mean width |")
    print("|---" * 5 + "|")
    for prior, laws in PRIORS.items():
        found = Parallel(jobs)(delayed(one)(prior, SEED + k) for k in range(count))
        cells, true = [prior], truth(*map(np.array, laws))
        for low, high in np.transpose(found, (1, 2, 0, 3)):
            covered = 100 * ((low <= true) & (true <= high)).mean(axis=0)
            cells.append(" / ".join(f"{value:.0f}" for value in covered))
            cells.append(" / ".join(f"{value:.2f}" for value in (high - low).mean(axis=0)))
        print(f"| {' | '.join(cells)} |")
