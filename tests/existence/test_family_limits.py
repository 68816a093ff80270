"""Separation, and sizes and scales that run off, in the families with several predictors."""

import pickle

import numpy as np
import pytest
from scipy import optimize, special, stats

import cigopt as cg
from tests.support import assert_digits, with_intercept

pytestmark = [
    pytest.mark.usefixtures("first_order"),
    pytest.mark.filterwarnings("ignore::cigopt.BoundaryWarning"),
]
inf, GROUP = np.inf, np.repeat([0, 1], 6)
X = with_intercept(GROUP)


def fit_of(X, family, y, **given):
    return cg.PenalizedMLE(cg.GLM(X, family, **given), y).solve()


def test_counts_that_are_not_over_dispersed_have_the_poisson_fit():
    given = {"weights": [10, 30, 30, 15, 5]}
    with pytest.warns(cg.BoundaryWarning, match=r"\+inf: 'size'"):
        fit = fit_of(np.ones(5), cg.NegativeBinomial(), range(5), **given)
    poisson = fit_of(np.ones(5), cg.Poisson(), range(5), **given)
    assert [*fit.alpha, fit.loglik] == pytest.approx([*poisson.alpha, inf, poisson.loglik])
    assert fit.standard_errors()[0] == pytest.approx(poisson.standard_errors()[0])
    assert_digits([fit.interval("size").low, fit.interval("size").high], "15.1031 inf")
    capped = fit.problem.subject_to(lambda v: v.alpha["size"] <= 40).solve()
    assert (capped.exists, capped.alpha[1]) == (True, pytest.approx(40))


@pytest.mark.parametrize("y", [[2, 3, 5, 1, 2, 4], [0, 3, 6, 1, 2, 4]], ids=["infinite", "finite"])
def test_a_profile_lets_the_size_come_and_go(y):
    fit = fit_of(np.ones(6), cg.NegativeBinomial(), y)
    for held in (2.0, 0.2, 1.0, 1.2):

        def loss(excess, mean=np.exp(held)):  # noqa: B008
            return -stats.nbinom.logpmf(y, 1 / excess, 1 / (1 + mean * excess)).sum()

        best = optimize.minimize_scalar(loss, bounds=(1e-7, 9), options={"xatol": 1e-9}).fun
        assert fit.test(0, held).statistic == pytest.approx(2 * (fit.loglik + best), abs=1e-5)


@pytest.mark.parametrize(
    ("family", "first", "second", "limit"),
    [
        (lambda n: cg.NegativeBinomial(), [0, 9, 3, 1, 20, 2], [0] * 6, -inf),
        (lambda n: cg.NegativeBinomial(), [2, 3, 3, 1, 2, 2], [0] * 6, -inf),
        (lambda n: cg.NegativeBinomial(2), [0, 9, 3, 1, 20, 2], [0] * 6, -inf),
        (lambda n: cg.Censored(cg.Weibull(), np.arange(n) > 4), [3, 5, 2, 8, 4, 9], [5] * 6, inf),
        (lambda n: cg.Censored(cg.LogNormal(), np.arange(n) > 4), [3, 5, 2, 8, 4, 9], [5] * 6, inf),
        (
            lambda n: cg.Censored(cg.Normal(), None, np.arange(n) > 4),
            [3, 5, 2, 8, 4, 2],
            [2] * 6,
            -inf,
        ),
    ],
)
def test_a_group_at_its_bound_leaves_the_fit_of_the_other(family, first, second, limit):
    fit, alone = fit_of(X, family(12), first + second), fit_of(np.ones(6), family(6), first)
    assert (fit.existence.evidence, list(fit.fixed)) == ("certificate", list(GROUP == 1))
    assert fit.alpha == pytest.approx(np.insert(alone.alpha, 1, limit))
    assert (fit.loglik, fit.standard_errors()[0]) == pytest.approx(
        (alone.loglik, alone.standard_errors()[0])
    )
    assert fit.fitted[:6] == pytest.approx(alone.fitted)
    interval = fit.interval(1)
    end, other = (interval.low, interval.high)[:: 1 if limit > 0 else -1]
    held = fit.problem.subject_to(lambda v: v.alpha[1] == end).solve()
    assert (other, 2 * (fit.loglik - held.loglik)) == pytest.approx((limit, 3.841459), 1e-5)
    assert cg.Recession(fit.problem.model, first + second).solve().certificate.check()


def test_a_level_that_a_group_never_takes_has_probability_zero():
    design = with_intercept(np.append(GROUP, [0, 1, 0.5, -1]))
    fit = fit_of(design, cg.Multinomial(), list("aabbccbbbccbaaaa"), weights=[1] * 12 + [0] * 4)
    assert fit.alpha == pytest.approx([0, inf, 0, inf])
    assert fit.limit([0, 1, 0, -1]) == pytest.approx(np.log(2))
    root = np.sqrt(2)
    expected = [[1 / 3] * 3, [0, 2 / 3, 1 / 3], [0, root / (1 + root), 1 / (1 + root)], [1, 0, 0]]
    assert fit.fitted[12:] == pytest.approx(np.array(expected))
    assert fit.loglik == pytest.approx(8 * np.log(1 / 3) + 4 * np.log(2 / 3))


def test_one_threshold_can_recede_while_the_others_stay():
    """The first group has the lower three levels and the second the upper two."""
    fit = fit_of(GROUP, cg.Ordinal(), [0, 0, 0, 1, 1, 2, 2, 2, 3, 3, 3, 3])
    assert fit.alpha == pytest.approx([inf, 0, np.log(5), inf])
    assert fit.fitted[[0, 6]] == pytest.approx(np.array([[3, 2, 1, 0], [0, 0, 2, 4]]) / 6)
    assert fit.problem.solve("CLARABEL").loglik == pytest.approx(fit.loglik)


def test_levels_that_were_not_seen_take_nothing_from_the_others():
    y = [1, 1, 3, 3, 4, 1, 3, 4, 4, 1, 3, 3]
    fit, seen = fit_of(GROUP, cg.Ordinal(range(5)), y), fit_of(GROUP, cg.Ordinal(), y)
    slope, low, high = seen.alpha
    assert fit.alpha == pytest.approx([slope, -inf, low, low, high])
    assert fit.fitted[:, [1, 3, 4]] == pytest.approx(seen.fitted)


def test_a_constraint_that_stops_the_separation_gives_an_estimate():
    problem = cg.PenalizedMLE(cg.GLM(GROUP, cg.Ordinal()), [0, 0, 1, 1, 2, 0] + [2] * 6)
    fit = problem.subject_to(lambda v: v.alpha[0] <= 3).solve()
    assert (problem.solve().alpha[0], fit.exists, fit.alpha[0]) == (inf, True, pytest.approx(3))


def test_inspections_that_show_no_trend_leave_the_scale_infinite():
    """Every response is censored, and fewer have failed by the later time."""
    failed = np.array([1, 1, 1, 1, 0, 0, 1, 1, 0, 0, 0, 0], dtype=bool)
    fit = fit_of(np.ones(12), cg.Censored(cg.LogNormal(), ~failed, failed), 1 + GROUP)
    assert (fit.exists, fit.alpha[1]) == (False, inf)
    assert fit.loglik == pytest.approx(12 * np.log(0.5), abs=1e-5)


class Geometric(cg.Family):
    concave = True

    def log_density(self, y, eta):
        return y * eta - (1 + y) * np.logaddexp(0, eta)

    def recedes(self, y):
        return np.where(y == 0, -1, 0)


def test_a_family_of_ones_own_gets_a_proved_verdict():
    fit = fit_of(X, Geometric(), [0, 9, 3, 1, 3, 2] + [0] * 6)
    assert (fit.existence.evidence, *fit.alpha) == ("certificate", pytest.approx(np.log(3)), -inf)
    assert "6 of 12 rows" in repr(fit)
    assert fit.loglik == pytest.approx(special.xlogy([18, 6], [0.75, 0.25]).sum())


@pytest.mark.parametrize(
    "signs", [lambda y: 1.0 * (y == 0), np.zeros_like, lambda y: -np.ones(y.size)]
)
def test_a_wrong_recedes_is_refused(signs):
    family = type("Wrong", (Geometric,), {"recedes": staticmethod(signs)})()
    with pytest.raises(cg.InputError, match="recedes of Wrong.* disagrees"):
        fit_of(np.ones(4), family, [0, 1, 2, 5])


def test_a_limit_fit_can_be_pickled_and_asked_for_residuals_and_a_bootstrap():
    fit = pickle.loads(pickle.dumps(fit_of(X, cg.NegativeBinomial(), [2, 3, 3, 1, 2, 2] + [0] * 6)))
    poisson = fit_of(X, cg.Poisson(), [2, 3, 3, 1, 2, 2] + [0] * 6)
    for kind in ("deviance", "pearson", "response"):
        assert fit.residuals(kind) == pytest.approx(poisson.residuals(kind))
    assert fit.test(0, 3.0, bootstrap=19).pvalue <= 0.1


def test_a_finite_size_is_found_though_the_poisson_fit_is_a_local_optimum():
    """One large count is fitted exactly, and hides the spread of the others from the score test."""
    y = np.array([0, 0, 0, 0, 9, 12, 0, 5000])
    fit = fit_of(with_intercept(y > 100), cg.NegativeBinomial(), y)
    means = np.where(y > 100, 5000, 3)
    assert ((y - means) ** 2 - y).sum() < 0
    sizes = np.geomspace(0.01, 1e6, 4001)[:, None]
    logliks = stats.nbinom.logpmf(y, sizes, sizes / (sizes + means)).sum(axis=1)
    assert (fit.exists, fit.loglik) == (True, pytest.approx(logliks.max(), abs=1e-4))
