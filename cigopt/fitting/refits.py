"""The refits of a bootstrap, many at a time, for a likelihood whose sampler has a `stack`."""

from typing import TYPE_CHECKING

import numpy as np

from cigopt.core.batch import Batch, Record, Streams
from cigopt.core.sequential import with_zeros
from cigopt.existence.verdict import Existence
from cigopt.inference.target import Target
from cigopt.solvers.newton.stack import PRECISION, Stack, minimize_each
from cigopt.solvers.records import Answer, Attempt, Options
from cigopt.solvers.table import DIRECT
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit


def batch_of_refits(fit: "Fit", method: str, record: Record, options: Options) -> Batch | None:
    """Gives the `estimates()` of the refits, or else makes each a `Fit` to `record`."""
    if (stack := _stack(fit, fit.alpha, method, options)) is None:
        return None
    if fit.problem.constraints:
        return _constrained(fit, stack, method, record)

    def run(streams: Streams, options: Options) -> Array:
        x = minimize_each(stack, stack.draw(streams, method), options)
        return stack.estimates(x) if record is None else stack.parameters(x)

    def finish(alpha: Array, rng: np.random.Generator, options: Options) -> Array:
        problem = fit.problem.resample(fit, rng, method)
        smooth, gap = problem._prepared(options), min(PRECISION, options.tolerance)
        value = smooth.likelihood.saturated - smooth.objective(alpha)
        attempt = Attempt("direct", DIRECT, "optimal", True, value, gap, 0.0)
        answer = Answer({"alpha": alpha}, value, gap, 0.0, status=fit.status, attempts=(attempt,))
        assert record is not None
        return record(problem._fit(Existence(fit.existence.evidence, smooth, answer), options))

    return Batch(run, _size(stack), None if record is None else finish)


def _constrained(fit: "Fit", stack: Stack, method: str, record: Record) -> Batch | None:
    """Under constraints a `Fit` needs multipliers by name, so it takes one step of its own."""
    reading = fit.existence.problem.read_once(fit.point).reading
    centre = stack.parameters(stack.start[None])[0]
    basis = (stack.parameters(np.eye(stack.start.size)) - centre).T
    if reading is None or (allowed := reading.cone_set(centre, basis)) is None:
        return None

    def run(streams: Streams, options: Options) -> Array:
        x = allowed.minimize_each(stack, stack.draw(streams, method), options)
        return with_zeros(stack.parameters(x), centre, basis, x)

    def finish(alpha: Array, rng: np.random.Generator, options: Options) -> Array:
        assert record is not None
        problem = fit.problem.resample(fit, rng, method)._replace(start=alpha, _reading=reading)
        return record(problem.solve_with(options))

    return Batch(run, _size(stack), None if record is None else finish)


def batch_of_ratios(fit: "Fit", target: Target, alpha: Array, options: Options) -> Batch | None:
    """Gives -2 log R at the target's true value, for data drawn at `alpha`."""
    rows, method = target.matrix, "parametric"
    if rows is None or fit.problem.constraints:
        return None
    if (stack := _stack(fit, alpha, method, options)) is None:
        return None

    def run(streams: Streams, options: Options) -> Array:
        return stack.ratios(stack.draw(streams, method), rows, options)

    return Batch(run, _size(stack))


def _size(stack: Stack) -> int:
    """Newton's loop costs as much for a few rows as for many, so it takes several parts at once."""
    return min(7 * stack.size, 512)


def _stack(fit: "Fit", alpha: Array, method: str, options: Options) -> Stack | None:
    problem, sampler = fit.problem, fit.likelihood.sampler
    is_plain = options.refine and not problem.restarts
    is_plain &= fit.likelihood.convex or not problem.constraints
    if sampler is None or not (is_plain and fit.exists and np.isfinite(alpha).all()):
        return None
    with np.errstate(all="ignore"):
        return sampler.stack(alpha, problem.penalty, method)
