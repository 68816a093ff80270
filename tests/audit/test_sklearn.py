"""Each rebuilt problem is held to the optimum that scikit-learn finds at a tight tolerance."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest, VarianceThreshold, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import cigopt as cg
from cigopt.audit.readers.sklearn import read
from cigopt.solvers.records import Options

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")
RNG = np.random.default_rng(3)
X = pd.DataFrame(RNG.normal(size=(90, 3)), columns=list("abc"))
ETA = 0.6 + X.to_numpy() @ [0.7, -0.4, 0]
Y = 3 * ETA + 2 * RNG.normal(size=90)
LABELS = np.where(RNG.random(90) < special.expit(ETA), "yes", "no")
COUNTS, SIZES = RNG.poisson(np.exp(ETA)), RNG.gamma(5, np.exp(ETA) / 5)
WEIGHTS = RNG.uniform(0.5, 4, 90)
KINDS = np.array(list("cabd"))[np.digitize(Y, [0, 2, 4])]
TIGHT = {"tol": 1e-11, "max_iter": 5000}

ESTIMATORS = [
    (lm.LinearRegression(), Y),
    (lm.LinearRegression(fit_intercept=False, positive=True), Y),
    (lm.Ridge(20), Y),
    (lm.RidgeCV([30, 50]), Y),
    (lm.Lasso(0.4, **TIGHT), Y),
    (lm.Lasso(0.1, positive=True, **TIGHT), Y),
    (lm.LassoCV(alphas=[0.2, 0.3], cv=2, **TIGHT), Y),
    (lm.ElasticNet(0.4, l1_ratio=0.3, **TIGHT), Y),
    (lm.LogisticRegression(C=np.inf, **TIGHT), LABELS),
    (lm.LogisticRegression(C=0.1, class_weight="balanced", **TIGHT), LABELS),
    (lm.LogisticRegression(C=0.1, class_weight={"no": 3}, fit_intercept=False, **TIGHT), LABELS),
    (lm.LogisticRegression(C=0.1, solver="liblinear", intercept_scaling=2, **TIGHT), LABELS),
    (lm.LogisticRegression(C=0.3, solver="liblinear", l1_ratio=1, **TIGHT), LABELS),
    (lm.LogisticRegression(C=0.3, solver="saga", l1_ratio=0.5, random_state=0, **TIGHT), LABELS),
    (lm.LogisticRegressionCV(Cs=[0.1, 0.2], cv=2, **TIGHT), LABELS),
    (lm.LogisticRegression(C=np.inf, **TIGHT), KINDS),
    (lm.LogisticRegression(C=0.2, class_weight="balanced", **TIGHT), KINDS),
    (lm.LogisticRegressionCV(Cs=[0.1, 0.2], cv=2, fit_intercept=False, **TIGHT), COUNTS % 3),
    (lm.PoissonRegressor(alpha=0.5, **TIGHT), COUNTS),
    (lm.GammaRegressor(alpha=0.5, **TIGHT), SIZES),
    (lm.TweedieRegressor(alpha=0.5, **TIGHT), Y),
    (lm.TweedieRegressor(alpha=0.5, link="log", **TIGHT), SIZES),
]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("estimator", "y"), ESTIMATORS, ids=lambda one: type(one).__name__)
def test_the_rebuilt_problem_has_scikit_learns_own_optimum(estimator, y, weights):
    claim = read(clone(estimator).fit(X, y, sample_weight=weights), X, y, weights, Options())
    assert [name[-1] for name in claim.fit.names[-3:]] == ["a", "b", "c"]
    assert claim.fit.alpha == pytest.approx(claim.estimate, abs=2e-5)


def test_data_are_matched_by_label_and_may_be_sparse():
    y = pd.Series(Y)
    estimator = lm.Ridge().fit(X, y)
    clean = cg.audit(estimator, X, y)
    assert clean.trusted
    for other in (
        cg.audit(estimator, X[["c", "a", "b"]], y[::-1]),
        cg.audit((estimator, sparse.csr_array(X), list(Y))),
    ):
        pd.testing.assert_frame_equal(other.to_frame(), clean.to_frame())


def test_other_data_than_those_fitted_are_not_passed():
    estimator = lm.LinearRegression().fit(X, Y, sample_weight=WEIGHTS**3)
    finding = cg.audit(estimator, X, Y).findings[0]
    assert finding.kind == "convergence"
    assert "sample_weight" in finding.advice


def test_the_default_penalty_does_not_hide_separation():
    y = X.a > 0
    report = cg.audit(lm.LogisticRegression().fit(X, y), X, y)
    assert report.findings[0].kind == "existence"
    assert report.to_frame().loc["a", ["high", "verdict"]].tolist() == [
        np.inf,
        "set by the penalty",
    ]


def test_a_strong_penalty_is_named_and_left_out_of_the_interval():
    report = cg.audit(lm.Ridge(300).fit(X, Y), X, Y)
    assert "penalty moves a" in report.findings[0].message
    assert report.low == pytest.approx(cg.audit(lm.LinearRegression().fit(X, Y), X, Y).low)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: (lm.Ridge(), X, Y), "not been fitted"),
        (lambda: (lm.Ridge().fit(X, Y),), "X and y are needed"),
        (lambda: (lm.HuberRegressor().fit(X, Y), X, Y), "HuberRegressor cannot be audited"),
        (lambda: (make_pipeline(StandardScaler(), lm.Ridge()), X, Y), "not fitted"),
        (lambda: (make_pipeline(TargetEncoder(), lm.Ridge()).fit(X, Y), X, Y), "held-out"),
        (
            lambda: (lm.LogisticRegression(l1_ratio=1, solver="saga").fit(X, KINDS), X, KINDS),
            "must be l2",
        ),
        (lambda: (lm.LogisticRegression().fit(X, LABELS), X, COUNTS), "classes are"),
        (lambda: (lm.Ridge().fit(X, X), X, X), "several responses"),
        (lambda: (lm.TweedieRegressor(power=1.5).fit(X, SIZES), X, SIZES), "power=1.5"),
        (lambda: (lm.Ridge().fit(X, Y), X[["a", "b"]], Y), "2 columns"),
        (lambda: (lm.Ridge().fit(X, Y), X.rename(columns={"a": "d"}), Y), "no column 'a'"),
        (lambda: (lm.Ridge().fit(X[:3], Y[:3]), X[:3], Y[:3]), "3 rows cannot check 4"),
    ],
)
def test_what_cannot_be_rebuilt_is_refused_by_name(make, cause):
    with pytest.raises(cg.InputError, match=cause):
        cg.audit(*make())


def test_a_full_set_of_indicators_leaves_the_other_slopes_answered():
    wide = X.assign(up=1.0 * (X.c > 0), down=1.0 * (X.c <= 0))
    for estimator in (lm.LinearRegression(), lm.Ridge()):
        report = cg.audit(estimator.fit(wide, Y), wide, Y)
        assert "convergence" not in [one.kind for one in report.findings]
        assert report.verdicts[-2:] == ("not identified",) * 2
        assert np.isfinite(report.high[1:4]).all()


def test_class_weights_are_not_taken_for_over_dispersion():
    estimator = lm.LogisticRegression(C=100, class_weight={"no": 3}).fit(X, LABELS)
    report = cg.audit(estimator, X, LABELS)
    assert "model" not in [one.kind for one in report.findings]
    assert all("robust" in rule for rule in report.calibrations)


def test_a_pipeline_is_audited_as_its_last_step_on_the_columns_that_it_made():
    table = X.assign(kind=KINDS).set_axis([f"r{i}" for i in range(90)])
    y = pd.Series(Y + 60 * (np.arange(90) == 7), table.index)
    columns = make_column_transformer(
        (StandardScaler(), ["a", "b"]),
        (OneHotEncoder(drop="first"), ["kind"]),
        verbose_feature_names_out=False,
    )
    inner = GridSearchCV(lm.Ridge(), {"alpha": [1, 2]}, cv=2)
    pipeline = make_pipeline(columns, "passthrough", inner).fit(table, y)
    report = cg.audit(pipeline, table.iloc[:, ::-1], y[::-1])
    by_hand = cg.audit(inner.best_estimator_, columns.transform(table), y.to_numpy())
    assert report.names == ("Intercept", "a", "b", "kind_b", "kind_c", "kind_d")
    assert np.array([report.low, report.high]) == pytest.approx(
        np.array([by_hand.low, by_hand.high])
    )
    assert {one.kind: one.rows for one in report.findings}["influence"] == ("r7",)


@pytest.mark.parametrize(
    ("step", "data", "said"),
    [
        (SelectKBest(f_regression, k=2), X, ["warning"]),
        (make_column_transformer((SelectKBest(f_regression, k=1), ["a", "b"])), X, ["warning"]),
        (VarianceThreshold(), X, []),
        (SimpleImputer(), X.mask(X > 2), ["note"]),
        (SimpleImputer(), X.mask(X > 1).to_numpy(), ["warning"]),
        (SimpleImputer(), sparse.csr_array(X), []),
    ],
)
def test_a_step_that_looks_at_y_or_fills_gaps_is_a_finding(step, data, said):
    report = cg.audit(make_pipeline(step, lm.LinearRegression()).fit(data, Y), data, Y)
    assert [one.severity for one in report.findings if one.kind == "data"] == said


def test_a_class_that_is_separated_does_not_make_the_others_fit_perfectly():
    y = np.where(X.a > 1, "apart", LABELS)
    message = cg.audit(lm.LogisticRegression().fit(X, y), X, y).findings[0].message
    assert "90 of 90 rows can have a level ruled out" in message
