import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from statsmodels.emplike.descriptive import DescStat

import cigopt as cg
from tests.support import CONIC, with_intercept

pytestmark = pytest.mark.filterwarnings("ignore:DescStatMV:FutureWarning")
EL = cg.EmpiricalLikelihood
RNG = np.random.default_rng(3)
POINTS = RNG.gamma(2.0, size=(60, 3)) @ np.triu(np.ones((3, 3)))
DESIGN = with_intercept(RNG.normal(size=50))
RESPONSE = DESIGN @ [1, 2] + RNG.standard_t(5, 50) * (1 + 0.3 * DESIGN[:, 1] ** 2)
SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1], [0.5, 0.4]]


def peer_statistic(terms):
    return DescStat(terms).mv_test_mean(np.zeros(terms.shape[1]))[0]


@pytest.mark.parametrize("solver", [None, "DIRECT", *CONIC])
def test_a_vector_mean_agrees_with_statsmodels(solver):
    mean = np.array([2.1, 4.3, 6.0])
    solution, result = EL(POINTS, mean).solve(solver), EL(POINTS).test(mean, solver)
    statistic, pvalue = DescStat(POINTS).mv_test_mean(mean)
    assert [solution.statistic, result.statistic] == pytest.approx(
        [statistic] * 2, abs=2e-6 if solver else 1e-8
    )
    assert [solution.pvalue, result.pvalue] == pytest.approx([pvalue] * 2, rel=1e-5)
    assert solution.weights @ POINTS == pytest.approx(mean)


@given(st.integers(0, 2**32 - 1), st.integers(-9, 9))
def test_a_vector_mean_is_affine_invariant_and_ignores_order(seed, power):
    rng, mean = np.random.default_rng(seed), np.array([2.1, 4.3, 6.0])
    change = stats.ortho_group.rvs(3, random_state=rng) * [10.0**power, 1, 10.0**-power]
    moved = EL(rng.permutation(POINTS) @ change).test(mean @ change)
    assert moved.statistic == pytest.approx(EL(POINTS).test(mean).statistic, rel=1e-9)


@pytest.mark.parametrize("solver", [None, "SCS"])
@pytest.mark.parametrize("turn", [0, 0.5])
@pytest.mark.parametrize("mean", [[2, 0.5], [1, 0.3], [1, 1], [0.3, 0], [1 + 1e-7, 0.5]])
def test_on_or_outside_the_hull_the_statistic_is_infinite(mean, turn, solver):
    shear = np.array([[1, turn], [-turn, 1]])
    assert EL(SQUARE @ shear).test(mean @ shear, solver).statistic == np.inf


def test_just_inside_the_hull_it_is_finite():
    corners, mean = np.array([[0, 0], [1, 0], [0, 1]]), [0.5, 0.5 - 1e-8]
    exact = -2 * np.log(3 * np.array([1e-8, *mean])).sum()
    assert EL(corners).test(mean).statistic == pytest.approx(exact, abs=1e-6)


def test_compositions_lose_a_degree_of_freedom():
    shares = POINTS / POINTS.sum(axis=1, keepdims=True)
    result = EL(shares).test([0.17, 0.33, 0.5])
    assert result.df == 2
    assert result.statistic == pytest.approx(peer_statistic(shares[:, :2] - [0.17, 0.33]))
    assert EL(shares).test([0.17, 0.33, 0.51]).statistic == np.inf


def test_labels_choose_parameters_and_order_a_hypothesis():
    frame = pd.DataFrame(POINTS, columns=list("abc"))
    problem, gap = EL(frame), EL(frame.c - frame.a).interval()
    interval = problem.interval(parameter={"c": 1, "a": -1})
    assert [interval.low, interval.high] == pytest.approx([gap.low, gap.high])
    assert problem.test(frame.mean()[::-1]).statistic == pytest.approx(0, abs=1e-12)


def test_a_known_covariate_mean_is_owens_conditional_test():
    problem = EL(POINTS[:, :2]).subject_to(known=lambda v: v.values[:, 0] @ v.pi == 2)
    exact = peer_statistic(POINTS[:, :2] - [2, 4.2]) - EL(POINTS[:, 0]).test(2).statistic
    assert problem.test(4.2, parameter=1).statistic == pytest.approx(exact, abs=1e-8)
    interval, plain = problem.interval(parameter=1), EL(POINTS[:, 1]).interval()
    assert interval.high - interval.low < plain.high - plain.low
    assert problem.test(interval.low, parameter=1).pvalue == pytest.approx(0.05, abs=1e-6)


def test_a_row_of_weight_zero_takes_mass_only_if_declared():
    for support in ("observed", "declared"):
        problem = EL(SQUARE, [0.7, 0.6], support, weights=[2, 3, 1, 0, 4])
        assert problem.solve().statistic == pytest.approx(
            problem.solve("CLARABEL").statistic, abs=2e-6
        )
        assert np.isfinite(problem.solve().statistic) == (support == "declared")


def brute_force(terms_at, start):
    found = optimize.minimize(
        lambda x: peer_statistic(terms_at(x)),
        start,
        method="Nelder-Mead",
        options={"xatol": 1e-7, "fatol": 1e-11},
    )
    return found.fun


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_regression_coefficient_agrees_with_a_brute_force_profile(solver):
    problem = EL(cg.RegressionEquations(DESIGN, RESPONSE))
    interval = problem.interval(parameter=1, solver=solver)
    assert interval.estimate == pytest.approx(np.linalg.lstsq(DESIGN, RESPONSE)[0][1])
    for end in (interval.low, interval.high):
        statistic = brute_force(
            lambda x, end=end: DESIGN * (RESPONSE - DESIGN @ [x[0], end])[:, None], [1]
        )
        assert statistic == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-5)
    assert "local optimum" in interval.calibration


def test_a_distant_null_is_followed_and_an_impossible_one_is_infinite():
    x = np.arange(6.0)
    problem = EL(cg.RegressionEquations(with_intercept(x), 2 * x + [0.1, -0.2, 0.3, 0, -0.3, 0.1]))
    # Weighted least squares averages the slopes between pairs of points, of which 2.5 is the most.
    assert problem.test(2.6, parameter=1).statistic == np.inf
    assert 10 < problem.test(2.45, parameter=1).statistic < np.inf


def test_side_information_holds_in_a_regression_profile():
    problem = EL(cg.RegressionEquations(DESIGN, RESPONSE))
    result = problem.subject_to(lambda v: v.values[:, 1] @ v.pi == 0).test(1.2, parameter=0)

    def terms(x):
        return np.column_stack([DESIGN * (RESPONSE - DESIGN @ [1.2, x[0]])[:, None], DESIGN[:, 1]])

    exact = brute_force(terms, [2]) - EL(DESIGN[:, 1]).test(0).statistic
    assert result.statistic == pytest.approx(exact, abs=1e-6)


def test_surplus_instruments_are_measured_from_their_best_fit():
    instruments = np.column_stack([DESIGN, DESIGN[:, 1] ** 2])
    result = EL(cg.RegressionEquations(DESIGN, RESPONSE, instruments)).test([1, 2])

    def terms(theta):
        return instruments * (RESPONSE - DESIGN @ theta)[:, None]

    assert result.df == 2
    assert result.statistic == pytest.approx(
        peer_statistic(terms([1, 2])) - brute_force(terms, [1, 2]), abs=1e-6
    )


def test_a_ratio_of_means_inverts_the_test_of_a_mean():
    x, y = POINTS[:, 0], POINTS[:, 1]
    interval = EL(cg.EstimatingEquations(y, x)).interval()
    assert interval.estimate == pytest.approx(y.mean() / x.mean())
    assert [
        EL(y - end * x).test(0).pvalue for end in (interval.low, interval.high)
    ] == pytest.approx([0.05] * 2)


def test_general_equations_and_weights_restate_a_regression():
    weights = np.random.default_rng(0).integers(1, 4, 50)
    general = cg.EstimatingEquations(
        DESIGN * RESPONSE[:, None], DESIGN[:, :, None] * DESIGN[:, None], ["a", "b"]
    )
    repeated = cg.RegressionEquations(DESIGN.repeat(weights, axis=0), RESPONSE.repeat(weights))
    ours = EL(general, weights=weights).test(1.7, parameter="b")
    assert ours.statistic == pytest.approx(EL(repeated).test(1.7, parameter=1).statistic, abs=1e-8)


def test_the_bartlett_factor_matches_the_mean_of_the_statistic():
    """For a bivariate normal the factor is 1 + 2 / n, since E|z|^4 is 8."""
    sample = np.random.default_rng(0).normal(size=(20_000, 2))
    result = EL(sample).test([0.01, 0], bartlett=True)
    factor = result.statistic / stats.chi2.isf(result.pvalue, 2)
    assert (factor - 1) * len(sample) == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: EL(POINTS).interval(), "parameter must say which"),
        (lambda: EL(POINTS).test([1, 2]), "mean must have length 3"),
        (lambda: EL(np.ones((2, 1001))), "the limit is 1,000"),
        (lambda: cg.RegressionEquations(DESIGN, RESPONSE[1:]), "y must have length 50"),
        (lambda: cg.RegressionEquations(DESIGN, RESPONSE, DESIGN[:, 0]), "too few"),
        (lambda: cg.EstimatingEquations(DESIGN, DESIGN), r"B must have shape \(50, 2, p\)"),
        (
            lambda: EL(cg.RegressionEquations(DESIGN[:, [0, 1, 1]], RESPONSE)).interval(
                parameter=0
            ),
            r"do not tell 'theta\[2\]'",
        ),
    ],
)
def test_bad_input_is_named(make, cause):
    with pytest.raises(cg.InputError, match=cause):
        make()


@pytest.mark.parametrize("seed", range(3))
def test_in_a_tiny_sample_the_interval_and_the_test_find_the_same_optimum(seed):
    rng = np.random.default_rng(seed)
    X = with_intercept(*rng.standard_t(3, (2, 8)))
    problem = EL(cg.RegressionEquations(X, X.sum(axis=1) + rng.standard_t(2, 8)))
    high = problem.interval(parameter=2).high
    assert problem.test(high, parameter=2).pvalue == pytest.approx(0.05, abs=1e-6)


@pytest.mark.parametrize(
    "constraint",
    [
        cg.CDFBand(),
        cg.SubsetBounds(),
        cg.Support(low=1),
        cg.Monotone("decreasing"),
        cg.Moment(2, 1),
    ],
)
def test_constraints_that_need_an_order_are_refused_on_rows(constraint):
    with pytest.raises(cg.InputError, match="one number in each cell"):
        EL(POINTS).subject_to(constraint).solve()
