import pickle

import autograd.numpy as anp
import autograd.scipy.special as autograd_special
import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

import cigopt as cg
from tests.curved_models import (
    CONCENTRATION,
    LINKAGE,
    LINKAGE_COUNTS,
    PARABOLA,
    PUROMYCIN,
    RATE,
    numeric_hessian,
    saturation,
)
from tests.support import CONIC, TOY_X, TOY_Y, assert_digits

X = TOY_X / [1, 3]


def fit(model, data, *more, **options):
    return cg.PenalizedMLE(model, data, *more, **options).solve()


def test_linkage():
    found = fit(LINKAGE, LINKAGE_COUNTS)
    assert_digits(found.alpha, "0.6268215")
    assert_digits([found.expected_information, found.observed_information], "361.26866 377.51690")
    assert found.loglik == pytest.approx(np.log(found.fitted) @ LINKAGE_COUNTS)
    assert found.status == "local"
    for table in (cg.Counts(LINKAGE_COUNTS), pd.Series(LINKAGE_COUNTS, list("ABab"))):
        assert fit(LINKAGE, table).alpha == found.alpha


@pytest.mark.parametrize("solver", [None, "DIRECT", *CONIC])
def test_puromycin_agrees_with_nls(solver):
    found = cg.PenalizedMLE(PUROMYCIN, RATE).solve(solver)
    assert_allclose(found.alpha, [212.68374304, 0.06412128152], 1e-8 if solver is None else 1e-4)
    assert_digits(found.likelihood.family.sd, "10.933658")
    assert list(found.to_frame().index) == ["Vm", "K"]


def test_standard_errors_agree_with_curve_fit():
    _, covariance = optimize.curve_fit(lambda _, *a: saturation(a), None, RATE, [212.68, 0.06412])
    assert_allclose(fit(PUROMYCIN, RATE).covariance(), covariance, 1e-4)


@pytest.mark.parametrize(
    ("family", "link", "inverse"),
    [
        (cg.Poisson([1, 2, 1, 2, 1, 2, 0.5]), "log", anp.exp),
        (cg.Poisson(truncated=True), "log", anp.exp),
        (cg.Binomial(20), "logit", autograd_special.expit),
        (cg.Gamma(), "inverse", lambda eta: 1 / eta),
        (cg.Normal(), "identity", lambda eta: eta),
        (cg.Normal([1, 2, np.inf, 1, 1, 3, 1]), "identity", lambda eta: eta),
    ],
)
def test_a_glm_written_as_a_function_is_that_glm(family, link, inverse):
    glm = fit(cg.GLM(X, family, link), TOY_Y)
    for given_as in ({"natural": lambda a: X @ a}, {"mean": lambda a: inverse(X @ a)}):
        curved = fit(cg.CurvedFamily(family, **given_as, start=[1, 0]), TOY_Y)
        assert curved.loglik == pytest.approx(glm.loglik)
        assert_allclose(curved.fitted, glm.fitted, 1e-8)
        assert_allclose(curved.to_frame(), glm.to_frame(), 1e-7)
        assert_allclose(curved.influence, glm.influence, 1e-7, 1e-12)
        assert cg.stability(curved).distance == np.inf


def test_natural_multinomial_is_a_finite_family():
    values, counts = np.arange(5.0), cg.Counts([3, 9, 12, 0, 2])
    curved = fit(
        cg.CurvedFamily(cg.Multinomial(), natural=lambda a: a[0] * values, start=0), counts
    )
    finite = fit(cg.FiniteFamily(np.ones(5), values), counts)
    assert_allclose(curved.to_frame(), finite.to_frame())
    assert_allclose(curved.fitted, finite.fitted)


def test_full_covariance_is_generalised_least_squares():
    sd = np.array([1, 2, 1e-4, 3, 1, 1e3, 1])
    covariance = np.outer(sd, sd) * 0.6 ** np.abs(np.subtract.outer(range(7), range(7)))
    model = cg.CurvedFamily(cg.MultivariateNormal(covariance), lambda a: X @ a, start=[0, 0])
    found, weighted = fit(model, TOY_Y), np.linalg.solve(covariance, X).T
    hat = np.linalg.solve(weighted @ X, weighted)
    assert_allclose(found.alpha, hat @ TOY_Y, 1e-6)
    assert_allclose(found.influence, hat, 1e-5, 1e-9)
    correlation = covariance / np.outer(sd, sd)
    density = stats.multivariate_normal.logpdf((TOY_Y - found.fitted) / sd, cov=correlation)
    assert found.loglik == pytest.approx(density - np.log(sd).sum())
    draws = found.likelihood.draw(found.alpha, np.random.default_rng(0), 20_000)
    assert_allclose(np.cov((draws / sd).T), correlation, atol=0.05)


def own_jacobian(a):
    share = CONCENTRATION / (a[1] + CONCENTRATION)
    return np.column_stack([share, -a[0] * share**2 / CONCENTRATION])


def own_hessian(a):
    cross = -CONCENTRATION / (a[1] + CONCENTRATION) ** 2
    last = -2 * a[0] * cross / (a[1] + CONCENTRATION)
    return np.array([[0 * cross, cross], [cross, last]]).transpose(2, 0, 1)


def opaque(alpha):
    return saturation([float(alpha[0]), float(alpha[1])])


def test_the_users_own_derivatives():
    model = cg.CurvedFamily(
        cg.Normal(), opaque, start=[200, 0.1], jacobian=own_jacobian, hessian=own_hessian
    )
    own, automatic = fit(model, RATE), fit(PUROMYCIN, RATE)
    assert_allclose(own.to_frame(), automatic.to_frame())
    assert cg.stability(own).distance == pytest.approx(cg.stability(automatic).distance)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"jacobian": lambda a: own_jacobian(a) * [1, 1.01], "hessian": own_hessian},
            "jacobian.*'K'",
        ),
        ({"jacobian": own_jacobian, "hessian": lambda a: 0 * own_hessian(a)}, "hessian disagrees"),
        ({"jacobian": lambda a: own_jacobian(a).T, "hessian": own_hessian}, r"shape \(12, 2\)"),
        ({"jacobian": own_jacobian}, "both jacobian and hessian"),
        ({"mean": lambda a: a[0]}, "a vector"),
        ({"mean": lambda a: a[2] * RATE}, "failed at start: IndexError"),
        ({"mean": lambda a: anp.log(-a)}, "NaN"),
        ({"natural": saturation}, "exactly one"),
        ({"family": cg.Normal}, "family must be"),
    ],
)
def test_a_bad_model_is_refused_with_the_cause(arguments, message):
    usual = {"family": cg.Normal(), "mean": saturation, "start": {"Vm": 200, "K": 0.1}}
    with pytest.raises(cg.InputError, match=message):
        cg.CurvedFamily(**usual | arguments)


def test_bad_data_are_refused_with_the_cause():
    negative = cg.CurvedFamily(cg.Poisson(), lambda a: X @ a, start=[1, 5])
    unsummed = cg.CurvedFamily(cg.Multinomial(), lambda a: anp.array([a[0], 0.5]), start=0.2)
    for model, data, message in (
        (negative, TOY_Y, "start gives the data zero likelihood"),
        (unsummed, [1, 2], "sum to 1"),
        (LINKAGE, [1, 2, 3], "each of the 4 cells"),
        (PUROMYCIN, RATE[1:], "length 12"),
    ):
        with pytest.raises(cg.InputError, match=message):
            fit(model, data)
    for covariance, message in (([[1, 2], [2, 1]], "definite"), ([[1, 0], [0.5, 1]], "symmetric")):
        with pytest.raises(cg.InputError, match=message):
            cg.MultivariateNormal(covariance)


def test_plain_numpy_is_traced_or_refused_but_never_wrong():
    model = cg.CurvedFamily(cg.Normal(1), lambda a: np.array([a[0], a[0] ** 2]), start=1)
    assert_allclose(fit(model, [0, 3]).alpha, np.sqrt(2.5))


@given(st.integers(-9, 9), st.integers(-9, 9))
def test_units_do_not_matter(y_power, k_power):
    units = 10.0 ** np.array([y_power, k_power])
    model = cg.CurvedFamily(
        cg.Normal(), lambda a: units[0] * saturation(a / units), start=units * [20, 1]
    )
    assert_digits(fit(model, units[0] * RATE).alpha / units, "212.68374 0.06412128")


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_start_at_a_minimum_of_the_likelihood_is_left(solver):
    problem = cg.PenalizedMLE(PARABOLA, [0, 3])
    assert_allclose(abs(problem.solve(solver).alpha), np.sqrt(2.5), 1e-4)
    below = problem.subject_to(lambda v: v.alpha <= 0)
    assert_allclose(below.solve(solver).alpha, -np.sqrt(2.5), 1e-4)


def test_restarts_find_the_better_mode_and_are_seeded():
    assert fit(PARABOLA, [0.5, 3], start=-2).alpha < 0
    once, again = (fit(PARABOLA, [0.5, 3], start=-2, restarts=10, seed=3) for _ in range(2))
    assert once.alpha == again.alpha == pytest.approx(max(np.roots([2, 0, -5, -0.5])))


def test_an_optimum_on_a_curved_edge_of_the_domain():
    def mean(a):
        return anp.array([a[0], a[1], a[1] - a[0] ** 2])

    found = fit(cg.CurvedFamily(cg.Poisson(), mean, start=[1, 5]), [9, 1, 0])
    # With the last mean at 0, the score is 11 / a - 1 - 2a.
    root = max(np.roots([2, 1, -11]))
    assert_allclose(found.alpha, [root, root**2], 1e-5)
    assert found.loglik == pytest.approx(
        stats.poisson.logpmf([9, 1], [root, root**2]).sum(), abs=1e-9
    )
    assert "edge of the model's domain" in repr(found)


def test_a_constraint_on_the_mean():
    found = cg.PenalizedMLE(PUROMYCIN, RATE).subject_to(lambda v: v.mean[-1] <= 190).solve()
    best = optimize.minimize_scalar(
        lambda k: np.square(saturation([190 * (k + 1.1) / 1.1, k]) - RATE).sum(), (0.04, 0.06)
    )
    assert_allclose([found.alpha[1], found.fitted[-1]], [best.x, 190], 1e-6)


def test_observed_information_is_the_hessian():
    found = fit(
        cg.CurvedFamily(cg.Gamma(3), lambda a: anp.exp(a[0]) + a[1] ** 3 * X[:, 1], start=[2, 1]),
        TOY_Y,
    )

    def loglik(a):
        return stats.gamma.logpdf(TOY_Y, 3, scale=(np.exp(a[0]) + a[1] ** 3 * X[:, 1]) / 3).sum()

    assert_allclose(found.observed_information, -numeric_hessian(loglik, found.alpha), 1e-5)


def test_fits_and_regions_travel():
    found = fit(PUROMYCIN, RATE)
    region = cg.stability(found)
    fit_copy, region_copy = pickle.loads(cloudpickle.dumps((found, region)))
    assert repr(fit_copy) == repr(found)
    assert region_copy.proximity(RATE + 1) == region.proximity(RATE + 1)


def test_blood_groups_with_empty_cells():
    def groups(alpha):
        p, q, r = alpha[0], alpha[1], 1 - alpha[0] - alpha[1]
        return anp.array([p * p + 2 * p * r, q * q + 2 * q * r, 2 * p * q, r * r])

    model = cg.CurvedFamily(cg.Multinomial(), groups, start={"p": 0.3, "q": 0.2})
    assert_allclose(fit(model, [10, 0, 0, 12]).alpha, [1 - np.sqrt(12 / 22), 0], atol=1e-9)
    found = cg.PenalizedMLE(model, [0, 0, 0, 9]).interval("q")
    high = 1 - np.exp(-stats.chi2.ppf(0.95, 1) / 36)
    assert_allclose([found.low, found.high], [0, high], atol=1e-9)


def test_a_far_start_does_not_leap_to_another_branch():
    x = np.linspace(0.2, 5, 20)
    model = cg.CurvedFamily(
        cg.Poisson(1e4), lambda a: a[0] * a[1] * x / (1 + a[1] * x), start=[6, 6]
    )
    assert_allclose(fit(model, 1e4 * x / (1 + x)).alpha, [1, 1], 1e-8)


def staircase(alpha):
    """Autograd takes its slope in K for 0."""
    return (
        saturation([alpha[0], 0.1])
        + anp.floor(1e15 * saturation(alpha) - 1e15 * saturation([alpha[0], 0.1])) / 1e15
    )


@pytest.mark.parametrize("mean", [opaque, staircase])
def test_a_function_that_cannot_be_traced_is_differenced(mean):
    found = fit(cg.CurvedFamily(cg.Normal(), mean, start={"Vm": 200, "K": 0.1}), RATE)
    assert_allclose(found.to_frame(), fit(PUROMYCIN, RATE).to_frame(), 1e-6)
