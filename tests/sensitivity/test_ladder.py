"""The ladder for a coefficient and for a sample's mean."""

import json
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import stats

import cigopt as cg
from cigopt.empirical.mean_dual import resampled_statistics
from cigopt.sensitivity.multiplicity import holm
from cigopt.sensitivity.residuals import Residuals
from cigopt.sensitivity.screen import screen
from cigopt.solvers.records import Options
from tests import test_contract as contract
from tests.coverage import ladder as study
from tests.support import CONIC, SAXONY, assert_digits, shared_data, with_intercept

RNG = np.random.default_rng(5)
x = RNG.normal(size=150)
X = with_intercept(x)
CLUMPED = RNG.poisson(np.exp(1.5 + 0.2 * x) * RNG.gamma(2, 0.5, 150))
SKEWED = RNG.lognormal(size=150)


def fit_of(family, y, design=X, **more):
    return cg.PenalizedMLE(cg.GLM(design, family, **more), y).solve()


def ends(result):
    return result.to_frame()[["low", "high"]].to_numpy()


@pytest.fixture(scope="module")
def engel():
    table = sm.datasets.engel.load_pandas().data
    table.index = [f"${i}" for i in table.index]
    return fit_of(cg.Normal(), table.foodexp, sm.add_constant(table[["income"]])), table


SMALL = with_intercept(np.linspace(-1, 1, 6))
LAWS = {
    "poisson": (cg.Poisson(2), [1, 0, 3, 2, 6, 5], lambda m: stats.poisson.pmf(np.arange(40), m)),
    "binomial": (cg.Binomial(3), [0, 1, 1, 3, 2, 3], lambda p: stats.binom.pmf(np.arange(4), 3, p)),
}


@pytest.mark.parametrize("name", LAWS)
def test_the_direction_is_that_of_a_cone_program_over_every_count(name):
    family, y, pmf = LAWS[name]
    fit = fit_of(family, y, SMALL)
    laws = np.array([pmf(mean) for mean in fit.fitted])
    counts, loadings = np.arange(laws.shape[1]), SMALL @ fit.covariance()[1]
    move = cp.Variable(laws.shape)
    omega = cp.multiply(np.sqrt(laws), move)
    kept = [cp.sum(omega, axis=1) == 0, omega @ counts == 0, cp.norm(move, "fro") <= 0.5]
    best = cp.Problem(cp.Maximize(loadings**2 @ omega @ counts**2), kept).solve("CLARABEL")
    problem = cg.RegressionDirection(fit, 1, 0.5)
    for solver in (None, *CONIC):
        found = problem.solve(solver)
        assert found.value == pytest.approx(best, rel=1e-5)
        growth = found.variance - found.fitted_variance
        assert growth == pytest.approx(omega.value @ counts**2, abs=2e-3)


@pytest.mark.parametrize(
    ("family", "law"),
    [
        (cg.Poisson(), stats.poisson(2)),
        (cg.Binomial(5), stats.binom(5, 0.4)),
        (cg.Gamma(3), stats.gamma(3, scale=2 / 3)),
        (cg.Normal(1.5), stats.norm(2, 1.5)),
    ],
)
def test_the_polynomials_have_the_moments_of_the_law(family, law):
    rows = Residuals.of(fit_of(family, [1, 2, 3], np.ones(3)))
    grid = np.linspace(-15, 80, 4001) if hasattr(law, "pdf") else np.arange(60.0)
    mass = law.pdf(grid) if hasattr(law, "pdf") else law.pmf(grid)
    mass, z = mass / mass.sum(), (grid - 2) / law.std()
    for power, found in ((2, rows.quadratic), (3, rows.cubic)):
        lower = np.polyfit(z, z**power, power - 1, w=np.sqrt(mass))
        left = z**power - np.polyval(lower, z)
        assert [found.variance[0], found.third[0]] == pytest.approx(
            [mass @ left**2, mass @ left**3], rel=1e-3, abs=1e-5
        )
        assert found.values == pytest.approx(rows.z**power - np.polyval(lower, rows.z), abs=1e-3)


def test_a_constraint_holds_the_direction_back(engel):
    problem = cg.RegressionDirection(engel[0], "income")
    capped = problem.subject_to(cap=lambda v: v.variance <= 1.2 * v.fitted_variance).solve()
    assert (capped.variance / capped.fitted_variance).max() == pytest.approx(1.2)
    assert "cap" in capped.binding
    assert 0 < capped.value < 0.2 * capped.working_variance < problem.solve().value


def test_engels_slope_needs_its_direction(engel):
    fit, table = engel
    result = cg.sensitivity(fit, target="income")
    peer = sm.OLS(table.foodexp, sm.add_constant(table.income)).fit()
    errors = result.to_frame().se.to_numpy()[:3]
    assert errors == pytest.approx([peer.bse.income, peer.bse.income, peer.HC3_se.income])
    assert result.needed == "sensitive direction"
    assert result.rows.index[0] == table.income.idxmax()
    moved = peer.get_influence().dfbeta[:, 1] ** 2
    assert result.shares == pytest.approx(moved / moved.sum())
    ax = cg.plot(result, Figure().subplots())
    assert ax.get_legend_handles_labels()[0][0].get_xdata() == pytest.approx(ends(result)[2])
    assert (
        cg.plot(result, Figure().subplots(), show="rows").get_yticklabels()[0].get_text()
        == r"\$137"
    )
    named = cg.plot(cg.RegressionDirection(fit, "income").solve(), Figure().subplots()).texts
    assert named[0].get_text() == r"\$137"


def test_quines_absences_change_their_conclusion():
    table = shared_data("quine")
    design = pd.get_dummies(table[["Eth", "Sex", "Age", "Lrn"]], drop_first=True, dtype=float)
    result = cg.sensitivity(fit_of(cg.Poisson(), table.Days, design.assign(c=1.0)), target="Sex_M")
    assert_digits(result.to_frame().pvalue, "0.00015 0.3 0.3 0.3")
    assert result.needed == "common dispersion"
    assert "changes the conclusion" in result.summary


def test_the_common_dispersion_is_pearsons_and_the_result_is_json():
    result = pickle.loads(pickle.dumps(cg.sensitivity(fit_of(cg.Poisson(), CLUMPED), target=1)))
    peer = sm.GLM(CLUMPED, X, sm.families.Poisson()).fit(scale="X2")
    found = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert found["table"]["common dispersion"]["se"] == pytest.approx(peer.bse[1])
    assert found["needed"] == "common dispersion"
    assert [result.interval.low, result.interval.high] == list(ends(result)[2])
    for end in ends(result)[1]:
        held = sm.GLM(CLUMPED, X[:, :1], sm.families.Poisson(), offset=end * x).fit()
        rise = (held.deviance - peer.deviance) / peer.scale
        assert rise == pytest.approx(stats.f.ppf(0.95, 1, 148), abs=1e-4)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(-6, 6), st.permutations(range(150)))
def test_units_and_order_change_nothing(power, order):
    plain = cg.sensitivity(fit_of(cg.Poisson(), CLUMPED), target=1)
    other = cg.sensitivity(fit_of(cg.Poisson(), CLUMPED[order], X[order] * 10.0**power), target=1)
    assert ends(other) * 10.0**power == pytest.approx(ends(plain), rel=1e-5)
    assert other.shares == pytest.approx(plain.shares[order])


def test_frequencies_are_repeated_rows():
    weights = np.tile([2, 0, 1], 50)
    one = screen(fit_of(cg.Poisson(), CLUMPED, weights=weights))
    other = screen(fit_of(cg.Poisson(), CLUMPED.repeat(weights), X.repeat(weights, 0)))
    assert one.errors == pytest.approx(other.errors)
    assert one.pvalues() == pytest.approx(other.pvalues(), rel=1e-5)


@pytest.mark.parametrize("cap", [0.1, 0.25])
def test_a_constraint_reaches_every_rung(cap):
    fit = fit_of(cg.Poisson(), CLUMPED)
    assert (ends(cg.sensitivity(fit, target=1))[:, 1] > cap).all()
    found = ends(cg.sensitivity(fit, target=1, constraints=lambda v: v.alpha[1] <= cap))
    assert found[:, 1] == pytest.approx(cap)
    assert (found[:, 0] < cap - 0.01).all()


def test_a_constraint_reaches_every_stage_of_a_table():
    known = {"cap": lambda v: v.mean <= 6.25}
    result = cg.sensitivity(cg.FiniteFamily.binomial(12), SAXONY, constraints=known, max_cells=2)
    assert [*ends(result)[:, 1], *result.cells.high] == pytest.approx([6.25] * 5, abs=1e-5)
    assert result.to_dict()["needed"] == "+ quadratic"


def test_two_valued_responses_leave_nothing_to_test():
    result = cg.sensitivity(fit_of(cg.Binomial(), CLUMPED > 4), target=1)
    assert list(result.to_frame().verdict) == ["", "no test", "no test", "no test"]


def test_a_finite_coefficient_of_a_limit_is_answered_from_the_other_rows():
    empty = np.arange(150) < 5
    with pytest.warns(cg.BoundaryWarning):
        fit = fit_of(cg.Poisson(), CLUMPED * ~empty, with_intercept(x, empty))
    rest = cg.sensitivity(fit_of(cg.Poisson(), CLUMPED[5:], X[5:]), target=1)
    result = cg.sensitivity(fit, target=1)
    assert ends(result) == pytest.approx(ends(rest))
    assert result.shares[5:] == pytest.approx(rest.shares)
    with pytest.raises(cg.InputError, match="does not exist"):
        cg.sensitivity(fit, target=2)


def test_a_skewed_sample_needs_more_than_the_normal():
    result = cg.sensitivity(cg.Normal(), SKEWED, value=1.5)
    student = stats.ttest_1samp(SKEWED, 1.5)
    assert ends(result)[0] == pytest.approx(student.confidence_interval())
    assert result.rungs["working model"].pvalue == pytest.approx(student.pvalue)
    plain = cg.EmpiricalLikelihood(SKEWED).interval()
    assert result.needed == "empirical likelihood"
    assert result.interval.low < plain.low < plain.high < result.interval.high


def test_a_lognormal_mean_is_exp_of_the_mean_log_plus_half_its_variance():
    result, logs = cg.sensitivity(cg.LogNormal(), SKEWED), np.log(SKEWED)
    fit = fit_of(cg.LogNormal(), SKEWED, np.ones(150))
    other = fit.interval(lambda a: np.exp(a[0] + np.exp(2 * a[1]) / 2))
    assert result.working.estimate == pytest.approx(np.exp(logs.mean() + logs.var() / 2))
    assert ends(result)[0] == pytest.approx([other.low, other.high], rel=2e-3)
    assert (result.needed, result.empirical.estimate) == (
        "working model",
        pytest.approx(SKEWED.mean()),
    )
    capped = cg.sensitivity(cg.LogNormal(), SKEWED, constraints=lambda v: v.mean <= SKEWED.mean())
    assert ends(capped)[:, 1] == pytest.approx(SKEWED.mean())


def test_each_family_is_rejected_on_the_others_data():
    rng = np.random.default_rng(1)
    assert cg.sensitivity(cg.LogNormal(), rng.gamma(1, size=400)).needed != "working model"
    assert cg.sensitivity(cg.Gamma(), rng.lognormal(size=400)).needed != "working model"


def test_a_formula_with_dependent_columns_and_a_missing_value():
    table = pd.DataFrame({"y": CLUMPED, "x": x, "a": np.sin(x), "b": 2 * np.sin(x)})
    table.loc[0, "x"] = np.nan
    aliased, plain = (
        cg.sensitivity(cg.glm(f"y ~ x + {more}", table, "poisson"), target="x")
        for more in ("a + b", "a")
    )
    assert ends(aliased) == pytest.approx(ends(plain))
    assert set(aliased.rows.index) == set(range(1, 150))
    with pytest.raises(cg.InputError, match="cannot identify a"):
        cg.sensitivity(cg.glm("y ~ x + a + b", table, "poisson"), target="a")


def test_a_family_with_a_second_parameter_has_a_ladder():
    fit = fit_of(cg.NegativeBinomial(), CLUMPED)
    result, robust = cg.sensitivity(fit, target=1), fit.interval(1, calibration="robust")
    assert result.needed == "working model"
    assert ends(result)[2] == pytest.approx([robust.low, robust.high])
    assert ends(result)[3] == pytest.approx(ends(result)[2], abs=0.04)


def test_a_negative_binomial_at_its_poisson_limit_has_the_poissons_model_free_interval():
    y = np.random.default_rng(0).binomial(6, 0.5, 150)
    with pytest.warns(cg.BoundaryWarning):
        fit = fit_of(cg.NegativeBinomial(), y)
    found, poisson = (ends(cg.sensitivity(one, target=1)) for one in (fit, fit_of(cg.Poisson(), y)))
    assert found[3] == pytest.approx(poisson[3], abs=2e-3)


def test_the_cells_of_a_multinomial_are_not_taken_for_independent_rows():
    model = cg.CurvedFamily(cg.Multinomial(), natural=lambda a: a[0] * np.arange(4), start=[0])
    table = cg.sensitivity(cg.PenalizedMLE(model, [10, 14, 30, 31])).to_frame()
    assert table.relative_width.to_numpy() == pytest.approx(1, abs=0.15)


def test_few_small_samples_from_a_true_model_are_told_that_they_need_more():
    assert study.rate(study.told, "Poisson", 15, 150) <= 6
    assert study.rate(study.told, "false: Poisson, on negative binomial counts", 100, 20) >= 95


def test_a_search_adjusts_for_the_number_of_its_directions():
    sample = [3, 4, 4, 5, 5, 6, 6, 6, 6, 7, 7, 7, 8, 8, 11]
    result = cg.sensitivity(cg.FiniteFamily.binomial(12), sample, max_cells=1)
    raw, adjusted = np.array([(cut.pvalue, cut.adjusted_pvalue) for cut in result.directions]).T
    assert raw.size > 1
    assert (adjusted >= np.minimum(raw * 2.0 ** np.arange(1, raw.size + 1), 1)).all()
    assert (
        result.calibrated.low
        < result.empirical.low
        < result.empirical.high
        < result.calibrated.high
    )


def test_the_resampled_statistics_are_those_of_each_resample():
    sample = np.sort(SKEWED[:6])
    found = resampled_statistics(sample, np.ones(6), 40, np.random.default_rng(0), Options())
    drawn = np.random.default_rng(0).multinomial(6, np.full(6, 1 / 6), 40)
    each = (cg.EmpiricalLikelihood(sample, weights=row).test(sample.mean()) for row in drawn)
    sides = np.sign(sample.mean() - drawn @ sample / 6)
    assert np.abs(found) == pytest.approx([one.statistic for one in each])
    assert np.isinf(found).any()
    assert (found * sides >= 0).all()


def test_the_model_free_cut_off_is_higher_on_the_side_of_the_long_tail():
    sample = np.exp(1.3 * stats.norm.ppf((np.arange(40) + 0.5) / 40))
    interval, problem = (
        cg.sensitivity(cg.Normal(), sample).empirical,
        cg.EmpiricalLikelihood(sample),
    )
    assert 3.84 < problem.test(interval.low).statistic < problem.test(interval.high).statistic - 0.5
    for end, inward in ((interval.low, 1e-4), (interval.high, -1e-4)):
        inside, outside = (
            cg.sensitivity(cg.Normal(), sample, value=end + step).rungs["empirical likelihood"]
            for step in (inward, -inward)
        )
        assert outside.pvalue <= 0.05 < inside.pvalue


def test_a_falling_function_of_a_coefficient_has_its_model_free_interval_reversed():
    fit = cg.PenalizedMLE(cg.GLM(np.ones(40), cg.Normal()), SKEWED[:40]).solve()
    own, turned = (cg.sensitivity(fit, target=one).empirical for one in (0, lambda a: 1 / a[0]))
    assert [1 / turned.high, 1 / turned.low] == pytest.approx([own.low, own.high], rel=1e-5)


def test_holm_leaves_out_the_tests_that_were_not_made():
    found = holm(np.array([0.04, np.nan, 0.01, 0.03]))
    expected = sm.stats.multipletests([0.04, 0.01, 0.03], method="holm")[1]
    assert found == pytest.approx(np.insert(expected, 1, np.nan), nan_ok=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: cg.sensitivity(fit), "target must say which"),
        (lambda fit: cg.sensitivity(fit, "x"), "name a coefficient by target="),
        (lambda fit: cg.sensitivity(fit, target=cg.Joint(0, 1)), "one number"),
        (lambda fit: cg.sensitivity(fit, target=1, region=cg.CDFBand()), "use constraints="),
        (lambda fit: cg.sensitivity(fit, target=1, time_limit=1e-5), "time_limit"),
        (lambda _: cg.sensitivity(cg.Gamma(), x), "data must be positive"),
        (lambda _: cg.sensitivity(cg.Normal(), [1, 1, 2]), "3 distinct values"),
        (lambda _: cg.sensitivity(fit_of(cg.Normal(), 2 * x), target=1), "fit is exact"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(cg.Error, match=message):
        call(fit_of(cg.Poisson(), CLUMPED))


@pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning")
@pytest.mark.parametrize("model", ["gamma", "separated", "nls"])
def test_a_ladder_keeps_the_contract(model):
    problem, estimate, error = contract.setting(model, "none")
    caps = contract.constraints(estimate, error)
    plain, idle, capped = (
        cg.sensitivity(problem, target=1, constraints=caps[name]).to_frame()[["low", "high"]]
        for name in ("none", "idle", "binding")
    )
    # A limit has no model-free rung under a constraint.
    idle = idle.dropna()
    assert len(idle) == (3 if model == "separated" else 4)
    np.testing.assert_allclose(idle, plain.loc[idle.index], 1e-4)
    np.testing.assert_allclose(capped.high[idle.index], estimate - error, 1e-5)
    assert plain.iloc[0].tolist() == pytest.approx(contract.ends(problem.interval(1)))


def test_a_p_value_too_small_for_a_float_is_not_shown_as_zero():
    fit = cg.PenalizedMLE(cg.GLM(X, cg.Poisson()), 100 * CLUMPED).solve()
    assert "(adjusted p < 1e-300)" in cg.sensitivity(fit, target=1).summary
