"""Intervals and tests for a functional of a prior, over all the priors within the likelihood floor.

A fitted model's own errors leave out the bias of its basis and its penalty. These do not use the
model at all: only the data, the kernel and the fit's constraints on the prior.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import inf, nan
from typing import Any

import numpy as np

from cigopt.bayes.bounds import refinement
from cigopt.bayes.bounds.functionals import Functional, as_functional
from cigopt.bayes.bounds.problem import Bounds
from cigopt.bayes.mixture.model import describe_grid
from cigopt.bayes.npmle.problem import NPMLE
from cigopt.bayes.prior import PriorEstimate
from cigopt.bounds.ranges import Band
from cigopt.data import grid as on_grid
from cigopt.errors import Infeasible, InputError, SolverFailure
from cigopt.inference import laws
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.chi_square import ChiSquare
from cigopt.inference.calibrations.delegated import OnAnother
from cigopt.inference.curve import Curve, Measure, Point, plain
from cigopt.inference.target import Target
from cigopt.solvers import policy, table
from cigopt.solvers.records import Answer, Options
from cigopt.terms.regions import LikelihoodFloor
from cigopt.util.frozen import FrozenMap
from cigopt.util.validation import Array

FLOOR, HELD = "the likelihood floor", "the value held"
# Past this statistic, with a p-value under 1e-22, a held fit may need more digits than a float has.
HOPELESS, FIRST = 100.0, table.CLARABEL.name


class OfPrior(Target):
    """A functional as a target. Its argument is the prior, over the fit's grid."""

    def __init__(self, given: Any, fit: PriorEstimate) -> None:
        functional = as_functional(given)
        self.functional, self.name = functional, functional.name
        self.a, self.b = functional.over(fit.sample.mixture.fixed_on(fit.grid), fit.grid)

    def __len__(self) -> int:
        return len(self.a)

    def value(self, alpha: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.a @ alpha / (self.b @ alpha)

    def jacobian(self, alpha: Array) -> Array:
        return (self.a - self.value(alpha)[:, None] * self.b) / (self.b @ alpha)[:, None]


class FloorCurve(Curve):
    """2 (the best log-likelihood of any prior - the best of those with the functional held).

    `estimate` is the fit's own value, which need not be where this is 0. The likelihood is that of
    the cells that regions of interest see, so `evaluate` and the bounds agree.
    """

    def __init__(self, fit: PriorEstimate, target: OfPrior, options: Options) -> None:
        super().__init__(options)
        self.df, own = len(target), target.value(fit.g)
        self.estimate = own[0] if self.df == 1 else own
        self._functional, self._constraints = target.functional, FrozenMap(fit.prior_constraints)
        self._sample = sample = fit.sample.on(_grid_for(fit, target.functional))
        self._a, self._b = target.functional.over(sample.mixture.fixed_on(sample.grid), sample.grid)
        self._has_cells = sample.mixture.has_kernel or sample.mixture.cells is not None
        self._free = NPMLE.of(sample.binned() if self._has_cells else sample).subject_to(
            **self._constraints
        )
        self._best = self._free.solve_with(options)
        self._ends: dict[float, tuple[float, float]] = {}

    @cached_property
    def _ratios(self) -> Array:
        return self._a[0][self._b[0] > 0] / self._b[0][self._b[0] > 0]

    @property
    def centre(self) -> float:
        weight = self._b[0] @ self._best.g
        return float(self._a[0] @ self._best.g / weight if weight > 0 else self._ratios.mean())

    @property
    def unit(self) -> float:  # type: ignore[override]
        return float(np.ptp(self._ratios) / np.sqrt(self._sample.total)) or 1.0

    def evaluate(self, value: Any) -> Point:
        rows, g = self._a - np.reshape(value, (-1, 1)) * self._b, self._best.g
        if (np.abs(rows @ g) <= 1e-12 * (np.abs(self._a) @ g)).all():
            return Point(value, 0.0, 0.0)
        if ((rows > 0).all(axis=1) | (rows < 0).all(axis=1)).any():
            return Point(value, inf)
        sizes = np.abs(rows) @ g + 1e-9 * np.abs(rows).max(axis=1) + 1e-300
        held = self._free.subject_to(**{HELD: lambda v: rows / sizes[:, None] @ v.g == 0})
        try:
            answer = self._answer(held, value)
        except Infeasible:
            answer = None
        if answer is None:
            return Point(value, inf)
        rates = np.ravel(answer.duals[HELD]) * (self._b @ answer.point["g"]) / sizes
        statistic = max(2 * (self._best.loglik - answer.value), 0.0)
        return Point(value, statistic, -2 * rates[0] if self.df == 1 else nan, answer)

    def _answer(self, held: NPMLE, value: Any) -> Answer | None:
        """None if the held fit is too bad to be certified, and is shown to be that bad."""
        routes = held.routes(self.options)
        if self._has_cells:
            with suppress(SolverFailure):
                return policy.solve(
                    routes, replace(self.options, solver=self.options.solver or FIRST)
                )
            far = self.bounds(HOPELESS)
            if np.any((value < far.low) | (value > far.high)):
                self.caveats[f"a statistic over {HOPELESS:g} is shown as infinite"] = None
                return None
        return policy.solve(routes, self.options)

    def end(self, side: int, cut: float, measure: Measure = plain) -> float:
        if measure is not plain or not self._has_cells:
            return super().end(side, cut, measure)
        if cut not in self._ends:
            found = self.bounds(cut)
            self._ends[cut] = float(np.min(found.low)), float(np.max(found.high))
        return self._ends[cut][side > 0]

    def bounds(self, cut: float) -> Any:
        """The range of each of the functional's values, where the statistic is at most `cut`."""
        floor = LikelihoodFloor(loglik=self._best.loglik - cut / 2)
        problem = Bounds.of(self._sample, self._functional)
        return problem.subject_to(**self._constraints, **{FLOOR: floor}).solve_with(self.options)

    def default_rule(self) -> Calibration:
        grid = describe_grid(self._sample.grid)
        rule = f"the likelihood floor over all priors on {grid}, from {{}}"
        return OnAnother(self, ChiSquare(), rule)


def band(fit: PriorEstimate, functional: Functional, level: float, options: Options) -> Band:
    """The interval at each point of a curve."""
    if not isinstance(functional, Functional) or functional.x is None:
        raise InputError("functional must be a curve, such as cg.PosteriorMean([1, 2, 3])")
    curve = FloorCurve(fit, OfPrior(functional, fit), options)
    found: Band = curve.bounds(laws.cutoff(level))
    return replace(found, pointwise=level)


def _grid_for(fit: PriorEstimate, functional: Functional) -> Array:
    """A default grid ends at the data, which a prior need not; a given one is an assumption."""
    sample = fit.sample
    if sample.mixture.grid is not None or fit.prior_constraints:
        return sample.grid
    grid = refinement.first_grid(sample, sample.mixture.grid_for(sample.units), functional)
    return grid if fit.spike is None else on_grid.including(grid, fit.spike)
