"""The results of statsmodels' GLM, OLS, WLS, Logit, Probit and Poisson."""

from collections.abc import Hashable
from math import inf, sqrt
from typing import Any

import numpy as np

from cigopt.audit.claim import Claim
from cigopt.audit.findings import Finding
from cigopt.audit.readers.rebuild import cannot_rebuild, library_of
from cigopt.fitting.estimable import Estimable
from cigopt.models.families.base import Family
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.exponential import ExponentialFamily
from cigopt.models.families.gamma import Gamma
from cigopt.models.families.negative_binomial import NegativeBinomial
from cigopt.models.families.normal import Normal
from cigopt.models.families.poisson import Poisson
from cigopt.models.glm import GLM
from cigopt.models.links import LINKS, Link
from cigopt.models.responses import is_whole
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

# The family and the link of each model that has no `family` of its own.
PLAIN_MODELS = {
    "OLS": ("Gaussian", "identity"),
    "WLS": ("Gaussian", "identity"),
    "Logit": ("Binomial", "logit"),
    "Probit": ("Binomial", "probit"),
    "Poisson": ("Poisson", "log"),
}
FAMILIES = ("Gaussian", "Binomial", "Poisson", "Gamma", "NegativeBinomial")
LINK_NAMES = {"inversepower": "inverse", "inverse_power": "inverse"}
COVARIANCES = ("nonrobust", "fixed scale", "fixed_scale", "hc0", "hc1", "hc2", "hc3", "cluster")
RETRY = "Use the estimates here, or fit again with a larger maxiter and Newton's method."


def read(result: Any, options: Options) -> Claim:
    """Rebuild and solve the problem of a statsmodels result."""
    model, source = _supported(result)
    estimate = np.asarray(result.params, dtype=float)
    if type(model).__name__ == "GLM":
        family, link = _family_name(model.family, source), _link(model.family.link)
        source = f"{source} ({family}, {link.name} link)"
    else:
        family, name = PLAIN_MODELS[type(model).__name__]
        link = LINKS[name]
    frequencies, precision, notes = _weights(model)
    y, scale = np.asarray(model.endog, dtype=float), _given_scale(result)
    law: Family
    if family == "Binomial":
        law, y, frequencies, precision = _binomial(y, frequencies, precision)
    elif family == "Poisson":
        law = Poisson()
    elif family == "NegativeBinomial":
        if link.name != "log":
            raise cannot_rebuild(source, "this family can have only the log link")
        law = NegativeBinomial(1 / model.family.alpha)
    elif family == "Gaussian":
        law = Normal(None if scale is None else sqrt(scale))
    else:
        law = Gamma(None if scale is None else 1 / scale)
    is_quasi = family not in ("Gaussian", "Gamma") and (result.scale != 1 or scale not in (None, 1))
    is_free = bool(notes) or result.cov_type.lower().startswith(("hc", "cluster"))
    # statsmodels keeps the logarithm of an exposure.
    parts = (getattr(model, name, None) for name in ("offset", "exposure"))
    offset = sum(np.asarray(part, dtype=float) for part in parts if part is not None)
    rebuilt = GLM(
        model.exog,
        law,
        link if isinstance(law, ExponentialFamily) else None,
        offset,
        frequencies,
        precision,
        names=model.exog_names,
    )
    cluster, problem = _cluster(result, source), _constrained(Estimable(rebuilt, y), result)
    _require_same_means(rebuilt, link, result, source)
    fit = problem.solve_with(options)
    with np.errstate(invalid="ignore"):
        errors = np.sqrt(np.diagonal(result.cov_params())) if _has_errors(result) else np.nan
    rows, dropped = _rows(model)
    return Claim(
        source=source,
        fit=fit,
        estimate=estimate,
        errors=errors + np.zeros(estimate.size),
        df=float(getattr(result, "df_resid_inference", result.df_resid)) if result.use_t else inf,
        converged=_converged(result),
        retry=RETRY,
        robust=bool(is_quasi or is_free),
        assumes_variance=not is_free,
        cluster=cluster,
        rows=rows,
        dropped=dropped,
        notes=notes,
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
    if name not in ("GLM", *PLAIN_MODELS) or library_of(model) != "statsmodels":
        raise cannot_rebuild(source, f"the models that can are GLM, {', '.join(PLAIN_MODELS)}")
    if kind.startswith(("Regularized", "L1")) or getattr(result, "regularized", False):
        why = "it does not record its penalty. State the fit as cg.glm(..., penalty=cg.Lasso(c))"
        raise cannot_rebuild(f"a result of {name}.fit_regularized", why)
    if model.exog is None or model.endog is None:
        raise cannot_rebuild(source, "it holds no data, as after remove_data(); fit it again")
    if np.ndim(result.params) != 1:
        raise cannot_rebuild(source, "it has several responses; fit and audit one at a time")
    if not hasattr(result, "cov_type"):
        raise cannot_rebuild(source, "it has no covariance; fit it again without skip_hessian")
    if result.cov_type.lower() not in COVARIANCES:
        why = "only independent rows or clusters are allowed for, and not serial correlation"
        raise cannot_rebuild(f"{source} with cov_type={result.cov_type!r}", why)
    return model, source


def _family_name(family: Any, source: str) -> str:
    name = type(family).__name__
    if name not in FAMILIES or library_of(family) != "statsmodels":
        why = f"the families that can are {', '.join(FAMILIES)}"
        raise cannot_rebuild(f"{source} with the {name} family", why)
    return name


class Borrowed(Link):
    """A statsmodels link that has no counterpart here."""

    def __init__(self, link: Any) -> None:
        self.link = link

    @property
    def name(self) -> str:
        return type(self.link).__name__.lower()

    def predictor(self, mean: Any) -> Any:
        # statsmodels clips a mean at an end of its range, which would hide that eta is unbounded.
        eta, ends = self.link(mean), (self.link(np.array([0.0, 1.0, 2.0])))
        if ends[1] == ends[2]:
            return np.where((mean == 0) | (mean == 1), np.copysign(inf, eta), eta)
        return eta

    def mean(self, eta: Array) -> Array:
        return self.link.inverse(eta)


def _link(link: Any) -> Link:
    name = type(link).__name__.lower()
    name = LINK_NAMES.get(name, name)
    return LINKS[name] if name in LINKS and library_of(link) == "statsmodels" else Borrowed(link)


def _weights(model: Any) -> tuple[Array, Array, tuple[Finding, ...]]:
    """The frequencies and the precisions."""
    ones, name = np.ones(len(model.endog)), type(model).__name__
    if name != "GLM":
        return ones, ones * (model.weights if name == "WLS" else 1), ()
    frequencies, precision = ones * model.freq_weights, ones * model.var_weights * model.n_trials
    if is_whole(frequencies):
        return np.rint(frequencies), precision, ()
    note = Finding(
        "data",
        "warning",
        f"freq_weights are not whole, so they cannot be frequencies. statsmodels counts "
        f"{frequencies.sum():,.6g} cases, and the audit {np.count_nonzero(frequencies):,}.",
        "They are read as sampling weights: report the intervals here.",
        float(frequencies.sum()),
        tuple(model.exog_names),
    )
    return ones, frequencies * precision, (note,)


def _binomial(y: Array, frequencies: Array, precision: Array) -> tuple[Family, Array, Array, Array]:
    """statsmodels holds proportions, and their trials may have come as either kind of weight."""
    ones = np.ones(y.size)
    for trials, copies in ((precision, frequencies), (precision * frequencies, ones)):
        if is_whole(trials) and is_whole(trials * y):
            return Binomial(np.rint(trials)), np.rint(trials * y), copies, ones
    return Binomial(), y, frequencies, precision


def _given_scale(result: Any) -> float | None:
    """The dispersion, if the user fixed it."""
    if result.cov_type.startswith("fixed"):
        return float(result.cov_kwds["scale"])
    given = getattr(result.model, "scaletype", None)
    return given if isinstance(given, float) and given == result.scale else None


def _cluster(result: Any, source: str) -> Any:
    if result.cov_type.lower() != "cluster":
        return None
    groups = np.squeeze(np.asarray(result.cov_kwds["groups"]))
    if groups.ndim != 1:
        raise cannot_rebuild(f"{source} with two-way clusters", "only one set is allowed for")
    return groups


def _constrained(problem: Estimable, result: Any) -> Estimable:
    """With the equalities of `fit_constrained`."""
    if (held := getattr(result, "constraints", None)) is None:
        return problem
    matrix, values = np.array(held.coefs), np.ravel(held.constants)
    return problem.subject_to(fit_constrained=lambda v: matrix @ v.alpha == values)


def _require_same_means(model: GLM, link: Link, result: Any, source: str) -> None:
    """The rebuilt model must give the result's own means at the result's own estimate."""
    with np.errstate(all="ignore"):
        ours = link.mean(model.X @ np.asarray(result.params) + model.offset)
        theirs = np.asarray(result.predict(), dtype=float)
    usable = np.isfinite(ours) & np.isfinite(theirs)
    slack = 1e-6 * np.abs(theirs[usable]).max(initial=0)
    if not np.allclose(ours[usable], theirs[usable], 1e-6, slack):
        raise cannot_rebuild(
            source, "its fitted means are not those of its design, link and offset"
        )


def _has_errors(result: Any) -> bool:
    """False if the Hessian could not be inverted."""
    return result.normalized_cov_params is not None or hasattr(result, "cov_params_default")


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
