"""Brute-force answers for finite families and regions of interest. They use nothing of cigopt's."""

import numpy as np
from scipy import optimize, special, stats


def like_example_2(seed=1, size=200):
    """Counts on 0..40 with a mean near 18, over-dispersed: the paper's data were not published."""
    rng = np.random.default_rng(seed)
    return np.bincount(rng.binomial(40, rng.beta(22.5, 27.5, size)), minlength=41)


def with_mean(log_weights, s, mean):
    """log pi for each row of weights, tilted by bisection until s has this mean."""
    offsets = (s - mean) / np.ptp(s)
    low = np.full((len(log_weights), 1), -25.0)
    high = -low
    for _ in range(62):
        middle = (low + high) / 2
        exponents = log_weights + np.sinh(middle) * offsets
        over = (np.exp(exponents - exponents.max(1, keepdims=True)) @ offsets > 0)[:, None]
        low, high = np.where(over, low, middle), np.where(over, middle, high)
    return special.log_softmax(log_weights + np.sinh(middle) * offsets, axis=1)


def half_deviance(counts, log_pi):
    """Of each row, summed in a form with no cancellation."""
    seen, total = counts > 0, counts.sum()
    gap = log_pi[..., seen] - np.log(counts[seen] / total)
    return (np.expm1(gap) - gap) @ counts[seen] + total * np.exp(log_pi[..., ~seen]).sum(-1)


def scanned_loss(log_base, statistics, counts, mean, points=301):
    """The least half deviance at this mean, by a scan of one or two nuisance parameters."""
    s, nuisance = statistics[:, 0], statistics[:, 1:] - statistics[0, 1:]
    nuisance, width = nuisance / np.ptp(nuisance, axis=0), nuisance.shape[1]

    def losses(grid):
        return half_deviance(counts, with_mean(log_base + np.sinh(grid) @ nuisance.T, s, mean))

    def around(centre, reach, count):
        axes = np.meshgrid(*[np.linspace(-reach, reach, count)] * width)
        return centre + np.stack(axes, -1).reshape(-1, width)

    grid = around(np.zeros(width), 9.0, points)
    found, best = losses(grid), np.inf
    dips = np.flatnonzero((found <= np.roll(found, 1)) & (found < np.roll(found, -1)))
    for start in {found.argmin(), *dips[np.argsort(found[dips])[:2]]}:
        centre, reach = grid[start], 18.0 / (points - 1)
        for _ in range(7):
            near = around(centre, reach, 17)
            there = losses(near)
            centre, reach, best = near[there.argmin()], reach / 6, min(best, there.min())
    return best


def dense_runs(counts, level=0.95, simultaneous=True):
    """Every run as a row of zeros and ones, with its Clopper-Pearson limits."""
    cells, total = len(counts), counts.sum()
    start, stop = np.triu_indices(cells + 1, 1)
    rows = 1.0 * ((start[:, None] <= np.arange(cells)) & (np.arange(cells) < stop[:, None]))
    tail = (1 - level) / 2 / (cells * (cells - 1) / 2 if simultaneous else 1)
    hits = rows @ counts
    low = np.where(hits > 0, stats.beta.ppf(tail, hits + 1e-9, total - hits + 1 + 1e-9), 0)
    high = np.where(hits < total, stats.beta.isf(tail, hits + 1 + 1e-9, total - hits + 1e-9), 1)
    return rows, low, high


def extreme_variance(counts, values, greatest, rows=None, limits=None):
    """By HiGHS' simplex method, under rows @ pi <= limits; None if nothing is feasible."""
    own, shifted = counts / counts.sum(), values - values[counts.argmax()]
    centred = shifted - own @ shifted
    spread = np.sqrt(own @ centred**2) or np.ptp(values)
    z, sign, zoom = centred / spread, -1 if greatest else 1, np.sqrt(counts.sum())
    found = optimize.linprog(
        sign * z**2,
        rows,
        None if rows is None else zoom * (limits - rows @ own),
        [np.ones(z.size), z],
        [0, 0],
        np.column_stack([-zoom * own, np.full(z.size, np.inf)]),
        options={"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10},
    )
    return None if found.status == 2 else spread**2 * (own + found.x / zoom) @ z**2
