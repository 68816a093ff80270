"""The solution of `PenalizedMLE`, with its information and its accuracy."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.errors import InputError
from cigopt.existence.verdict import Existence
from cigopt.fitting.curves import FitCurve
from cigopt.fitting.information import Expansion
from cigopt.fitting.robust import sandwich
from cigopt.fitting.verbs import FitVerbs
from cigopt.inference.curve import Curve
from cigopt.inference.question import Question, target_of
from cigopt.inference.target import Target
from cigopt.models.dispersion import KNOWN
from cigopt.models.likelihood import Likelihood
from cigopt.models.parts import need
from cigopt.smooth.active_set import ON_EDGE, ActiveSet
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd

KINDS = ("expected", "observed", "robust")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Solution, FitVerbs):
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

    alpha: Array
    fitted: Array
    loglik: float
    existence: Existence
    likelihood: Likelihood
    problem: Any

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The parameters' labels."""
        return self.likelihood.names

    @property
    def exists(self) -> bool:
        """Whether the optimum is attained."""
        return self.existence.exists

    @property
    def point(self) -> Array:
        """`alpha` if it exists, and otherwise a finite point that has the same fitted limit."""
        return self.existence.point

    def limit(self, target: Any) -> float:
        """What a target, given as for `interval`, tends to: a number, +inf, -inf or NaN."""
        read = self.read_target(target, Options())
        if read.matrix is not None and len(read) == 1:
            return self.existence.limit(read.matrix[0], Options())
        question = Question(self, read, Options())
        return float(question.transform.value(question.curve.estimate))

    @property
    def dispersion(self) -> float | None:
        """The estimate of a normal's sd squared or a gamma's 1 / shape, if it was not given."""
        dispersion = self.likelihood.dispersion
        return None if dispersion is None else dispersion.estimate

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
        return self.existence.problem.likelihood.saturated_df - self.face.basis().shape[1]

    @property
    def expected_information(self) -> Array:
        """The Fisher information (2.12). It is infinite across an edge of the domain."""
        need(self.likelihood.exponential, "exponential", "expected information")
        information = self._at_estimate(self.expansion.root.T @ self.expansion.root)
        for edge in (one.normals for one in self.face.restrictions if one.reason == ON_EDGE):
            if edge is not None:
                pattern = edge.T @ edge
                information = np.where(pattern == 0, information, np.copysign(np.inf, pattern))
        return information

    @property
    def observed_information(self) -> Array:
        """I-hat (2.15): minus the Hessian of the log-likelihood."""
        return self._at_estimate(self.expansion.quadratic.hessian)

    @property
    def penalized_information(self) -> Array:
        """J-hat (4.7): the observed information plus s''."""
        return self.observed_information + self.expansion.penalty_derivatives[1]

    @property
    def influence(self) -> Array:
        """d alpha / d y (4.8): a row per parameter and a column per response or cell."""
        expansion = self.expansion
        basis = expansion.observed_basis
        with np.errstate(all="ignore"):
            derivatives = expansion.geometry.per_response((expansion.geometry.velocity @ basis).T)
        # At a mean with no variance, the response can move only one way.
        used = basis @ np.where(np.isfinite(derivatives), derivatives, np.nan)
        if isinstance(expansion.form.rows, slice):
            return used
        influence = np.zeros((self.alpha.size, self.fitted.size))
        influence[:, expansion.form.rows] = used
        return influence

    @property
    def bias(self) -> Array:
        """The bias that the penalty causes, to first order:  -(I + s'')^-1 s'."""
        basis = self.expansion.basis
        return np.where(
            self._held, np.nan, -basis @ (self.expansion.penalty_derivatives[0] @ basis) + 0.0
        )

    def covariance(self, kind: str = "auto") -> Array:
        """The estimate's covariance matrix, given that it stays on its `face`.

        Args:
            kind: "expected" is the inverse Fisher information (3.31), or with a penalty the
                sandwich (6.20). "observed" is the inverse of J-hat, (2.30) or (4.9).
                "robust" is the HC3 sandwich, which does not rest on the family's variance.
                "auto" is "expected" where there is such a thing and otherwise "observed", but
                "robust" for responses that the family cannot produce.

        Raises:
            InputError: The formula does not hold at this fit. The message says why.
        """
        expansion = self.expansion
        kind = self._kinds[0] if kind == "auto" else check.choice("kind", kind, KINDS)
        if kind == "expected":
            need(self.likelihood.exponential, "exponential", "expected information")
        basis = expansion.observed_basis if kind == "observed" else expansion.basis
        if kind == "robust":
            with np.errstate(all="ignore"):
                return sandwich(
                    need(expansion.likelihood.cases(self.point), "cases", kind + " covariance"),
                    basis,
                )
        if kind == "observed" or expansion.penalty is None:
            return self._shortfall * basis @ basis.T
        rows = expansion.root @ basis
        return self._shortfall * basis @ (rows.T @ rows) @ basis.T

    def standard_errors(self, kind: str = "auto") -> Array:
        """The roots of the diagonal of `covariance`; NaN for what a bound or a kink holds fixed."""
        return np.where(self._held, np.nan, np.sqrt(self.covariance(kind).diagonal().clip(0)))

    @cached_property
    def face(self) -> ActiveSet:
        """The constraints, kinks and edges of the domain that hold the estimate."""
        return self.existence.problem.face(self.point, self.gap, self.binding)

    @cached_property
    def expansion(self) -> Expansion:
        """What the information and the region of stability are computed from."""
        problem = self.existence.problem
        return Expansion(problem.likelihood, problem.penalty, self.point, self.face)

    @property
    def caveats(self) -> tuple[str, ...]:
        """What a reader of the standard errors needs to know."""
        for kind in self._kinds:
            try:
                self.covariance(kind)
            except InputError as error:
                which = "" if kind == self._kinds[0] else f"{kind} "
                return (f"No {which}standard errors: {error}. Use interval() or cg.bootstrap().",)
        notes = (f"The errors are robust, since {self.misspecification}.",) * bool(
            self.misspecification
        )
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
        names = self.names
        if len(set(names)) < len(names):
            names = tuple(f"{name}[{j}]" for j, name in enumerate(names))
        return dict(zip(names, self.alpha.tolist(), strict=True))

    def subject(self, options: Options) -> Self:
        return self

    def read_target(self, given: Any, options: Options) -> Target:
        return target_of(self, given, options)

    def locate(self, options: Options) -> Array:
        return self.point

    def curve(self, target: Target, options: Options) -> Curve:
        return FitCurve(self, target, options)

    def headline(self) -> list[str]:
        penalty = self.problem.penalty
        penalized = "" if penalty is None else f", less penalty {penalty!r}: {self.value:.7g}"
        lines = [f"Fit of {self.problem.model!r}", f"Log-likelihood {self.loglik:.7g}{penalized}"]
        if (dispersion := self.likelihood.dispersion) is not None:
            lines.append(f"Estimated {dispersion.label} on {dispersion.df:g} degrees of freedom")
        return lines

    def describe(self) -> list[str]:
        return [*super().describe(), *self.caveats]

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

    @cached_property
    def misspecification(self) -> str | None:
        """Why the family cannot have produced these data, if it cannot."""
        with np.errstate(all="ignore"):
            return self.existence.problem.likelihood.misspecification(self.point)

    @property
    def _kinds(self) -> tuple[str, ...]:
        """The kinds of standard error that a summary shows, the default first."""
        if self.misspecification:
            return ("robust",)
        return KINDS[:2] if self.likelihood.exponential else ("observed",)

    @property
    def _shortfall(self) -> float:
        return (self.likelihood.dispersion or KNOWN).shortfall

    def _at_estimate(self, information: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(information == 0, 0.0, information / self._shortfall)

    @property
    def _held(self) -> Array:
        free, loose = self.face.basis(), self.face.basis(one_sided=False)
        return np.asarray(loose.any(axis=1) & ~free.any(axis=1))
