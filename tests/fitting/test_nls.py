"""`nls` and `mle`: the ways to write a function, starts, bounds, and certified values."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import exp
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import cigopt as cg
from tests.benchmarks.curves import PEAKS, decay, sample
from tests.curved_models import CONCENTRATION, RATE
from tests.nist import CURVES, nist, peaks
from tests.support import assert_digits

X = np.linspace(0, 10, 21)
Y = sample(decay, [5, 0.6, 1], X, 0.2)
TABLE = pd.DataFrame({"time": X, "y": Y}, index=np.arange(21)[::-1] * 3)
START = [3, 1, 0.5]
TIGHT = {"ftol": 1e-14, "xtol": 1e-14}


def saturation(x, Vm, K):
    return Vm * x / (K + x)


def in_place(x, a, k, c):
    x *= -k
    out = np.empty(len(x))
    out[:] = a * exp(x)
    out += c
    return out


def by_ode(x, a, k, c):
    path = integrate.solve_ivp(lambda t, y: -k * y, (0, 10), [a], t_eval=x, rtol=1e-7, atol=1e-9)
    return path.y[0] + c


WAYS = {
    "pandas column": lambda x, a, k, c: a * exp(-k * TABLE.time) + c,
    "where": lambda x, a, k, c: np.where(x > 0, a * exp(-k * x), a) + c,
    "special": lambda x, a, k, c: a * (1 / special.expit(k * x) - 1) + c,
    "stats": lambda x, a, k, c: a * stats.expon.sf(x, scale=1 / k) + c,
    "math": lambda x, a, k, c: [a * math.exp(-k * one) + c for one in x],
    "stack": lambda x, a, k, c: np.column_stack([exp(-k * x), x**0]) @ np.array([a, c]),
    "branch": lambda x, a, k, c: a * (exp(-k * x) if k > 0.8 else math.e ** (-float(k) * x)) + c,
    "in place": in_place,
    "ode": by_ode,
}


@pytest.mark.parametrize("way", WAYS)
def test_any_way_of_writing_a_curve_gives_what_curve_fit_does(way):
    estimate, covariance = optimize.curve_fit(decay, X, Y, START, **TIGHT)
    curved = cg.CurvedFamily(cg.Normal(), lambda a: WAYS[way](X.copy(), *a), start=START)
    for problem in (cg.nls(WAYS[way], X, Y, START), cg.PenalizedMLE(curved, Y)):
        fit = problem.solve()
        assert_allclose(fit.alpha, estimate, 1e-6)
        assert_allclose(fit.covariance(), covariance, 1e-4)


@pytest.mark.parametrize("name", CURVES)
def test_nist(name):
    problem = nist(name)
    for start in problem.starts:
        fit = cg.nls(CURVES[name], problem.x, problem.y, start).solve()
        assert_allclose(fit.alpha, problem.estimates, 1e-6)
        assert_allclose(fit.standard_errors(), problem.errors, 1e-2 if name == "Lanczos1" else 1e-4)


def test_poor_starts_do_no_worse_than_in_curve_fit():
    x, rng = np.arange(1.0, 251), np.random.default_rng(1)
    y = sample(peaks, PEAKS, x, 2.5)
    least = np.square(peaks(x, *optimize.curve_fit(peaks, x, y, PEAKS)[0]) - y).sum()
    starts = PEAKS * (1 + 0.3 * rng.uniform(-1, 1, (6, 8)))
    ours = [cg.nls(peaks, x, y, start).solve().deviance for start in starts]
    theirs = [
        np.square(peaks(x, *optimize.curve_fit(peaks, x, y, one)[0]) - y).sum() for one in starts
    ]
    assert (np.array(ours) <= np.array(theirs) * (1 + 1e-9)).all()
    assert np.isclose(ours, least).sum() > np.isclose(theirs, least).sum() > 0


def test_a_start_of_the_wrong_size_is_overcome_or_blamed():
    def cooling(x, c, a, tau):
        return c + a * exp(-x / tau)

    x = np.linspace(50, 3000, 30)
    y = sample(cooling, [20, 80, 400], x, 1)
    best = optimize.curve_fit(cooling, x, y, [20, 80, 400], **TIGHT)[0]
    assert_allclose(cg.nls(cooling, x, y, [1, 1, 1]).solve().alpha, best, 1e-6)
    with pytest.raises(cg.SolverFailure, match=r"start is where .* does not depend on 'k'"):
        cg.nls(decay, 1e9 * x, y, [1, 1, 1]).solve()


def test_a_dose_of_zero():
    def hill(x, a, b, c, h):
        return a + (b - a) / (1 + (x / c) ** h)

    given = hill, [0, 0.1, 0.3, 1, 3, 10, 30], [96, 93, 87, 68, 40, 16, 8], [0, 100, 1, 1]
    assert_allclose(cg.nls(*given).solve().alpha, optimize.curve_fit(*given, **TIGHT)[0], 1e-6)


def test_an_optimum_at_a_kink():
    def plateau(x, a, b, c):
        return np.where(x < c, a + b * x, a + b * c)

    x = np.linspace(0, 10, 40)
    y = sample(plateau, [1, 1, 4], x, 0.4, seed=4)
    knots = np.union1d(x[10:22], np.linspace(3, 5, 101))
    squares = [np.polyfit(np.minimum(x, c), y, 1, full=True)[1][0] for c in knots]
    fit = cg.nls(plateau, x, y, [0, 1, 5]).solve()
    assert knots[np.argmin(squares)] in x
    assert_allclose([fit.alpha[2], fit.deviance], [knots[np.argmin(squares)], min(squares)])


@pytest.mark.parametrize("pointwise", [True, False])
def test_many_points(pointwise):
    f = decay if pointwise else lambda x, a, k, c: np.cumsum(decay(x, a, k, c)) / (1 + 1e3 * x)
    x = np.linspace(0, 10, 10_001)
    y = sample(f, [5, 0.6, 1], x, 0.2)
    assert_allclose(
        cg.nls(f, x, y, START).solve().alpha, optimize.curve_fit(f, x, y, START, **TIGHT)[0], 1e-7
    )


def test_known_and_relative_errors_are_those_of_curve_fit():
    sd = 0.1 + X / 20
    for options, absolute in (({"sd": sd}, True), ({"precision": sd**-2}, False)):
        fit = cg.nls(decay, X, Y, START, **options).solve()
        estimate, covariance = optimize.curve_fit(decay, X, Y, START, sd, absolute, **TIGHT)
        assert_allclose(fit.alpha, estimate, 1e-6)
        assert_allclose(fit.covariance(), covariance, 1e-5)


@pytest.mark.parametrize(
    ("family", "link", "mean", "y"),
    [
        (cg.Poisson(2), "log", exp, [1, 0, 4, 3, 9, 14]),
        (cg.Binomial(15), "logit", special.expit, [1, 0, 4, 3, 9, 15]),
        (cg.Gamma(), "log", exp, [1, 2, 4, 3, 9, 14]),
    ],
)
def test_other_families_give_their_glm(family, link, mean, y):
    x = np.arange(6.0)
    fit = cg.nls(lambda x, a, b: mean(a + b * x), x, y, [0, 0], family=family).solve()
    glm = cg.PenalizedMLE(cg.GLM(np.vander(x, 2, True), family, link), y).solve()
    assert_allclose(fit.to_frame(), glm.to_frame(), 1e-6)
    assert_allclose(fit.interval("b").to_frame(), glm.interval(1).to_frame(), 1e-5)
    assert_allclose(fit.predict([2.5]), glm.predict([[1, 2.5]]), 1e-3)


@given(st.permutations(range(12)), st.integers(-6, 6), st.integers(-6, 6))
def test_order_and_units_do_not_matter(order, y_power, x_power):
    units = 10.0 ** np.array([y_power, x_power])
    x, y = pd.Series(CONCENTRATION * units[1]), pd.Series(RATE * units[0]).iloc[list(order)]
    fit = cg.nls(saturation, x, y, {"K": units[1], "Vm": 20 * units[0]}).solve()
    assert fit.names == ("Vm", "K")
    assert_digits(fit.alpha / units, "212.68374 0.06412128")


def test_signatures_and_tables():
    best = cg.nls(decay, X, Y, START).solve()
    for f, x, start, names in (
        (lambda x, *p: decay(x, *p), X, START, ("p[0]", "p[1]", "p[2]")),
        (lambda x, *p: decay(x, *p), X, dict(zip("uvw", START, strict=True)), tuple("uvw")),
        (
            lambda x, a, s=1, k=1, *, c: decay(s * x, a, k, c),
            X,
            {"c": 0, "a": 3, "k": 1},
            tuple("akc"),
        ),
        (lambda x, a, k, c, s=1: decay(s * x, a, k, c), list(X), START, tuple("akc")),
        (lambda x, a, k, c: decay(x[0] + x[1], a, k, c), (X, 0 * X), START, tuple("akc")),
        (lambda x, a, k, c: decay(x.time, a, k, c), TABLE, START, tuple("akc")),
    ):
        fit = cg.nls(f, x, TABLE.y, start).solve()
        assert fit.names == names
        assert_allclose(fit.alpha, best.alpha, 1e-8)
    predicted = fit.predict(TABLE.iloc[[4]])
    assert list(predicted.index) == [48]
    assert_allclose(predicted, best.predict(X[4]), 1e-7)
    assert_allclose(pickle.loads(pickle.dumps(best)).interval("k").low, best.interval("k").low)


@pytest.mark.parametrize("bounds", [{"k": (None, 0.5)}, (-np.inf, [np.inf, 0.5, np.inf])])
def test_a_bound_holds_everywhere_and_is_never_crossed(bounds):
    def guarded(x, a, k, c):
        assert k <= 0.5
        return decay(x, a, float(k), c)

    fit = cg.nls(guarded, X, Y, [3, 0.2, 0.5], bounds).solve()
    assert_allclose(fit.alpha[[0, 2]], np.polyfit(exp(-0.5 * X), Y, 1))
    assert "k is at its upper bound, 0.5" in repr(fit)
    twin = cg.nls(decay, X, Y, START).subject_to(lambda v: v.alpha["k"] <= 0.5)
    assert_allclose(fit.interval("k").to_frame(), twin.interval("k").to_frame(), 1e-6)
    assert fit.test("k", 0.6).pvalue == 0


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"f": 3}, "f must be a function"),
        ({"start": [1, 1]}, "start has 2 values, but f takes a, k, c"),
        ({"start": {"a": 1, "k": 1}}, "start has no entry for 'c'"),
        ({"start": {"a": 1, "k": 1, "c": 0, "d": 0}}, "start has the label 'd'"),
        ({"bounds": {"z": (0, 1)}}, "bounds has the label 'z'"),
        ({"bounds": {"k": 0}}, r"bounds\['k'\] must be \(low, high\)"),
        ({"bounds": {"k": (2, 1)}}, "low < high"),
        ({"bounds": {"k": (2, 3)}}, "start for 'k' is 1, outside"),
        ({"y": Y[1:]}, "each of the 20 entries of y"),
        ({"y": np.r_[np.nan, Y[1:]]}, "y must have no missing"),
        ({"x": np.r_[np.nan, X[1:]]}, "x must have no missing"),
        ({"x": TABLE.time, "y": pd.Series(Y)}, "x and y have different pandas indexes"),
        ({"f": lambda x, a, k, c: np.log(-a * x)}, r"f\(x, \*start\) must have no missing"),
        ({"f": lambda x, a, k, c: x.time}, "failed at start: AttributeError"),
        ({"sd": 1, "family": cg.Poisson()}, "sd or family"),
    ],
)
def test_bad_arguments_are_named(changed, message):
    with pytest.raises(cg.InputError, match=message):
        cg.nls(**{"f": decay, "x": X, "y": Y, "start": START} | changed)


def test_two_pairs_of_bounds_are_not_guessed_at():
    with pytest.raises(cg.InputError, match="could be"):
        cg.nls(saturation, CONCENTRATION, RATE, [1, 1], [(0, 300), (0, 5)])


def test_a_log_likelihood_gives_what_its_glm_does():
    x, y = np.arange(8.0), np.array([1, 0, 4, 3, 9, 6, 14, 30])
    glm = cg.PenalizedMLE(cg.GLM(np.vander(x, 2, True), cg.Poisson()), y).solve()
    first = glm.interval(1, calibration="chi-square").to_frame()
    terms, total = (
        cg.mle(
            lambda a, b, wrap=wrap: wrap(stats.poisson.logpmf(y, exp(a + b * x))), [0, 0]
        ).solve()
        for wrap in (np.asarray, np.sum)
    )
    for fit in (terms, total):
        assert_allclose([*fit.alpha, fit.loglik], [*glm.alpha, glm.loglik], 1e-7)
        assert_allclose(fit.covariance(), glm.covariance(), 1e-4)
        assert_allclose(fit.interval("b", calibration="chi-square").to_frame(), first, 1e-6)
    assert terms.test("b", 0.4).calibration == "r*"
    moves = (y - glm.fitted)[:, None] * np.vander(x, 2, True) @ glm.covariance() * 8 / 7
    assert_allclose(terms.covariance("robust"), moves.T @ moves, 1e-4)
    assert np.ptp(cg.bootstrap(terms.problem, 3, method="case").replicates, axis=0).all()
    with pytest.raises(cg.InputError, match="cases"):
        total.covariance("robust")


@pytest.mark.parametrize("start", [[1, 1], [1e-3, 1e3], [500, 1e-2]])
def test_a_gamma_sample_from_far_starts(start):
    z = np.random.default_rng(0).gamma(2, 3, 15)

    def loglik(shape, scale):
        return (shape - 1) * np.log(z) - z / scale - shape * math.log(scale) - math.lgamma(shape)

    assert_allclose(
        cg.mle(loglik, start, (0, None)).solve().alpha, stats.gamma.fit(z, floc=0)[::2], 1e-6
    )


COUNTS = np.repeat(np.arange(5), [10, 30, 30, 15, 5])


def negative_binomial(mean, size):
    ways = special.gammaln(COUNTS + size) - special.gammaln(size) - special.gammaln(COUNTS + 1)
    return ways + COUNTS * np.log(mean / (mean + size)) + size * np.log(size / (mean + size))


@pytest.mark.parametrize(
    ("loglik", "bounds"),
    [
        (negative_binomial, None),
        (negative_binomial, {"size": (0, None)}),
        (lambda mean, size: negative_binomial(float(mean), float(size)).sum(), None),
    ],
)
def test_a_size_that_runs_off_into_rounding_error(loglik, bounds):
    with pytest.warns(cg.BoundaryWarning, match="'size'"):
        fit = cg.mle(loglik, [2, 5], bounds).solve()
    assert fit.alpha == pytest.approx([155 / 90, np.inf])
    size, mean = (fit.interval(name, calibration="chi-square") for name in ("size", "mean"))
    assert_digits([size.low, size.high], "15.1031 inf")
    falls = [fit.loglik - stats.poisson.logpmf(COUNTS, end).sum() for end in (mean.low, mean.high)]
    assert_allclose(falls, 3.841459 / 2, 1e-4)


@pytest.mark.parametrize(
    "f", [lambda x, a, k, c: a * exp(c - k * x), lambda x, a, k, c: a * k * x + c]
)
def test_redundant_parameters_are_not_said_to_run_off(f):
    fit = cg.nls(f, X, Y, [1, 1, 1]).solve()
    assert fit.exists
    assert "do not identify" in repr(fit)


def test_a_negative_log_likelihood_is_named_as_the_likely_slip():
    with pytest.raises(cg.SolverFailure, match="negative log-likelihood, change its sign"):
        cg.mle(lambda rate: rate - COUNTS * np.log(rate), [5], (0, None)).solve()


def test_a_log_likelihood_with_no_bound_has_no_fit():
    with pytest.raises(cg.SolverFailure, match="no optimum was certified from start"):
        cg.mle(lambda a: a, [1]).solve()
