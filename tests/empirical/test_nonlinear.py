"""Equations that are not linear, against closed forms and a search that shares no code."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import cigopt as cg

EL, EE = cg.EmpiricalLikelihood, cg.EstimatingEquations
RNG = np.random.default_rng(3)
X = RNG.gamma(3.0, size=60)
Y = X + 2 * RNG.normal(size=60)
COUNTS = RNG.poisson(np.exp(0.3 * X) * RNG.gamma(3, 1 / 3, 60))
DESIGN = np.column_stack([np.ones(60), X])
CUT = stats.chi2.ppf(0.95, 1)


def ratio(terms):
    """-2 log R by BFGS on the dual, with the logarithm continued as a parabola."""
    n = len(terms)

    def loss(lam):
        z = 1 + terms @ lam
        inner = np.maximum(z, 1 / n)
        rest = n * (z - inner)
        return -np.sum(np.log(inner) + rest - rest**2 / 2), -(1 / inner - n * rest) @ terms

    return -2 * optimize.minimize(loss, np.zeros(terms.shape[1]), jac=True).fun


def profiled(terms, start):
    return optimize.minimize(lambda t: ratio(terms(t)), start, method="SLSQP", tol=1e-9).fun


def moments(x, t):
    return np.column_stack([x - t[0], (x - t[0]) ** 2 - t[1]])


def test_the_ends_for_a_variance_are_at_the_cut_off():
    found = EL(EE.variance(X)).interval()
    assert (found.name, found.estimate) == ("variance", pytest.approx(X.var()))
    for end in (found.low, found.high):
        least = profiled(lambda t, end=end: moments(X, [t[0], end]), [X.mean()])
        assert least == pytest.approx(CUT, abs=1e-4)


def test_a_correlation_agrees_with_the_same_statistic_as_a_function_of_means():
    def correlation(m):
        return (m[4] - m[0] * m[1]) / np.sqrt((m[2] - m[0] ** 2) * (m[3] - m[1] ** 2))

    found = EL(EE.correlation(X, Y)).interval()
    other = EL(np.column_stack([X, Y, X**2, Y**2, X * Y])).interval(parameter=correlation)
    assert found.estimate == pytest.approx(stats.pearsonr(X, Y)[0])
    assert [found.low, found.high] == pytest.approx([other.low, other.high], abs=1e-5)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(-9, 9), st.sampled_from([0.0, 1e4]))
def test_a_function_gives_the_ready_made_interval_in_any_units(power, shift):
    unit, own = 10.0**power, EL(EE.variance(X)).interval()
    equations = EE.from_function(moments, (X + shift) * unit, {"m": 0, "v": 1})
    found = EL(equations).interval(parameter="v")
    assert np.array([found.low, found.high]) / unit**2 == pytest.approx([own.low, own.high], 1e-5)


@pytest.mark.parametrize("q", [0.25, 0.5, 0.9])
def test_a_quantile_has_the_binomial_likelihood_ratio(q):
    order, below = np.sort(X), np.arange(1, 60)
    exact = 2 * (special.rel_entr(below, 60 * q) + special.rel_entr(60 - below, 60 * (1 - q)))
    kept, problem = below[exact <= CUT], EL(EE.quantile(X, q))
    found = problem.interval()
    assert (found.low, found.high) == (order[kept[0] - 1], order[kept[-1]])
    assert found.estimate == pytest.approx(np.quantile(X, q, method="averaged_inverted_cdf"))
    assert problem.test(order[19:21].mean()).statistic == pytest.approx(exact[19])
    own = EL(EE.from_function(lambda x, t: (x <= t[0]) - q, X, [1])).interval()
    assert [own.low, own.high] == pytest.approx([found.low, found.high])


def test_a_tied_median_is_not_rejected_at_itself():
    table = cg.Counts([300, 450, 250], [1, 2, 3])
    problem = EL(EE.quantile(table))
    found = problem.interval()
    assert (found.low, found.estimate, found.high) == (2, 2, 2)
    assert problem.test(2).statistic == pytest.approx(0, abs=1e-9)
    assert problem.test(3).statistic == pytest.approx(2 * special.rel_entr([750, 250], 500).sum())


@pytest.mark.parametrize("link", ["log", "sqrt"])
def test_the_ends_for_a_glm_are_at_the_cut_off(link):
    def terms(t):
        eta = DESIGN @ t
        return DESIGN * (COUNTS - np.exp(eta) if link == "log" else COUNTS / eta - eta)[:, None]

    model = cg.GLM(DESIGN, cg.Poisson(), link)
    alpha = cg.PenalizedMLE(model, COUNTS).solve().alpha
    found = EL(EE.glm(model, COUNTS)).interval(parameter=1)
    assert found.estimate == pytest.approx(alpha[1])
    for end in (found.low, found.high):
        start = [alpha[0] - 3.5 * (end - alpha[1])]
        assert profiled(lambda t, end=end: terms([t[0], end]), start) == pytest.approx(
            CUT, abs=1e-3
        )


def test_a_glm_keeps_its_weights_and_constraints():
    weights = np.tile([1, 2, 0], 20)
    problem = cg.PenalizedMLE(cg.GLM(DESIGN, cg.Poisson(), weights=weights), COUNTS)
    repeated = cg.GLM(DESIGN.repeat(weights, 0), cg.Poisson()), COUNTS.repeat(weights)
    free, same = (EL(EE.glm(*given)).interval(parameter=1) for given in ([problem], repeated))
    assert [free.low, free.high] == pytest.approx([same.low, same.high])
    for cap in ((free.estimate + free.high) / 2, (free.estimate + free.low) / 2):
        capped = EL(EE.glm(problem.subject_to(lambda v, cap=cap: v.alpha[1] <= cap)))
        found, lost = capped.interval(parameter=1), max(free.estimate - cap, 0)
        assert [found.estimate, found.high] == pytest.approx([free.estimate - lost, cap])
        assert capped.solve().estimates()["alpha[1]"] == pytest.approx(found.estimate)
        base, end = (
            EL(EE.glm(problem)).test(one, parameter=1).statistic
            for one in (found.estimate, found.low)
        )
        assert end - base == pytest.approx(CUT, abs=1e-4)


def test_a_group_of_one_is_taken_as_known():
    design = np.column_stack([DESIGN, np.arange(60) == COUNTS.argmax()])
    found = EL(EE.glm(cg.GLM(design, cg.Poisson()), COUNTS)).interval(parameter=1)
    rest = design[:, 2] == 0
    other = EL(EE.glm(cg.GLM(DESIGN[rest], cg.Poisson()), COUNTS[rest])).interval(parameter=1)
    assert [found.low, found.high] == pytest.approx([other.low, other.high])


def test_surplus_equations_are_tested():
    def poisson(table, t):
        return moments(table["count"], [t["rate"], t["rate"]])

    table = pd.DataFrame({"count": COUNTS, "site": "north"})
    problem = EL(EE.from_function(poisson, table, {"rate": 1}))
    found = problem.overidentification()
    least = profiled(lambda t: moments(COUNTS, [t[0], t[0]]), [2.5])
    assert (found.statistic, found.df) == (pytest.approx(least, abs=1e-4), 1)
    assert found.pvalue == pytest.approx(stats.chi2.sf(least, 1), rel=1e-3)
    assert "the data contradict the equations" in problem.interval().calibration


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_side_information_that_the_data_contradict_is_reported(solver):
    pairs = EL(np.column_stack([X, Y]))
    wrong = pairs.subject_to(
        census=lambda v: v.values[:, 0] @ v.pi >= 4.2, idle=lambda v: v.pi[:3] <= 0.9
    )
    found = wrong.overidentification(solver)
    assert (found.statistic, found.df) == (pytest.approx(ratio(X[:, None] - 4.2), abs=1e-4), 1)
    for said in (wrong.test(4, solver, parameter=1).calibration, repr(wrong.solve(solver))):
        assert "the data contradict the side information 'census'," in said
    right = pairs.subject_to(census=lambda v: v.values[:, 0] @ v.pi == 3)
    assert "contradict" not in right.test(3, solver, parameter=1).calibration


def test_side_information_reaches_a_quantile():
    known = EL(EE.quantile(X)).subject_to(lambda v: v.values @ v.pi == 3)
    both = ratio(np.column_stack([X - 3, (X <= 2.2) - 0.5]))
    assert known.test(2.2).statistic == pytest.approx(both - ratio(X[:, None] - 3), abs=1e-5)


def test_ready_made_equations_can_be_sent_and_resampled():
    problem = pickle.loads(pickle.dumps(EL(EE.variance(X))))
    assert cg.bootstrap(problem, 30).failed == 0
    assert problem.test(X.var(), bootstrap=19).pvalue == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: EE.from_function(X, moments, [0, 1]), "g must be a function"),
        (lambda: EE.from_function(lambda x, t: x.mean() - t, X, [0]), "a row for each of the 60"),
        (lambda: EE.from_function(lambda x, t: moments(x, t).T, X, [0, 1]), "column_stack"),
        (lambda: EE.from_function(lambda x, t: x - t[0], X, [0, 1]), "too few for 2"),
        (lambda: EE.from_function(moments, X, [0]), "g failed at start: IndexError"),
        (lambda: EE.from_function(lambda x, t: x - np.log(t), X, [-1]), "what g gives at start"),
        (lambda: EE.from_function(lambda x, t: moments(x, t) > 0, X, [3, 1]), "g jumps"),
        (lambda: EL(EE.from_function(lambda x, t: x + t**2, X, [1])).interval(), "no solution"),
        (lambda: EL(EE.variance([0, 1, 1, 0, 1])).interval(), "tie the parameters"),
        (lambda: EE.correlation(X, 0 * X), "y is constant"),
        (lambda: EE.quantile(X, 50), "q must"),
        (lambda: EE.glm(DESIGN), "model must be a fit"),
    ],
)
def test_what_cannot_be_answered_is_refused_by_name(call, message):
    with pytest.raises(cg.Error, match=message):
        call()


@pytest.mark.parametrize(("seed", "level"), [(25, 0.9999), (108, 0.95)])
def test_a_profile_with_a_worse_branch_beside_it_is_followed_to_the_cut_off(seed, level):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rng.integers(12, 70))
    y = rng.poisson(3 * np.exp(0.5 + 0.7 * x) * rng.gamma(2, 0.5, x.size))
    model = cg.GLM(np.c_[np.ones(x.size), x], [cg.Normal(), cg.Poisson()][seed % 2], "log")
    problem = cg.EmpiricalLikelihood(cg.EstimatingEquations.glm(model, y))
    end, cut = problem.interval(level, parameter=1).high, stats.chi2.ppf(level, 1)
    assert problem.test(end, parameter=1).statistic == pytest.approx(cut, abs=1e-4)
    scan = min(problem.test([intercept, end]).statistic for intercept in np.linspace(-9, 3, 61))
    assert scan > cut - 1e-4


def test_the_bartlett_factor_is_the_same_by_pairs_of_rows_and_by_columns():
    x = np.random.default_rng(0).gamma(2.0, size=(12, 4))
    doubled, repeated = cg.EmpiricalLikelihood(x, weights=2), cg.EmpiricalLikelihood(np.r_[x, x])
    one, other = (p.test(1.05 * x.mean(0), bartlett=True).pvalue for p in (doubled, repeated))
    assert 0.01 < one < 0.999
    assert one == pytest.approx(other)
