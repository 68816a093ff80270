"""Newton's method on many small problems at once, such as the refits of a bootstrap.

It settles only those that are plainly regular. The caller solves the others one by one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from cigopt.solvers.records import Options
from cigopt.util.validation import Array

MAX_STEPS = 30
# The last step is still taken, so this gap leaves an error of about 1e-11 standard errors.
PRECISION = 1e-10
# The least curvature, in any direction, of an optimum that is certified here.
FLAT = 1e-3
# A step is halved if it ends on a slope that rises by this share of the fall at its start.
OVERSHOOT = 0.8


class Stack(ABC):
    """An objective for each row of some `data`, all in the same variables x.

    Attributes:
        start: Where every search begins. A unit of x is roughly a standard error.
        size: How many rows its methods take at a time, so that the arrays stay in the cache.
    """

    start: Array
    size: int

    @abstractmethod
    def draw(self, streams: Sequence[np.random.Generator], method: str) -> Array:
        """A row of data from each stream, which is used exactly as for a single refit."""

    @abstractmethod
    def derivatives(self, data: Array, x: Array) -> tuple[Array, Array]:
        """Each objective's gradient and Hessian at its own row of `x`. They may be NaN."""

    @abstractmethod
    def is_attained(self, data: Array, x: Array) -> Array:
        """Which rows, being stationary with curvature above `FLAT`, are at the optimum sought."""

    @abstractmethod
    def parameters(self, x: Array) -> Array:
        """alpha, at each row."""

    def estimates(self, x: Array) -> Array:
        """The values of a fit's `estimates()` at each row."""
        return self.parameters(x)

    def step_limit(self, x: Array, step: Array) -> Any:
        """For each row, the largest share of its step that is worth trying."""
        return 1.0

    def ratios(self, data: Array, rows: Array, options: Options) -> Array:
        """-2 log R of the hypothesis that `rows` alpha is as at `start`; NaN where in doubt."""
        return np.full(len(data), np.nan)


def minimize_each(stack: Stack, data: Array, options: Options) -> Array:
    """The minimiser for each row of `data`, certified by its Newton decrement; or a row of NaN."""
    here = np.tile(stack.start, (len(data), 1))
    last, found = np.full_like(here, np.nan), np.full_like(here, np.nan)
    live, move, fall = np.arange(len(data)), np.zeros_like(here), np.zeros(len(data))
    pending, identity = data, np.eye(stack.start.size)
    for _ in range(MAX_STEPS):
        options.time_left()
        x = here + move
        gradient, hessian = derivatives_of(stack, pending, x)
        is_taken = np.isfinite(hessian.sum(axis=(1, 2)))
        is_taken &= np.vecdot(gradient, move) <= OVERSHOOT * fall
        hessian[~is_taken] = identity
        step, is_definite = _newton_steps(gradient, hessian)
        gap = -np.vecdot(gradient, step)
        share = stack.step_limit(x, step) * np.ones(live.size)
        here = np.where(is_taken[:, None], x, here)
        move = np.where(is_taken[:, None], share[:, None] * step, move / 2)
        fall = np.where(is_taken, share * gap, fall / 2)
        if (is_done := is_taken & (gap <= min(PRECISION, options.tolerance))).any():
            sound = is_done & is_definite
            last[live[sound]], found[live[sound]] = x[sound], (x + step)[sound]
            if is_done.all():
                break
            live, pending, here, move, fall = (
                one[~is_done] for one in (live, pending, here, move, fall)
            )
    is_attained = np.concatenate(_in_parts(stack.is_attained, stack.size, data, last))
    return np.where(is_attained[:, None], found, np.nan)


def derivatives_of(stack: Stack, data: Array, x: Array) -> tuple[Array, Array]:
    """`stack.derivatives`, for any number of rows."""
    gradients, hessians = zip(*_in_parts(stack.derivatives, stack.size, data, x), strict=True)
    return np.concatenate(gradients), np.concatenate(hessians)


def _in_parts(method: Callable[[Array, Array], Any], size: int, data: Array, x: Array) -> list[Any]:
    return [method(data[k : k + size], x[k : k + size]) for k in range(0, len(x), size)]


def _newton_steps(gradient: Array, hessian: Array) -> tuple[Array, Any]:
    """The steps, with negative curvature reflected, and which Hessians are above `FLAT`."""
    with suppress(np.linalg.LinAlgError):
        np.linalg.cholesky(hessian - FLAT * np.eye(gradient.shape[1]))
        return -np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0], True
    values, vectors = np.linalg.eigh(hessian)
    along = (gradient[:, None] @ vectors) / np.maximum(np.abs(values), FLAT)[:, None]
    return -np.vecdot(vectors, along), values[:, 0] > FLAT
