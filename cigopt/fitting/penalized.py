"""Penalized maximum likelihood: Efron (4.1)."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.labels import by_name
from cigopt.errors import InputError
from cigopt.fitting.dispersion import Pilot, estimate_dispersion
from cigopt.fitting.fit import Fit
from cigopt.fitting.profile import ProfileCurve, read_contrast
from cigopt.fitting.verdict import announce, fit_in_closure
from cigopt.inference import results as inference
from cigopt.inference.resampling import Replicates, replicate
from cigopt.inference.results import Interval, Profile, TestResult
from cigopt.models.likelihood import Likelihood, Model
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers import table
from cigopt.solvers.records import Answer, Options
from cigopt.terms.penalties import Norm
from cigopt.terms.penalty import bind_penalty
from cigopt.util import validation as check
from cigopt.util.validation import Array


class PenalizedMLE(SmoothProblem[Fit]):
    """maximise  loglik(alpha) - penalty(alpha).

    No starting value is needed, and every mean stays within its family's range. An sd or shape
    that is not given is estimated from the best fit under the constraints, with no penalty.

    Args:
        model: Such as a `GLM` or a `FiniteFamily`.
        data: The responses or counts.
        penalty: `Norm`, `Ridge`, `Lasso`, or any object with a convex `expression(alpha)`.
        start: Where to begin, in place of the model's own start.
        restarts: How many random starts to try as well, where the likelihood is not concave.
        seed: Their seed.
    """

    resampling = ("parametric", "case")

    def __init__(
        self,
        model: Model,
        data: Any,
        penalty: Any = None,
        *,
        start: ArrayLike | Mapping[Any, float] | None = None,
        restarts: int = 0,
        seed: int = 0,
    ) -> None:
        check.instance("model", model, Model, "a model, such as cg.GLM(X, cg.Poisson())")
        self.model = model
        self.bound = data if isinstance(data, Likelihood) else model.likelihood(data)
        default = self.bound.default_norm
        self.penalty = bind_penalty(
            Norm(default) if penalty is None and default else penalty, self.bound
        )
        self.restarts, self.seed = check.integer("restarts", restarts), check.integer("seed", seed)
        if start is not None:
            self.start = by_name("start", start, self.bound.names)
            with np.errstate(all="ignore"):
                if not self.bound.loss(self.start) < np.inf:
                    raise InputError("start is a point at which the data have zero likelihood")

    @cached_property
    def likelihood(self) -> Likelihood:  # type: ignore[override]
        """The model bound to the data, with any sd or shape estimated."""
        return self.bound if self.bound.dispersion is None else self._pilot.likelihood

    @cached_property
    def _pilot(self) -> Pilot:
        return estimate_dispersion(self, self.bound, Options())

    def starting_points(self) -> Iterable[Array]:
        """The search that estimated a dispersion is not made again."""
        if self.bound.dispersion is None or self.hypothesis is not None or self.starts:
            return super().starting_points()
        return [self._pilot.alpha]

    def solve(
        self, solver: str | None = None, tolerance: float = 1e-6, time_limit: float | None = None
    ) -> Fit:
        """A certified fit. If the estimate does not exist, a `BoundaryWarning` and a `LimitFit`."""
        return announce(super().solve(solver, tolerance, time_limit))

    def solve_with(self, options: Options) -> Fit:
        if self.bound.dispersion is not None and "_pilot" not in vars(self):
            # So that the time limit covers the pilot fit too.
            vars(self)["_pilot"] = estimate_dispersion(self, self.bound, options)
        return fit_in_closure(self, options)

    def solution(self, answer: Answer) -> Fit:
        alpha, likelihood = answer.point["alpha"], self.likelihood
        loglik = answer.value + self.penalty_at(alpha)
        if likelihood.dispersion is not None:
            loglik = likelihood.loglik(alpha)
        return (self.model.fit_type or Fit)(
            **answer.report(),
            alpha=alpha,
            fitted=likelihood.fitted(alpha),
            loglik=loglik,
            exists=True,
            likelihood=likelihood,
            problem=self,
        )

    def test(
        self,
        parameter: Any,
        value: float = 0.0,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        *,
        bootstrap: int | None = None,
        seed: int = 0,
        n_jobs: int = 1,
    ) -> TestResult:
        """The likelihood ratio test that `parameter` equals `value`, under the constraints.

        Args:
            parameter: A name or a position; or a contrast, as a vector or as weights by name.
            solver: As for `solve`, like `tolerance` and `time_limit`.
            bootstrap: The number of data sets to draw under the null, in place of the chi-square
                law. `seed` and `n_jobs` are those of `cg.bootstrap`.
        """
        value = check.scalar("value", value)
        name, curve = self._curve(parameter, table.options(solver, tolerance, time_limit))
        statistic, freedom = curve.statistic(value), self.likelihood.residual_df
        pvalue, calibration = float(inference.pvalue(statistic, 1, freedom)), self._law(curve)
        if bootstrap is not None and (null := curve.solve(value)) is not None:
            drawn = self._calibrate(curve, null.point["alpha"], value, bootstrap, seed, n_jobs)
            pvalue, calibration = drawn.pvalue(statistic), drawn.calibration
        return TestResult(
            name=name, null=value, statistic=statistic, pvalue=pvalue, calibration=calibration
        )

    def interval(
        self,
        parameter: Any,
        confidence_level: float = 0.95,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        *,
        bootstrap: int | None = None,
        seed: int = 0,
        n_jobs: int = 1,
    ) -> Interval:
        """The values of `parameter` that `test` does not reject. An unbounded end is infinite.

        With `bootstrap`, the cut-off is the statistic's quantile over data drawn from the fit.
        """
        level = check.level("confidence_level", confidence_level)
        name, curve = self._curve(parameter, table.options(solver, tolerance, time_limit))
        if bootstrap is None:
            low, high = curve.ends(inference.cutoff(level, 1, self.likelihood.residual_df))
            calibration = self._law(curve)
        else:
            if not np.isfinite(curve.estimate):
                raise InputError(f"bootstrap needs a finite estimate of {name} to draw from")
            drawn = self._calibrate(curve, curve.alpha, curve.estimate, bootstrap, seed, n_jobs)
            if (cut := drawn.cutoff(level)) <= 10 * tolerance:
                raise InputError(
                    f"bootstrap cannot calibrate {name}: nearly all data drawn from this fit "
                    f"give the same estimate"
                )
            (low, high), calibration = curve.ends(cut), drawn.calibration
        return Interval(
            name=name,
            estimate=curve.estimate,
            low=float(low),
            high=float(high),
            confidence_level=level,
            calibration=calibration,
        )

    def profile(
        self,
        parameter: Any,
        grid: ArrayLike | None = None,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> Profile:
        """The statistic of `test` at each value in `grid`; by default, across the 99.9% interval."""
        name, curve = self._curve(parameter, table.options(solver, tolerance, time_limit))
        freedom = self.likelihood.residual_df
        values = check.vector("grid", curve.grid() if grid is None else grid)
        statistic = np.zeros(values.size)
        for i in np.argsort(np.abs(values - curve.contrast @ curve.alpha)):
            statistic[i] = curve.statistic(float(values[i]))
        return Profile(
            name=name,
            grid=values,
            statistic=statistic,
            calibration=self._law(curve),
            residual_df=freedom,
        )

    def resample(self, solution: Fit, rng: np.random.Generator, method: str) -> Self:
        """This problem on data drawn from `solution`, or on cases drawn with replacement."""
        if method == "case":
            return self._on(self.likelihood.resample(rng), solution.alpha)
        if not solution.exists:
            raise InputError(
                "a parametric bootstrap needs a fit that exists; add a penalty, or pass method='case'"
            )
        return self._simulated(solution.alpha, rng)

    def _simulated(self, alpha: Array, rng: np.random.Generator) -> Self:
        with np.errstate(all="ignore"):
            drawn = self.likelihood.with_data(self.likelihood.simulate(alpha, rng))
        return self._on(drawn, alpha)

    def _on(self, likelihood: Likelihood, alpha: Array) -> Self:
        with np.errstate(all="ignore"):
            usable = np.isfinite(alpha).all() and likelihood.loss(alpha) < np.inf
        return self._replace(bound=likelihood, start=alpha if usable else None)

    def _curve(self, parameter: Any, options: Options) -> tuple[str, ProfileCurve]:
        name, contrast = read_contrast(parameter, self.bound.names)
        return name, self.solve_with(options).profiler(contrast, options)

    def _law(self, curve: ProfileCurve) -> str:
        return inference.approximate(*curve.reasons, residual_df=self.likelihood.residual_df)

    def _calibrate(
        self, curve: ProfileCurve, alpha: Array, value: float, count: int, seed: int, n_jobs: int
    ) -> Replicates:
        contrast = curve.contrast

        def statistic(rng: np.random.Generator, options: Options) -> float:
            fit = self._simulated(alpha, rng).solve_with(options)
            return fit.profiler(contrast, options).evaluate(value)[0]

        return replicate(statistic, count, seed, n_jobs, curve.options)
