"""scikit-learn's linear estimators, with the data that they were fitted to.

Each minimises  sum_i w_i loss_i + strength (share |b|_1 + (1 - share) |b|^2 / 2),  where loss_i is
half a row's deviance. They differ in how `alpha` or `C` gives the strength.
"""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from scipy import sparse

from cigopt.audit.claim import Claim
from cigopt.audit.findings import Finding, counted
from cigopt.audit.readers.class_ridge import ClassRidge
from cigopt.audit.readers.native import standard_errors
from cigopt.audit.readers.rebuild import cannot_rebuild
from cigopt.data import design
from cigopt.data.labels import Rows, column_labels
from cigopt.errors import InputError
from cigopt.fitting.estimable import Estimable
from cigopt.models.dispersion import KNOWN
from cigopt.models.families.base import Family
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.gamma import Gamma
from cigopt.models.families.multinomial import Multinomial
from cigopt.models.families.normal import Normal
from cigopt.models.families.poisson import Poisson
from cigopt.models.glm import GLM
from cigopt.solvers.records import Options
from cigopt.terms.penalties import Lasso, Ridge
from cigopt.util import validation as check
from cigopt.util.tables import column_names
from cigopt.util.validation import Array

SQUARES = ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV", "ElasticNet", "ElasticNetCV")
LOGISTIC = ("LogisticRegression", "LogisticRegressionCV")
POWERS = {"PoissonRegressor": 1, "GammaRegressor": 2, "TweedieRegressor": None}
RETRY = (
    "If X, y and sample_weight are those that it was fitted to, use the estimates here, or fit "
    "again with scaled features, a larger max_iter and a smaller tol."
)


@dataclass(frozen=True)
class Objective:
    """The terms of the formula above. `intercept` is the weight of the intercept in b."""

    family: Family
    link: str
    strength: float
    share: float = 0.0
    intercept: float = 0.0


def read(
    estimator: Any, X: Any, y: Any, sample_weight: Any, options: Options, columns: Any = None
) -> Claim:
    """Rebuild and solve the problem that `estimator.fit(X, y, sample_weight)` posed.

    `columns` names those of an `X` that has no names of its own.
    """
    source = _supported(estimator, X, y)
    rows, y = Rows("X", X).align("y", y)
    rows, sample_weight = rows.align("sample_weight", sample_weight)
    matrix, names = _design(estimator, X, columns)
    size, is_logistic = matrix.shape[0], type(estimator).__name__ in LOGISTIC
    given = check.per_unit("sample_weight", 1 if sample_weight is None else sample_weight, size)
    weights = given = check.non_negative("sample_weight", given)
    y = _classes(estimator, y, size) if is_logistic else check.vector("y", y, size)
    by_class = np.ones(1)
    if is_logistic:
        by_class = _class_weights(estimator, y, given)
        weights = given * by_class[y.astype(int)]
        if len(by_class) > 2:
            y = estimator.classes_[y.astype(int)]
    objective = _objective(estimator, float(weights.sum()), source)
    if (used := int(np.count_nonzero(weights))) <= len(names):
        why = f"{counted(used, 'row')} cannot check {len(names)} columns"
        raise cannot_rebuild(source, why)

    # Weights of mean 1 keep the log-likelihood on the scale of the number of rows.
    unit = float(weights[weights > 0].mean())
    model = GLM(matrix, objective.family, objective.link, precision=weights / unit, names=names)
    slopes = np.arange(len(names)) >= estimator.fit_intercept
    problem = Estimable(model, y)
    if getattr(estimator, "positive", False):
        problem = problem.subject_to(positive=lambda v: v.alpha[np.flatnonzero(slopes)] >= 0)
    if objective.strength:
        unit *= (problem.likelihood.dispersion or KNOWN).working
        problem = problem.replace(penalty=_penalty(objective, unit, slopes))
    fit = problem.solve_with(options)
    weighted = np.ptp(weights[weights > 0]) > 0
    # Only least squares has a likelihood under which weights are precisions.
    robust = bool(weighted) and type(estimator).__name__ not in SQUARES
    return Claim(
        source=source,
        fit=fit,
        estimate=_estimate(estimator),
        errors=standard_errors(fit, "robust" if robust else "auto"),
        df=(fit.likelihood.dispersion or KNOWN).df,
        converged=_converged(estimator),
        retry=RETRY,
        robust=robust,
        assumes_variance=not robust,
        rows=rows.labels,
        notes=_notes(given, by_class),
    )


def _supported(estimator: Any, X: Any, y: Any) -> str:
    name, known = type(estimator).__name__, (*SQUARES, *LOGISTIC, *POWERS)
    source = f"scikit-learn {name}"
    if name not in known:
        raise cannot_rebuild(source, f"the estimators that can are {', '.join(known)}")
    if not hasattr(estimator, "coef_"):
        raise cannot_rebuild(source, "it has not been fitted")
    if X is None or y is None:
        raise InputError(
            f"X and y are needed, since {name} keeps no data: cg.audit(estimator, X, y)"
        )
    if name in LOGISTIC:
        _require_one_likelihood(estimator, source)
    elif np.prod(estimator.coef_.shape) != estimator.n_features_in_:
        raise cannot_rebuild(source, "it has several responses; fit and audit one at a time")
    if not getattr(estimator, "refit", True):
        raise cannot_rebuild(f"{source} with refit=False", "an average of fits is no optimum")
    return source


def _require_one_likelihood(estimator: Any, source: str) -> None:
    form = getattr(estimator, "multi_class", None)
    if len(estimator.classes_) == 2:
        if form == "multinomial":
            raise cannot_rebuild(f"{source} with multi_class={form!r}", "leave that option out")
    elif form == "ovr" or estimator.solver == "liblinear":
        raise cannot_rebuild(f"{source} of each class against the rest", "it has no one likelihood")
    elif (objective := _logistic(estimator)).strength and objective.share:
        raise cannot_rebuild(f"{source} of several classes", "its penalty must be l2, or none")


def _design(estimator: Any, X: Any, columns: Any) -> tuple[Any, list[Any]]:
    """The columns in the estimator's order, after a column of ones if it has an intercept."""
    matrix, width = design.design("X", X), estimator.n_features_in_
    if matrix.shape[1] != width:
        raise InputError(
            f"X has {matrix.shape[1]} columns, but the estimator was fitted to {width}"
        )
    names = list(column_labels(X, width, "x")) if column_names(X) or not columns else columns
    if (fitted := getattr(estimator, "feature_names_in_", None)) is not None:
        if column_names(X) is not None:
            if absent := [name for name in fitted if name not in names]:
                raise InputError(
                    f"X has no column {absent[0]!r}, which the estimator was fitted to"
                )
            matrix = matrix[:, [names.index(name) for name in fitted]]
        names = list(fitted)
    if not estimator.fit_intercept:
        return matrix, names
    join = sparse.hstack if sparse.issparse(matrix) else np.hstack
    first = "(Intercept)" if "Intercept" in names else "Intercept"
    return join([np.ones((matrix.shape[0], 1)), matrix]), [first, *names]


def _classes(estimator: Any, y: Any, size: int) -> Array:
    """The position of each row's class among the estimator's."""
    labels = np.ravel(np.asarray(y, dtype=object)).tolist()
    places = {label: k for k, label in enumerate(estimator.classes_.tolist())}
    if strays := [label for label in dict.fromkeys(labels) if label not in places]:
        raise InputError(f"y holds {strays[0]!r}, but the estimator's classes are {list(places)}")
    return check.vector("y", [places[label] for label in labels], size)


def _class_weights(estimator: Any, y: Array, sample_weight: Array) -> Array:
    """One for each class."""
    if (rule := estimator.class_weight) == "balanced":
        totals = np.bincount(y.astype(int), sample_weight, len(estimator.classes_))
        return totals.mean() / totals
    return np.array([(rule or {}).get(label, 1.0) for label in estimator.classes_])


def _estimate(estimator: Any) -> Array:
    """Several classes each have coefficients, of which only the differences are identified."""
    rows = np.reshape(design.dense(estimator.coef_), (-1, estimator.n_features_in_))
    if estimator.fit_intercept:
        rows = np.column_stack([np.ravel(estimator.intercept_), rows])
    return np.ravel(rows[1:] - rows[0] if len(rows) > 1 else rows).astype(float)


def _objective(estimator: Any, total: float, source: str) -> Objective:
    """`total` is the sum of the weights, by which some estimators divide their loss."""
    name = type(estimator).__name__
    if name in LOGISTIC:
        return _logistic(estimator)
    alpha = _chosen(estimator, "alpha")
    if name in ("LinearRegression", "Ridge", "RidgeCV"):
        return Objective(Normal(), "identity", alpha)
    if name in SQUARES:
        share = 1.0 if name.startswith("Lasso") else _chosen(estimator, "l1_ratio")
        return Objective(Normal(), "identity", alpha * total, share)
    power = POWERS[name] or estimator.power
    if power not in (0, 1, 2):
        raise cannot_rebuild(f"{source} with power={power}", "the power must be 0, 1 or 2")
    link = getattr(estimator, "link", "auto")
    link = link if link != "auto" else "log" if power else "identity"
    return Objective((Normal(), Poisson(), Gamma())[int(power)], link, alpha * total)


def _logistic(estimator: Any) -> Objective:
    # `penalty` is deprecated in favour of `l1_ratio`, and overrides it wherever it is given.
    penalty, inverse = getattr(estimator, "penalty", "deprecated"), _chosen(estimator, "C")
    share = {"l1": 1.0, "l2": 0.0}.get(penalty, _chosen(estimator, "l1_ratio"))
    # liblinear penalizes the intercept, as the coefficient of a constant column.
    intercept = 1 / estimator.intercept_scaling if estimator.solver == "liblinear" else 0.0
    classes = estimator.classes_.tolist()
    family = Binomial() if len(classes) == 2 else Multinomial(classes)
    return Objective(family, "logit", 1 / (inverse if penalty else inf), share, intercept)


def _chosen(estimator: Any, name: str) -> float:
    """A setting, as cross-validation chose it or else as it was given; 0 if there is none."""
    value: Any = getattr(estimator, f"{name}_", getattr(estimator, name, None))
    return float(np.ravel(value)[0] or 0)


def _penalty(objective: Objective, unit: float, slopes: Array) -> Any:
    """In log-likelihood, of which one unit is `unit` of the estimator's summed loss."""
    c, share = objective.strength / unit, objective.share
    weights = np.where(slopes, 1.0, objective.intercept)
    if objective.family.designs > 1:
        return ClassRidge(c / 2, objective.family.designs + 1, weights)
    lasso, ridge = Lasso(c * share, weights), Ridge(c * (1 - share) / 2, weights)
    return ridge if share == 0 else lasso if share == 1 else lasso + ridge


def _converged(estimator: Any) -> bool:
    used, most = getattr(estimator, "n_iter_", None), getattr(estimator, "max_iter", None)
    # A cross-validated estimator counts the iterations of its folds too.
    return used is None or most is None or np.size(used) > 1 or bool(np.max(used) < most)


def _notes(given: Array, by_class: Array) -> tuple[Finding, ...]:
    notes = []
    if (given > 1).any() and not (given % 1).any():
        message = (
            f"sample_weight is read as a weight on each of {np.count_nonzero(given):,} rows, and "
            f"not as counts of {given.sum():,.0f} cases."
        )
        advice = "If it holds frequencies, audit cg.GLM(..., weights=) for narrower intervals."
        notes.append(Finding("data", "note", message, advice, float(given.sum())))
    if not np.isclose(odds := float(by_class.max() / by_class[by_class > 0].min()), 1):
        message = (
            f"class_weight multiplies the odds of one class against another by about {odds:.3g}."
        )
        advice = "Do not read the intercept or the probabilities as those of the population."
        notes.append(Finding("data", "note", message, advice, odds))
    return tuple(notes)
