"""Functions of the parameters and joint tests, against reparametrised fits and closed forms."""

import autograd.numpy as anp
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import optimize, stats

import cigopt as cg
from tests.support import CONIC, SAXONY, with_intercept

pytestmark = pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning")

FIRST_ORDER = {"calibration": "chi-square"}
DOSE, DEATHS = np.arange(6.0), [1, 4, 9, 13, 18, 20]
DESIGN = pd.DataFrame({"Intercept": 1, "dose": DOSE})
ASSAY = cg.PenalizedMLE(cg.GLM(DESIGN, cg.Binomial(20)), DEATHS)
RNG = np.random.default_rng(0)
X = with_intercept(*RNG.normal(size=(3, 40)))
Y = X @ [1, 2, 0.3, -0.2] + RNG.normal(size=40)


def median_dose(a):
    return -a["Intercept"] / a["dose"]


def test_a_contrast_of_many_parameters_has_a_short_label():
    means = cg.PenalizedMLE(cg.GLM(np.eye(30), cg.Normal(1)), np.arange(30)).solve()
    found = means.interval(np.r_[-2, np.ones(29)])
    assert found.name == "alpha[1] + alpha[2] ... - 2 alpha[0] (30 terms)"
    assert means.test().name == "all 30 parameters"


def ends(interval):
    return [interval.low, interval.high]


@pytest.mark.parametrize("calibration", ["auto", "chi-square"])
@pytest.mark.parametrize("solver", [None, *CONIC])
def test_the_effective_dose_has_the_interval_of_the_reparametrised_fit(solver, calibration):
    direct = cg.CurvedFamily(cg.Binomial(20), natural=lambda a: a[0] * (DOSE - a[1]), start=[1, 2])
    expected = cg.PenalizedMLE(direct, DEATHS).interval(1, calibration=calibration)
    found = ASSAY.solve().interval(median_dose, solver=solver, calibration=calibration)
    assert [found.estimate, *ends(found)] == pytest.approx(
        [expected.estimate, *ends(expected)], abs=1e-4 if solver else 1e-6
    )
    assert found.name == "median_dose"
    assert ASSAY.test(median_dose, found.high, calibration=calibration).pvalue == pytest.approx(
        0.05, abs=1e-4
    )


def test_a_constraint_holds_in_the_interval_for_a_function():
    capped = ASSAY.subject_to(lambda v: v.alpha["dose"] <= 0.8)
    direct = cg.CurvedFamily(
        cg.Binomial(20), natural=lambda a: a[0] * (DOSE - a[1]), start=[0.5, 2]
    )
    twin = cg.PenalizedMLE(direct, DEATHS).subject_to(lambda v: v.alpha[0] <= 0.8)
    assert ends(capped.interval(median_dose, **FIRST_ORDER)) == pytest.approx(
        ends(twin.interval(1, **FIRST_ORDER)), abs=1e-5
    )
    with pytest.raises(cg.InputError, match="'does' is not one of the parameters"):
        ASSAY.subject_to(lambda v: v.alpha["does"] <= 1).solve()


@pytest.mark.parametrize(("denominator", "bounded"), [(4.0, True), (1.5, False)])
def test_a_ratio_of_normal_means_has_fiellers_interval(denominator, bounded):
    fit = cg.PenalizedMLE(cg.GLM(np.eye(2), cg.Normal(1)), [3, denominator]).solve()
    cut = stats.chi2.ppf(0.95, 1)
    roots = np.sort(np.roots([denominator**2 - cut, -6 * denominator, 9 - cut]))
    expected = roots if bounded else [roots[1], np.inf]
    assert ends(fit.interval(lambda a: a[0] / a[1], **FIRST_ORDER)) == pytest.approx(expected)


def test_a_function_of_one_parameter_maps_its_interval():
    slope = ASSAY.interval("dose")
    assert ends(ASSAY.interval(lambda a: np.exp(-a["dose"]))) == pytest.approx(
        np.exp(-np.array(ends(slope)))[::-1]
    )
    assert ASSAY.test(lambda a: np.exp(a[1]), 2).pvalue == pytest.approx(
        ASSAY.test("dose", np.log(2)).pvalue
    )
    assert ASSAY.test(lambda a: np.exp(a[1]), -1).pvalue == 0
    folded = ASSAY.interval(lambda a: (a["dose"] - 1.1) ** 2)
    assert ends(folded) == pytest.approx([0, np.square(np.array(ends(slope)) - 1.1).max()])
    assert ends(ASSAY.interval(lambda a: 1 / (a["dose"] - 1.1))) == [-np.inf, np.inf]


@pytest.mark.parametrize("solver", [None, *CONIC])
def test_a_joint_test_in_a_linear_model_is_the_f_test(solver):
    found = cg.PenalizedMLE(cg.GLM(X, cg.Normal()), Y).test(cg.Joint(2, 3), [0.1, 0], solver)
    peer = sm.OLS(Y, X).fit().f_test((np.eye(4)[2:], [0.1, 0]))
    assert (found.df, found.pvalue) == (2, pytest.approx(peer.pvalue, rel=1e-5))


def test_a_joint_test_of_functions_is_that_of_the_point_they_fix():
    found = ASSAY.test(cg.Joint(median_dose, "dose"), [2, 1], **FIRST_ORDER)
    held = stats.binom.logpmf(DEATHS, 20, stats.logistic.cdf(DOSE - 2)).sum()
    assert found.statistic == pytest.approx(2 * (ASSAY.solve().loglik - held))
    with pytest.raises(cg.InputError, match="not independent"):
        ASSAY.test(cg.Joint("dose", [0, 2]))
    with pytest.raises(cg.InputError, match="only test"):
        ASSAY.interval(cg.Joint(0, 1))


def test_a_limit_fit_takes_every_kind_of_target():
    groups = pd.DataFrame({"base": 1, "b": [0, 0, 1, 1, 0, 0], "c": [0, 0, 0, 0, 1, 1]})
    y = np.array([2, 4, 5, 7, 0, 0])
    fit = cg.PenalizedMLE(cg.GLM(groups, cg.Poisson()), y).solve()
    pooled = stats.poisson.logpmf(y, y.mean()).sum()
    assert fit.test(cg.Joint("b", "c")).statistic == pytest.approx(2 * (fit.loglik - pooled))
    ratio = fit.interval(lambda a: np.exp(a["c"]))
    assert [ratio.estimate, *ends(ratio)] == pytest.approx([0, 0, np.exp(fit.interval("c").high)])
    for weights in ([1, 1, 0], [1, 0, 1]):
        rate = fit.interval(lambda a, w=weights: np.exp(a @ w), **FIRST_ORDER)
        assert ends(rate) == pytest.approx(
            np.exp(ends(fit.interval(weights, **FIRST_ORDER))), abs=1e-5
        )


def test_separated_responses_still_bound_the_median_dose():
    y = np.array([0, 0, 0, 1, 1, 1])

    def deviance(dose):
        loss = lambda log: np.logaddexp(0, np.exp(log) * (DOSE - dose) * (1 - 2 * y)).sum()  # noqa: E731
        return 2 * optimize.minimize_scalar(loss, bounds=(-9, 4), method="bounded").fun

    high = optimize.brentq(lambda dose: deviance(dose) - stats.chi2.ppf(0.95, 1), 3.01, 9)
    found = cg.PenalizedMLE(cg.GLM(DESIGN, cg.Binomial()), y).interval(median_dose, **FIRST_ORDER)
    assert ends(found) == pytest.approx([5 - high, high], abs=1e-4)


def test_empirical_likelihood_takes_every_kind_of_target():
    pairs = pd.DataFrame({"x": np.exp(X[:, 1] / 3), "y": 3 + X[:, 2]})
    fit = cg.EmpiricalLikelihood(pairs).solve()
    by_equation = cg.EmpiricalLikelihood(cg.EstimatingEquations(pairs.y, pairs.x)).interval()
    assert ends(fit.interval(lambda a: a["y"] / a["x"])) == pytest.approx(ends(by_equation))
    regression = cg.EmpiricalLikelihood(cg.RegressionEquations(X[:, :3], Y))
    joint = regression.test([2, 0], parameter=cg.Joint(1, 2))
    best = optimize.minimize_scalar(lambda a: regression.test([a, 2, 0]).statistic, (0.9, 1.1))
    assert (joint.df, joint.statistic) == (2, pytest.approx(best.fun, abs=1e-6))


def test_the_means_profile_takes_functions_and_the_bootstrap():
    problem = cg.ProfileLikelihood(cg.FiniteFamily.binomial(12), SAXONY)
    share = problem.solve().interval(lambda a: a["mean"] / 12)
    assert ends(share) == pytest.approx(np.array(ends(problem.interval())) / 12)
    drawn = problem.test(6.2, bootstrap=99)
    assert drawn.pvalue == pytest.approx(problem.test(6.2).pvalue, abs=0.1)
    assert "bootstrap" in drawn.calibration


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (lambda a: 3.0, "does not depend"),
        (lambda a, b: a, "target failed"),
        (lambda a: anp.log(-a[0] * a[0] * a[1]), "must be finite at the estimate"),
        (lambda a: a["does"], "'does' is not one of"),
    ],
)
def test_an_unusable_function_is_refused(target, cause):
    with pytest.raises(cg.InputError, match=cause):
        ASSAY.interval(target)
