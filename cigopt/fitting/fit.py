"""The solution of `PenalizedMLE`, and the questions that can be put to it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data.design import Design
from cigopt.data.expressions import term_named
from cigopt.errors import InputError
from cigopt.fitting.anova import Anova, anova
from cigopt.fitting.curves import FitCurve
from cigopt.fitting.effect import Effect, effect
from cigopt.fitting.incidental import cautions
from cigopt.fitting.optimum import Optimum
from cigopt.fitting.prediction import predict
from cigopt.fitting.summary import Summary, Table, summarise
from cigopt.fitting.verbs import FitVerbs
from cigopt.inference.calibrations.choice import Calibrating
from cigopt.inference.curve import Curve
from cigopt.inference.question import Question
from cigopt.inference.target import Target, read_target
from cigopt.models.likelihood import Model
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.linalg import dense
from cigopt.util.plain import distinct
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

RESIDUALS = ("deviance", "pearson", "response")
# Past this many parameters a fit prints without standard errors, which cost their number cubed.
PRINTED_ERRORS = 300


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Optimum, FitVerbs):
    """A penalized maximum likelihood estimate.

    `value` is the log-likelihood less the penalty, with any sd or shape held at its estimate.

    Equation numbers are those of Efron (2018), and s is the penalty.

    Attributes:
        alpha: The estimate, in the order of `names`.
        fitted: The fitted means; for a binomial or a table, the probabilities.
        loglik: The sum of the observations' log densities, constants included. An sd or shape
            that was not given takes its maximum likelihood value here, as in R.
        existence: Whether the optimum is attained, and on what evidence.
        likelihood: The model bound to the data, with any sd or shape as estimated.
        problem: The `PenalizedMLE` that was solved.
    """

    def limit(self, target: Any) -> float:
        """What a target, given as for `interval`, tends to: a number, +inf, -inf or NaN."""
        read = self.read_target(target, Options())
        if read.matrix is not None and len(read) == 1:
            return self.existence.limit(read.matrix[0], Options())
        question = Question(self, read, Options())
        return float(question.transform.value(question.curve.estimate))

    def limits(self, rows: Design) -> Array:
        """`limit` for each row of weights."""
        if self.exists:
            return np.asarray(rows @ self.alpha)
        return np.array([self.existence.limit(row, Options()) for row in dense(rows)])

    @property
    def aliased(self) -> tuple[Hashable, ...]:
        """The parameters that a formula's design cannot identify, which are NaN."""
        return ()

    def has_effect(self, term: str) -> bool:
        """Whether one of a formula's terms allows a fit that the others do not."""
        return bool(len(self.problem.model.formula_terms[term]))

    @property
    def identified(self) -> "Fit":
        """The same fit without aliased columns: the one that `point` and `expansion` are about."""
        return self

    @property
    def interior(self) -> "tuple[Fit, Array]":
        """The ordinary fit inside this one, if it has one, and where its parameters stand here.

        That is without any redundant columns, or rows that are fitted in the limit.
        """
        return self, np.arange(self.alpha.size)

    @property
    def model(self) -> Model:
        """The problem's model, with any levels that a `GLM` has learnt from its responses."""
        model: Model = self.problem.model.as_read(self.problem._bound)
        return model

    @property
    def dropped(self) -> list[Hashable]:
        """The labels of the rows that a formula left out for a missing value."""
        return list(self.problem.model.dropped)

    @cached_property
    def deviance(self) -> float:
        """Twice the log-likelihood lost to the saturated model, at an estimated dispersion of 1."""
        likelihood, dispersion = self.existence.problem.likelihood, self.likelihood.dispersion
        with np.errstate(all="ignore"):
            deviance = likelihood.deviance(self.point)
        return deviance * (1.0 if dispersion is None else dispersion.working)

    @cached_property
    def df(self) -> float:
        """The residual degrees of freedom: those of the data less the dimension of `face`."""
        return self.existence.problem.likelihood.saturated_df - self._free

    @cached_property
    def aic(self) -> float:
        """-2 `loglik` plus twice the number of free parameters, an estimated sd or shape included.

        Under constraints that number is the dimension of `face`. Under a penalty it is the
        effective number, the trace of  (I + s'')^-1 I  on that face.
        """
        return 2 * (self._dimension + (self.dispersion is not None) - self.loglik)

    def residuals(self, kind: str = "deviance") -> Array:
        """One for each row that was not `dropped`, at an estimated dispersion of 1, as in R.

        Args:
            kind: "deviance", whose squares, each counted `weights` times, sum to `deviance`;
                "pearson", the response less its mean, over its sd; or "response", that difference.
        """
        with np.errstate(all="ignore"):
            return self.likelihood.residuals(self.point, check.choice("kind", kind, RESIDUALS))

    def summary(
        self, parameters: Any = None, confidence_level: float = 0.95, **how: Unpack[Calibrating]
    ) -> Summary:
        """A row for each parameter: its estimate and error, `interval`, and `test` of 0.

        Args:
            parameters: The names or terms to show. By default all are shown, but a wide model
                has intervals for few or none, since each costs several fits.
            confidence_level: As for `interval`, like `calibration` and the rest of `how`.
        """
        return summarise(self, parameters, confidence_level, how)

    def anova(self, **how: Unpack[Calibrating]) -> Anova:
        """`test` of each term, after all the others but the interactions that contain it.

        Without a formula, each parameter is a term. `how` is as for `test`.
        """
        return anova(self, how)

    def predict(
        self,
        new: Any = None,
        kind: str = "mean",
        confidence_level: float | None = 0.95,
        **how: Unpack[Calibrating],
    ) -> "pd.DataFrame":
        """The columns estimate, low and high for each new row. Constraints hold in all three.

        Args:
            new: A table for a formula, or rows of X for a `GLM`. By default, the rows fitted.
            kind: "mean", which for a binomial is the probability; or "observation", whose
                interval is for a new response.
            confidence_level: None gives the estimates alone, at no cost.
            **how: As for `interval`.
        """
        return predict(self, new, kind, confidence_level, how)

    def effect(
        self,
        column: str,
        at: Mapping[str, Any] | None = None,
        confidence_level: float = 0.95,
        **how: Unpack[Calibrating],
    ) -> Effect:
        """`predict` along one column of a formula, with each other at its median or commonest level.

        `at` gives other values for those, or a list of values for `column` itself.
        """
        return effect(self, column, {} if at is None else at, confidence_level, how)

    @property
    def caveats(self) -> tuple[str, ...]:
        """What a reader of the standard errors needs to know."""
        for kind in self._kinds:
            try:
                self.standard_errors(kind)
            except InputError as error:
                which = "" if kind == self._kinds[0] else f"{kind} "
                return (f"No {which}standard errors: {error}. Use interval() or cg.bootstrap().",)
        notes: tuple[str, ...] = (f"The errors are robust, since {self.misspecification}.",) * bool(
            self.misspecification
        )
        notes += cautions(self)
        if not self.face.reasons:
            return notes
        return (
            *notes,
            f"Caution: {' and '.join(self.face.reasons)}. The standard errors take that as given, "
            f"so Wald intervals are not valid; use interval() or cg.bootstrap().",
        )

    @property
    def alerts(self) -> tuple[str, ...]:
        """What `solve` warns of."""
        return ()

    def estimates(self) -> dict[Hashable, float]:
        """What `cg.bootstrap` records by default: each parameter by name."""
        return dict(zip(distinct(self.names), self.alpha.tolist(), strict=True))

    def subject(self, options: Options) -> Self:
        return self

    def read_target(self, given: Any, options: Options) -> Target:
        terms = self.problem.model.formula_terms
        given = term_named(given, terms)
        return read_target(given, self.names, lambda: self.locate(options), terms)

    def locate(self, options: Options) -> Array:
        return self.point

    def curve(self, target: Target, options: Options) -> Curve:
        return FitCurve(self, target, options)

    def headline(self) -> list[str]:
        penalty = self.problem.penalty
        penalized = "" if penalty is None else f", less penalty {penalty!r}: {self.value:.7g}"
        model = self.problem.model
        lines = [f"Fit of {model!r}", *model.notes, f"Log-likelihood {self.loglik:.7g}{penalized}"]
        lines += [self.likelihood.own_ratio] if self.likelihood.own_ratio else []
        if (dispersion := self.likelihood.dispersion) is not None:
            lines.append(f"Estimated {dispersion.label} on {dispersion.df:g} degrees of freedom")
        return lines

    def describe(self) -> list[str]:
        return [*super().describe(), *self.caveats]

    def __repr__(self) -> str:
        return super().__repr__() if self.alpha.size <= PRINTED_ERRORS else repr(self._brief())

    def _repr_html_(self) -> str:
        is_narrow = self.alpha.size <= PRINTED_ERRORS
        return super()._repr_html_() if is_narrow else self._brief()._repr_html_()

    def _brief(self) -> Table:
        advice = f"{self.alpha.size:,} parameters: to_frame() adds their standard errors"
        table = frame({"estimate": self.alpha}, self.names, "parameter")
        return Table(lines=(*Solution.describe(self), *cautions(self), advice), table=table)

    def to_frame(self) -> "pd.DataFrame":
        columns = {"estimate": self.alpha}
        for kind in self._kinds:
            try:
                columns[f"se ({kind})"] = self.standard_errors(kind)
            except InputError:
                columns[f"se ({kind})"] = np.full(self.alpha.size, np.nan)
        if (
            self.problem.penalty is not None
            and np.isfinite(columns[f"se ({self._kinds[0]})"]).any()
        ):
            columns["bias"] = self.bias
        return frame(columns, self.names, "parameter")

    @property
    def _dimension(self) -> float:
        expansion = self.expansion
        if expansion.penalty is not None and self._free:
            return float(np.square(expansion.root @ expansion.basis).sum())
        return self._free

    @property
    def _free(self) -> int:
        """The dimension of `face`."""
        return self.face.basis().shape[1] if self.face.restrictions else self.point.size
