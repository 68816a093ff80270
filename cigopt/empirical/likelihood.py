"""Empirical likelihood: Anaya-Izquierdo et al., Theorem 4, and its extension to equations."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from cigopt.data.counts import Counts, observations, tabulate
from cigopt.data.labels import Rows, by_name, column_labels
from cigopt.empirical.base import Equations
from cigopt.empirical.equation_ratio import ContrastRatio, ProfiledRatio, StepRatio, WholeRatio
from cigopt.empirical.equations import Means
from cigopt.empirical.mean_dual import MeanDual
from cigopt.empirical.overidentification import Overidentification
from cigopt.empirical.ratio import MeanRatio
from cigopt.empirical.reweighting import EmpiricalFit, Reweighting
from cigopt.empirical.search import Search
from cigopt.errors import InputError
from cigopt.inference import laws
from cigopt.inference.curve import Curve
from cigopt.inference.question import Question, target_of
from cigopt.inference.resampling import ByCase
from cigopt.inference.target import Linear, Target
from cigopt.inference.verbs import MeanVerbs
from cigopt.solvers import table
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array


class EmpiricalLikelihood(Reweighting, ByCase, MeanVerbs):
    """maximise  sum_i n_i log pi_i  over distributions pi with  sum_i t_i pi_i = mean.

    Added constraints are side information: they hold under the null and the alternative alike.
    Every result says so if the data contradict them.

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
        self._weights = own = given.frequencies if isinstance(given, Equations) else None
        if weights is not None:
            if isinstance(given, Counts):
                raise InputError("weights cannot be added to Counts, which already are weights")
            rows = given.rows if isinstance(given, Equations) else Rows("data", data)
            weights = rows.align("weights", weights)[1]
            self._weights = check.per_unit("weights", weights, given.shape[0])
            check.non_negative("weights", self._weights)
            self._weights = self._weights if own is None else own * self._weights
            if not self._weights.any():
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
        search, theta = Search(self, options), self.theta
        if theta is not None:
            answer = (held := search.problem_at(theta)).answer(options)
            statistic, freedom = search.against_best(answer.point["loss"]), search.freedom(held)
        elif (freedom := search.surplus) or self.equations.constraints:
            answer = search.reduced.at(theta := search.estimate).answer(options)
            statistic = search.overidentification.statistic
        else:
            answer, statistic = search.constrained, 0.0
        pi = answer.point["pi"]
        return EmpiricalFit(
            **answer.report(),
            data=self.data,
            pi=pi,
            mean=self.theta if self.theta is None or self.theta.size > 1 else float(self.theta[0]),
            statistic=statistic,
            df=freedom,
            pvalue=float(laws.pvalue(statistic, freedom)) if freedom else 1.0,
            weights=self._per_observation(pi),
            side_information=search.side_information if self.constraints else None,
            theta=theta,
            equations=self.equations,
            problem=self,
        )

    def overidentification(
        self, solver: str | None = None, tolerance: float = 1e-6, time_limit: float | None = None
    ) -> Overidentification:
        """The test that the surplus equations and any side information all hold at once."""
        search = Search(self, table.options(solver, tolerance, time_limit))
        parts = [search.side_information] if self.constraints else []
        if search.surplus:
            parts.insert(0, search.overidentification)
        return Overidentification(
            statistic=float(sum(part.statistic for part in parts)),
            df=sum(part.df for part in parts),
            tested=" and ".join(part.tested for part in parts),
        )

    def _ask(self, target: Any, *solving: Any) -> Question:
        if target is None and isinstance(self._given, Equations):
            target = self._given.interest
        return super()._ask(target, *solving)

    def subject(self, options: Options) -> Self:
        return self

    def read_target(self, given: Any, options: Options) -> Target:
        return target_of(self, given, options)

    def locate(self, options: Options) -> Array:
        return Search(self, options).estimate

    def curve(self, target: Target, options: Options) -> Curve:
        rows, size = target.matrix, len(self.names)
        is_mean = rows is not None and rows.size == 1 and rows.item() == 1
        if is_mean and (dual := self._mean_dual(options)) is not None:
            return MeanRatio(self, target, dual, options)
        if rows is None or (isinstance(self._given, Equations) and self._given.constraints):
            return ProfiledRatio(self, target, options)
        is_whole = len(rows) == size and (rows == np.eye(size)).all()
        if not is_whole and isinstance(given := self.equations, Means):
            # Contrasts of means are themselves means, so there is nothing to profile out.
            means = Means(given.columns @ rows.T, tuple(range(len(rows))), given.values)
            own = self._replace(_given=means, _weights=self.data.counts, names=means.names)
            return own.curve(Linear(np.eye(len(rows))), options)
        if len(rows) > 1:
            return (WholeRatio if is_whole else ProfiledRatio)(self, target, options)
        return (ContrastRatio if self.equations.jumps is None else StepRatio)(self, target, options)

    def _whole(self, name: str, value: ArrayLike) -> Array:
        """A value for every parameter. Labels, where it has them, say which is which."""
        if self.names == ("mean",) and labels_of(value) is not None:
            value = check.numbers(name, value)  # A lone mean has no name of its own to match.
        return by_name(name, value, self.names)

    def _mean_dual(self, options: Options) -> MeanDual | None:
        """The quick form of one mean with no constraint."""
        given: Any = self._given
        counts = self._weights
        if isinstance(given, Counts):
            given, counts = given.values, given.counts
        elif isinstance(given, Means) and len(self.names) == 1:
            given = given.columns[:, 0]
        if isinstance(given, Equations) or not self.is_direct(options):
            return None
        # Ties need not be merged, and sorting would cost more than a test.
        if counts is None:
            return MeanDual(given, None)
        ends = (given.min(), given.max()) if self.support == "declared" else None
        return MeanDual(given[counts > 0], counts[counts > 0], ends)

    def _per_observation(self, pi: Array) -> Array:
        given, counts = self._given, self.data.counts
        if isinstance(given, Equations):
            return pi
        each = np.divide(pi, counts, out=np.zeros(counts.size), where=counts > 0)
        if isinstance(given, Counts):
            return each
        shares = each[np.searchsorted(self.data.values, given)]
        return shares if self._weights is None else shares * self._weights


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
