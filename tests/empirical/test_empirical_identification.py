"""Equations that outnumber the parameters, and equations that say nothing."""

import numpy as np
import pytest
from scipy import optimize, stats

import cigopt as cg
from cigopt import EmpiricalLikelihood as EL


def instrumented(seed, flaw, size=200):
    rng = np.random.default_rng(seed)
    Z, noise = rng.normal(size=(size, 3)), rng.normal(size=size)
    x = Z.sum(axis=1) + noise / 2 + rng.normal(size=size)
    return x, 2 * x + noise + flaw * Z[:, 2], Z


def ends(problem, **arguments):
    interval = problem.interval(**arguments)
    return [interval.low, interval.estimate, interval.high]


def dual_statistic(terms):
    """Owen's dual, by a general optimiser."""
    found = optimize.minimize(
        lambda lam: -np.log(np.maximum(1 + terms @ lam, 1e-9)).sum(),
        np.zeros(terms.shape[1]),
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-10},
    )
    return -2 * found.fun


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_an_invalid_instrument_is_reported(solver):
    x, y, Z = instrumented(0, 0.5)
    fit = EL(cg.RegressionEquations(x, y, Z)).solve(solver)
    best = optimize.minimize_scalar(lambda b: dual_statistic(Z * (y - b * x)[:, None]), (2.1, 2.2))
    assert (fit.statistic, fit.df) == (pytest.approx(best.fun, abs=1e-5), 2)
    assert fit.pvalue == pytest.approx(stats.chi2.sf(best.fun, 2), rel=1e-4)
    assert fit.estimates()["theta[0]"] == pytest.approx(best.x, abs=1e-4)
    assert fit.loglik == pytest.approx(-200 * np.log(200) - best.fun / 2)
    assert "Over-identification" in str(fit)


def test_valid_instruments_give_uniform_p_values():
    fits = [EL(cg.RegressionEquations(*instrumented(seed, 0))).solve() for seed in range(100)]
    assert stats.kstest([fit.pvalue for fit in fits], "uniform").pvalue > 0.01


def test_a_repeated_instrument_adds_no_degree_of_freedom():
    x, y, Z = instrumented(1, 0.2)
    for columns, freedom in ((Z, 2), (Z[:, :1], 0)):
        once = EL(cg.RegressionEquations(x, y, columns))
        twice = EL(cg.RegressionEquations(x, y, np.column_stack([columns, columns.sum(axis=1)])))
        assert twice.solve().df == once.solve().df == freedom
        assert twice.solve().statistic == pytest.approx(once.solve().statistic, abs=1e-6)
        assert ends(twice) == pytest.approx(ends(once))


def test_an_equation_that_is_always_zero_changes_nothing():
    y = instrumented(2, 0)[1]
    B = np.column_stack([np.ones(200), np.zeros(200)])[:, :, None]
    problem = EL(cg.EstimatingEquations(np.column_stack([y, np.zeros(200)]), B))
    assert ends(problem) == pytest.approx(ends(EL(y)))
    assert problem.solve().df == 0


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
@pytest.mark.parametrize("coding", ["dummy", "reference"])
@pytest.mark.parametrize("surplus", [False, True])
def test_a_group_of_one_leaves_the_interval_of_the_rest(unit, coding, surplus):
    x, y, Z = instrumented(3, 0, 60)
    y, alone = y * unit, np.arange(60) == 0
    groups = np.column_stack([np.ones(60), alone if coding == "dummy" else ~alone])
    X = np.column_stack([x, groups])
    Z = np.column_stack([Z, groups]) if surplus else X
    problem = EL(cg.RegressionEquations(X, y, Z))
    rest = EL(cg.RegressionEquations(X[1:, :2], y[1:], Z[1:, :-1]))
    assert ends(problem, parameter=0) == pytest.approx(ends(rest, parameter=0), rel=1e-5)
    assert "taken as known" in problem.interval(parameter=0).calibration
    fit = problem.solve()
    assert (fit.statistic, fit.df) == (pytest.approx(rest.solve().statistic, abs=1e-5), 2 * surplus)
    at_estimate = problem.test(list(fit.estimates().values()))
    assert (at_estimate.statistic, at_estimate.df) == (pytest.approx(0, abs=1e-5), 2)


@pytest.mark.parametrize("constant", [0, 0.1])
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_group_with_one_response_fixes_its_own_mean(constant, solver):
    y, treated = instrumented(4, 0, 40)[1], np.arange(40) >= 10
    X = np.column_stack([np.ones(40), treated])
    problem = EL(cg.RegressionEquations(X, np.where(treated, y, constant)))
    expected = ends(EL(y[treated] - constant))
    assert ends(problem, parameter=1, solver=solver) == pytest.approx(expected, rel=1e-4)
    assert ends(problem, parameter=0) == pytest.approx([constant] * 3)
    assert problem.test(constant, parameter=0).statistic == 0
    assert problem.test(constant + 0.01, parameter=0).statistic == np.inf


def test_a_perfect_fit_has_intervals_of_one_point():
    X = np.column_stack([np.ones(9), np.linspace(0.1, 0.9, 9)])
    problem = EL(cg.RegressionEquations(X, X @ [0.3, 0.7]))
    assert ends(problem, parameter=1) == pytest.approx([0.7] * 3)
    assert problem.test([0.3, 0.7]).statistic == 0
    assert problem.test([0.3, 0.8]).statistic == np.inf
