"""Curved families, likelihood intervals and regions of stability."""

import autograd.numpy as anp
import mpmath
import numpy as np
from scipy import optimize, special, stats

import cigopt as cg
from tests.stress.case import Case


def _size(rng, least=3):
    most = 10**6 if rng.random() < 0.004 else 2000 if rng.random() < 0.05 else 60
    return int(np.exp(rng.uniform(np.log(least), np.log(most + 1))))


def _unit(rng):
    return 10.0 ** rng.uniform(-9, 9) if rng.random() < 0.6 else 1.0


def linkage(rng):
    """Fisher's linkage model, whose log-likelihood is concave with a root of a quadratic."""
    truth = rng.choice([rng.random(), 1e-4, 1 - 1e-4], p=[0.7, 0.15, 0.15])
    total = int(10 ** rng.uniform(0.5, 9))
    counts = rng.multinomial(total, np.array([2 + truth, 1 - truth, 1 - truth, truth]) / 4)
    unit, cap = _unit(rng), rng.uniform(0.05, 1) if rng.random() < 0.4 else None
    first, middle, last = (mpmath.mpf(int(k)) for k in (counts[0], counts[1:3].sum(), counts[3]))
    with mpmath.workdps(40):
        b = first - 2 * middle - last
        best = min((b + mpmath.sqrt(b**2 + 8 * total * last)) / (2 * total), cap or 1)
        terms = (first, 2 + best), (middle, 1 - best), (last, best)
        value = float(sum(k * mpmath.log(p / 4) for k, p in terms if k))

    def cells(alpha):
        a = alpha[0] / unit
        return anp.array([2 + a, 1 - a, 1 - a, a]) / 4

    model = cg.CurvedFamily(cg.Multinomial(), cells, start=unit * rng.uniform(0.05, 0.95))
    problem = cg.PenalizedMLE(model, counts)
    if cap is not None:
        problem = problem.subject_to(cap=lambda v: v.alpha[0] <= cap * unit)
    return Case(problem, value)


def regression(rng):
    """height * shape(rate * x). Given the rate, the height has a closed form."""
    size, x_unit, y_unit = _size(rng, 6), _unit(rng), _unit(rng)
    x = np.concatenate([[0.2, 1, 4], rng.uniform(0.05, 5, size - 3)])
    x = x_unit * (np.ceil(2 * x) / 2 if rng.random() < 0.3 else x)
    shape = [lambda t: anp.exp(-t), lambda t: t / (1 + t), lambda t: 1 - anp.exp(-t)][
        rng.integers(3)
    ]
    truth = shape(x / x_unit)
    if rng.random() < 0.5:
        sd = y_unit * 10 ** rng.uniform(-5, -1.7)
        family, y = cg.Normal(sd), y_unit * truth + sd * rng.standard_t(3, size).clip(-6, 6)

        def profile(rate):
            f = shape(rate * x)
            return stats.norm.logpdf(y, f * (f @ y) / (f @ f), sd).sum()
    else:
        exposure = 10 ** rng.uniform(2.7, 7)
        family, y = cg.Poisson(exposure / y_unit), rng.poisson(exposure * truth)
        saturated = float(
            sum(
                _log_poisson_at_mean(k) * n
                for k, n in zip(*np.unique(y, return_counts=True), strict=True)
            )
        )

        def profile(rate):
            f = shape(rate * x)
            return saturated - _half_deviance(y, f * y.sum() / f.sum())

    cap = rng.uniform(0.9, 1.2) if rng.random() < 0.3 else None
    found = optimize.minimize_scalar(
        lambda t: -profile(np.exp(t) / x_unit), bracket=(-0.01, 0.01), tol=1e-13
    )
    rate = min(np.exp(found.x), cap or np.inf) / x_unit
    start = np.array([y_unit, 1 / x_unit]) * 10 ** rng.uniform(-0.6, 0.6, 2)
    model = cg.CurvedFamily(family, lambda a: a[0] * shape(a[1] * x), start=start)
    problem = cg.PenalizedMLE(model, y)
    if cap is not None:
        problem = problem.subject_to(cap=lambda v: v.alpha[1] <= cap / x_unit)
    return Case(problem, profile(rate))


def _log_poisson_at_mean(count):
    if count < 1000:
        return stats.poisson.logpmf(count, count)
    return -np.log(2 * np.pi * count) / 2 - 1 / (12 * count) + 1 / (360 * float(count) ** 3)


def _half_deviance(y, mean):
    change = mean / np.maximum(y, 1) - 1
    return np.where(y > 0, y * (change - np.log1p(change)), mean).sum()


def rate_ratio(rng):
    """Two Poisson groups. The profile of their log ratio is that of a binomial's log odds."""
    y = rng.poisson(10 ** rng.uniform(-0.3, 9) * rng.uniform(0.2, 1, 2)) + np.array([1, 0])
    unit, floor = _unit(rng), rng.random() < 0.4
    total = y.sum()

    def fall(odds):
        return 2 * _half_deviance(y, total * special.expit([-odds, odds]))

    free = np.log(y[1] / y[0]) if y[1] else -np.inf
    error = np.sqrt((1 / np.maximum(y, 1)).sum())
    least = max(free, -np.log(total) - 1) + error * rng.uniform(-3, 1) if floor else -np.inf
    best = max(free, least)
    base = fall(best) if best > -np.inf else 0.0

    def excess(odds):
        return fall(odds) - base - stats.chi2.ppf(0.95, 1)

    inside, reach = max(best, -60), 30 * error + 60 * (best == -np.inf)
    high = optimize.brentq(excess, inside, inside + reach, xtol=1e-14)
    low = least
    if y[1] and excess(edge := max(least, best - reach)) > 0:
        low = optimize.brentq(excess, edge, best, xtol=1e-14)
    problem = cg.PenalizedMLE(cg.GLM([[1, 0], [1, unit]], cg.Poisson()), y)
    if floor:
        problem = problem.subject_to(floor=lambda v: v.alpha[1] >= least / unit)

    def check(fit):
        found = problem.interval(1, calibration="chi-square")
        np.testing.assert_allclose(
            [found.low * unit, found.high * unit], [low, high], 0, 1e-5 * error
        )

    return Case(problem, sum(map(_log_poisson_at_mean, y)) - base / 2, check=check)


def weak_saturation(rng):
    """A Michaelis-Menten curve that the data barely see bend, so that K may have no upper limit."""
    size, unit = int(rng.integers(5, 30)), _unit(rng)
    x, sd = np.linspace(0.1, 1, size), 10 ** rng.uniform(-2.3, -1)

    def squares(k):
        shape = x / (1 + x / np.reshape(k, (-1, 1)))
        return ((y - shape * (shape @ y / (shape**2).sum(axis=1))[:, None]) ** 2).sum(
            axis=1
        ) / sd**2

    grid, best = np.geomspace(1e-3, 1e9, 2001), 0
    while abs(best - 500) >= 200:  # Until K is estimated within 1/16 to 16.
        y = x / (1 + x / 2) + sd * rng.standard_normal(size)
        best = squares(grid).argmin()
    least = optimize.minimize_scalar(lambda k: squares(k)[0], tuple(grid[best - 1 : best + 2])).fun
    model = cg.CurvedFamily(cg.Normal(sd), lambda a: a[0] * x / (a[1] / unit + x), start=[1, unit])
    problem = cg.PenalizedMLE(model, y)

    def check(fit):
        found, cut = problem.interval(1, calibration="chi-square"), least + stats.chi2.ppf(0.95, 1)
        assert (found.high == np.inf) == (squares(np.inf) < cut), found
        ends = np.array([found.low, found.high]) / unit
        np.testing.assert_allclose(squares(ends[np.isfinite(ends)]), cut, 0, 1e-5)
        assert -x[0] < ends[0] < fit.alpha[1] / unit < ends[1], found

    return Case(problem, -least / 2 - size * np.log(sd * np.sqrt(2 * np.pi)), check=check)


def linear(rng):
    """Least squares on near-collinear columns, where the likelihood interval is Student's."""
    size = _size(rng, 5)
    x, other = rng.standard_normal((2, size))
    closeness, units = 10 ** rng.uniform(-5, 0), np.array([1, _unit(rng), _unit(rng)])
    X = np.column_stack([np.ones(size), x, x + closeness * other]) * units
    y = _unit(rng) * (1 + x + rng.standard_t(2, size))
    tame = np.column_stack([np.ones(size), x, other])
    beta, squares = np.linalg.lstsq(tame, y)[:2]
    sd, scale = np.sqrt(squares[0] / (size - 3)), closeness * units[2]
    error = sd * np.sqrt(np.linalg.inv(tame.T @ tame)[2, 2]) / scale
    ends = beta[2] / scale + error * stats.t.ppf([0.025, 0.975], size - 3)
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Normal()), y)

    def check(fit):
        found = problem.interval(2, calibration="chi-square")
        np.testing.assert_allclose([found.low, found.high], ends, 0, 1e-5 * error)
        for kind in ("expected", "observed"):
            np.testing.assert_allclose(fit.standard_errors(kind)[2], error, 1e-6)

    return Case(problem, stats.norm.logpdf(y, tame @ beta, sd).sum(), check=check)


def region(rng):
    """A Poisson line, shifted and scaled, against Efron's (3.18) over a grid of directions."""
    size, level = _size(rng, 4), 10 ** rng.uniform(1.3, 9)
    x = np.concatenate([[-1, 0, 1], rng.uniform(-1, 1, size - 3)])
    x = np.round(3 * x) / 3 if rng.random() < 0.3 else x
    y = rng.poisson(level * (1 + 0.7 * x)) + 1
    tame, shift, unit = np.column_stack([np.ones(size), x]), 10 ** rng.uniform(-1, 5), _unit(rng)
    X = np.column_stack([np.ones(size), unit * (x + shift)])

    def check(fit):
        mean = fit.fitted
        velocity = tame / np.sqrt(mean)[:, None]
        span = np.linalg.qr(velocity)[0]

        def distance(turn):
            speed = tame @ [np.cos(turn), np.sin(turn)]
            bend = speed**2 / mean**1.5
            return (speed**2 / mean).sum() / np.linalg.norm(bend - span @ (bend @ span))

        turns = np.linspace(0, np.pi, 41)
        near = turns[np.argmin([distance(turn) for turn in turns])]
        least = optimize.minimize_scalar(distance, bounds=(near - 0.1, near + 0.1)).fun
        found = cg.stability(fit)
        np.testing.assert_allclose([found.distance, found.lower_bound], least, 1e-5)

    return Case(cg.PenalizedMLE(cg.GLM(X, cg.Poisson(), "identity"), y), check=check)


def smoothing(rng):
    """Whittaker's smoother, a linear system."""
    size, order, unit = int(rng.integers(4, 40)), int(rng.integers(1, 4)), _unit(rng)
    y, strength = rng.standard_t(2, size).cumsum(), 10 ** rng.uniform(-3, 5)
    steps = np.sqrt(2 * strength) * np.diff(np.eye(size), order, axis=0)
    squares = np.linalg.lstsq(np.vstack([np.eye(size), steps]), np.append(y, steps[:, 0] * 0))[1][0]
    model = cg.GLM(np.eye(size), cg.Normal(unit))
    problem = cg.PenalizedMLE(model, unit * y, cg.Roughness(strength / unit**2, order))
    return Case(problem, -squares / 2 - size * np.log(unit * np.sqrt(2 * np.pi)))


GENERATORS = {
    "curved multinomial": linkage,
    "nonlinear regression": regression,
    "rate ratio interval": rate_ratio,
    "nonlinear interval": weak_saturation,
    "linear interval": linear,
    "region of stability": region,
    "roughness": smoothing,
}
