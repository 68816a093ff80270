"""The calibrations, against closed forms, peers and a quick sample of the coverage study."""

import cvxpy as cp
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.stats.contingency import odds_ratio

import cigopt as cg
from tests.coverage import intervals
from tests.coverage._enumerated import one_count
from tests.support import TOY, TOY_Y, assert_digits, with_intercept

pytestmark = pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning")

TWO_GROUPS = [[1, 0], [1, 1]]
RNG = np.random.default_rng(0)
X = with_intercept(*RNG.normal(size=(3, 30)))
Y = RNG.normal(X[:, 1], np.exp(X[:, 1] / 2))


def fit(X, family, y, link=None, penalty=None):
    return cg.PenalizedMLE(cg.GLM(X, family, link), y, penalty).solve()


def ends(interval):
    return np.array([interval.low, interval.high])


def pairs(up, down):
    X = np.column_stack([np.tile([0, 1], up + down), np.eye(up + down).repeat(2, axis=0)])
    return fit(X, cg.Binomial(), np.r_[np.tile([0, 1], up), np.tile([1, 0], down)])


def test_the_edge_rule():
    zero = fit([[1]], cg.Poisson(), [0]).interval(0)
    assert np.exp(zero.high) == pytest.approx(-np.log(0.05))
    assert "edge rule" in zero.calibration
    assert_digits(fit(TWO_GROUPS, cg.Binomial(10), [0, 3]).test(1).pvalue, "0.0958")
    empty = fit(with_intercept([0, 0, 0, 1, 1]), cg.Poisson(), [2, 3, 4, 0, 0])
    assert_digits(np.exp(ends(empty.interval(1))), "0.000000 0.592426")
    assert ends(empty.interval(0)) == pytest.approx(
        ends(fit([[1]], cg.Poisson(3), [9]).interval(0))
    )


def test_complete_separation_is_near_its_exact_mid_p():
    both = fit(TWO_GROUPS, cg.Binomial(10), [0, 10])
    assert both.test(1).pvalue == pytest.approx(both.test(1, calibration="mid-p").pvalue, rel=0.3)


def test_r_star_in_canonical_families():
    assert_digits(fit(TWO_GROUPS, cg.Binomial(10), [2, 7]).test(1).pvalue, "0.02746")
    matched = pairs(30, 15)
    assert_digits(matched.test(0).pvalue, "0.0186")
    assert_digits(np.exp(ends(matched.interval(0))), "1.1422 4.4001")


@pytest.mark.parametrize("discordant", [(42, 7), (90, 15)])
def test_an_interval_may_leave_a_biased_estimate_out(discordant):
    matched = pairs(*discordant)
    found = matched.interval(0)
    assert found.high < found.estimate
    for end in ends(found):
        assert matched.test(0, end).pvalue == pytest.approx(0.05, abs=1e-5)
    # Under a constraint that never binds, the ends are searched for.
    loose = matched.problem.subject_to(lambda v: v.alpha[0] <= 50).interval(0)
    assert ends(loose) == pytest.approx(ends(found), abs=1e-5)


@pytest.mark.parametrize("link", ["inverse", "log", "identity"])
def test_r_star_for_an_exponential_mean_is_all_but_exact_under_any_link(link):
    y = np.array([0.4, 2.1, 1.3])
    found = ends(fit(np.ones(3), cg.Gamma(1), y, link).interval(0))
    means = np.sort({"inverse": 1 / found, "log": np.exp(found), "identity": found}[link])
    assert means == pytest.approx(y.sum() / stats.gamma.ppf([0.975, 0.025], 3), rel=2e-3)


def test_r_star_with_a_large_shape_is_students_interval():
    y = 1 + 1e-3 * Y[:12]
    found = fit(X[:12, :2], cg.Gamma(), y, "log").interval(1)
    assert found.calibration == "r*"
    assert ends(found) == pytest.approx(sm.OLS(np.log(y), X[:12, :2]).fit().conf_int()[1], rel=0.03)


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(["logit", "probit"]), st.floats(-6, 6))
def test_the_verbs_agree_in_any_unit(seed, link, power):
    y, unit = np.random.default_rng(seed).binomial(3, 0.4, 30), 10**power
    plain, scaled = (fit(X * [1, u, 1, 1], cg.Binomial(3), y, link) for u in (1, unit))
    found = ends(plain.interval(1, 0.9))
    assert ends(scaled.interval(1, 0.9)) * unit == pytest.approx(found, abs=1e-6)
    assert plain.profile(1, found).pvalue == pytest.approx(0.1, abs=1e-5)


def test_the_p_value_is_smooth_through_the_estimate():
    toy = cg.PenalizedMLE(TOY, TOY_Y).solve()
    grid = toy.alpha[1] + np.linspace(0, 0.15, 31) + 0.03
    steps = np.diff(toy.profile(1, np.r_[toy.alpha[1], grid]).pvalue[1:])
    assert (steps < 0).all()
    assert np.ptp(steps) < 0.1 * np.abs(steps).mean()


def test_r_star_is_not_believed_where_it_diverges():
    cells = lambda a: np.array([2 + a[0], 1 - a[0], 1 - a[0], a[0]]) / 4  # noqa: E731
    model = cg.CurvedFamily(cg.Multinomial(), cells, start=0.5)
    assert cg.PenalizedMLE(model, [3, 1, 0, 0]).interval(0).low == 0


def test_face_degrees_of_freedom_and_their_hull():
    y = np.array([3.0, 2.5, 0.6, 0.4, -1.0])
    held = cg.PenalizedMLE(cg.GLM(np.eye(5), cg.Normal(1)), y).subject_to(lambda v: v.alpha >= 0)
    totals = np.linspace(0.01, 6.49, 3000)
    shifts = np.interp(
        -totals, -(y - (grid := np.linspace(0, 3, 3001))[:, None]).clip(0).sum(1), grid
    )
    fits = (y - shifts[:, None]).clip(0)
    statistics = np.square(y - fits).sum(axis=1) - 1
    pvalues = np.maximum.accumulate(stats.chi2.sf(statistics, 5 - (fits > 0).sum(axis=1)))
    found = held.interval(np.ones(5))
    assert "face degrees of freedom" in found.calibration
    assert found.low == pytest.approx(totals[np.argmax(pvalues > 0.05)], abs=0.01)
    for i in (300, 1500, 2200):
        assert held.test(np.ones(5), totals[i]).pvalue == pytest.approx(pvalues[i], rel=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_the_hull_reaches_past_rejected_stretches(seed):
    y = np.random.default_rng(seed).normal(np.r_[5, 5, np.zeros(28)])
    held = cg.PenalizedMLE(cg.GLM(np.eye(30), cg.Normal(1)), y).subject_to(lambda v: v.alpha >= 0)
    fits = (y - np.linspace(0, 6, 60001)[:, None]).clip(0)
    statistics = np.square(y - fits).sum(axis=1) - np.square(y.clip(None, 0)).sum()
    accepted = stats.chi2.sf(statistics, (y > 0).sum() - (fits > 0).sum(axis=1) + 1) > 0.05
    assert held.interval(np.ones(30)).low == pytest.approx(fits[accepted].sum(1).min(), abs=0.01)


def test_a_penalty_leaves_the_unpenalized_interval():
    found = fit(X, cg.Normal(), Y, penalty=cg.Ridge(20)).interval(1)
    assert ends(found) == pytest.approx(sm.OLS(Y, X).fit().conf_int()[1])
    assert "need not be centred" in found.calibration


def test_what_only_a_penalty_determines_gets_the_whole_line():
    found = fit(X[:, [0, 1, 1]], cg.Normal(1), Y, penalty=cg.Ridge(1)).interval(1)
    assert ends(found).tolist() == [-np.inf, np.inf]


def test_more_parameters_than_rows_are_debiased_within_the_constraints():
    rng = np.random.default_rng(1)
    wide = rng.normal(size=(50, 70))
    problem = cg.PenalizedMLE(cg.GLM(wide, cg.Normal(1)), rng.normal(2 * wide[:, 0]), cg.Lasso(15))
    found = problem.interval(0)
    assert "debiased" in found.calibration
    assert 1 < found.low < 2 < found.high < 3
    capped = problem.subject_to(lambda v: v.alpha[0] <= 2).interval(0)
    assert ends(capped) == pytest.approx([found.low, 2])


def test_exact_intervals_are_the_textbook_ones():
    exact = {"calibration": "exact"}
    assert_digits(np.exp(fit([[1]], cg.Poisson(), [0]).interval(0, **exact).high), "3.688879")
    for count in (0, 3, 12):
        found = fit([[1]], cg.Binomial(12), [count], "identity").interval(0, **exact)
        assert ends(found) == pytest.approx(stats.binomtest(count, 12).proportion_ci(), abs=1e-9)
    table = odds_ratio([[7, 3], [2, 9]]).confidence_interval()
    for design, target in ((TWO_GROUPS, 1), (np.eye(2), [-1, 1])):
        found = fit(design, cg.Binomial([11, 10]), [2, 7]).interval(target, **exact)
        assert np.exp(ends(found)) == pytest.approx(table)
    share = np.array(stats.binomtest(9, 13).proportion_ci())
    rates = fit(TWO_GROUPS, cg.Poisson([3, 2]), [4, 9]).interval(1, **exact)
    assert np.exp(ends(rates)) == pytest.approx(share / (1 - share) * 3 / 2)
    assert pairs(30, 15).test(0, **exact).pvalue == pytest.approx(stats.binomtest(30, 45).pvalue)
    mid = 2 * stats.binom.sf(30, 45, 0.5) + stats.binom.pmf(30, 45, 0.5)
    assert pairs(30, 15).test(0, calibration="mid-p").pvalue == pytest.approx(mid)


@pytest.mark.parametrize("cluster", [None, np.arange(30) % 7])
def test_robust_is_the_jackknife_with_bell_and_mccaffreys_degrees_of_freedom(cluster):
    groups = np.arange(30) if cluster is None else cluster
    residual, row = np.eye(30) - X @ np.linalg.pinv(X), np.linalg.pinv(X)[1]
    parts = (groups == g for g in np.unique(groups))
    weights = np.array([np.linalg.solve(residual[g][:, g], row[g]) @ residual[g] for g in parts])
    values = np.linalg.eigvalsh(weights @ weights.T)
    half = stats.t.ppf(0.975, values.sum() ** 2 / (values**2).sum()) * np.linalg.norm(weights @ Y)
    problem = cg.PenalizedMLE(cg.GLM(X, cg.Normal()), Y)
    for one in (problem, problem.subject_to(lambda v: v.alpha[2] <= 100)):
        found = one.interval(1, calibration="robust", cluster=cluster)
        assert ends(found) == pytest.approx(row @ Y + np.array([-half, half]), abs=1e-6)
    capped = problem.subject_to(lambda v: v.alpha[1] <= row @ Y + half / 2)
    assert capped.interval(1, calibration="robust", cluster=cluster).high == pytest.approx(
        row @ Y + half / 2
    )


def test_responses_that_are_not_counts_get_the_same_interval_in_any_unit():
    design, y = (
        with_intercept(np.arange(8), [0] * 6 + [1] * 2),
        np.array([1.3, 0.4, 2.2, 3.9, 2.5, 7.1, 0, 0]),
    )
    for target in (1, 2):
        small, large = (fit(design, cg.Poisson(), unit * y).interval(target) for unit in (1, 1e6))
        assert ends(small) == pytest.approx(ends(large), rel=1e-6)
        assert "not counts" in small.calibration


def test_one_inequality_is_a_one_sided_t_test():
    problem, peer = cg.PenalizedMLE(cg.GLM(X, cg.Normal()), Y), sm.OLS(Y, X).fit()
    assert problem.test_constraint(lambda v: v.alpha[1] <= 0).pvalue == pytest.approx(
        peer.pvalues[1] / 2
    )
    assert problem.test_constraint(lambda v: v.alpha[1] >= 0).pvalue == 1
    rising = problem.subject_to(rising=lambda v: v.alpha[1] >= 0)
    assert rising.test_constraint(lambda v: v.alpha[1] == 0).pvalue == pytest.approx(
        peer.pvalues[1] / 2
    )
    falling = problem.subject_to(falling=lambda v: v.alpha[1] <= 0)
    assert falling.test_constraint("falling").pvalue == pytest.approx(peer.pvalues[1] / 2)


def test_an_order_allows_for_the_chance_that_the_data_keep_it():
    means = cg.PenalizedMLE(cg.GLM(np.eye(5), cg.Normal(1)), [3, 0, 4, 5, 6])
    found = means.test_constraint(lambda v: cp.diff(v.alpha) >= 0)
    assert (found.statistic, found.df) == (pytest.approx(4.5), 1)
    assert found.pvalue == pytest.approx(stats.chi2.sf(4.5, 1) * (1 - 1 / 120), rel=2e-3)
    ordered = means.subject_to(lambda v: cp.diff(v.alpha) >= 0)
    trend = ordered.test_constraint(lambda v: cp.diff(v.alpha) == 0)
    assert trend.pvalue == pytest.approx(stats.chi2.sf(16.7, 3) * (1 - 1 / 5), rel=0.01)


@pytest.mark.parametrize(
    ("problem", "how", "cause"),
    [
        (
            cg.PenalizedMLE(cg.GLM([[1]], cg.Poisson()), [0]),
            {"calibration": "r*"},
            "does not exist",
        ),
        (cg.PenalizedMLE(TOY, TOY_Y, cg.Norm(1)), {"calibration": "r*"}, "penalized"),
        (cg.PenalizedMLE(TOY, TOY_Y), {"calibration": "exact"}, "canonical link"),
        (cg.PenalizedMLE(TOY, TOY_Y), {"calibration": "wald"}, "must be one of"),
        (cg.PenalizedMLE(TOY, TOY_Y), {"calibration": "r*", "bootstrap": 9}, "choose one"),
        (cg.PenalizedMLE(TOY, TOY_Y), {"cluster": np.ones(7)}, "two"),
    ],
)
def test_a_rule_that_does_not_apply_says_why(problem, how, cause):
    with pytest.raises(cg.InputError, match=cause):
        problem.interval(0, **how)


def test_the_plot_of_a_profile_crosses_its_line_at_the_intervals_ends():
    counts = fit(TWO_GROUPS, cg.Binomial(10), [2, 7])
    curve, line = cg.plot(counts.profile(1, ends(counts.interval(1)))).lines
    assert curve.get_ydata() == pytest.approx(line.get_ydata(), abs=1e-4)


def test_a_quick_sample_of_the_coverage_study():
    assert intervals.enumerate_coverage(one_count, "auto").min() >= 91
    records = intervals.simulate("Logistic, 100 x 20", 100).mean()
    assert records["default"] >= 0.9 > records["first"]
    assert records["disagree"] == 0
