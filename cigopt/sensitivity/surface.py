"""The likelihood of a two-parameter family, on a grid: Anaya-Izquierdo et al., Figures 5 to 11."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.core.result import Result
from cigopt.errors import InputError
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.inference.target import Linear
from cigopt.models.finite import FiniteFamily
from cigopt.sensitivity.mean_profile import ProfileLikelihood
from cigopt.sensitivity.mixed import Member, MixedParameters, parameter_frame
from cigopt.solvers import table
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

# The grid covers every member whose deviance is within this of the best.
REACH = 16.0


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Surface(Result):
    """The deviance over a grid of mixed parameters, with each point's other parameters.

    Attributes:
        natural: The natural parameters: the grid's two axes, and then the two statistics.
        mean: The mean parameters, likewise.
        deviance: -2 log R against the family's best fit.
        working: The members whose second natural parameter is 0, across the grid's means.
    """

    model: FiniteFamily
    natural: Array
    mean: Array
    deviance: Array
    working: Member

    def describe(self) -> list[str]:
        return [f"Deviance of {self.model!r} at {self.deviance.size:,} points"]

    def to_frame(self) -> "pd.DataFrame":
        table = parameter_frame(self.model, self.natural, self.mean)
        return table.assign(deviance=self.deviance.ravel())


def likelihood_surface(
    model: FiniteFamily,
    data: Any,
    points: int = 81,
    *,
    solver: str | None = None,
    tolerance: float = 1e-6,
    time_limit: float | None = None,
) -> Surface:
    """The deviance of a working model with one added statistic, for a contour plot.

    Draw it by `cg.plot(surface, parameters="mixed")`, or "natural", or "mean".

    Args:
        model: A family with two statistics, such as `working.extend(direction)`.
        data: Observations, or `Counts`.
        points: How many along each axis.
        solver: As for `solve`, like `tolerance`, in the fits that set the grid's range.
    """
    profile, count = ProfileLikelihood(model, data), check.integer("points", points, 3, 1000)
    if len(model.names) != 2:
        raise InputError(f"model must have two statistics; got {len(model.names)}")
    options, likelihood = table.options(solver, tolerance, time_limit), profile.likelihood
    curve = profile.mean_curve(options)
    means = likelihood.mean_at(np.linspace(*curve.ends(REACH), count + 2)[1:-1])
    fit = PenalizedMLE(model, likelihood).solve_with(options)
    ends = np.append(fit.curve(Linear(np.eye(2)[1]), options).ends(REACH), 0.0)
    # Where the range has no end, go far enough to see the contours run off.
    known = ends[np.isfinite(ends)]
    span = np.ptp(known) + 4 / np.ptp(model.statistics[:, 1])
    low, high = ends.min().clip(known.min() - span), ends.max().clip(None, known.max() + span)
    nuisance = np.linspace(low - (high - low) / 20, high + (high - low) / 20, count)
    exact = replace(options, solver=None)
    grid = MixedParameters(model, means, nuisance[:, None, None]).solve_with(exact)
    best = likelihood.loss(curve.best.point["alpha"])
    return Surface(
        model=model,
        natural=grid.natural,
        mean=grid.mean,
        deviance=2 * (likelihood.loss_of(likelihood.log_fitted(grid.natural)) - best),
        working=MixedParameters(model, means).solve_with(exact),
    )
