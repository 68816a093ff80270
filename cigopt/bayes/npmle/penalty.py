"""A penalty on the masses of a prior."""

from typing import Any

import numpy as np

from cigopt.bayes.mixture.sample import Sample
from cigopt.bayes.npmle.steps import MixtureLoss
from cigopt.errors import InputError
from cigopt.models.likelihood import Likelihood
from cigopt.terms.penalty import Penalty, bind_penalty
from cigopt.util.validation import Array


class _OverMasses(Likelihood):
    """What a penalty is bound to: a parameter for each grid point, named by its value."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.names = sample, tuple(sample.grid.tolist())

    def start(self) -> Array:
        return np.full(self.sample.grid.size, 1 / self.sample.grid.size)

    def loss(self, alpha: Array) -> float:
        return MixtureLoss(self.sample).loss(alpha)


def on_masses(penalty: Any, sample: Sample) -> Penalty | None:
    """What a user gave as a penalty, ready for a prior on the sample's grid."""
    if penalty is None:
        return None
    likelihood = _OverMasses(sample)
    folded, bound = bind_penalty(penalty, likelihood, np.zeros(sample.grid.size, dtype=bool))
    if folded is not likelihood:
        raise InputError(f"penalty must be a convex expression in the masses; got {penalty!r}")
    return bound
