"""A supremum that rounding hides, because the user's function loses its digits on the way there.

gammaln(size + y) - gammaln(size) is noise long before a negative binomial is Poisson to working
precision. So the search is stopped at a falling sequence of gaps, while it can still be believed.
Toward a finite optimum its moves shrink with the gap; toward an infinite one they do not.
"""

from dataclasses import replace

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.policy import without_fallback
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

GAPS = 10.0 ** -np.arange(1, 10)
# Once a gap is under this many times the rounding of the loss, the next could not be believed.
CLEAR = 1e5


def rounding_at(problem: SmoothProblem, point: Array) -> float:
    """The noise in the loss near `point`, from differences too high for a smooth part to show."""
    losses = [problem.likelihood.loss(point * (1 + 1e-9 * k)) for k in range(9)]
    return float(np.abs(np.diff(losses, 4)).max() / 8)


def follow_to_rounding(problem: SmoothProblem, options: Options) -> tuple[Answer, Array] | None:
    """The supremum, extrapolated, and each parameter's limit; None if that is not what is wrong."""
    with np.errstate(all="ignore"):
        stages = _stages(problem, options)
    if len(stages) < 3:
        return None
    points = np.array([stage.point["alpha"] for stage in stages[-3:]])
    values, gaps = np.array([(stage.value, stage.gap) for stage in stages[-3:]]).T
    earlier, later = np.diff(points, axis=0) / -np.diff(np.log(gaps))[:, None]
    running = (later * earlier > 0.8 * earlier**2) & (np.abs(later) > 1e-3 * np.abs(points[-1]))
    # What is left to gain is a fixed multiple of the gap.
    first, second = values[1:] - gaps[1:] * np.diff(values) / np.diff(gaps)
    error = abs(second - first) * gaps[2] / gaps[1]
    if not (running.any() and error <= options.tolerance):
        return None
    limits = np.where(running, np.copysign(np.inf, later), points[-1])
    return replace(stages[-1], value=second, gap=error), limits


def _stages(problem: SmoothProblem, options: Options) -> list[Answer]:
    """The answers at smaller and smaller gaps, if it is rounding that ends them."""
    stages: list[Answer] = []
    start, single = problem.first_point, without_fallback(problem.routes(options), options)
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
        if not answer.gap > CLEAR * (rounding := rounding_at(problem, start)):
            return stages if rounding > 1e-12 * (1 + problem.likelihood.loss(start)) else []
    return []
