"""Empirical likelihood: Anaya-Izquierdo et al., Theorem 4, and its extension to equations."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.counts import Counts, observations, resample_counts, tabulate
from cigopt.data.labels import Rows, by_name, column_labels, labels_of
from cigopt.empirical.equation_ratio import EquationRatio
from cigopt.empirical.equations import Equations, Means
from cigopt.empirical.mean_dual import MeanDual
from cigopt.empirical.ratio import LikelihoodRatio, MeanRatio
from cigopt.empirical.reweighting import EmpiricalFit, Reweighting
from cigopt.errors import InputError
from cigopt.fitting.profile import read_contrast
from cigopt.inference import results as inference
from cigopt.inference.resampling import ByCase, Replicates, replicate
from cigopt.inference.results import Interval, Profile, TestResult
from cigopt.solvers import table
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.linalg import Quadratic, dependent_columns
from cigopt.util.validation import Array


class EmpiricalLikelihood(Reweighting, ByCase):
    """maximise  sum_i n_i log pi_i  over distributions pi with  sum_i t_i pi_i = mean.

    Added constraints are side information: they hold under the null and the alternative alike.

    Args:
        data: Observations or `Counts`; a matrix with a row per observation, for a vector mean;
            or `RegressionEquations` or `EstimatingEquations`.
        mean: The hypothesis for `solve`; for equations, the value of their parameter.
            Without it, `solve` tests surplus equations against one another.
            `test`, `interval` and `profile` set their own.
        support: "observed" gives cells with no count no mass, as Theorem 4's formula does.
            "declared" lets them take some.
        weights: Frequencies: an observation of weight 3 counts as three.
    """

    def __init__(
        self,
        data: Counts | Equations | ArrayLike,
        mean: ArrayLike | None = None,
        support: str = "observed",
        weights: ArrayLike | None = None,
    ) -> None:
        self.support = check.choice("support", support, ("observed", "declared"))
        self._given = given = _read(data)
        self.names = given.names if isinstance(given, Equations) else ("mean",)
        self.theta = None if mean is None else self._whole("mean", mean)
        self._weights = None
        if weights is not None:
            if isinstance(given, Counts):
                raise InputError("weights cannot be added to Counts, which already are weights")
            rows = given.rows if isinstance(given, Equations) else Rows("data", data)
            weights = rows.align("weights", weights)[1]
            self._weights = check.per_unit("weights", weights, given.shape[0])
            if not check.non_negative("weights", self._weights).any():
                raise InputError("weights are all zero: there are no observations")

    @cached_property
    def data(self) -> Counts:  # type: ignore[override]
        """The counts of the cells that `pi` runs over."""
        given = self._given
        if isinstance(given, Counts):
            return given
        if isinstance(given, Equations):
            return Counts(self.counts)._replace(labels=given.rows.labels)
        return Counts(np.ones(given.size) if self._weights is None else self._weights, given)

    @cached_property
    def counts(self) -> Array:  # type: ignore[override]
        if not isinstance(self._given, Equations):
            return self.data.counts
        return np.ones(self._given.shape[0]) if self._weights is None else self._weights

    @cached_property
    def equations(self) -> Equations:  # type: ignore[override]
        """The equations that define the parameter, a term for each cell."""
        if isinstance(self._given, Equations):
            return self._given
        return Means(self.data.values[:, None], self.names, self.data.values)

    def with_data(self, data: Counts) -> Self:
        if isinstance(self._given, Equations):
            return self._replace(_weights=data.counts)
        return self._replace(_given=data, _weights=None)

    def solve_with(self, options: Options) -> EmpiricalFit:
        ratio, theta = EquationRatio(self, None, options), self.theta
        if theta is not None:
            answer = ratio.at(theta).answer(options)
            statistic, freedom = ratio.against_best(answer.point["loss"]), ratio.freedom(theta)
        elif freedom := ratio.surplus:
            answer, statistic = (
                ratio.reduced.at(ratio.estimate).answer(options),
                ratio.overidentification,
            )
        else:
            answer, statistic = self.answer(options), 0.0
        pi = answer.point["pi"]
        return EmpiricalFit(
            **answer.report(),
            data=self.data,
            pi=pi,
            mean=theta if theta is None or theta.size > 1 else float(theta[0]),
            statistic=statistic,
            df=freedom,
            pvalue=float(inference.pvalue(statistic, freedom)) if freedom else 1.0,
            weights=self._per_observation(pi),
            equations=self.equations,
        )

    def test(
        self,
        mean: ArrayLike,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        *,
        parameter: Any = None,
        bartlett: bool = False,
        bootstrap: int | None = None,
        seed: int = 0,
        n_jobs: int = 1,
    ) -> TestResult:
        """The likelihood ratio test of `mean`.

        Args:
            solver: As for `solve`, like `tolerance` and `time_limit`.
            parameter: Test this one alone: a name or a position; or a contrast, as a vector or
                as weights by name. The others are profiled out.
            bartlett: Scale the chi-square law by the Bartlett factor of the sample's moments.
            bootstrap: The number of resamples that replace the chi-square law. `seed` and `n_jobs`
                are those of `cg.bootstrap`.
        """
        options = table.options(solver, tolerance, time_limit)
        whole = parameter is None and len(self.names) > 1
        value = self._whole("mean", mean) if whole else check.scalar("mean", mean)
        name, problem, contrast = (
            (", ".join(map(str, self.names)), self, None) if whole else self._focus(parameter)
        )
        factor = problem._bartlett_factor(contrast, bootstrap) if bartlett else 1.0
        ratio = problem._ratio(contrast, options)
        statistic, freedom = ratio.statistic(value), ratio.freedom(value)
        pvalue, law = float(inference.pvalue(statistic / factor, freedom)), _law(ratio, factor)
        if bootstrap is not None:
            drawn = problem._draw(ratio, contrast, bootstrap, seed, n_jobs)
            pvalue, law = drawn.pvalue(statistic), drawn.calibration
        return TestResult(
            name=name, null=value, statistic=statistic, pvalue=pvalue, df=freedom, calibration=law
        )

    def interval(
        self,
        confidence_level: float = 0.95,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        *,
        parameter: Any = None,
        bartlett: bool = False,
        bootstrap: int | None = None,
        seed: int = 0,
        n_jobs: int = 1,
    ) -> Interval:
        """The values that `test`, with the same arguments, does not reject."""
        cut, options = (
            inference.cutoff(confidence_level),
            table.options(solver, tolerance, time_limit),
        )
        name, problem, contrast = self._focus(parameter)
        factor = problem._bartlett_factor(contrast, bootstrap) if bartlett else 1.0
        ratio, drawn = problem._ratio(contrast, options), None
        if bootstrap is not None:
            drawn = problem._draw(ratio, contrast, bootstrap, seed, n_jobs)
            cut = drawn.cutoff(confidence_level)
        # When too many resamples miss the estimate altogether, no value can be rejected.
        low, high = ratio.ends(cut * factor) if cut < np.inf else (-np.inf, np.inf)
        return Interval(
            name=name,
            estimate=float(ratio.estimate),
            low=float(low),
            high=float(high),
            confidence_level=confidence_level,
            calibration=drawn.calibration if drawn else _law(ratio, factor),
        )

    def profile(
        self,
        grid: ArrayLike | None = None,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        *,
        parameter: Any = None,
    ) -> Profile:
        """-2 log R at each value in `grid`; by default, across the 99.9% interval."""
        name, problem, contrast = self._focus(parameter)
        ratio = problem._ratio(contrast, table.options(solver, tolerance, time_limit))
        if grid is None:
            ends = ratio.ends(inference.cutoff(0.999))
            if not np.isfinite(ends).all():
                raise InputError(f"grid must be given: the 99.9% interval for {name} has no end")
            grid = np.linspace(*ends, 101)
        values = check.vector("grid", grid)
        statistic = ratio.statistics(values)
        return Profile(name=name, grid=values, statistic=statistic, calibration=_law(ratio, 1.0))

    def _whole(self, name: str, value: ArrayLike) -> Array:
        """A value for every parameter. Labels, where it has them, say which is which."""
        if self.names == ("mean",) and labels_of(value) is not None:
            value = check.numbers(name, value)  # A lone mean has no name of its own to match.
        return by_name(name, value, self.names)

    def _focus(self, parameter: Any) -> tuple[str, Self, Array]:
        """The name of one number, the problem that is about it, and its contrast there."""
        if parameter is None:
            if len(self.names) > 1:
                raise InputError(f"parameter must say which of the {len(self.names)} is meant")
            return str(self.names[0]), self, _ONLY
        (name, contrast), given = read_contrast(parameter, self.names), self.equations
        if not isinstance(given, Means):
            return name, self, contrast
        # A contrast of means is itself a mean, so there is nothing to profile out.
        one = Means((given.columns @ contrast)[:, None], (name,), given.values)
        return name, self._replace(_given=one, _weights=self.data.counts, names=(name,)), _ONLY

    def _ratio(self, contrast: Array | None, options: Options) -> LikelihoodRatio:
        given: Any = self._given
        counts = self._weights
        if isinstance(given, Counts):
            given, counts = given.values, given.counts
        elif isinstance(given, Means) and len(self.names) == 1:
            given = given.columns[:, 0]
        if isinstance(given, Equations) or not self.is_direct(options):
            return EquationRatio(self, contrast, options)
        # Ties need not be merged, and sorting would cost more than a test.
        if counts is None:
            return MeanRatio(MeanDual(given, None), options)
        ends = (given.min(), given.max()) if self.support == "declared" else None
        return MeanRatio(MeanDual(given[counts > 0], counts[counts > 0], ends), options)

    def _per_observation(self, pi: Array) -> Array:
        given, counts = self._given, self.data.counts
        if isinstance(given, Equations):
            return pi
        each = np.divide(pi, counts, out=np.zeros(counts.size), where=counts > 0)
        if isinstance(given, Counts):
            return each
        shares = each[np.searchsorted(self.data.values, given)]
        return shares if self._weights is None else shares * self._weights

    def _draw(
        self, ratio: LikelihoodRatio, contrast: Array | None, count: int, seed: int, n_jobs: int
    ) -> Replicates:
        """The statistic of a true null: data come from the best fit, which has the estimate."""
        estimate, data, pi = ratio.estimate, self.data, None
        if self.constraints or self.equations.surplus:
            whole = EquationRatio(self, None, ratio.options)
            pi = whole.reduced.at(whole.estimate).answer(ratio.options).point["pi"]
        resample_counts(data, np.random.default_rng(0))  # Unusable data are no failed refit.

        def statistic(rng: np.random.Generator, options: Options) -> float:
            drawn = self.with_data(resample_counts(data, rng, pi))
            return drawn._ratio(contrast, options).statistic(estimate)

        return replicate(statistic, count, seed, n_jobs, ratio.options)

    def _bartlett_factor(self, contrast: Array | None, bootstrap: int | None) -> float:
        """1 + (E|z|^4 / 2 - sum_jkl E(z_j z_k z_l)^2 / 3) / (n d), for whitened terms z."""
        if bootstrap is not None:
            raise InputError("bartlett and bootstrap are two calibrations; choose one")
        equations, shares = self.equations, self.data.frequencies
        if self.constraints or equations.surplus or (contrast is not None and contrast.size > 1):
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
        third = sum(np.square((z.T * (shares * column)) @ z).sum() for column in z.T)
        return float(1 + (fourth / 2 - third / 3) / (self.data.total * z.shape[1]))


_ONLY = np.ones(1)


def _read(data: Any) -> Any:
    if isinstance(data, Equations):
        return data
    if isinstance(data, Counts):
        return tabulate(data)
    array = check.numbers("data", observations(data))
    if array.ndim != 2 or array.shape[1] == 1:
        return array if array.ndim == 1 else check.vector("data", array)
    names = column_labels(data, array.shape[1], "mean")
    return Means(array, names, array, Rows("data", data))


def _law(ratio: LikelihoodRatio, factor: float) -> str:
    law = inference.approximate(*ratio.caveats)
    return law if factor == 1 else f"{law} times the Bartlett factor {factor:.4g}"
