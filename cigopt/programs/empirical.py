"""Empirical likelihood for a mean: Anaya-Izquierdo et al., Theorem 4."""

from dataclasses import dataclass
from functools import cached_property
from math import inf, sqrt
from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from cigopt import validation as check
from cigopt.core import inference
from cigopt.core.formulation import Formulation
from cigopt.core.inference import Interval, Profile, TestResult
from cigopt.core.problem import Problem
from cigopt.data import Counts, tabulate
from cigopt.errors import Infeasible
from cigopt.programs.empirical_dual import MeanDual
from cigopt.programs.extremum import Extremum
from cigopt.programs.simplex import Distribution, Simplex
from cigopt.solvers import table
from cigopt.solvers.records import Answer, Attempt, Effort, Options
from cigopt.terms.regions import LikelihoodFloor
from cigopt.validation import Array

OUTSIDE_HULL = "outside_hull"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class EmpiricalFit(Distribution):
    """The most likely distribution `pi` with the given `mean`; `value` is its log-likelihood.

    `statistic` is -2 log R against the same constraints without the mean. For a mean that no
    distribution on the data can have, it is infinite, `pi` is NaN and `status` "outside_hull".
    """

    mean: float | None
    statistic: float
    pvalue: float
    observations: Array | None

    @property
    def loglik(self) -> float:
        """sum_i n_i log pi_i."""
        return self.value

    @property
    def weights(self) -> Array:
        """The weight of each observation in the order given; for `Counts`, of one in each cell."""
        counts = self.data.counts
        each = np.divide(self.pi, counts, out=np.zeros(counts.size), where=counts > 0)
        if self.observations is None:
            return each
        return each[np.searchsorted(self.values, self.observations)]

    def headline(self) -> list[str]:
        if self.mean is None:
            return [f"Empirical likelihood: log-likelihood {self.value:.7g}"]
        return [
            f"Empirical likelihood at mean {self.mean:.7g}: -2 log R {self.statistic:.7g}, "
            f"p {self.pvalue:.4g}"
        ]


class EmpiricalLikelihood(Problem[EmpiricalFit]):
    """maximise  sum_i n_i log pi_i  over distributions pi with  sum_i t_i pi_i = mean.

    Added constraints are side information: they hold under the null and the alternative alike.

    Args:
        data: Observations, or `Counts`.
        mean: The hypothesis for `solve`. `test`, `interval` and `profile` set their own.
        support: "observed" gives empty cells no mass, as Theorem 4's formula does. "declared"
            lets the cells of `Counts` with a zero count take some.
    """

    def __init__(
        self, data: Counts | ArrayLike, mean: float | None = None, support: str = "observed"
    ) -> None:
        self.mean = None if mean is None else check.scalar("mean", mean)
        self.support = check.choice("support", support, ("observed", "declared"))
        self._given = data if isinstance(data, Counts) else check.vector("data", data)
        if isinstance(data, Counts):
            seen = data.counts > 0
            ends = (data.values[0], data.values[-1]) if support == "declared" else None
            self._dual = MeanDual(data.values[seen], data.counts[seen], ends)
        else:
            # The direct route does not need ties merged, and sorting would cost more than a test.
            self._dual = MeanDual(np.asarray(self._given), None)

    @cached_property
    def data(self) -> Counts:
        """The data as a table."""
        return tabulate(self._given)

    def formulate(self) -> Formulation:
        data = self.data
        seen, frequencies = data.counts > 0, data.frequencies
        simplex = Simplex(data, np.where(seen, frequencies, 1 / len(data)), ~seen)
        weights = simplex.weights if seen.all() else simplex.weights[seen]
        own, domain = {}, simplex.domain
        if self.support == "observed" and not seen.all():
            domain = [domain[0], simplex.weights[~seen] == 0]
        if self.mean is not None:
            own["mean"] = cp.Zero(simplex.expectation(data.values - self.mean))

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            pi = simplex.tidy(point["pi"] * (seen | (self.support == "declared")))
            return {"pi": pi}, -_loss(data, pi)

        objective = cp.Maximize(data.counts[seen] @ cp.log(weights))
        return Formulation(
            objective, simplex.variables, own, domain, 1.0, _saturated(data), read, weights
        )

    def direct(self, options: Options) -> Answer:
        data, mean = self.data, self.mean
        if mean is None or not self._dual.surrounds(mean):
            duals = {} if mean is None else {"mean": 0.0}
            return Answer({"pi": data.frequencies}, _saturated(data), 0.0, 0.0, duals)
        tilt, seen = self._dual.solve(mean, options), data.counts > 0
        offsets, pi = data.values - mean, np.zeros(len(data))
        pi[seen] = data.frequencies[seen] / (1 + tilt.multiplier * offsets[seen])
        end = 0 if tilt.multiplier > 0 else -1
        if (
            self.support == "declared"
            and not seen[end]
            and 1 + tilt.multiplier * offsets[end] < 1e-12
        ):
            pi[end] = max(1 - pi.sum(), 0)
        pi /= pi.sum()
        loss = _loss(data, pi)
        return Answer(
            {"pi": pi},
            _saturated(data) - loss,
            max(abs(loss - tilt.loss) - 1e-12 * loss, tilt.gap),
            abs(float(pi @ offsets)) / (sqrt(pi @ offsets**2) or 1.0),
            {"mean": float(data.total * tilt.multiplier)},
            effort=Effort(tilt.steps),
        )

    def answer(self, options: Options) -> Answer:
        if self.mean is None or self._is_attainable(self.mean):
            return super().answer(options)
        # Solvers call this case optimal, so it is settled first. The hull is the certificate.
        attempt = Attempt("direct", table.DIRECT, OUTSIDE_HULL, True, -inf, 0.0, 0.0)
        point = {"pi": np.full(len(self.data), np.nan)}
        return Answer(point, -inf, 0.0, 0.0, status=OUTSIDE_HULL, attempts=(attempt,))

    def solve_with(self, options: Options) -> EmpiricalFit:
        answer = self.answer(options)
        statistic = 0.0
        if self.mean is not None:
            statistic = max(
                2 * (self._loss_of(answer) - self._loss_of(self._alternative(options))), 0.0
            )
        return EmpiricalFit(
            **answer.report(),
            data=self.data,
            pi=answer.point["pi"],
            mean=self.mean,
            statistic=statistic,
            pvalue=float(inference.pvalue(statistic)),
            observations=None if isinstance(self._given, Counts) else self._given,
        )

    def test(
        self,
        mean: float,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> TestResult:
        """The likelihood ratio test of `mean`. The other arguments are those of `solve`."""
        mean = check.scalar("mean", mean)
        options = table.options(solver, tolerance, time_limit)
        if self._is_direct(options):
            statistic, calibration = 2 * self._dual.loss_at(mean, options)[0], inference.CHI_SQUARE
        else:
            statistics, calibration = self._statistics(np.array([mean]), options)
            statistic = float(statistics[0])
        pvalue = float(inference.pvalue(statistic))
        return TestResult(
            name="mean", null=mean, statistic=statistic, pvalue=pvalue, calibration=calibration
        )

    def profile(
        self,
        grid: ArrayLike,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> Profile:
        """-2 log R at each mean in `grid`."""
        means = check.vector("grid", grid)
        statistics, calibration = self._statistics(
            means, table.options(solver, tolerance, time_limit)
        )
        return Profile(name="mean", grid=means, statistic=statistics, calibration=calibration)

    def interval(
        self,
        confidence_level: float = 0.95,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> Interval:
        """The means that `test` does not reject."""
        cut = inference.cutoff(confidence_level)
        options = table.options(solver, tolerance, time_limit)
        find = self._ends_by_search if self._is_direct(options) else self._ends_by_cone
        estimate, low, high, calibration = find(cut, options)
        return Interval(
            name="mean",
            estimate=float(estimate),
            low=float(low),
            high=float(high),
            confidence_level=confidence_level,
            calibration=calibration,
        )

    def _is_direct(self, options: Options) -> bool:
        return not self.constraints and options.solver in (None, table.DIRECT)

    def _is_attainable(self, mean: float) -> bool:
        dual = self._dual
        return bool(dual.surrounds(mean)) or dual.least == mean == dual.greatest

    def _at(self, mean: float | None) -> "EmpiricalLikelihood":
        return self.replace(mean=mean, data=self.data)

    def _alternative(self, options: Options) -> Answer:
        free = self._at(None)
        return free.answer(options) if self.constraints else free.direct(options)

    def _loss_of(self, answer: Answer) -> float:
        return inf if answer.status == OUTSIDE_HULL else _loss(self.data, answer.point["pi"])

    def _statistics(self, means: Array, options: Options) -> tuple[Array, str]:
        if self._is_direct(options):
            return 2 * self._dual.profile(means, options), inference.CHI_SQUARE
        answers, losses = [self._alternative(options)], np.full(means.size, inf)
        for i, mean in enumerate(means):
            try:
                answers.append(self._at(mean).answer(options))
            except Infeasible:
                continue
            losses[i] = self._loss_of(answers[-1])
        statistics = np.maximum(2 * (losses - self._loss_of(answers[0])), 0)
        return statistics, self._calibration(answers)

    def _ends_by_search(self, cut: float, options: Options) -> tuple[float, float, float, str]:
        dual = self._dual
        estimate, low, high, variance = dual.first_guess(cut)
        rate = -1 / variance  # The multiplier is nearly proportional to the distance gone.

        def curve(mean: float) -> tuple[float, float]:
            nonlocal rate
            loss, multiplier = dual.loss_at(mean, options, rate * (mean - estimate))
            rate = multiplier / (mean - estimate or inf)
            return 2 * loss, -2 * dual.total * multiplier

        low, high = (
            inference.find_end(curve, estimate, guess, limit, cut, options)
            if guess != estimate
            else estimate
            for guess, limit in ((low, dual.low), (high, dual.high))
        )
        return estimate, low, high, inference.CHI_SQUARE

    def _ends_by_cone(self, cut: float, options: Options) -> tuple[float, float, float, str]:
        """Each end is a convex problem: the extreme mean within `cut` of the best deviance."""
        data, best = self.data, self._alternative(options)
        floor = LikelihoodFloor(deviance=2 * self._loss_of(best) + cut)
        region: list[Any] = [floor, *([_on_seen_cells] if self.support == "observed" else [])]
        unit = sqrt(data.variance / data.total) or float(np.ptp(data.values)) or 1.0
        ends = [
            Extremum(data, data.values, greatest, unit)
            .replace(constraints=self.constraints)
            .subject_to(*region)
            .answer(options)
            for greatest in (False, True)
        ]
        estimate = data.mean + best.point["pi"] @ data.centred
        return estimate, ends[0].value, ends[1].value, self._calibration([best, *ends])

    def _calibration(self, answers: list[Answer]) -> str:
        """An equality moves the null and the alternative alike, but a binding inequality does not."""
        binding = [name for name in self.constraints if any(name in a.binding for a in answers)]
        return inference.approximate(*(f"constraint {name!r} binds" for name in binding))


def _on_seen_cells(v: Any) -> list[cp.Constraint]:
    unseen = v.data.counts == 0
    return [v.pi[unseen] == 0] if unseen.any() else []


def _saturated(data: Counts) -> float:
    return float(special.xlogy(data.counts, data.frequencies).sum())


def _loss(data: Counts, pi: Array) -> float:
    """-log R, in a form that keeps its digits when the counts are large."""
    seen = data.counts > 0
    change = pi[seen] / data.frequencies[seen]
    terms = change - 1 - np.log(change)
    return float(data.counts[seen] @ terms + data.total * pi[~seen].sum())
