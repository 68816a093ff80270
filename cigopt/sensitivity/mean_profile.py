"""The profile likelihood of a mean inside a finite family: Anaya-Izquierdo et al., (3)."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, Self

import numpy as np

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.simplex import Distribution
from cigopt.data.counts import Counts
from cigopt.errors import InputError
from cigopt.inference import laws
from cigopt.inference.question import Subject, target_of
from cigopt.inference.target import Function, Target
from cigopt.inference.verbs import MeanVerbs, Verbs
from cigopt.models.finite import FiniteFamily, require_identifiable
from cigopt.models.finite_likelihood import FiniteLikelihood, normalise
from cigopt.sensitivity.matching import limit_of
from cigopt.sensitivity.mean_curve import MeanCurve
from cigopt.smooth.hypothesis import HYPOTHESIS
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.policy import OUTSIDE_HULL, outside_hull
from cigopt.solvers.records import Answer, Options
from cigopt.util import validation as check
from cigopt.util.validation import Array

# An expected count below this, in a cell that a limit could empty, is one on its way to zero.
VANISHING = 1e-8


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ProfileFit(Distribution, Verbs):
    """The family's most likely member `pi` with the given `mean`; `value` is its log-likelihood.

    `status` is "optimal" where a convex bound proves the optimum global, and "local" where it is
    the best that a search found. For a mean that no member has, it is "outside_hull".

    Attributes:
        mean: The hypothesis, or the estimate if there was none.
        alpha: The natural parameter. In a limit, an entry may be infinite or NaN (undetermined).
        exists: False if the fit is a limit of the family.
        statistic: -2 log R against the same constraints without the mean.
    """

    model: FiniteFamily
    mean: float
    alpha: Array
    exists: bool
    statistic: float
    pvalue: float
    problem: Any

    def subject(self, options: Options) -> Subject:
        return self.problem

    @property
    def loglik(self) -> float:
        """sum_i n_i log pi_i."""
        return self.value

    def estimates(self) -> dict[str, float]:
        """What a bootstrap records."""
        return {"mean": self.mean, "statistic": self.statistic}

    def headline(self) -> list[str]:
        limit = "" if self.exists or self.statistic == inf else ", in a limit of the family"
        return [
            f"{self.model!r} at mean {self.mean:.7g}{limit}: -2 log R {self.statistic:.7g}, "
            f"p {self.pvalue:.4g}"
        ]


class ProfileLikelihood(Problem[ProfileFit], MeanVerbs):
    """maximise  sum_i n_i log pi_i  over the family's closure, with  sum_i s_i pi_i = mean.

    Here s is the model's first statistic; the rest are nuisance directions. The problem is not
    convex, and `to_cvxpy` gives its quadratic model at the start. Constraints see `v.alpha`,
    `v.pi` and `v.mean`, and hold under the null and the alternative alike.

    Args:
        model: The family.
        data: Observations, or `Counts`.
        mean: The hypothesis for `solve`. `test`, `interval` and `profile` set their own.
    """

    _machinery = frozenset({"mean_curve"})

    names = ("mean",)
    resampling = ("parametric", "case")

    def __init__(self, model: FiniteFamily, data: Any, mean: float | None = None) -> None:
        require_identifiable(model)
        self.model, self.likelihood = model, FiniteLikelihood(model, data)
        self.mean = None if mean is None else check.scalar("mean", mean)

    @property
    def data(self) -> Counts:
        """The data over the model's cells."""
        return self.likelihood.data

    def formulate(self) -> Formulation:
        if self.mean is None:
            return SmoothProblem(self.likelihood, self.constraints).formulate()
        curve = self.mean_curve(Options())
        if not curve.holds(offset := curve.held(self.mean)):
            raise InputError(f"mean must be inside the range of the statistic; got {self.mean:g}")
        return curve.problem(offset, curve.best.point["alpha"][1:]).formulate()

    def mean_curve(self, options: Options) -> MeanCurve:
        """A fresh search along the mean."""
        return MeanCurve(self.likelihood, self.constraints, options)

    def answer(self, options: Options) -> Answer:
        curve = self.mean_curve(options)
        offset = curve.estimate if self.mean is None else curve.held(self.mean)
        if self.mean is not None and curve.holds(offset):
            found = curve.solve(offset)
            duals = dict(found.duals)
            duals = {"mean": duals.pop(HYPOTHESIS).item(), **duals}
            found, statistic = replace(found, duals=duals), curve.statistic(found)
        elif offset == curve.estimate:
            found, statistic = curve.best, 0.0
        else:
            point = {"alpha": np.full(len(self.model.names), np.nan)}
            found = outside_hull(point)
            statistic = inf
        pi, alpha = self._in_closure(found.point["alpha"], options)
        mean = curve.shown(offset) if self.mean is None else self.mean
        return replace(
            found, point={"pi": pi, "alpha": alpha, "mean": mean, "statistic": statistic}
        )

    def solution(self, answer: Answer) -> ProfileFit:
        return ProfileFit(
            **answer.report(),
            **answer.point,
            data=self.data,
            model=self.model,
            problem=self,
            exists=bool(np.isfinite(answer.point["alpha"]).all()),
            pvalue=float(laws.pvalue(answer.point["statistic"])),
        )

    def subject(self, options: Options) -> Self:
        return self

    def read_target(self, given: Any, options: Options) -> Target:
        """The mean is the one parameter, so every target is a function of it."""
        target = target_of(self, given, options)
        if len(target) > 1:
            raise InputError("the mean is one number; for a joint test use PenalizedMLE")
        is_mean = target.matrix is not None and target.matrix.item() == 1
        return target if is_mean else Function(target.value, target.name, 1)

    def locate(self, options: Options) -> Array:
        curve = self.mean_curve(options)
        return np.array([curve.shown(curve.estimate)])

    def curve(self, target: Target, options: Options) -> MeanCurve:
        curve = self.mean_curve(options)
        if not np.isfinite(self._in_closure(curve.best.point["alpha"], options)[1]).all():
            curve.caveats["the fit is a limit"] = None
        return curve

    def resample(self, solution: ProfileFit, rng: np.random.Generator, method: str) -> Self:
        """The same problem on data drawn from `solution`, or on cases drawn with replacement."""
        if method != "parametric":
            return self._replace(likelihood=self.likelihood.resample(rng))
        if solution.status == OUTSIDE_HULL:
            raise InputError("mean is outside the family's range, so no data can be drawn")
        drawn = Counts(
            rng.multinomial(max(round(self.data.total), 1), solution.pi), self.data.values
        )
        return self._replace(likelihood=self.likelihood.with_data(drawn))

    def _in_closure(self, alpha: Array, options: Options) -> tuple[Array, Array]:
        """pi and alpha, taken to the limit if that is where the fit was heading."""
        log_pi, data = self.likelihood.log_fitted(alpha), self.data
        if np.isfinite(alpha).all():
            faint = VANISHING if options.refine else options.tolerance / 10
            held = (data.counts > 0) | (log_pi > np.log(faint / data.total))
            rows = self.model.statistics - self.model.statistics[data.counts.argmax()]
            gone, alpha = limit_of(rows, held, alpha, options)
            log_pi = normalise(np.where(gone, -inf, log_pi))
        return np.exp(log_pi), alpha
