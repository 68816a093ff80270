"""The ends and p-values of each calibration, against brute force or a textbook's formula.

The oracles work in standard units, and cigopt in random ones. P-values are compared as the normal
deviates that they stand for.
"""

from functools import cache, reduce

import cvxpy as cp
import numpy as np
from scipy import linalg, optimize, special, stats

import cigopt as cg
from tests import profile_oracle as oracle
from tests.stress.case import Case
from tests.support import with_intercept


def _case(problem, check):
    """The verbs choose their own routes, so one run of `check` serves every solver's solution."""

    @cache
    def fault():
        try:
            with np.errstate(all="ignore"):
                return check(problem.solve())
        except (AssertionError, cg.Error) as error:
            return f"{type(error).__name__}: {error}"

    def judge(solution):
        assert fault() is None, fault()

    return Case(problem, check=judge)


def _deviate(pvalue):
    return min(-special.ndtri(pvalue / 2), 8.0)


def _agree(what, found, wanted, within=3e-5):
    assert abs(_deviate(found) - _deviate(wanted)) <= within, f"{what}: p {found}, oracle {wanted}"


def _level(rng):
    return rng.choice([0.5, 0.9, 0.95, 0.999], p=[0.1, 0.2, 0.5, 0.2])


def _units(rng, size):
    return 10 ** (rng.choice([0, 5]) * rng.uniform(-1, 1, size))


def _hold(fit, target, unit, level, pvalue, values, within=3e-5, **how):
    """Both finite ends, and the tests at `values`, against the oracle's `pvalue`."""
    found = fit.interval(target, level, **how)
    assert found.low < found.high, f"{how}: ends {found.low}, {found.high}"
    for end in filter(np.isfinite, (found.low, found.high)):
        _agree(f"{found.calibration}, end {end}", 1 - level, pvalue(end / unit), within)
    for value in values:
        test = fit.test(target, value * unit, **how)
        _agree(f"{test.calibration}, value {value}", test.pvalue, pvalue(value), within)
    return found


def _responses(rng, kind, eta):
    """The family, its link, the responses, and the oracle's law for a given predictor."""
    if kind in oracle.BINOMIAL:
        trials = int(rng.choice([1, 4]))
        y = rng.binomial(trials, np.exp(oracle.BINOMIAL[kind](eta)[0]))
        return cg.Binomial(trials), kind, y, lambda f: oracle.binomial(kind, trials, y, f)
    if kind == "poisson":
        y = rng.poisson(np.exp(eta))
        return cg.Poisson(), None, y, lambda f: oracle.poisson(y, f)
    if kind == "normal":
        y = rng.normal(eta)
        return cg.Normal(1), None, y, lambda f: oracle.normal(y, f)
    y = rng.gamma(shape := 10 ** rng.uniform(-0.3, 1.5), np.exp(eta) / shape)
    return cg.Gamma(shape), "log", y, lambda f: oracle.gamma(y, f, lambda omega: shape)


def _regression(rng, kinds, most=5):
    """Drawn again until the estimate is moderate, which the oracle's plain search needs."""
    while True:
        width = rng.integers(2, most + 1)
        size = int(width * 10 ** rng.uniform(0.7, 1.7))
        X = with_intercept(*(rng.normal(size=(width - 1, size)) + rng.normal(size=size) / 2))
        offset, kind = rng.choice([0, 0.3]) * rng.normal(size=size), rng.choice(kinds)
        family, link, y, law = _responses(rng, kind, X @ rng.normal(0, 0.4, width) + offset)
        with np.errstate(all="ignore"):
            loglik = law(lambda alpha, X=X, offset=offset: X @ alpha + offset)[0]
            best = optimize.minimize(lambda a, f=loglik: -f(a)[0], np.zeros(width), tol=1e-4)
        if np.abs(X @ best.x).max() < (2.5 if kind == "cloglog" else 4):
            return X, offset, family, link, y, law, best.x


def regular(rng):
    """Chi-square and r* for a coefficient or a contrast, perhaps with a penalty or an equation."""
    X, offset, family, link, y, law, _ = _regression(rng, [*oracle.BINOMIAL, "poisson", "gamma"])
    width, level, twist = X.shape[1], _level(rng), rng.choice(["", "", "penalty", "equation"])
    row = np.eye(width)[rng.integers(width)] if rng.random() < 0.6 else rng.normal(size=width)
    Z = X @ np.column_stack([row / (row @ row), linalg.null_space(row[None])])
    profile = oracle.Profile(*law(lambda omega: Z @ omega + offset), np.zeros(width))
    if twist == "equation":
        X, row = np.column_stack([X, rng.normal(size=len(X))]), np.append(row, 0)
    units = _units(rng, row.size)
    penalty = (cg.Lasso if rng.random() < 0.5 else cg.Ridge)(1, 1 / units)
    model = cg.GLM(X / units, family, link, offset - 0.2 * X[:, width:].sum(axis=1))
    problem = cg.PenalizedMLE(model, y, penalty if twist == "penalty" else None)
    if twist == "equation":
        problem = problem.subject_to(lambda v: v.alpha[-1] == 0.2 * units[-1])
    unit = units[row.argmax()] if np.count_nonzero(row) == 1 else 1.0
    values = [0.0, profile.best[0] + profile.error * rng.choice([-1, 1]) * rng.uniform(0.3, 4)]
    values = [one for one in values if 0.15 < abs(one - profile.best[0]) / profile.error < 6]

    def check(fit):
        target = row * unit / units
        _hold(fit, target, unit, level, lambda v: _tail(profile.adjusted_root(v)[0]), values, 1e-4)
        if twist != "penalty":
            first = lambda v: _tail(profile.root(v)[0])  # noqa: E731
            _hold(fit, target, unit, level, first, values, calibration="chi-square")

    return _case(problem, check)


def _tail(root):
    return 2 * special.ndtr(-abs(root))


def dispersion(rng):
    """A gamma's r* with its shape profiled, and its F; and a normal's t for a ratio (Fieller)."""
    X, offset, family, _, y, _, _ = _regression(rng, ["gamma"], 4)
    (size, width), level, units = X.shape, _level(rng), _units(rng, X.shape[1])
    start, scale = np.r_[np.zeros(width), np.log(family.shape)], _units(rng, 1)[0]
    predictor = lambda omega: X @ np.roll(omega[:width], 1) + offset  # noqa: E731
    free = oracle.Profile(*oracle.gamma(y, predictor, lambda omega: np.exp(omega[-1])), start)
    fixed = oracle.Profile(*oracle.gamma(y, predictor, lambda omega: 1.0), start[:-1])
    pearson = np.sum((y * np.exp(-predictor(fixed.best)) - 1) ** 2) / (size - width)
    values = [free.best[0] + free.error * rng.choice([-1, 1]) * rng.uniform(0.3, 5)]
    z = rng.normal(X[:, :2] @ [rng.normal(), 20 / size**0.5])
    alpha, (squares,) = np.linalg.lstsq(X, z)[:2]

    def fieller(value):
        row = np.r_[1, -value, np.zeros(width - 2)]
        variance = row @ np.linalg.solve(X.T @ X, row) * squares / (size - width)
        return stats.f.sf((row @ alpha) ** 2 / variance, 1, size - width)

    def check(fit):
        _hold(fit, 1, units[1], level, lambda v: _tail(free.adjusted_root(v)[0]), values, 1e-4)
        first = lambda v: stats.f.sf(fixed.root(v)[0] ** 2 / pearson, 1, size - width)  # noqa: E731
        _hold(fit, 1, units[1], level, first, values, calibration="chi-square")
        linear = cg.PenalizedMLE(cg.GLM(X / units, cg.Normal()), scale * z).solve()
        near = [alpha[0] / alpha[1] + 0.1]
        _hold(linear, lambda a: a[0] / a[1], units[0] / units[1], level, fieller, near, 1e-4)

    model = cg.GLM(X / units, cg.Gamma(), "log", offset + np.log(scale))
    return _case(cg.PenalizedMLE(model, scale * y), check)


def separated(rng):
    """A group with no events: the edge rule for its effect, and r* without it for the others."""
    X, offset, family, link, y, law, _ = _regression(rng, ["logit", "probit", "poisson"], 3)
    width, level = X.shape[1], _level(rng)
    rest = oracle.Profile(*law(lambda omega: X @ np.roll(omega, 1) + offset), np.zeros(width))
    empty = with_intercept(*rng.normal(size=(width - 1, rng.integers(1, 12))))
    whole = linalg.block_diag(np.ones((len(empty), 1)), np.zeros((len(X), 0)))
    whole, offsets = np.column_stack([whole, np.vstack([empty, X])]), np.r_[0 * empty[:, 0], offset]
    counts, units = np.r_[0 * empty[:, 0], y], _units(rng, width + 1)
    predictor = lambda omega: whole @ omega + offsets  # noqa: E731
    if link is None:
        loglik = oracle.poisson(counts, predictor)[0]
    else:
        loglik = oracle.binomial(link, family.trials, counts, predictor)[0]

    def edge(value):
        loss = lambda x: -loglik(np.append(value, x))[0]  # noqa: E731
        least = optimize.minimize(loss, np.zeros(width), jac=lambda x: oracle.slopes(loss, x)).fun
        return np.exp(-least - rest.loglik(rest.best))

    def check(fit):
        assert _hold(fit, 0, units[0], level, edge, [0.0, -1.0]).low == -np.inf
        adjusted = lambda v: _tail(rest.adjusted_root(v)[0])  # noqa: E731
        _hold(fit, 2, units[2], level, adjusted, [rest.best[0] + rest.error], 1e-4)

    return _case(cg.PenalizedMLE(cg.GLM(whole / units, family, link, offsets), counts), check)


def faces(rng):
    """Normal responses in a random cone, whose profile is non-negative least squares on a grid."""
    width, level, is_known = rng.integers(2, 7), _level(rng), rng.random() < 0.5
    size, units = width + rng.integers(5, 30), _units(rng, width)
    Z, rows = rng.normal(size=(size, width)), np.eye(width) + rng.normal(0, 0.3, (width, width))
    y = rng.normal(Z @ (rng.exponential(2, width) * (rng.random(width) < 0.6)) / size**0.5)
    weights = np.eye(width)[0] if rng.random() < 0.3 else rng.normal(1, rng.choice([0.2, 2]), width)
    best, residual = optimize.nnls(Z, y)
    df = np.inf if is_known else size - np.count_nonzero(best)
    variance = 1 if is_known else residual**2 / df
    error = np.sqrt(variance * weights @ np.linalg.solve(Z.T @ Z, weights))
    stiff = np.vstack([Z, 1e5 * weights / error])

    def own(value):
        held = optimize.nnls(stiff, np.append(y, 1e5 * value / error))[0]
        if abs(weights @ held - value) > 1e-6 * error:
            return 0.0
        lost = max(np.count_nonzero(best) - np.count_nonzero(held) + 1, 1)
        statistic = max(np.sum((y - Z @ held) ** 2) - residual**2, 0) / variance
        return special.fdtrc(lost, min(df, 1e9), statistic / lost)

    def greatest(value, side):
        """At or beyond `value`: on a grid, and then on finer ones about its best point."""
        grid, found = value + side * error * np.linspace(0, 3, 150) ** 2, 0.0
        for _ in range(3):
            i = np.argmax(pvalues := [*map(own, grid)])
            grid, found = np.linspace(grid[max(i - 1, 0)], grid[i], 15), max(found, pvalues[i])
        return found

    def check(fit):
        target, centre = weights @ rows / units, weights @ best
        found = fit.interval(target, level)
        for side, end in ((-1, found.low), (1, found.high)):
            inside = centre if abs(end - centre) < 1e-5 * error else end - side * 1e-5 * error
            assert own(inside) >= (1 - level) * (1 - 1e-4), f"end {end} is rejected"
            beyond = greatest(end + side * 1e-3 * error, side)
            assert beyond <= (1 - level) * (1 + 2e-3), f"p is {beyond} beyond the end {end}"
            value = centre + side * error * steps[side]
            found_p, wanted = fit.test(target, value).pvalue, greatest(value, side)
            assert found_p >= wanted * (1 - 5e-3) - 1e-12, (
                f"p {found_p}, oracle {wanted} at {value}"
            )
            # The grid may miss a short stretch, but no face has more degrees of freedom than this.
            assert found_p <= wanted * 1.01 or found_p <= _finely(own, value, side * error) * 1.01

    steps = {side: rng.uniform(0.1, 3) for side in (-1, 1)}
    problem = cg.PenalizedMLE(cg.GLM(Z @ rows / units, cg.Normal(1 if is_known else None)), y)
    return _case(problem.subject_to(lambda v: rows / units @ v.alpha >= 0), check)


def _finely(pvalue, value, step):
    return max(pvalue(value + step * far) for far in np.linspace(0, 3, 20_000) ** 2)


def ball(rng):
    """The first-order profile inside a ball, by SLSQP. An end is a crossing or the ball's edge."""
    X, offset, family, link, y, law, alpha = _regression(rng, ["logit", "poisson", "normal"], 4)
    width, level, units = X.shape[1], _level(rng), _units(rng, X.shape[1])
    radius, loglik = np.linalg.norm(alpha) * rng.uniform(0.5, 2), law(lambda a: X @ a + offset)[0]

    def least(held):
        room = np.sqrt(max(radius**2 - np.sum(np.square(held)), 0))
        loss = lambda x: -loglik(np.append(room * x, held))[0]  # noqa: E731
        inside = {"type": "ineq", "fun": lambda x: 1 - x @ x, "jac": lambda x: -2 * x}
        start, jac = np.zeros(width - len(held)), lambda x: oracle.slopes(loss, x)
        x = optimize.minimize(loss, start, jac=jac, constraints=inside, tol=1e-12).x
        return loss(x / max(np.linalg.norm(x), 1))

    def check(fit):
        found, best = fit.interval(-1, level, calibration="chi-square"), least([])
        for end in np.array([found.low, found.high]) / units[-1]:
            pvalue = special.chdtrc(1, max(2 * (least([end]) - best), 0))
            if abs(abs(end) - radius) > 1e-6 * radius or pvalue < (1 - level) / 2:
                _agree(f"end {end} in a ball of {radius}", 1 - level, pvalue, 1e-3)
        adjusted = fit.interval(-1, level)
        for side, end in ((-1, adjusted.low), (1, adjusted.high)):
            outside = fit.test(-1, end + side * 1e-2 * (adjusted.high - adjusted.low)).pvalue
            assert outside < 1 - level, f"p is {outside} beyond the end {end}"

    problem = cg.PenalizedMLE(cg.GLM(X / units, family, link, offset), y)
    return _case(problem.subject_to(lambda v: cp.norm(v.alpha / units) <= radius), check)


def signs(rng):
    """Few rows, which are often separated, and coefficients of known sign, by L-BFGS-B."""
    width, level, kind = rng.integers(2, 5), _level(rng), rng.choice(["logit", "poisson"])
    X, units = with_intercept(*rng.normal(size=(width - 1, width * 4))), _units(rng, width)
    family, link, y, law = _responses(rng, kind, X @ rng.normal(-0.3, 1, width))
    loglik, signed = law(lambda alpha: X @ alpha)[0], rng.permutation(width)[: rng.integers(1, 3)]

    def least(held=None):
        bounds = [(0 if j in signed else None, None) for j in range(width)]
        bounds[1] = bounds[1] if held is None else (held, held)
        loss = lambda alpha: min(np.nan_to_num(-loglik(alpha)[0], nan=1e100), 1e100)  # noqa: E731
        jac, options = (
            lambda a: -oracle.slopes(lambda b: loglik(b)[0], a),
            {"ftol": 0, "gtol": 1e-9},
        )
        return optimize.minimize(loss, np.zeros(width), jac=jac, bounds=bounds, options=options).fun

    def check(fit):
        first, found = (fit.interval(1, level, calibration=c) for c in ("chi-square", "auto"))
        assert all(one.low <= one.high for one in (first, found)), f"{first}, {found}"
        for end in np.array([first.low, first.high]) / units[1]:
            if 1e-9 < abs(end) < 15:
                pvalue = special.chdtrc(1, 2 * (least(end) - least()))
                _agree(f"{first.calibration}, end {end}", 1 - level, pvalue, 1e-3)
        for side, end in ((-1, found.low), (1, found.high)):
            if np.isfinite(end) and found.low < found.high:
                step = side * min(1e-3 * (abs(end) + units[1]), (found.high - found.low) / 2)
                inside, outside = (fit.test(1, end + one).pvalue for one in (-step, step))
                assert inside * 1.002 > 1 - level > outside, f"p {inside}, {outside} about {end}"

    problem = cg.PenalizedMLE(cg.GLM(X / units, family, link), y)
    return _case(problem.subject_to(lambda v: v.alpha[signed] >= 0), check)


def tables(rng):
    """The exact and mid-p laws of one or several strata, from scipy's distributions."""
    strata, level, unit = rng.integers(1, 4), _level(rng), _units(rng, 1)[0]
    sizes, is_binomial = rng.integers(1, 15, (strata, 2)), rng.random() < 0.6
    y = rng.binomial(sizes, rng.uniform(0.05, 0.8, sizes.shape))
    y[0] = rng.permutation([0, 1]) if y[0].sum() in (0, sizes[0].sum()) else y[0]

    def law(total, size, value):
        if is_binomial:
            return stats.nchypergeom_fisher(size.sum(), size[1], total, np.exp(value))
        return stats.binom(total, special.expit(value + np.log(size[1] / size[0])))

    def pvalue(value, share):
        each = zip(y.sum(axis=1), sizes, strict=True)
        laws = [law(n, size, value).pmf(np.arange(n + 1)) if n else [1] for n, size in each]
        whole, seen = reduce(np.convolve, laws), y[:, 1].sum()
        return min(2 * (min(whole[:seen].sum(), whole[seen + 1 :].sum()) + share * whole[seen]), 1)

    def check(fit):
        name, share = ("exact", 1) if is_exact else ("mid-p", 0.5)
        _hold(fit, 0, unit, level, lambda v: pvalue(v, share), [0.0], calibration=name)

    is_exact = rng.random() < 0.5
    X = np.column_stack([np.tile([0, 1 / unit], strata), np.eye(strata).repeat(2, axis=0)])
    family = (cg.Binomial if is_binomial else cg.Poisson)(sizes.ravel())
    return _case(cg.PenalizedMLE(cg.GLM(X, family), y.ravel()), check)


def robust(rng):
    """The jackknife and Bell and McCaffrey's degrees of freedom, from n by n matrices."""
    X, offset, family, link, y, law, alpha = _regression(rng, ["normal", "poisson", "logit"], 4)
    (size, width), level, units = X.shape, _level(rng), _units(rng, X.shape[1])
    profile = oracle.Profile(*law(lambda alpha: X @ alpha + offset), alpha)
    cluster = rng.permutation(size) % rng.integers(5, 9) if rng.random() < 0.5 else None
    groups, eta = np.arange(size) if cluster is None else cluster, X @ profile.best + offset
    sd = np.sqrt(profile.spread(profile.best)[0, 0])
    mean = sd**2 * (1 + np.exp(eta)) if link else eta if (sd == 1).all() else sd**2
    Z, row = X * sd[:, None], rng.normal(size=width)
    residual, influence = np.eye(size) - Z @ np.linalg.pinv(Z), row @ np.linalg.pinv(Z)
    parts = (groups == g for g in np.unique(groups))
    each = np.array([np.linalg.solve(residual[g][:, g], influence[g]) @ residual[g] for g in parts])
    values, error = np.linalg.eigvalsh(each @ each.T), np.linalg.norm(each @ ((y - mean) / sd))
    df, centre = values.sum() ** 2 / (values @ values), row @ profile.best

    def check(fit):
        pvalue = lambda v: 2 * stats.t.sf(abs(v - centre) / error, df)  # noqa: E731
        _hold(fit, row / units, 1, level, pvalue, [0.0], calibration="robust", cluster=cluster)

    problem = cg.PenalizedMLE(cg.GLM(X / units, family, link, offset), y)
    if rng.random() < 0.3:
        problem = problem.subject_to(lambda v: v.alpha[0] <= 1e4 * units[0])
    return _case(problem, check)


def bootstrap(rng):
    """In a linear model the statistic's law is F, which a simulation must find to within its error."""
    X, offset, _, _, y, _, _ = _regression(rng, ["normal"], 3)
    X, y, count = X[: X.shape[1] + rng.integers(2, 8)], y - offset, 49
    (size, width), y, seed = X.shape, y[: len(X)], int(rng.integers(10**6))
    alpha, (squares,) = np.linalg.lstsq(X, y)[:2]
    error, units = (
        np.sqrt(np.linalg.inv(X.T @ X)[1, 1] * squares / (size - width)),
        _units(rng, width),
    )
    t = rng.uniform(0.3, 3)

    def check(fit):
        test = fit.test(1, (alpha[1] + t * error) * units[1], bootstrap=count, seed=seed)
        wanted, beyond = 2 * stats.t.sf(t, size - width), round(test.pvalue * (count + 1)) - 1
        assert stats.binomtest(beyond, count, wanted).pvalue > 1e-6, (
            f"p {test.pvalue}, not {wanted}"
        )
        assert abs(test.statistic - t**2) < 1e-6

    return _case(cg.PenalizedMLE(cg.GLM(X / units, cg.Normal()), y), check)


def curve(rng):
    """A saturating curve, which is linear in its height. With much noise an end is infinite."""
    x, level = np.sort(rng.uniform(0.05, 3, rng.integers(6, 30))), _level(rng)
    rises = rng.choice([lambda x, k: x / (k + x), lambda x, k: 1 - np.exp(-x / k)])
    y, (unit, scale) = rng.normal(rises(x, 1.0), 10 ** rng.uniform(-2.3, -0.8)), _units(rng, 2)

    def squares(k, height=None):
        shape = rises(x, np.asarray(k)[..., None])
        height = shape @ y / np.vecdot(shape, shape) if height is None else np.asarray(height)
        return np.sum((y - height[..., None] * shape) ** 2, axis=-1)

    def least(height=None):
        logs = np.linspace(-14, 18, 200)
        i = squares(np.exp(logs), height).argmin()
        near = logs[max(i - 1, 0)], logs[min(i + 1, 199)]
        loss = lambda log: squares(np.exp(log), height)  # noqa: E731
        return optimize.minimize_scalar(loss, bounds=near, options={"xatol": 1e-10}).fun

    def check(fit):
        if not fit.exists or fit.face.reasons:
            return
        best, df = least(), x.size - 2
        for name, held, size in (("k", squares, unit), ("height", least, scale)):
            pvalue = lambda v, f=held: stats.f.sf((f(v) / best - 1) * df, 1, df)  # noqa: E731
            found = fit.interval(name, level, calibration="chi-square")
            for end in np.array([found.low, found.high]) / size:
                if end == np.inf or abs(end - 1e-6) < 1e-8:
                    assert pvalue(min(end, 1e5)) > (1 - level) * 0.99, (
                        f"{name} stops short of {end}"
                    )
                else:
                    _agree(f"{name}, end {end}", 1 - level, pvalue(end), 2e-4)

    def f(x, height, k):
        return height * rises(x, k)

    bounds = {"k": (1e-6 * unit, np.inf)}
    return _case(cg.nls(f, x * unit, y * scale, [scale, unit], bounds), check)


GENERATORS = {
    "intervals by chi-square and r*": regular,
    "intervals with a dispersion": dispersion,
    "intervals under separation": separated,
    "intervals in a cone": faces,
    "intervals in a ball": ball,
    "intervals under signs": signs,
    "exact intervals": tables,
    "robust intervals": robust,
    "bootstrap tests": bootstrap,
    "intervals of a curve": curve,
}
