import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cigopt as cg
from tests.support import CONIC, SAXONY, assert_digits, shared_data, shared_reference

X = np.array([1.0, 2, 3, 4, 10])
EL = cg.EmpiricalLikelihood
SOLVERS = [None, "DIRECT", *CONIC]


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_saxony_interval(solver):
    interval = EL(SAXONY).interval(solver=solver)
    assert_digits([interval.estimate], "6.2305805")
    assert_digits([interval.low, interval.high], "6.183757 6.277406")


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-9, 0), (1, 1e9)])
def test_units_and_origin_do_not_matter(unit, shift, solver):
    problem = EL(X * unit + shift, 6 * unit + shift)
    for statistic in (
        problem.solve(solver).statistic,
        problem.test(problem.theta[0], solver).statistic,
    ):
        assert statistic == pytest.approx(1.503777, abs=2.5e-6 if solver else 5e-7)
    interval = problem.interval(solver=solver)
    ends = (np.array([interval.low, interval.high]) - shift) / unit
    assert ends == pytest.approx([2.061108, 7.238369], abs=2e-6 if solver else 5e-7 + shift * 1e-16)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("mean", [5, 6, 1, -1e70])
def test_a_mean_on_or_outside_the_hull_is_impossible(mean, solver):
    problem = EL([1, 2, 3, 4, 5], mean)
    for result in (problem.solve(solver), problem.test(mean, solver)):
        assert (result.statistic, result.pvalue) == (np.inf, 0)
    assert problem.solve(solver).status == "outside_hull"


def test_large_counts_keep_their_digits():
    problem = EL(cg.Counts([5e7, 5e7]), 0.5001)
    assert_digits([problem.solve().statistic, problem.test(0.5001).statistic], "4.0000 4.0000")
    for solver in CONIC:
        try:
            statistic = problem.solve(solver).statistic
        except cg.SolverFailure:
            continue
        assert statistic == pytest.approx(problem.solve().statistic, abs=2e-6)


def test_a_rare_cell_can_take_most_of_the_mass():
    solution = EL(cg.Counts([1e9, 1]), 0.7).solve()
    assert solution.pi == pytest.approx([0.3, 0.7], rel=1e-12)


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_multiplier_is_the_slope_of_the_log_likelihood(solver):
    assert EL(cg.Counts([7, 3]), 0.5).solve(solver).duals["mean"] == pytest.approx(-8, rel=1e-4)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("support", "statistic"), [("observed", 10.216512), ("declared", 0.832608)]
)
def test_an_empty_cell_takes_mass_only_if_declared(support, statistic, solver):
    problem = EL(cg.Counts([5, 5, 0], [0, 1, 10]), 0.9, support)
    solution = problem.solve(solver)
    assert [solution.statistic, problem.test(0.9, solver).statistic] == pytest.approx(
        [statistic] * 2, abs=2.5e-6
    )
    assert (solution.pi[2] > 0) == (support == "declared")
    assert solution.pi @ solution.values == pytest.approx(0.9)


@pytest.mark.parametrize("name", ["discoveries", "faithful_eruptions", "precip"])
def test_agreement_with_statsmodels_on_public_data(name):
    reference = shared_reference(f"el_{name}")
    problem = EL(shared_data(reference["data"].removesuffix(".csv"))[reference["column"]])
    peer, interval = reference["statsmodels"], problem.interval()
    assert problem.profile(reference["mu"]).statistic == pytest.approx(peer["minus2logR"], abs=1e-8)
    assert [interval.low, interval.high] == pytest.approx(peer["ci95"], abs=1e-8)


@given(st.integers(0, 2**32 - 1), st.integers(3, 60), st.sampled_from(["observed", "declared"]))
def test_the_verbs_and_routes_agree(seed, size, support):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(1.5, size) + np.isin(np.arange(size), [1, 2])
    problem = EL(cg.Counts(counts, rng.standard_t(2, size)), support=support)
    interval = problem.interval(0.9)
    ends, cut = [interval.low, interval.high], stats.chi2.ppf(0.9, 1)
    assert problem.profile(ends).statistic == pytest.approx([cut, cut], abs=1e-8)
    at_end = EL(problem.data, interval.high, support)
    assert at_end.solve().statistic == pytest.approx(cut, abs=1e-8)
    assert at_end.solve("CLARABEL").statistic == pytest.approx(cut, abs=2e-6)


def test_data_as_people_hold_it_give_one_answer():
    raw = [3, 1, 3, 7, 3, 1]
    problems = [
        EL(raw, 4),
        EL(pd.Series(raw, dtype="Int64"), 4),
        EL(pd.DataFrame({"x": raw}), 4),
        EL(cg.Counts([2, 3, 1], [1, 3, 7]), 4),
        EL([7, 3, 1, 3, 50], 4, weights=[1, 1, 2, 2, 0]),
    ]
    expected = problems[0].test(4).statistic
    for problem in problems:
        assert [problem.solve().statistic, problem.test(4).statistic] == pytest.approx(
            [expected] * 2
        )
    assert problems[0].solve().weights @ raw == pytest.approx(4)
    assert problems[-1].solve().weights @ [7, 3, 1, 3, 50] == pytest.approx(4)


@pytest.mark.parametrize("solver", SOLVERS)
def test_constant_data_allow_only_their_own_mean(solver):
    problem = EL([2, 2, 2])
    interval = problem.interval(solver=solver)
    assert (interval.low, interval.high) == (2, 2)
    assert problem.profile([2, 2.1], solver).statistic == pytest.approx([0, np.inf], abs=2e-6)


@pytest.mark.parametrize("solver", SOLVERS)
def test_side_information_holds_under_the_null_and_the_alternative(solver):
    """With Pr(X = 0) known, what is left is a binomial in the other two cells."""
    problem = EL(cg.Counts([5, 6, 4])).subject_to(known=lambda v: v.pi[0] == 0.5)
    binomial = EL(cg.Counts([6, 4], [0.5, 1]))
    assert problem.test(0.8, solver).statistic == pytest.approx(
        binomial.test(0.8).statistic, abs=4e-6
    )
    assert problem.test(1.2, solver).statistic == np.inf
    ours, theirs = problem.interval(solver=solver), binomial.interval()
    assert [ours.estimate, ours.low, ours.high] == pytest.approx(
        [0.7, theirs.low, theirs.high], abs=1e-4 if solver else 1e-9
    )
    assert ours.calibration == "chi-square"


def test_a_binding_inequality_makes_the_cut_off_approximate():
    interval = EL(X).subject_to(cap=lambda v: v.values @ v.pi <= 5).interval()
    assert [interval.low, interval.high] == pytest.approx([2.061108, 5], abs=1e-6)
    assert "'cap' binds" in interval.calibration


def test_a_constraint_that_is_not_linear_takes_the_conic_route():
    solution = EL(X, 6).subject_to(lambda v: cp.norm(v.pi) <= 0.53).solve()
    assert np.linalg.norm(solution.pi) == pytest.approx(0.53)
    assert solution.attempts[-1].route == "conic"


def test_restating_that_probabilities_sum_to_one_changes_nothing():
    problem = EL(cg.Counts([3, 7, 11, 13]), 1.2)
    assert problem.subject_to(lambda v: cp.sum(v.pi) == 1).solve().pi == pytest.approx(
        problem.solve().pi
    )


def test_the_bartlett_factor_for_one_mean():
    centred = X - X.mean()
    m2, m3, m4 = (np.mean(centred**k) for k in (2, 3, 4))
    factor = 1 + (m4 / m2**2 / 2 - m3**2 / m2**3 / 3) / X.size
    result = EL(X).test(6, bartlett=True)
    assert result.pvalue == pytest.approx(stats.chi2.sf(result.statistic / factor, 1))
    assert EL(X).test(EL(X).interval(bartlett=True).high, bartlett=True).pvalue == pytest.approx(
        0.05
    )


def test_bootstrap_calibration_widens_a_small_skewed_interval_and_is_seeded():
    problem = EL(np.random.default_rng(1).exponential(size=15))
    plain, drawn = problem.interval(), problem.interval(bootstrap=399)
    assert drawn.low < plain.low < plain.high < drawn.high
    assert (
        drawn.high
        == problem.interval(bootstrap=399).high
        != problem.interval(bootstrap=399, seed=1).high
    )
    assert (
        problem.test(drawn.high * 1.0001, bootstrap=399).pvalue
        <= 0.05
        < problem.test(drawn.high * 0.9999, bootstrap=399).pvalue
    )


def test_the_bootstrap_refits_with_the_constraints():
    problem = EL(SAXONY).subject_to(lambda v: v.values @ v.pi <= 6.23)
    means = cg.bootstrap(problem, 30).replicates[:, 0]
    assert means.max() == pytest.approx(6.23)
    assert means.min() < 6.22


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: EL([]), "data is empty"),
        (lambda: EL([1, np.nan]), "data must have no missing"),
        (lambda: EL([1, np.inf]), "data must be finite"),
        (lambda: EL(np.ones((2, 2, 2))), "data must be one-dimensional"),
        (lambda: EL(3), "data must be one-dimensional"),
        (lambda: EL(X, np.nan), "mean must have no missing"),
        (lambda: EL(X, [1, 2]), "mean must have length 1"),
        (lambda: EL(X, support="all"), "support must be one of"),
        (lambda: EL(X, weights=[1, 1, 1, 1, -1]), "weights must not be negative"),
        (lambda: EL(X, weights=0), "weights are all zero"),
        (lambda: EL(SAXONY, weights=1), "already are weights"),
        (lambda: EL(X).interval(95), "confidence_level must be"),
        (lambda: EL(X).test(3, bartlett=True, bootstrap=99), "choose one"),
        (
            lambda: EL(X).subject_to(lambda v: v.pi[0] == 0.2).test(3, bartlett=True),
            "use bootstrap",
        ),
    ],
)
def test_bad_input_is_named(make, cause):
    with pytest.raises(cg.InputError, match=cause):
        make()


def test_large_counts_with_a_curved_constraint_give_an_interval():
    data = cg.Counts([4e8, 3, 7e8, 2e5])
    radius = np.linalg.norm(data.frequencies) * (1 - 1e-5)
    problem = EL(data).subject_to(lambda v: cp.norm(v.pi) <= radius)
    assert problem.solve().attempts[-1].route == "sequential"
    assert problem.test(problem.interval().low).pvalue == pytest.approx(0.05, abs=1e-6)


def test_bootstrap_calibration_under_side_information_is_near_the_chi_square():
    problem = EL(SAXONY).subject_to(lambda v: v.pi[6] == 0.2)
    drawn = problem.test(6.2, bootstrap=199)
    assert drawn.calibration == "bootstrap (199 replicates)"
    assert drawn.pvalue == pytest.approx(problem.test(6.2).pvalue, abs=0.08)
