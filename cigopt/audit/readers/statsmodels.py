"""The results of statsmodels' regressions."""

from collections.abc import Hashable
from math import inf
from typing import Any

import numpy as np

from cigopt.audit.claim import Claim
from cigopt.audit.findings import counted, listed
from cigopt.audit.readers.rebuild import cannot_rebuild, library_of
from cigopt.audit.readers.statsmodels_models import MODELS, given_scale
from cigopt.fitting.estimable import Estimable
from cigopt.models.glm import GLM
from cigopt.solvers.records import Options
from cigopt.terms.penalties import Lasso
from cigopt.util.validation import Array

COVARIANCES = ("nonrobust", "fixed scale", "fixed_scale", "hc0", "hc1", "hc2", "hc3", "cluster")
RETRY = "Use the estimates here, or fit again with a larger maxiter and Newton's method."
UNRECORDED = (
    "it does not record its penalty. Audit cg.glm(..., penalty=cg.Lasso(c * L1_wt) + "
    "cg.Ridge(c * (1 - L1_wt) / 2)), where c is alpha times the number of rows, over the variance if "
    "the responses are normal"
)


def read(result: Any, options: Options) -> Claim:
    """Rebuild and solve the problem of a statsmodels result."""
    model, source = _supported(result)
    law, (size, width) = MODELS[type(model).__name__](model, result), model.exog.shape
    # statsmodels keeps the logarithm of an exposure.
    parts = (getattr(model, name, None) for name in ("offset", "exposure"))
    offset = sum(np.asarray(part, dtype=float) for part in parts if part is not None)
    rebuilt = GLM(
        model.exog,
        law.family,
        law.link,
        offset,
        law.frequencies,
        law.precision,
        names=model.exog_names[:width],
    )
    estimate = np.asarray(result.params, dtype=float).flatten("F")
    estimate[rebuilt.blocks.size :] = law.own
    cluster, problem = _cluster(result, source), _as_posed(rebuilt, law.y, result)
    _require_same_means(rebuilt, estimate, result, source)
    fit = problem.solve_with(options)
    has_scale = type(law.family).__name__ in ("Normal", "Gamma")
    is_quasi = not has_scale and (result.scale != 1 or given_scale(result) not in (None, 1))
    is_free = bool(law.notes) or result.cov_type.lower().startswith(("hc", "cluster"))
    rows, dropped = _rows(model)
    title = getattr(model, "formula", None) or listed(np.ravel(model.endog_names))
    return Claim(
        source=f"{title} ({source}{law.detail}, {counted(size, 'row')})",
        fit=fit,
        estimate=estimate,
        errors=_errors(result),
        comparable=rebuilt.blocks.size,
        df=float(getattr(result, "df_resid_inference", result.df_resid)) if result.use_t else inf,
        converged=_converged(result),
        retry=RETRY,
        robust=bool(is_quasi or is_free),
        assumes_variance=not is_free,
        cluster=cluster,
        rows=rows,
        dropped=dropped,
        notes=law.notes,
    )


def _supported(result: Any) -> tuple[Any, str]:
    """The model behind `result`, and what to call it."""
    kind = type(result).__name__.removesuffix("Wrapper")
    if not hasattr(result, "params"):
        raise cannot_rebuild(f"statsmodels' {kind}", "it is not a result; pass what .fit() returns")
    model = result.model
    name = type(model).__name__
    source = f"statsmodels {name}"
    # A subclass may have changed the likelihood.
    if name not in MODELS or library_of(model) != "statsmodels":
        raise cannot_rebuild(source, f"the models that can are {', '.join(MODELS)}")
    if kind.startswith("Regularized") or getattr(result, "regularized", False):
        raise cannot_rebuild(f"a result of {name}.fit_regularized", UNRECORDED)
    if model.exog is None or model.endog is None:
        raise cannot_rebuild(source, "it holds no data, as after remove_data(); fit it again")
    if model.endog.ndim != 1:
        raise cannot_rebuild(source, "it has several responses; fit and audit one at a time")
    if not hasattr(result, "cov_type"):
        raise cannot_rebuild(source, "it has no covariance; fit it again without skip_hessian")
    if result.cov_type.lower() not in COVARIANCES:
        why = "only independent rows or clusters are allowed for, and not serial correlation"
        raise cannot_rebuild(f"{source} with cov_type={result.cov_type!r}", why)
    return model, source


def _cluster(result: Any, source: str) -> Any:
    if result.cov_type.lower() != "cluster":
        return None
    groups = np.squeeze(np.asarray(result.cov_kwds["groups"]))
    if groups.ndim != 1:
        raise cannot_rebuild(f"{source} with two-way clusters", "only one set is allowed for")
    return groups


def _as_posed(model: GLM, y: Any, result: Any) -> Estimable:
    """With the lasso of `fit_regularized`, or the equalities of `fit_constrained`."""
    problem = Estimable(model, y)
    if type(result).__name__.startswith("L1"):
        weights = np.ravel(result.mle_settings["alpha"], "F") + np.zeros(len(problem.names))
        if weights[model.blocks.size :].any():
            raise cannot_rebuild("a fit with a penalty on its dispersion", "leave that unpenalized")
        return problem.replace(penalty=Lasso(1, weights)) if weights.any() else problem
    if (held := getattr(result, "constraints", None)) is None:
        return problem
    matrix, values = np.array(held.coefs), np.ravel(held.constants)
    return problem.subject_to(fit_constrained=lambda v: matrix @ v.alpha == values)


def _require_same_means(model: GLM, estimate: Array, result: Any, source: str) -> None:
    """The rebuilt model must give the result's own means at the result's own estimate."""
    mean = model.family.fitted if model.link is None else model.link.mean
    with np.errstate(all="ignore"):
        ours = mean(*model.predictors(model.X, model.offset, estimate))
        theirs = np.asarray(result.predict(), dtype=float)
    usable = np.isfinite(ours) & np.isfinite(theirs)
    slack = 1e-6 * np.abs(theirs[usable]).max(initial=0)
    if not np.allclose(ours[usable], theirs[usable], 1e-6, slack):
        raise cannot_rebuild(
            source, "its fitted means are not those of its design, link and offset"
        )


def _errors(result: Any) -> Array:
    try:
        with np.errstate(invalid="ignore"):
            return np.sqrt(np.diagonal(result.cov_params()))
    except ValueError:  # Its Hessian could not be inverted.
        return np.full(np.size(result.params), np.nan)


def _converged(result: Any) -> bool:
    result = getattr(result, "results_constrained", result)
    returned = getattr(result, "mle_retvals", None) or {}
    return bool(returned.get("converged", getattr(result, "converged", True)))


def _rows(model: Any) -> tuple[Any, tuple[Hashable, ...]]:
    """The labels of the rows that were used, and of those that were not."""
    data = model.data
    missing = [int(position) for position in getattr(data, "missing_row_idx", ())]
    size, used = len(model.endog) + len(missing), data.row_labels
    if used is None:
        return np.delete(np.arange(size), missing), tuple(missing)
    index: Any = getattr(getattr(data, "frame", None), "index", ())
    return used, tuple(index[missing].tolist() if len(index) == size else missing)
