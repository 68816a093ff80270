"""The likelihood of each statsmodels model, in cigopt's terms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, sqrt
from typing import Any

import numpy as np

from cigopt.audit.findings import Finding
from cigopt.audit.readers.rebuild import cannot_rebuild, library_of
from cigopt.models.families.base import Family
from cigopt.models.families.binomial import Binomial
from cigopt.models.families.gamma import Gamma
from cigopt.models.families.multinomial import Multinomial
from cigopt.models.families.negative_binomial import NegativeBinomial
from cigopt.models.families.normal import Normal
from cigopt.models.families.ordinal import Ordinal
from cigopt.models.families.poisson import Poisson
from cigopt.models.links import LINKS, Link
from cigopt.models.responses import is_whole
from cigopt.util.validation import Array

FAMILIES = ("Gaussian", "Binomial", "Poisson", "Gamma", "NegativeBinomial")
LINK_NAMES = {"inversepower": "inverse", "inverse_power": "inverse"}
ORDINAL_LINKS = {"logistic": "logit", "norm": "probit"}


@dataclass(frozen=True)
class Law:
    """What `GLM` needs beside the design and the offset.

    Attributes:
        own: The estimates of the family's own parameters, which statsmodels writes in another form.
        detail: What the name of the model leaves unsaid.
    """

    family: Family
    link: Any
    y: Any
    frequencies: Array | None = None
    precision: Array | None = None
    own: Any = ()
    detail: str = ""
    notes: tuple[Finding, ...] = ()


def given_scale(result: Any) -> float | None:
    """The dispersion, if the user fixed it."""
    if result.cov_type.startswith("fixed"):
        return float(result.cov_kwds["scale"])
    given = getattr(result.model, "scaletype", None)
    return given if isinstance(given, float) and given == result.scale else None


def _least_squares(model: Any, result: Any) -> Law:
    scale = given_scale(result)
    return Law(Normal(scale and sqrt(scale)), "identity", model.endog, precision=model.weights)


def _glm(model: Any, result: Any) -> Law:
    name, link = type(model.family).__name__, _link(model.family.link)
    if name not in FAMILIES or library_of(model.family) != "statsmodels":
        why = f"the families that can are {', '.join(FAMILIES)}"
        raise cannot_rebuild(f"statsmodels GLM with the {name} family", why)
    frequencies, precision, notes = _weights(model)
    detail, scale = f", {name}, {link.name} link", given_scale(result)
    law = Law(Poisson(), link, model.endog, frequencies, precision, (), detail, notes)
    if name == "Binomial":
        return _binomial(law, frequencies, precision)
    if name == "NegativeBinomial":
        if link.name != "log":
            raise cannot_rebuild(f"statsmodels GLM{detail}", "it can have only the log link")
        return replace(law, family=NegativeBinomial(1 / model.family.alpha), link=None)
    if name == "Gaussian":
        return replace(law, family=Normal(scale and sqrt(scale)))
    return replace(law, family=Gamma(scale and 1 / scale)) if name == "Gamma" else law


def _negative_binomial(model: Any, result: Any) -> Law:
    if (form := model.loglike_method) != "nb2":
        raise cannot_rebuild(f"statsmodels NegativeBinomial of the form {form}", "it must be nb2")
    with np.errstate(divide="ignore"):
        return Law(NegativeBinomial(), None, model.endog, own=1 / np.asarray(result.params)[-1:])


def _multinomial(model: Any, result: Any) -> Law:
    levels = np.array(list(model._ynames_map.values()))  # The names that its summary prints.
    return Law(Multinomial(levels.tolist()), None, levels[model.endog])


def _ordinal(model: Any, result: Any) -> Law:
    if (name := getattr(model.distr, "name", None)) not in ORDINAL_LINKS:
        raise cannot_rebuild("statsmodels OrderedModel", "distr must be 'logit' or 'probit'")
    levels, link = np.asarray(model.labels), ORDINAL_LINKS[name]
    thresholds = model.transform_threshold_params(np.asarray(result.params))[1:-1]
    family = Ordinal(levels.tolist())
    return Law(family, link, levels[model.endog], own=thresholds, detail=f", {link} link")


MODELS: dict[str, Callable[[Any, Any], Law]] = {
    "GLM": _glm,
    "OLS": _least_squares,
    "WLS": _least_squares,
    "Logit": lambda model, _: Law(Binomial(), "logit", model.endog),
    "Probit": lambda model, _: Law(Binomial(), "probit", model.endog),
    "Poisson": lambda model, _: Law(Poisson(), "log", model.endog),
    "NegativeBinomial": _negative_binomial,
    "MNLogit": _multinomial,
    "OrderedModel": _ordinal,
}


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
    ones = np.ones(len(model.endog))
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


def _binomial(law: Law, frequencies: Array, precision: Array) -> Law:
    """statsmodels holds proportions, and their trials may have come as either kind of weight."""
    for trials, copies in ((precision, frequencies), (precision * frequencies, None)):
        if is_whole(trials) and is_whole(trials * law.y):
            family, y = Binomial(np.rint(trials)), np.rint(trials * law.y)
            return replace(law, family=family, y=y, frequencies=copies, precision=None)
    return replace(law, family=Binomial())
