"""Regions of interest that are balls about the data's own distribution, or about a given one."""

from collections.abc import Mapping
from copy import deepcopy

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.constraints import Variables
from cigopt.core.hints import Hints
from cigopt.data.counts import Counts
from cigopt.terms import entropy
from cigopt.util import validation as check
from cigopt.util.frozen import Frozen
from cigopt.util.validation import Array


class _Ball(Frozen):
    def __init__(self, radius: float, centre: ArrayLike | None = None) -> None:
        self.radius = check.positive_scalar("radius", radius)
        listed = list(centre.values()) if isinstance(centre, Mapping) else centre
        self.centre = None if listed is None else check.distribution("centre", listed)
        self._given = deepcopy(centre)

    def _centre(self, v: Variables) -> Array:
        if self.centre is None:
            return v.best_fit
        return check.distribution("centre", v.data.over("centre", self._given))


class _FisherBall(_Ball):
    """A ball whose radius is a squared Fisher distance, to first order."""

    @property
    def hints(self) -> Hints:
        return Hints(reach=self.reach)

    def reach(self, data: Counts) -> float:
        """Roughly how far the region extends from the data, in Fisher distance."""
        return np.sqrt(self.radius) if self.centre is None else np.inf

    def _on_support(self, v: Variables) -> tuple[Array, cp.Expression, list[cp.Constraint]]:
        """The centre and pi on the centre's support, and the constraint that empties the rest."""
        centre, pi = self._centre(v), v.pi
        held = centre > 0
        return (centre, pi, []) if held.all() else (centre[held], pi[held], [pi[~held] == 0])


class KLBall(_FisherBall):
    """sum_i pi_i log(pi_i / centre_i) <= radius.

    It leaves no mass where the centre has none. For the divergence the other way round, which
    does, use `LikelihoodFloor`.

    Args:
        radius: A chi-square quantile over 2n matches a likelihood ratio test to first order.
        centre: By default `v.best_fit`, the data's own frequencies or a mixture's NPMLE.
    """

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        centre, pi, rest = self._on_support(v)
        ratio, heavy = cp.multiply(1 / centre, pi), entropy.is_heavy(centre, self.radius)
        parts = []
        if heavy.any():
            parts.append(entropy.near_one(ratio[heavy], centre[heavy], self.radius, reverse=False))
        if not heavy.all():
            parts.append(centre[~heavy] @ cp.kl_div(ratio[~heavy], 1))
        return [sum(parts[1:], parts[0]) <= self.radius, *rest]


class ChiSquareBall(_FisherBall):
    """sum_i (pi_i - centre_i)^2 / centre_i <= radius: the Fisher distance of Definition 7.

    It leaves no mass where the centre has none.

    Args:
        radius: A chi-square quantile over n matches a likelihood ratio test to first order.
        centre: By default `v.best_fit`, the data's own frequencies or a mixture's NPMLE.
    """

    def __call__(self, v: Variables) -> list[cp.Constraint]:
        centre, pi, rest = self._on_support(v)
        standard = cp.multiply(1 / np.sqrt(self.radius * centre), pi - centre)
        return [self.radius * cp.sum_squares(standard) <= self.radius, *rest]


class TotalVariationBall(_Ball):
    """sum_i |pi_i - centre_i| / 2 <= radius: at most that share of the mass is moved.

    Args:
        radius: The share.
        centre: By default `v.best_fit`, the data's own frequencies or a mixture's NPMLE.
    """

    def __call__(self, v: Variables) -> cp.Constraint:
        return cp.norm1(v.pi - self._centre(v)) / 2 <= self.radius
