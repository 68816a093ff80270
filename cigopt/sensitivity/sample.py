"""The ladder for the mean of a continuous sample, as a regression on a constant."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cigopt.core.constraints import Constraint, Variables
from cigopt.data.counts import Counts, observations
from cigopt.data.labels import labels_of
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.models.families.base import Family
from cigopt.models.families.gamma import Gamma
from cigopt.models.families.normal import Normal
from cigopt.models.glm import GLM
from cigopt.sensitivity.climb import Asked, climb
from cigopt.sensitivity.ladder import Ladder
from cigopt.util import validation as check

FEWEST_VALUES = 3


def climb_sample(
    family: Any, data: Any, constraints: Mapping[str, Constraint], asked: Asked
) -> Ladder:
    """Every rung is about the population's mean."""
    if not isinstance(family, Normal | Gamma):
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

    ladder = climb(fit(family, "identity"), asked)
    unseen = (
        f"The model-free intervals take it that values outside those seen, {x.min():.4g} to "
        f"{x.max():.4g}, are too rare to move the mean: an assumption that these data cannot check."
    )
    labels = ladder.labels if labels is None else labels
    return replace(ladder, labels=labels, notes=(*ladder.notes, unseen))


def _on_mean(constraint: Constraint, v: Variables) -> Any:
    return constraint(Variables({"mean": v.alpha[0]}, set()))
