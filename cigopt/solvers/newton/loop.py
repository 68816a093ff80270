"""The one Newton loop. The direct and sequential routes differ only in who solves the step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.solvers.records import Effort, Options
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

MAX_STEPS = 200
SUFFICIENT_DECREASE = 1e-4
# The last step is still taken, so this leaves an error far below rounding.
FULL_PRECISION = 1e-15
# A step with a gap below this would move no digit that matters.
NEGLIGIBLE = 1e-18


class Loss(Protocol):
    """A smooth function to minimise, infinite outside its domain."""

    def loss(self, x: Array, /) -> float:
        """The function's value."""

    def derivatives(self, x: Array, /) -> Quadratic:
        """Its gradient and curvature."""

    def step_limit(self, x: Array, step: Array, /) -> float:
        """The largest share of `step`, at most 1, that is worth trying."""


@dataclass(frozen=True)
class Step:
    """The minimiser of a local model, with the model's own certificate and multipliers.

    `multipliers` gives the duals by name, and the names of the inequalities that bind.
    `merit_penalty` weighs the violation of constraints that the model holds only in linearised form.
    """

    target: Array
    gap: float = 0.0
    violation: float = 0.0
    multipliers: Callable[[], tuple[Mapping[str, Any], tuple[str, ...]]] = lambda: ({}, ())
    effort: Effort = field(default_factory=Effort)
    merit_penalty: Callable[[Array], float] | None = None


@dataclass(frozen=True)
class Descent:
    """Where the loop stopped. `gap` is the squared Newton decrement plus the last step's gap."""

    x: Array
    value: float
    gap: float
    last: Step
    model: Quadratic
    effort: Effort


Stepper = Callable[[Array, Quadratic], Step]


def rounding_at(loss: Loss, x: Array) -> float:
    """The noise in the loss near `x`, from differences too high for a smooth part to show."""
    losses = [loss.loss(x * (1 + 1e-12 * k)) for k in range(9)]
    return float(np.abs(np.diff(losses, 4)).max() / 8)


def minimize(
    loss: Loss,
    penalty: Callable[[Array], float],
    start: Array,
    stepper: Stepper,
    options: Options,
    target_gap: float = FULL_PRECISION,
    *,
    steps: int = MAX_STEPS,
    is_feasible: bool = False,
) -> Descent:
    """Minimise loss + penalty from `start`, which is in the domain.

    If `start` `is_feasible` so is every iterate, and the last step is taken only where it helps.
    """
    x, smooth, rough = start, loss.loss(start), penalty(start)
    if not np.isfinite(smooth):
        raise SolverFailure("the starting point is outside the domain")
    effort, previous, is_drowned = Effort(), np.inf, False
    for taken in range(steps + 1):
        options.time_left()
        model = loss.derivatives(x)
        step = stepper(x, model)
        effort += Effort(1, step.effort.compile_time)
        move = step.target - x
        slope = float(model.gradient @ move) + penalty(step.target) - rough
        hessian = model.curvature(move)
        noise = 1e-13 * (abs(smooth) + abs(rough)) + 1e-14
        gap = max(abs(slope) - noise, hessian)
        if not np.isfinite(gap):
            raise SolverFailure("the derivatives are not finite")
        stalled = 0.9 * previous <= gap <= 1e-2 * options.tolerance
        if gap <= target_gap or stalled or taken == steps:
            break
        # On the way to infinity a user's function may lose its digits, and any gain is then noise.
        is_crawling = is_feasible and 0.05 * previous < gap < 1e-3
        if is_drowned := is_crawling and gap < 30 * rounding_at(loss, x):
            break
        previous = gap
        # Only a step toward feasibility can have slope + bend > 0, and it may rise by that much.
        allowed_increase = 2 * max(slope + hessian, 0.0)
        owed = step.merit_penalty(x) if step.merit_penalty else 0.0
        share = loss.step_limit(x, move)
        while share > 1e-13:
            trial = step.target if share == 1 else x + share * move
            values = loss.loss(trial), penalty(trial)
            if step.merit_penalty:
                allowed = (
                    owed - step.merit_penalty(trial) + SUFFICIENT_DECREASE * share * (slope - owed)
                )
            else:
                allowed = share * (
                    allowed_increase + SUFFICIENT_DECREASE * (slope - allowed_increase)
                )
            if sum(values) <= smooth + rough + allowed + 100 * noise:
                break
            share /= 2
        else:
            break
        x, (smooth, rough) = trial, values
    stays = is_feasible and (gap <= NEGLIGIBLE or is_drowned or not steps)
    value = smooth + rough if stays else loss.loss(step.target) + penalty(step.target)
    if stays or (is_feasible and not value <= smooth + rough + 100 * noise):
        return Descent(x, smooth + rough, gap + step.gap, step, model, effort)
    gap = max(gap + step.gap, value - smooth - rough - 100 * noise)
    return Descent(step.target, value, gap if np.isfinite(value) else np.inf, step, model, effort)
