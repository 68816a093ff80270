"""The refits of a bootstrap, many at a time, for a likelihood whose sampler has a `stack`."""

from typing import TYPE_CHECKING

import numpy as np

from cigopt.core.batch import Batch, Streams
from cigopt.inference.target import Target
from cigopt.solvers.newton.stack import Stack, minimize_each
from cigopt.solvers.records import Options
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit


def batch_of_estimates(fit: "Fit", method: str, options: Options) -> Batch | None:
    """Gives the `estimates()` of the refits."""
    if (stack := _stack(fit, fit.alpha, method, options)) is None:
        return None

    def run(streams: Streams, options: Options) -> Array:
        return stack.estimates(minimize_each(stack, stack.draw(streams, method), options))

    return Batch(run, stack.size)


def batch_of_ratios(fit: "Fit", target: Target, alpha: Array, options: Options) -> Batch | None:
    """Gives -2 log R at the target's true value, for data drawn at `alpha`."""
    rows, method = target.matrix, "parametric"
    if rows is None or (stack := _stack(fit, alpha, method, options)) is None:
        return None

    def run(streams: Streams, options: Options) -> Array:
        return stack.ratios(stack.draw(streams, method), rows, options)

    return Batch(run, stack.size)


def _stack(fit: "Fit", alpha: Array, method: str, options: Options) -> Stack | None:
    problem, sampler = fit.problem, fit.likelihood.sampler
    is_plain = options.refine and not (problem.constraints or problem.restarts)
    if sampler is None or not (is_plain and fit.exists and np.isfinite(alpha).all()):
        return None
    with np.errstate(all="ignore"):
        return sampler.stack(alpha, problem.penalty, method)
