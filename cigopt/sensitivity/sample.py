"""The ladder for the mean of a continuous sample, as a regression on a constant."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cigopt.core.constraints import Constraint, Variables
from cigopt.data.counts import Counts, observations
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.inference.calibrations.choice import choose
from cigopt.models.families.base import Family
from cigopt.models.families.gamma import Gamma
from cigopt.models.families.lognormal import LogNormal
from cigopt.models.families.normal import Normal
from cigopt.models.glm import GLM
from cigopt.sensitivity.climb import Asked, climb, judged
from cigopt.sensitivity.ladder import Ladder
from cigopt.sensitivity.lognormal import LogNormalByMean, direction_pvalue
from cigopt.sensitivity.screen import DISPERSION, WORKING, asymmetry
from cigopt.util import validation as check
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

FEWEST_VALUES = 3
# The lognormal's test simulates every observation that a table counts.
MOST_OBSERVATIONS = 1_000_000


def climb_sample(
    family: Any, data: Any, constraints: Mapping[str, Constraint], asked: Asked
) -> Ladder:
    """Every rung is about the population's mean."""
    if not isinstance(family, Normal | Gamma | LogNormal):
        raise InputError(
            f"model must be a FiniteFamily, a fit, or cg.Normal(), cg.Gamma() or cg.LogNormal(); "
            f"got {type(family).__name__}. For counts, use a family such as FiniteFamily.poisson"
        )
    counts, labels = None, labels_of(data)
    if isinstance(data, Counts):
        data, counts = data.values[data.counts > 0], data.counts[data.counts > 0]
        labels = data
    x = check.vector("data", observations(data))
    family.check_response("data", x)
    if np.unique(x).size < FEWEST_VALUES:
        raise InputError(f"data must have at least {FEWEST_VALUES} distinct values")
    on_mean = {name: partial(_on_mean, one) for name, one in constraints.items()}

    def fit(law: Family, link: str | None) -> Fit:
        model = GLM(np.ones(x.size), law, link, weights=counts)
        model = model._replace(names=("mean", *model.names[1:]))
        return PenalizedMLE(model, data).subject_to(**on_mean).solve_with(asked.options)

    if isinstance(family, LogNormal):
        if not family.is_estimated:
            raise InputError("the lognormal's sd must be left to the data, as in cg.LogNormal()")
        ladder = climb(fit(Normal(), "identity"), asked)
        if counts is not None:
            check.within_limit("data", counts.sum(), MOST_OBSERVATIONS, "observations to simulate")
        sample = x if counts is None else x.repeat(counts.astype(np.int64))
        ladder = _above_lognormal(fit(LogNormalByMean(), None), sample, ladder, asked)
    else:
        ladder = climb(fit(family, "identity"), asked)
    unseen = (
        f"The model-free intervals take it that values outside those seen, {x.min():.4g} to "
        f"{x.max():.4g}, are too rare to move the mean: an assumption that these data cannot check."
    )
    labels = ladder.labels if labels is None else labels
    return replace(ladder, labels=labels, notes=(*ladder.notes, unseen))


def _above_lognormal(fit: Fit, x: Array, ladder: Ladder, asked: Asked) -> Ladder:
    """`ladder`, whose upper rungs assume no family, with the lognormal at its foot."""
    error = float(np.linalg.norm(fit.expansion.quadratic.basis[0]))
    working = asked.rung(asked.of(fit), choose(), error)
    pvalue = direction_pvalue(x, asked.level, asked.seed, asked.options)
    skew = (
        asymmetry((x - x.mean())[None], np.ones(x.size))[0] if pvalue < 1 - asked.level else np.nan
    )
    rungs = {**ladder.rungs, WORKING: working, DISPERSION: working}
    return replace(ladder, rungs=judged(rungs, (np.nan, pvalue, skew), asked.level))


def _on_mean(constraint: Constraint, v: Variables) -> Any:
    return constraint(Variables({"mean": v.alpha[0]}, set()))
