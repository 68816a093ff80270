"""Mixtures and bounds. The oracles use scipy's densities and its linear programming alone."""

import numpy as np
from scipy import optimize, special, stats

import cigopt as cg
from tests.stress.case import Case


def _draw(rng, largest=5.0):
    """A kernel, data from a lumpy or heavy-tailed prior, and scipy's log density at a grid."""
    size = int(10 ** (0.5 + (largest - 0.5) * rng.random() ** 3))
    z = [
        rng.normal(size=size) * rng.uniform(0, 3),
        np.where(rng.random(size) < 0.9, 0, rng.normal(3, 1, size)),
        rng.standard_t(1.5, size),
        rng.choice([-4.0, 0.0, 9.0], size),
    ][rng.integers(4)]
    spread = np.exp(rng.normal(size=size) * rng.choice([0.3, 1.0])) if rng.random() < 0.5 else 1.0
    kind = rng.integers(4)
    if kind <= 1:
        unit = 10.0 ** rng.uniform(-9, 9)
        x = z + spread * rng.normal(size=size) + rng.choice([0, 1e4])
        x, sd = unit * (x.round(1) if kind else x), unit * spread
        return cg.Normal(sd), x, lambda t: stats.norm.logpdf(x, t[:, None], sd)
    if kind == 2:
        exposure = 10.0 ** rng.uniform(-9, 9)
        rate = np.exp(z.clip(-9, 9) / 2) * 10 ** rng.uniform(-1, 3) / exposure
        exposure = exposure * spread
        x = rng.poisson(rate * exposure)
        return cg.Poisson(exposure), x, lambda t: stats.poisson.logpmf(x, t[:, None] * exposure)
    trials = np.ceil(10 ** rng.uniform(0, 4) * spread).astype(int)
    x = rng.binomial(trials, special.expit(z))
    return cg.Binomial(trials), x, lambda t: stats.binom.logpmf(x, trials, t[:, None])


def _marginal(log, g):
    return special.logsumexp(log[g > 0] + np.log(g[g > 0])[:, None], axis=0)


def _derivatives(log, g):
    """The log-likelihood's derivative toward each grid point."""
    return np.expm1(log - _marginal(log, g)).sum(axis=1)


def npmle(rng):
    kernel, x, log_density = _draw(rng)

    def check(found):
        log = log_density(found.grid)
        rounding = 1e-10 * x.size
        assert abs(_marginal(log, found.g).sum() - found.loglik) <= 1e-6 + rounding
        assert _best_loglik(log, found.g) - found.loglik <= 2e-6 + rounding
        between = log_density((found.grid[1:] + found.grid[:-1]) / 2)
        unseen = np.zeros(len(between))
        best = _best_loglik(np.vstack([log, between]), np.append(found.g, unseen))
        assert best - found.loglik <= 2e-6 + rounding

    return Case(cg.NPMLE(cg.Mixture(kernel), x), check=check)


def _best_loglik(log, g, rows=None, bounds=None):
    """An upper bound by concavity, or if that is loose, what a line search toward its vertex gains."""
    here, slopes = _marginal(log, g), _derivatives(log, g)
    vertex = np.eye(g.size)[slopes.argmax()]
    if rows is not None:
        cost = -slopes / max(np.abs(slopes).max(), 1e-300)
        vertex = optimize.linprog(cost, rows, bounds, np.ones((1, g.size)), [1]).x.clip(0)
        if (rows @ vertex - bounds).max() > 1e-12:
            return here.sum()
    if slopes @ vertex <= 1e-6:
        return here.sum() + slopes @ vertex
    change = np.expm1(_marginal(log, vertex / vertex.sum()) - here)
    return here.sum() + max(np.log1p(t * change).sum() for t in np.geomspace(1e-12, 0.5, 60))


def npmle_table(rng):
    """A square kernel that reproduces the counts exactly, so that the optimum is the entropy."""
    size = rng.integers(2, 30)
    P = rng.dirichlet(np.full(size, rng.choice([0.1, 1, 30])), size).T
    g = rng.dirichlet(np.ones(size)) * (rng.random(size) < 0.7) + np.eye(size)[0]
    counts = 10 ** rng.uniform(0.5, 9) * P @ g / g.sum()
    value = special.xlogy(counts, counts / counts.sum()).sum()
    return Case(cg.NPMLE(cg.Mixture.from_matrix(P), cg.Counts(counts)), value)


def npmle_constrained(rng):
    kernel, x, log_density = _draw(rng, 3.7)
    grid = cg.NPMLE(cg.Mixture(kernel), x).grid
    grid = np.unique(np.append(grid[:: grid.size // 40 + 1], grid[-1]))
    log = log_density(grid)
    # A grid too coarse for the data would make the constrained likelihood underflow.
    if (log.max(axis=0) - np.sort(log, axis=0)[-2]).max() > 100:
        return npmle_constrained(rng)
    if rng.random() < 0.5:
        mode = rng.integers(grid.size)
        signs = np.where(np.arange(grid.size - 1) < mode, -1, 1)
        rows = signs[:, None] * np.diff(np.diag(1 / np.gradient(grid)), axis=0)
        rows, bounds = rows / np.abs(rows).max(axis=1, keepdims=True), np.zeros(grid.size - 1)
        constraint = cg.Unimodal(grid[mode])
    else:
        limit = np.quantile(grid, rng.uniform(0.1, 0.7))
        rows, bounds = ((grid - limit) / np.ptp(grid))[None], np.zeros(1)
        constraint = cg.Moment(1, high=limit)

    def check(found):
        assert (rows @ found.g - bounds).max() <= 2e-6
        assert abs(_marginal(log, found.g).sum() - found.loglik) <= 2e-6
        assert _best_loglik(log, found.g, rows, bounds) - found.loglik <= 2e-6

    return Case(cg.NPMLE(cg.Mixture(kernel, grid), x).subject_to(constraint), check=check)


def g_model(rng):
    kernel, x, log_density = _draw(rng, 4.3)
    basis = [cg.Spline, cg.Polynomial][rng.integers(2)](rng.integers(1, 9))
    spike = 0.0 if rng.random() < 0.3 else None
    c = 10 ** rng.uniform(-1.5, 1)
    problem = cg.PenalizedMLE(cg.GModel(cg.Mixture(kernel), basis, spike), x, cg.Norm(c))
    grid, Q, limit = problem.likelihood.sample.grid, problem.likelihood.Q, np.inf
    standard = (grid - grid[0]) / np.ptp(grid)
    if rng.random() < 0.2 and x.size < 1000:
        limit = rng.uniform(0.5, 1.2) * standard.mean()
        problem = problem.subject_to(cg.Moment(1, high=grid[0] + limit * np.ptp(grid)))

    def check(fit):
        log = log_density(grid)

        def objective(alpha):
            return _marginal(log, special.softmax(Q @ alpha)).sum() - c * np.linalg.norm(alpha)

        assert abs(objective(fit.alpha) - fit.value) <= 1e-6 + 1e-10 * x.size
        assert standard @ fit.g <= limit + 2e-6
        moves = np.random.default_rng(0).normal(size=(4, fit.alpha.size))
        for alpha in fit.alpha + np.vstack([1e-3 * moves, -1e-3 * moves]):
            if standard @ special.softmax(Q @ alpha) <= limit:
                assert objective(alpha) <= fit.value + 2e-6 + 1e-10 * x.size

    return Case(problem, check=check)


def _range_case(problem, unit, a, b, cdf, empirical, width):
    """Each end must be attained inside the band, and reach at least as far as the optimum of
    Charnes and Cooper's linear program in y = pi / b'pi, which stops short where b'pi is tiny."""
    rows = np.vstack([cdf - (empirical + width)[:, None], (empirical - width)[:, None] - cdf])
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}

    def check(found):
        for sign, end in ((1, found.least), (-1, found.greatest)):
            slack = 3e-6 * max(1, abs(end.value / unit))
            assert (rows @ end.pi).max() <= 2e-6
            assert abs(a @ end.pi / (b @ end.pi) - end.value / unit) <= slack
            # HiGHS would drop the small entries of b if it were not scaled up.
            peer = optimize.linprog(
                sign * a, rows, 0 * rows[:, 0], 1e6 * b[None], [1e6], options=options
            )
            assert peer.fun is None or sign * end.value / unit <= peer.fun + slack

    return Case(problem, check=check)


def bounds_table(rng):
    size, unit = rng.integers(2, 60), 10.0 ** rng.uniform(-9, 9)
    values = np.sort(rng.standard_t(2, size))
    values /= np.abs(values).max()
    counts = rng.multinomial(int(10 ** rng.uniform(0.5, 9)), rng.dirichlet(np.full(size, 0.5)))
    b = [np.ones(size), 1.0 * (values >= values[counts.argmax()]), np.exp(3 * values)][
        rng.integers(3)
    ]
    width = np.sqrt(np.log(40) / (2 * counts.sum()))
    empirical = counts.cumsum()[:-1] / counts.sum()
    problem = cg.Bounds(cg.Counts(counts, unit * values), cg.Ratio(unit * values * b, b))
    return _range_case(
        problem.subject_to(cg.CDFBand()), unit, values * b, b, np.tri(size)[:-1], empirical, width
    )


def bounds_runs(rng):
    """Every run within its Clopper-Pearson limits, for costs with one peak and with several."""
    size, total = rng.integers(58, 66), int(10 ** rng.uniform(1, 5))
    counts = rng.multinomial(total, rng.dirichlet(np.full(size, rng.choice([0.2, 5]))))
    t, cut = np.arange(size) / size, rng.uniform(0.1, 0.9)
    a = [t, 1.0 * (t > cut), np.square(t - cut), np.sin(20 * cut * t)][rng.integers(4)]
    b = [np.ones(size), 1 + t][rng.integers(2)]
    start, stop = np.triu_indices(size, 1)
    rows = 1.0 * ((np.arange(size) >= start[:, None]) & (np.arange(size) < stop[:, None]))
    rows = np.vstack([rows, 1 - rows])
    hits = rows @ counts
    high = np.nan_to_num(stats.beta.isf(0.05 / len(rows), hits + 1, total - hits), nan=1.0)
    # Charnes and Cooper's program, in running totals, where a row has three entries.
    steps = np.eye(size) - np.eye(size, k=-1)
    sparse = np.vstack([rows @ steps - np.outer(high, np.eye(size)[-1]), -steps])

    def check(found):
        for sign, end in ((1, found.least), (-1, found.greatest)):
            assert (rows @ end.pi - high).max() <= 2e-6
            assert abs(a @ end.pi / (b @ end.pi) - end.value) <= 3e-6
            peer = optimize.linprog(
                sign * a @ steps, sparse, np.zeros(len(sparse)), [b @ steps], [1]
            )
            assert sign * end.value <= peer.fun + 3e-6

    problem = cg.Bounds(cg.Counts(counts), cg.Ratio(a, b)).subject_to(cg.SubsetBounds())
    return Case(problem, check=check)


def bounds_mixture(rng):
    unit, size = 10.0 ** rng.uniform(-9, 9), int(10 ** rng.uniform(1, 9))
    grid, edges = np.linspace(-4, 4, rng.integers(5, 50)), np.linspace(-5, 5, rng.integers(4, 40))
    cdf = stats.norm.cdf(edges[1:-1, None] - grid)
    pi = np.diff(cdf @ rng.dirichlet(np.full(grid.size, 0.2)), prepend=0, append=1)
    counts, x = rng.multinomial(size, pi / pi.sum()), rng.uniform(-4, 4)
    empirical, width = counts.cumsum()[:-1] / size, np.sqrt(np.log(2e4) / (2 * size))
    b = np.exp(-((x - grid) ** 2) / 2)
    functional, a, scale = cg.PosteriorMean(unit * x), grid * b, unit
    if rng.random() < 0.5:
        functional, a, scale = cg.PosteriorMean(unit * x, grid > 0), (grid > 0) * b, 1.0
    mixture = cg.Mixture(cg.Normal(unit), unit * grid, unit * edges)
    problem = cg.Bounds(cg.Counts(counts), functional, mixture).subject_to(cg.CDFBand(0.9999))
    return _range_case(problem, scale, a, b, cdf, empirical, width)


GENERATORS = {
    "NPMLE": npmle,
    "NPMLE, table": npmle_table,
    "NPMLE, constrained": npmle_constrained,
    "g-model": g_model,
    "bounds, table": bounds_table,
    "bounds, runs": bounds_runs,
    "bounds, mixture": bounds_mixture,
}
