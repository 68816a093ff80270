"""A supremum that rounding hides, because the user's function loses its digits on the way there.

gammaln(size + y) - gammaln(size) is noise long before a negative binomial is Poisson to working
precision. So the search is stopped at a falling sequence of gaps, while it can still be believed.
The parameter that still moves is then held at a progression of values. If the gains fall
geometrically, Aitken's extrapolation gives the supremum; toward a finite optimum they do not.
"""

from dataclasses import replace

import numpy as np

from cigopt.errors import Infeasible, SolverFailure
from cigopt.inference.target import Linear
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.newton.loop import rounding_at
from cigopt.solvers.policy import without_fallback
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

GAPS = 10.0 ** -np.arange(1, 10)
# Once a gap is under this many times the rounding of the loss, the next could not be believed.
CLEAR = 1e5


def follow_to_rounding(problem: SmoothProblem, options: Options) -> tuple[Answer, Array] | None:
    """The supremum, extrapolated, and each parameter's limit; None if that is not what is wrong."""
    with np.errstate(all="ignore"):
        if len(stages := _stages(problem, options)) < 2:
            return None
        before, last = (stage.point["alpha"] for stage in stages[-2:])
        j = int(np.nanargmax(np.append(np.abs(1 - before / last), 0)))
        if j == last.size or not before[j] * last[j] > 0:
            return None
        shares = np.arange(-3, 4) / 3
        # The gains fall as a power of the parameter, or as its exponential.
        for values in (
            last[j] * (last[j] / before[j]) ** shares,
            last[j] + (last[j] - before[j]) * shares,
        ):
            if found := _extrapolated(_held_fits(problem, j, values, last, options), options):
                return replace(
                    found[0], attempts=stages[-1].attempts, duals=stages[-1].duals
                ), found[1]
    return None


def _held_fits(
    problem: SmoothProblem, j: int, values: Array, start: Array, options: Options
) -> list[Answer]:
    """As many as can be certified."""
    fits = []
    for value in values:
        start = np.where(np.arange(start.size) == j, value, start)
        if (fit := held_fit(problem, j, value, start, options)) is None:
            break
        fits.append(fit)
        start = fit.point["alpha"]
    return fits


def held_fit(
    problem: SmoothProblem, j: int, value: float, start: Array, options: Options
) -> Answer | None:
    """The fit with parameter `j` held at `value`, if one route can certify it."""
    held = problem.holding(Linear(np.eye(1, start.size, j)), value, start)
    try:
        return held.answer(without_fallback(held.routes(options), options))
    except (Infeasible, SolverFailure):
        options.time_left()
        return None


def _extrapolated(fits: list[Answer], options: Options) -> tuple[Answer, Array] | None:
    """From the four consecutive fits whose two extrapolations agree best."""
    if len(fits) < 4:
        return None
    values = np.array([fit.value for fit in fits])
    gains = np.diff(values)
    ratios = gains[1:] / gains[:-1]
    suprema = np.where(
        (gains[1:] > 0) & (ratios > 0) & (ratios < 0.9),
        values[2:] + gains[1:] * ratios / (1 - ratios),
        np.nan,
    )
    errors = np.nan_to_num(np.abs(np.diff(suprema)), nan=np.inf)
    if errors[k := int(errors.argmin())] > options.tolerance:
        return None
    points = np.array([fit.point["alpha"] for fit in fits[k + 1 : k + 4]])
    earlier, later = np.diff(points, axis=0)
    running = (later * earlier > 0.8 * earlier**2) & (np.abs(later) > 1e-3 * np.abs(points[-1]))
    limits = np.where(running, np.copysign(np.inf, later), points[-1])
    return replace(fits[k + 3], value=suprema[k + 1], gap=errors[k]), limits


def _stages(problem: SmoothProblem, options: Options) -> list[Answer]:
    """The answers at smaller and smaller gaps, if it is rounding that ends them."""
    stages: list[Answer] = []
    start, single = problem.given_start, without_fallback(problem.routes(options), options)
    for gap in GAPS:
        if stages and stages[-1].gap <= gap:
            continue
        stage = problem._replace(starts=[start], precision=gap)
        try:
            answer = stage.answer(replace(single, tolerance=100 * gap))
        except SolverFailure:
            options.time_left()
            return []
        stages.append(answer)
        start = answer.point["alpha"]
        if not answer.gap > CLEAR * (rounding := rounding_at(problem.likelihood, start)):
            return stages if rounding > 1e-12 * (1 + problem.likelihood.loss(start)) else []
    return []
