"""-2 log R of empirical likelihood as a curve, and its quick form for one mean."""

from math import inf, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.data.counts import resample_counts
from cigopt.empirical.mean_dual import MeanDual
from cigopt.errors import InputError
from cigopt.inference.curve import Curve, Point
from cigopt.inference.resampling import Task
from cigopt.inference.target import Target
from cigopt.solvers.records import Options
from cigopt.util.linalg import Quadratic, dependent_columns
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.empirical.likelihood import EmpiricalLikelihood


class LikelihoodRatio(Curve):
    """What every curve of empirical likelihood shares: its two calibrations."""

    def __init__(self, problem: "EmpiricalLikelihood", target: Target, options: Options) -> None:
        super().__init__(options)
        self.problem, self.target, self.df = problem, target, len(target)

    def replicate(self, null: Point | None) -> Task:
        """The statistic of a true null: data come from the best fit, which has the estimate."""
        problem, target, estimate, pi = self.problem, self.target, self.estimate, None
        if problem.constraints or problem.equations.surplus:
            pi = problem._replace(theta=None).solve_with(self.options).pi
        # Data that cannot be resampled are an error here, and not a failed refit.
        resample_counts(problem.data, np.random.default_rng(0))

        def statistic(rng: np.random.Generator, options: Options) -> float:
            drawn = problem.with_data(resample_counts(problem.data, rng, pi))
            return drawn.curve(target, options).evaluate(estimate).statistic

        return statistic

    def bartlett_factor(self) -> float:
        """1 + (E|z|^4 / 2 - sum_jkl E(z_j z_k z_l)^2 / 3) / (n d), for whitened terms z."""
        problem = self.problem
        equations, shares = problem.equations, problem.data.frequencies
        if problem.constraints or equations.surplus or len(self.target) < len(problem.names):
            raise InputError(
                "bartlett has no formula with constraints, surplus equations or parameters that "
                "are profiled out; use bootstrap"
            )
        terms, shares = equations.terms(equations.root(shares))[shares > 0], shares[shares > 0]
        terms = np.delete(terms, dependent_columns(terms), axis=1)
        if not terms.size:
            return 1.0
        z = terms @ Quadratic.from_rows(terms[0], terms, shares).basis
        fourth = shares @ np.square(z).sum(axis=1) ** 2
        if len(z) < z.shape[1] ** 2:  # The same sum is then cheaper by pairs of observations.
            pairs = (part @ z.T for part in np.array_split(z, 1 + len(z) // 64))
            third = shares @ np.concatenate([(one * one * one) @ shares for one in pairs])
        else:
            third = sum(np.square((z.T * (shares * column)) @ z).sum() for column in z.T)
        return float(1 + (fourth / 2 - third / 3) / (problem.data.total * z.shape[1]))


class MeanRatio(LikelihoodRatio):
    """One mean with no constraint: a search in one multiplier."""

    def __init__(
        self, problem: "EmpiricalLikelihood", target: Target, dual: MeanDual, options: Options
    ) -> None:
        super().__init__(problem, target, options)
        self.dual, self.limits = dual, (dual.low, dual.high)
        self._rates: dict[bool, float] = {}  # On each side, the last multiplier over its offset.

    @property
    def estimate(self) -> float:
        return self.dual.moments[0]

    @property
    def unit(self) -> float:  # type: ignore[override]
        return sqrt(self.dual.moments[1] / self.dual.total)

    def evaluate(self, value: Any) -> Point:
        offset = value - self.estimate
        rate = self._rates.get(offset > 0)
        loss, multiplier = self.dual.loss_at(value, self.options, rate and rate * offset)
        self._rates[offset > 0] = multiplier / (offset or inf)
        return Point(value, 2 * loss, -2 * self.dual.total * multiplier)

    def statistics(self, grid: Array) -> Array:
        return 2 * self.dual.profile(grid, self.options)

    def guess(self, side: int, cut: float) -> float:
        """The end to second order, where the multiplier is nearly linear."""
        estimate, variance, third = self.dual.moments
        if not variance:
            return (estimate + self.limits[side > 0]) / 2
        half, skew = sqrt(cut) * self.unit, cut * third / (3 * self.dual.total * variance)
        return estimate + side * half + max(-half / 2, min(half / 2, skew))
