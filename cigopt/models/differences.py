"""Derivatives by differences, for a function that gives none, and a check of those that it gives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cigopt.errors import InputError
from cigopt.util.validation import Array

# A step is shortened until the second difference is below the first of these, which for a
# log-likelihood is 0.03 standard errors, and lengthened until it is above the second.
GENTLE, AUDIBLE = 1e-3, 1e-8
AGREEMENT = 1e-4


def differences(function: Callable[[Array], Any], x: Array) -> tuple[Array, Array]:
    """The first and second derivatives in `x`, along the leading axes, to fourth order in the step."""
    here = np.asarray(function(x))
    steps = np.diag([_step(function, x, j, here) for j in range(x.size)])
    first, second = np.empty((x.size, *here.shape)), np.empty((x.size, x.size, *here.shape))

    def along(step: Array) -> tuple[Array, Array]:
        ahead, behind, half_ahead, half_behind = (
            function(x + s * step) for s in (1, -1, 0.5, -0.5)
        )
        slope = (8 * (half_ahead - half_behind) - (ahead - behind)) / 6
        return slope, (16 * (half_ahead + half_behind) - (ahead + behind) - 30 * here) / 3

    for j, step in enumerate(steps):
        first[j], second[j, j] = along(step)
        for k in range(j):
            second[j, k] = second[k, j] = (
                along(step + steps[k])[1] - second[j, j] - second[k, k]
            ) / 2
    lengths = steps.diagonal().reshape(-1, *[1] * here.ndim)
    return first / lengths, second / lengths / lengths[:, None]


def require_agreement(name: str, claimed: tuple[Any, Any], found: tuple[Array, Array]) -> None:
    """Refuse first and second derivatives that are not those `found` by `differences`."""
    for order, mine, theirs in zip(("first", "second"), claimed, found, strict=True):
        usable = np.isfinite(theirs)
        miss = np.abs(np.where(usable, mine - theirs, 0)).max()
        if not miss <= AGREEMENT * np.abs(theirs[usable]).max(initial=0) + 1e-7:
            raise InputError(f"the {order} derivatives of {name} disagree with its differences")


def _step(function: Callable[[Array], Any], x: Array, j: int, here: Array) -> float:
    length, axis, grown = 1e-2 * (abs(x[j]) or 1.0), np.arange(x.size) == j, 0
    noise = AUDIBLE * np.abs(here).mean() * 1e-2
    for _ in range(60):
        ahead, behind = function(x + length * axis), function(x - length * axis)
        bent = float(np.abs(ahead + behind - 2 * here).mean())
        if not bent <= GENTLE:
            length, grown = length / 4, 60
        elif bent < noise and grown < 12:
            length, grown = length * 4, grown + 1
        else:
            break
    return float((x[j] + length) - x[j])
