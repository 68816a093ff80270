"""A job for each row of docs/limits.md, which `tests.stress.limits` runs.

A job takes the row's size, and `over`: 0 to meet that size, or 1 to pass it by one row, column or
cell. It calls the library inside `measured()`, and then checks the answer by other means.
"""

from collections.abc import Callable
from itertools import count
from math import comb
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats

import cigopt as cg

JOBS = {}


class Job(NamedTuple):
    """`quoted` is the limit that the refusal gives, if that follows from the row's."""

    run: Callable
    quoted: int | None


def row(words, quoted=None):
    """Register a job for the row of the page that has these words."""
    return lambda run: JOBS.setdefault(words, Job(run, quoted))


def _design(rows, columns):
    """A random stream, and columns of which the first is constant and the rest sum to variance 1."""
    rng = np.random.default_rng(0)
    X = rng.normal(0, columns**-0.5, (rows, columns))
    X[:, 0] = 1
    return rng, X


def _poisson(rows, columns):
    rng, X = _design(rows, columns)
    return X, rng.poisson(np.exp(3 + X @ rng.normal(0, 0.3, columns)))


def _assert_poisson_fit(X, y, alpha):
    """Each score is a negligible share of its own standard deviation."""
    mean = np.exp(X @ np.asarray(alpha))
    assert_allclose((y - mean) @ X / np.sqrt(mean @ X**2), 0, atol=1e-4)


# Any job


@row("size of a number")
def number(limit, over, measured):
    y = np.array([0.2, 0.4, 0.6, 1 + 0.01 * over]) * limit
    with measured():
        fit = cg.PenalizedMLE(cg.GLM(np.ones(4), cg.Normal()), y).solve()
    assert_allclose([fit.alpha[0], fit.standard_errors()[0]], [y.mean(), stats.sem(y)])


@row("Replicates of a bootstrap")
def replicates(limit, over, measured):
    problem = cg.PenalizedMLE(cg.GLM(np.ones(4), cg.Normal(2)), np.zeros(4))
    with measured():
        errors = cg.bootstrap(problem, limit + over).standard_errors
    assert_allclose(errors, 1, rtol=5 / np.sqrt(limit))


@row("values of the statistic")
def replicated_values(limit, over, measured):
    problem = cg.PenalizedMLE(cg.GLM(np.ones(4), cg.Normal(2)), np.zeros(4))
    slopes = np.linspace(1, 2, limit // 4_000 + over)
    with measured():
        found = cg.bootstrap(problem, 4_000, statistic=lambda fit: fit.alpha[0] * slopes)
        errors = found.standard_errors
    assert_allclose(errors, slopes, rtol=0.05)


@row("one simulated data set")
def simulated(limit, over, measured):
    weights = [limit // 2, limit // 2 + over]
    problem = cg.PenalizedMLE(cg.GLM(np.ones(2), cg.Poisson(), weights=weights), [2, 4])
    with measured():
        found = cg.bootstrap(problem, 2)
    assert_allclose(found.replicates, np.log(3), atol=5 / np.sqrt(3 * limit))


# Regression


@row("Columns of a `GLM`")
def dense_columns(limit, over, measured):
    X, y = _poisson(3 * limit // 2, limit + over)
    with measured():
        fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y).solve()
        errors = fit.standard_errors()
    _assert_poisson_fit(X, y, fit.alpha)
    X *= np.sqrt(np.exp(X @ np.asarray(fit.alpha)))[:, None]
    assert_allclose(errors[1] ** 2, np.linalg.solve(X.T @ X, np.eye(limit, 1, -1))[1], rtol=1e-5)


def _factor(levels, columns, rows_each=3):
    """A sparse design with the other columns first, and Poisson counts."""
    rng, size = np.random.default_rng(0), levels * rows_each
    groups = sparse.csr_array((np.ones(size), (np.arange(size), np.arange(size) % levels)))
    others = rng.normal(0, columns**-0.5, (size, columns))
    y = rng.poisson(np.exp(3 + others @ rng.normal(0, 0.3, columns)))
    return sparse.hstack([sparse.csr_array(others), groups], format="csr"), y


@row("one large factor")
def levels(limit, over, measured):
    rng, group = np.random.default_rng(0), np.tile(np.arange(limit + over), 3)
    x = rng.normal(size=group.size)
    table = pd.DataFrame({"g": group, "x": x, "y": rng.poisson(np.exp(3 + 0.3 * x))})
    with measured():
        fit = cg.glm("y ~ 0 + C(g) + x", table, "poisson").solve()
        slope, error = fit.alpha[-1], fit.standard_errors()[-1]
    # Given its total, each level's counts are multinomial.
    x, y = x.reshape(3, -1), table.y.to_numpy().reshape(3, -1)
    shares = special.softmax(slope * x, axis=0)
    centred = x - (shares * x).sum(axis=0)
    assert_allclose(error**-2, np.sum(y.sum(axis=0) * shares * centred**2), rtol=1e-6)
    assert abs(np.sum(y * centred) * error) < 1e-4


@row("the other columns", quoted=100)
def border(limit, over, measured):
    X, y = _factor(limit // 100, 100 + over, rows_each=2)
    with measured():
        fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y).solve()
        assert np.isfinite(fit.standard_errors()).all()
    _assert_poisson_fit(X, y, fit.alpha)


@row("with a constraint")
def constrained_parameters(limit, over, measured):
    X, y = _factor(limit - 1 + over, 1)
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y)
    with measured():
        fit = problem.subject_to(lambda v: v.alpha[0] >= 2).solve()
        covariance = np.asarray(fit.covariance())
    totals = y @ X[:, 1:]
    expected = np.log(totals / (np.exp(2 * X[:, [0]].toarray()[:, 0]) @ X[:, 1:]))
    assert_allclose(fit.alpha, np.append(2, expected), atol=1e-6)
    assert_allclose(covariance.diagonal()[1:], 1 / totals, rtol=1e-5)


@row("beyond the number of rows")
def surplus(limit, over, measured):
    rng, X = _design(300, 300 + limit + over)
    table = pd.DataFrame(X[:, 1:]).add_prefix("x")
    formula, y = "y ~ " + " + ".join(table.columns), 1 + rng.poisson(5, 300)
    with measured():
        fit = cg.glm(formula, table.assign(y=y), "poisson").solve()
    assert_allclose(fit.fitted, y, rtol=1e-6)


@row("of a shape")
def shape(limit, over, measured):
    rng, x = np.random.default_rng(0), np.linspace(0, 1, 5_000)
    y = rng.normal(x**2, 0.1)
    with measured():
        fit = cg.glm(f"y ~ increasing(x, df={limit + over})", {"x": x, "y": y}).solve()
    fitted = np.asarray(fit.fitted)
    assert np.diff(fitted).min() > -1e-8
    # The truth is one such spline, and the isotonic fit is the best of all increasing functions.
    best, ours, truth = (
        np.sum((y - one) ** 2) for one in (optimize.isotonic_regression(y).x, fitted, x**2)
    )
    assert best <= ours <= truth


@row("categorical response")
def response_levels(limit, over, measured):
    rng, X = _design(50 * limit, 5)
    y = rng.integers(limit + over, size=len(X))
    table = pd.DataFrame(X[:, 1:], columns=list("abcd")).assign(y=[f"{k:04}" for k in y])
    with measured():
        fit = cg.glm("y ~ a + b + c + d", table, cg.Multinomial()).solve()
        assert np.isfinite(fit.standard_errors()).all()
    assert_allclose(X.T @ (np.eye(limit)[y] - np.asarray(fit.fitted)), 0, atol=1e-4)


@row("`MultivariateNormal`")
def correlated_responses(limit, over, measured):
    rng, X = _design(limit + over, 3)
    times, y = np.arange(len(X)), rng.normal(size=len(X))
    covariance = 0.6 ** np.abs(times - times[:, None]).clip(max=200)
    with measured():
        model = cg.CurvedFamily(cg.MultivariateNormal(covariance), lambda a: X @ a, start=[0, 0, 0])
        fit = cg.PenalizedMLE(model, y).solve()
    both = np.column_stack([X, y])
    white = np.vstack([0.8 * both[0], both[1:] - 0.6 * both[:-1]])  # Prais and Winsten's.
    assert_allclose(fit.alpha, np.linalg.lstsq(white[:, :-1], white[:, -1])[0], rtol=1e-6)


@row("`Firth`")
def firth(limit, over, measured):
    rng, X = _design(limit // 100**3 + over, 100)
    y = rng.binomial(1, special.expit(X @ rng.normal(size=100)))
    with measured():
        fit = cg.PenalizedMLE(cg.GLM(X, cg.Binomial()), y, cg.Firth()).solve()
    mean = special.expit(X @ np.asarray(fit.alpha))
    leverage = np.sum(np.linalg.qr(X * np.sqrt(mean * (1 - mean))[:, None])[0] ** 2, axis=1)
    assert_allclose((y - mean + leverage * (0.5 - mean)) @ X, 0, atol=1e-4)


@row("folds x rows")
def folds(limit, over, measured):
    rng, X = _design(limit // 100 + over, 3)
    y, fold = rng.normal(X.sum(axis=1)), np.arange(len(X)) % 100
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Normal(1)), y, cg.Ridge(1))
    with measured():
        found = problem.cross_validate([1e-3], folds=fold)
    gram, moments, squares = X.T @ X, y @ X, 0.0
    for k in range(100):
        out, seen = X[k::100], y[k::100]
        alpha = np.linalg.solve(gram - out.T @ out, moments - seen @ out)
        squares += np.sum((seen - out @ alpha) ** 2)
    assert_allclose(found.deviance, squares / len(X), rtol=1e-6)


# Tests and audits


@row("A joint target")
def joint_target(limit, over, measured):
    y = np.random.default_rng(0).poisson(20, (2, limit // 500))
    X = sparse.vstack([sparse.eye_array(y.shape[1])] * 2, format="csr")
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson(20)), y.ravel()).solve()
    with measured():
        test = fit.test(cg.Joint(*range(500 + over)), calibration="chi-square")
    assert_allclose(test.statistic, 2 * special.kl_div(y.sum(axis=0)[:500], 40).sum(), rtol=1e-6)


@row("in one stratum")
def exact_table(limit, over, measured):
    size = limit + over
    hits = [size // 2 - 300, size - size // 2 + 300]
    fit = cg.PenalizedMLE(cg.GLM([[1, 0], [1, 1]], cg.Binomial(size)), hits).solve()
    with measured():
        test, interval = fit.test(1, calibration="exact"), fit.interval(1, calibration="exact")
    assert_allclose(test.pvalue, 2 * stats.hypergeom.cdf(hits[0], 2 * size, size, size), rtol=1e-6)
    assert_allclose(interval.high - interval.low, 2 * 1.96 * np.sqrt(8 / size), rtol=0.01)


@row("several strata")
def exact_strata(limit, over, measured):
    y = np.array([[limit // 20 - 10, limit // 20 + 10]] * 10)
    y[0, 0] += over
    X = np.column_stack([np.tile([0, 1], 10), np.eye(10).repeat(2, axis=0)])
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y.ravel()).solve()
    with measured():
        test, interval = fit.test(0, calibration="exact"), fit.interval(0, calibration="exact")
    pooled = stats.binomtest(y[:, 1].sum(), y.sum())
    assert_allclose(test.pvalue, pooled.pvalue, rtol=1e-6)
    assert_allclose([interval.low, interval.high], special.logit(pooled.proportion_ci()), atol=1e-6)


@row("an audit reports")
def audit(limit, over, measured):
    X, y = _poisson(10 * limit, limit + over)
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y).solve()
    with measured():
        report = cg.audit(fit)
    errors = np.sqrt(np.linalg.inv(X.T * fit.fitted @ X).diagonal())
    assert_allclose(report.wald_high - report.wald_low, 2 * 1.96 * errors, rtol=1e-3)
    assert_allclose(report.high - report.low, 2 * 1.96 * errors, rtol=0.5)


@row("plot of a summary")
def summary_plot(limit, over, measured):
    from matplotlib.figure import Figure

    X, y = _poisson(10 * limit, limit + over)
    summary = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y).solve().summary()
    with measured():
        axes = cg.plot(summary, ax=Figure().subplots())
        axes.figure.draw_without_rendering()
    assert len(axes.get_yticklabels()) == limit


# Curves and stability


@row("Parameters of `nls`")
def curve_parameters(limit, over, measured):
    X, y = _poisson(4 * limit, limit + over)
    with measured():
        model = cg.CurvedFamily(
            cg.Poisson(), lambda alpha: np.exp(X @ alpha), start=3 * np.eye(X.shape[1])[0]
        )
        fit = cg.PenalizedMLE(model, y).solve()
    _assert_poisson_fit(X, y, fit.alpha)


@row("is differenced")
def differenced(limit, over, measured):
    X, y = _poisson(limit // 20**2 + over, 20)

    def mean(alpha):
        return np.exp(X @ np.array([float(one) for one in alpha]))  # float() hides derivatives.

    with measured():
        fit = cg.PenalizedMLE(
            cg.CurvedFamily(cg.Poisson(), mean, start=3 * np.eye(20)[0]), y
        ).solve()
        information = np.asarray(fit.observed_information)
    _assert_poisson_fit(X, y, fit.alpha)
    assert_allclose(information.diagonal(), fit.fitted @ X**2, rtol=1e-4)


def _stability(rows, columns, measured):
    """Under the identity link, eta'' along u is -(x'u / mean)^2, so (5.20) has a closed form."""
    rng, X = _design(rows, columns)
    y = rng.poisson(20 + X @ rng.normal(size=columns))
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson(), "identity"), y).solve()
    with measured():
        region = cg.stability(fit)
    root = np.sqrt(fit.fitted)
    X /= root[:, None]

    def distance(u):
        bend = (X @ u) ** 2 / root
        across = bend - X @ np.linalg.solve(X.T @ X, bend @ X)
        return np.sum((X @ u) ** 2) / np.linalg.norm(across)

    assert_allclose(region.distance, distance(region.direction), rtol=1e-6)
    assert region.lower_bound <= region.distance <= min(map(distance, np.eye(columns)[1:4]))


@row("`stability`: rows")
def stability_entries(limit, over, measured):
    _stability(limit // 10 + over, 10, measured)


@row("model: free parameters")
def stability_parameters(limit, over, measured):
    _stability(25 * limit, limit + over, measured)


@row("free parameters⁴")
def stability_work(limit, over, measured):
    _stability(limit // 50**4 + over, 50, measured)


@row("`Region.directions`")
def directions(limit, over, measured):
    X, y = _poisson(1_000, 200)
    region = cg.stability(cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), y).solve())
    with measured():
        u = region.directions(limit // 200 + over)
    assert_allclose(200 * u.T @ u / len(u), np.eye(200), atol=0.02)


# Tables and samples


@row("Cells of a `FiniteFamily`")
def family_cells(limit, over, measured):
    trials = limit + over - 1
    sample = np.random.default_rng(0).binomial(trials, 0.3, 50)
    with measured():
        interval = cg.ProfileLikelihood(cg.FiniteFamily.binomial(trials), sample).interval()
    ends, mean = np.array([interval.low, interval.high]), sample.mean()
    deviance = 100 * (special.kl_div(mean, ends) + special.kl_div(trials - mean, trials - ends))
    assert_allclose(deviance, stats.chi2.ppf(0.95, 1), rtol=1e-3)


def _table(cells):
    return cg.Counts(np.random.default_rng(0).poisson(5, cells))


@row("under constraints")
def cone_cells(limit, over, measured):
    data = _table(limit + over)
    with measured():
        found = cg.Bounds(data, lambda x: x).subject_to(cg.TotalVariationBall(0.05)).solve()
    # The mean is greatest when the lowest 5% of the mass moves to the highest cell.
    moved = np.diff(data.frequencies.cumsum().clip(max=0.05), prepend=0)
    assert_allclose(found.high, data.mean + moved @ (data.values[-1] - data.values), rtol=1e-6)


def _subset_bounds(cells, subsets, measured):
    data = _table(cells)
    with measured():
        region = cg.SubsetBounds(subsets=subsets)
        found = cg.MaxVariance(data).subject_to(region).solve()
    assert_allclose(found.pi @ (data.values - data.mean) ** 2, found.value, rtol=1e-6)
    # Runs of every length are held, so the CDF moves by a few of its standard errors at most.
    assert 1 < np.sqrt(4 * data.total) * np.abs(found.omega.cumsum()).max() < 10
    assert found.value > data.variance


@row("by default")
def sparse_runs(limit, over, measured):
    _subset_bounds(limit + over, None, measured)


@row("with every run")
def all_runs(limit, over, measured):
    _subset_bounds(limit + over, "contiguous", measured)


@row("`MixedParameters`")
def members(limit, over, measured):
    means = np.linspace(1, 998, limit // 1_000 + over)
    with measured():
        found = cg.MixedParameters(cg.FiniteFamily.binomial(999), means).solve()
    assert_allclose(np.ravel(found.natural), special.logit(means / 999), atol=1e-6)


@row("of a lognormal")
def lognormal(limit, over, measured):
    values = np.exp(stats.norm.ppf(np.arange(0.5, 1_000) / 1_000) / 2)
    counts = np.full(1_000, limit // 1_000)
    counts[0] += over
    with measured():
        interval = cg.sensitivity(cg.LogNormal(), cg.Counts(counts, values)).interval
    assert interval.low < values.mean() < interval.high
    assert_allclose(interval.high - interval.low, 2 * 1.96 * values.std() / limit**0.5, rtol=0.05)


@row("Estimating equations")
def equations(limit, over, measured):
    x = np.random.default_rng(0).normal(size=(10 * limit, limit + over))
    with measured():
        fit = cg.EmpiricalLikelihood(x, np.zeros(limit + over)).solve()
    # The optimal weights balance the rows, and their reciprocals are affine in them.
    weights = np.asarray(fit.weights)
    assert_allclose(weights @ x, 0, atol=1e-8)
    excess = 1 / (len(x) * weights) - 1
    assert_allclose(x @ np.linalg.solve(x.T @ x, excess @ x), excess, atol=1e-6)


@row("`from_function`")
def own_equations(limit, over, measured):
    x = np.random.default_rng(0).gamma(5, size=(limit // 10**2 + over, 10))
    with measured():
        stated = cg.EstimatingEquations.from_function(lambda x, t: x - np.exp(t), x, np.ones(10))
        interval = cg.EmpiricalLikelihood(stated).interval(parameter=0)
    ends = (np.exp([interval.low, interval.high]) - x[:, 0].mean()) / stats.sem(x[:, 0])
    assert_allclose(ends, [-1.96, 1.96], rtol=0.01)


# Empirical Bayes


def _effects(units):
    """A fifth of the effects are N(0, 9): the estimates, their errors and the oracle's means."""
    rng = np.random.default_rng(0)
    se = rng.uniform(0.8, 1.2, units)
    x = rng.normal((rng.random(units) < 0.2) * rng.normal(0, 3, units), se)
    odds = 0.25 * stats.norm.pdf(x, 0, np.hypot(3, se)) / stats.norm.pdf(x, 0, se)
    return x, se, odds / (1 + odds) * x * 9 / (9 + se**2)


@row("columns of covariates")
def covariates(limit, over, measured):
    x, se, oracle = _effects(20_000)
    columns = np.random.default_rng(1).normal(size=(x.size, limit + over))
    with measured():
        means = cg.shrink(x, se, covariates=columns).mean
    assert np.std(means - oracle) < 0.1


@row("components of the prior")
def units(limit, over, measured):
    x, se, oracle = _effects(limit // 25 + over)
    x[0] = oracle[0] = 1e4  # So far out that the prior takes all of its 25 components.
    with measured():
        means = cg.shrink(x, se, covariates=np.arange(x.size) % 2, prior="scale").mean
    assert np.std(means - oracle) < 0.05  # The error is 1 without shrinking.


@row("`ranks()`")
def ranks(limit, over, measured):
    x, se, oracle = _effects(limit + over)
    shrunk = cg.shrink(x, se, prior="scale")
    with measured():
        found = shrunk.ranks()
    assert_allclose(np.mean(found.rank), (limit + 1) / 2, rtol=1e-6)
    assert abs(stats.spearmanr(found.rank, oracle).statistic) > 0.9


def _npmle(rows, points, measured):
    (x, se, _), grid = _effects(rows), np.linspace(-15, 15, points)
    with measured():
        g = np.asarray(cg.NPMLE(cg.Mixture(cg.Normal(se), grid), x).solve().g)
    # Lindsay's condition: no point of the grid has a mean likelihood ratio above 1.
    ratios = np.zeros(points)
    for part in np.array_split(np.arange(rows), 1 + rows // 500):
        kernel = np.exp(-(((x[part, None] - grid) / se[part, None]) ** 2) / 2)
        ratios += 1 / (kernel @ g) @ kernel
    assert ratios.max() - rows < 1e-3


@row("Grid points of")
def grid_points(limit, over, measured):
    _npmle(5_000, limit + over, measured)


@row("Distinct rows x")
def mixture_entries(limit, over, measured):
    _npmle(limit // 400 + over, 400, measured)


@row("`Spline`")
def basis(limit, over, measured):
    x, grid = np.random.default_rng(0).normal(0, 2, 20_000), np.linspace(-8, 8, 400)
    with measured():
        model = cg.GModel(cg.Mixture(cg.Normal(1), grid), cg.Spline(limit + over))
        g = np.asarray(cg.PenalizedMLE(model, x).solve().g)
    assert stats.kstest(x, lambda t: special.ndtr(t[:, None] - grid) @ g).pvalue > 0.05


# Graphs and boundaries


def _graph(nodes, other, mean, measured):
    """Among all graphs each edge is a fair coin, which gives the `mean` of the other statistic."""
    with measured():
        model = cg.GraphFamily(nodes, {"edges": "edges", "other": other})
        fit = cg.PenalizedMLE(model, nx.lollipop_graph(4, nodes - 4)).solve()
    assert model.multiplicities.sum() == 2 ** comb(nodes, 2)
    assert_allclose(model.mean([0, 0]), [comb(nodes, 2) / 2, mean])
    assert_allclose(fit.fitted @ model.statistics[:, 0] / np.sum(fit.fitted), nodes + 2)


@row("triangles and two-stars")
def nodes(limit, over, measured):
    _graph(limit + over, "triangles", comb(limit + over, 3) / 8, measured)


@row("for other statistics")
def nodes_of_any_statistic(limit, over, measured):
    size = limit + over
    _graph(size, nx.number_of_isolates, size / 2 ** (size - 1), measured)


@row("labels matter")
def labelled_nodes(limit, over, measured):
    _graph(limit + over, lambda graph: graph.degree[0], (limit + over - 1) / 2, measured)


def _cyclic_polytope(dimension, number, limit, over):
    """The one with the most vertices whose `number` of something is within the limit."""
    size = next(size for size in count(dimension + 1) if number(size + 1) > limit) + over
    angles = np.outer(2 * np.pi * np.arange(size) / size, 1 + np.arange(dimension // 2))
    return cg.FiniteFamily(np.ones(size), np.hstack([np.cos(angles), np.sin(angles)])), number(size)


@row("Facets that")
def facets(limit, over, measured):
    model, expected = _cyclic_polytope(6, lambda n: n * comb(n - 3, 3) // (n - 3), limit, over)
    with measured():
        found = cg.boundary(model).facets
    assert len(found) == expected


@row("Faces that")
def faces(limit, over, measured):
    model, expected = _cyclic_polytope(4, lambda n: 2 * n * (n - 2), limit, over)
    with measured():
        found = cg.boundary(model).faces
    assert len(found) == expected


@row("log-linear")
def log_linear(limit, over, measured):
    X = np.random.default_rng(0).integers(2, size=(limit // 5 + over, 5)).astype(float)
    X[:, 0] = 1
    with measured():
        found = cg.boundary(cg.GLM(X, cg.Poisson()))
        sizes = len(found.vertices), len(found.facets)
    assert sizes == (16, 8)  # A cube in four dimensions.
