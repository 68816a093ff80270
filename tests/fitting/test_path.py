"""Paths and cross-validation, against scikit-learn, closed forms and fits made one at a time."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import cigopt as cg
from tests.fitting.test_wide import FIRST, sample


class OwnLasso:
    def expression(self, alpha):
        return cp.norm1(alpha)


def problem(size, width, penalty, family=None, name="normal"):
    X, y = sample(size, width, name)
    return X, y, cg.PenalizedMLE(cg.GLM(X, family or cg.Normal(1)), y, penalty, unpenalized=FIRST)


@pytest.mark.parametrize(("size", "width"), [(30, 6), (30, 70)])
def test_a_lasso_path_is_that_of_lars(size, width):
    linear = pytest.importorskip("sklearn.linear_model")
    X, y, lasso = problem(size, width, cg.Lasso(1))
    path = lasso.path()
    knots, _, peer = linear.lars_path(X[:, 1:] - X[:, 1:].mean(0), y - y.mean(), method="lasso")
    expected = [np.interp(path.c / size, knots[::-1], one[::-1]) for one in peer]
    assert_allclose(path.alpha[:, 1:].T, expected, atol=1e-8)
    assert path.c[0] == pytest.approx(size * knots[0])
    assert path.nonzero[0] == 1 < path.nonzero[1]


@pytest.mark.parametrize(
    "make",
    [cg.Norm, lambda c: c * (cg.Lasso(1) + cg.Ridge(2)), lambda c: c * (cg.Ridge(1) + OwnLasso())],
)
@pytest.mark.parametrize("width", [5, 25])
def test_each_fit_of_a_path_is_the_fit_at_that_strength(make, width):
    whole = problem(40, width, make(1), cg.Binomial(), "binomial")[2]
    path = whole.path([0.5, 3, 1, 0.5])
    for c, fit in zip(path.c, path.fits, strict=True):
        alone = whole.replace(penalty=make(c)).solve()
        assert_allclose([*fit.alpha, fit.loglik], [*alone.alpha, alone.loglik], atol=1e-6)
    assert path.fits[1].problem.solve().value == pytest.approx(path.fits[1].value)


@pytest.mark.parametrize("c", [1e-6, 1, 1e6])
def test_the_default_strengths_span_the_change_wherever_the_penalty_starts(c):
    X, y, ridge = problem(30, 4, cg.Ridge(c))
    path = ridge.path()
    assert_allclose(path.alpha[-1], np.linalg.lstsq(X, y)[0], atol=0.1)
    assert_allclose(path.alpha[0], [y.mean(), 0, 0, 0], atol=0.01)
    assert path.c[0] / path.c[-1] < 1e6


def test_constraints_hold_along_the_path_and_in_every_fold():
    linear = pytest.importorskip("sklearn.linear_model")
    X, y, lasso = problem(24, 5, cg.Lasso(1))
    positive, folds = lasso.subject_to(lambda v: v.alpha[1:] >= 0), np.arange(24) % 3
    found = positive.cross_validate([6, 1], folds)
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
    peer = linear.LassoCV(alphas=found.c / 24, cv=splits, positive=True, tol=1e-12).fit(X[:, 1:], y)
    assert_allclose(found.by_fold, peer.mse_path_.T, 1e-6)
    assert found.path.alpha[:, 2] == pytest.approx(0, abs=1e-8)


def test_cross_validation_with_an_unknown_sd_is_scikit_learns():
    linear = pytest.importorskip("sklearn.linear_model")
    X, y, lasso = problem(40, 60, cg.Lasso(1), cg.Normal())
    found = lasso.cross_validate(np.geomspace(40, 2, 8), folds=4, seed=3)
    splits = [(np.flatnonzero(row == 0), np.flatnonzero(row)) for row in found.held_out]
    alphas = found.c * found.fit.dispersion / 40
    peer = linear.LassoCV(alphas=alphas, cv=splits, tol=1e-12, max_iter=10**5).fit(X[:, 1:], y)
    assert_allclose(found.by_fold, peer.mse_path_.T, 1e-6)
    assert_allclose(found.fit.alpha, [peer.intercept_, *peer.coef_], atol=1e-7)
    means, errors = peer.mse_path_.mean(1), peer.mse_path_.std(1, ddof=1) / 2
    assert found.simplest == found.c[means <= (means + errors)[means.argmin()]].max()


def test_the_deal_is_seeded_even_and_splits_frequencies():
    X, y = sample(9, 4)
    counts = [5, 0, 1, 2, 3, 1, 1, 4, 6]
    ridge = cg.PenalizedMLE(cg.GLM(X, cg.Normal(1), weights=counts), y, cg.Ridge(1))
    first, again, other = (ridge.cross_validate(1, 4, seed).held_out for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
    assert first.sum(0).tolist() == counts
    assert sorted(first.sum(1)) == [5, 6, 6, 6]


def test_a_table_of_counts_is_validated_case_by_case():
    family, counts = cg.FiniteFamily.binomial(4), np.array([6, 14, 20, 9, 5])
    found = cg.PenalizedMLE(family, cg.Counts(counts), cg.Ridge(1)).cross_validate(4, 2)
    for held, deviance in zip(found.held_out, found.by_fold[:, 0], strict=True):
        pi = cg.PenalizedMLE(family, cg.Counts(counts - held), cg.Ridge(2)).solve().fitted
        assert deviance == pytest.approx(2 * stats.entropy(held, pi))


def test_folds_follow_labels_and_the_rows_that_a_formula_keeps():
    X, y = sample(30, 4)
    table = pd.DataFrame({"y": y, "a": X[:, 1], "b": X[:, 2], "site": list("pqr") * 10})
    table.loc[4, "a"] = np.nan
    lasso = cg.glm("y ~ a + b", table, penalty=cg.Lasso(1))
    clean = cg.glm("y ~ a + b", table.dropna(), penalty=cg.Lasso(1))
    expected = clean.cross_validate([1e3, 1], table.dropna().site.tolist())
    for folds in ("site", table.site[::-1]):
        assert_allclose(lasso.cross_validate([1e3, 1], folds).deviance, expected.deviance)
    assert expected.path.alpha[0] == pytest.approx([table.dropna().y.mean(), 0, 0])


def test_a_family_keeps_its_own_parameters_along_a_path():
    X, y = sample(40, 4)
    grades = np.digitize(y, [-0.5, 1])
    path = cg.PenalizedMLE(cg.GLM(X[:, 1:], cg.Ordinal()), grades, cg.Lasso(1)).path(1e3)
    shares = np.bincount(grades).cumsum()[:2] / 40
    assert_allclose(path.alpha[0], [0, 0, 0, *np.log(shares / (1 - shares))], atol=1e-8)


def test_firths_penalty_stays_whole_in_a_sum_and_has_no_path_alone():
    firth = problem(20, 4, cg.Firth(), cg.Binomial(), "binomial")[2]
    path = firth.replace(penalty=cg.Firth() + cg.Ridge(1)).path(1e-9)
    assert_allclose(path.alpha[0], firth.solve().alpha, atol=1e-6)
    with pytest.raises(cg.InputError, match="strength"):
        firth.path()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.replace(penalty=None).path(), "no penalty"),
        (lambda p: p.path([1, 0]), "c must be positive"),
        (lambda p: p.cross_validate(folds=1), "folds"),
        (lambda p: p.cross_validate(folds=13), "folds"),
        (lambda p: p.cross_validate(folds=[1, 2]), "each of the 12 rows"),
        (lambda p: p.cross_validate(folds=[1] * 12), "two different"),
        (lambda p: p.cross_validate(folds=[1, None] * 6), "missing"),
        (lambda p: p.cross_validate(1, folds=[1] + [2] * 11), "without fold 1 .*'alpha.0.'"),
    ],
)
def test_bad_input_is_named(call, message):
    model = cg.GLM(sample(12, 4)[0], cg.Poisson())
    with pytest.raises(cg.InputError, match=message):
        call(cg.PenalizedMLE(model, [3] + [0] * 11, cg.Ridge(1), unpenalized=FIRST))


def test_the_tables_and_pictures_show_the_results():
    found = problem(30, 10, cg.Lasso(1))[2].cross_validate([1, 9, 3], 3)
    assert found.to_frame().deviance.idxmin() == found.best
    assert found.path.coefficients().loc[9.0, "alpha[1]"] == found.path.alpha[1, 1]
    assert f"Best: c = {found.best:g}" in repr(found)
    left, right = Figure().subplots(1, 2)
    drawn = {line.get_label(): line.get_ydata() for line in cg.plot(found.path, left).lines}
    assert "alpha[0]" not in drawn
    assert_allclose(drawn["alpha[1]"], found.path.alpha[[0, 2, 1], 1])
    assert_allclose(cg.plot(found, right).lines[0].get_ydata(), found.deviance[[0, 2, 1]])


def test_a_path_scales_the_proximal_step_of_a_users_penalty():
    class OwnRidge:
        def expression(self, alpha):
            return cp.sum_squares(alpha) / 2

        def value(self, alpha):
            return alpha @ alpha / 2

        def gradient(self, alpha):
            return alpha

        def hessian(self, alpha):
            return np.eye(alpha.size)

        def proximal(self, alpha, model):
            return alpha - np.linalg.solve(
                model.hessian + self.hessian(alpha), model.gradient + alpha
            )

    X, y = sample(30, 4)
    scaled = cg.PenalizedMLE(cg.GLM(X, cg.Normal(1)), y, OwnRidge(), start=np.zeros(4))
    found = scaled.path([7], "DIRECT").alpha[0]
    assert_allclose(found, np.linalg.solve(X.T @ X + 7 * np.eye(4), y @ X))


def test_a_straight_curve_is_cross_validated_as_the_regression_is():
    X, y = sample(30, 4)
    line = cg.nls(lambda x, a, b: a + b * x, X[:, 1], y, [0, 0], sd=1, penalty=cg.Ridge(1))
    regression = cg.PenalizedMLE(cg.GLM(X[:, :2], cg.Normal(1)), y, cg.Ridge(1))
    found, expected = (one.cross_validate([10, 1], folds=3).by_fold for one in (line, regression))
    assert_allclose(found, expected, 1e-6)
