"""The part of a fit that its derivatives decide: its face, its information and its accuracy."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cigopt.core.solution import Solution
from cigopt.data.design import Design
from cigopt.data.frames import codes_of
from cigopt.errors import InputError
from cigopt.existence.verdict import Existence
from cigopt.fitting.information import Expansion
from cigopt.fitting.robust import ROBUST, Sandwich, leverages
from cigopt.models.dispersion import KNOWN
from cigopt.models.likelihood import Likelihood
from cigopt.models.parts import Cases, need
from cigopt.smooth.active_set import NO_ESTIMATE, ON_EDGE, ActiveSet
from cigopt.util import validation as check
from cigopt.util.linalg import expanded, lengths, triangular_factor
from cigopt.util.validation import Array

KINDS = ("expected", "observed", *ROBUST)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Optimum(Solution):
    """An estimate, and what the likelihood near it says of its accuracy.

    Equation numbers are those of Efron (2018), and s is the penalty.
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

    @property
    def dispersion(self) -> float | None:
        """The estimate of a normal's sd squared or a gamma's 1 / shape, if it was not given."""
        dispersion = self.likelihood.dispersion
        return None if dispersion is None else dispersion.estimate

    @cached_property
    def face(self) -> ActiveSet:
        """The constraints, kinks and edges of the domain that hold the estimate."""
        return self.existence.problem.face(self.point, self.gap, self.binding)

    @cached_property
    def expansion(self) -> Expansion:
        """What the information and the region of stability are computed from."""
        problem = self.existence.problem
        return Expansion(problem.likelihood, problem.penalty, self.point, self.face)

    @cached_property
    def misspecification(self) -> str | None:
        """Why the family cannot have produced these data, if it cannot."""
        with np.errstate(all="ignore"):
            return self.existence.problem.likelihood.misspecification(self.point)

    @property
    def leverage(self) -> Array:
        """Each observation's share in its own fitted value; for a row with `weights`, each copy's."""
        cases = self._cases("leverage")
        if cases.roots is None:
            raise InputError("leverage needs responses that each have one linear predictor")
        leverage = np.zeros(len(self.fitted))
        leverage[self._rows] = leverages(cases, self.expansion.axes)
        return leverage

    def clusters(self, cluster: Any) -> Array:
        """A column's name or a label for each row, as 0, 1, ... for the cases of `expansion`."""
        labels = np.asarray(self.problem.model.per_row("cluster", cluster), dtype=object)
        size = len(self.fitted) or self._cases("a cluster").frequencies.size
        if labels.shape != (size,):
            raise InputError(
                f"cluster must have a label for each of the {size} rows; got shape {labels.shape}"
            )
        codes: Array = codes_of("cluster", labels[self._rows])
        if not codes.any():
            raise InputError("cluster must have at least two distinct labels in the rows in use")
        return codes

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
        if not self.exists:
            raise InputError(f"there is no influence, since {NO_ESTIMATE}; add a penalty")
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

    def covariance(self, kind: str = "auto", cluster: Any = None) -> Array:
        """The estimate's covariance matrix, given that it stays on its `face`.

        Args:
            kind: "expected" is the inverse Fisher information (3.31), or with a penalty the
                sandwich (6.20). "observed" is the inverse of J-hat, (2.30) or (4.9).
                "robust" is the HC3 sandwich, which does not rest on the family's variance;
                "HC0", "HC1" and "HC3" name one.
                "auto" is "expected" where there is such a thing and otherwise "observed", but
                "robust" for responses that the family cannot produce.
            cluster: A column's name, or a label for each row, where only clusters of rows are
                independent. "robust" and "auto" are then the clustered HC1.

        Raises:
            InputError: The formula does not hold at this fit. The message says why.
        """
        kind = self._kind(kind, cluster)
        if kind in ROBUST:
            return self._sandwich(kind, cluster).covariance()
        root = expanded(self._covariance_root(kind))
        return self._shortfall * (root @ root.T)

    def standard_errors(self, kind: str = "auto", cluster: Any = None) -> Array:
        """The roots of the diagonal of `covariance`; NaN for what a bound or a kink holds fixed."""
        kind = self._kind(kind, cluster)
        if kind in ROBUST:
            errors = np.sqrt(self._sandwich(kind, cluster).variances())
        elif kind == "expected" and self.expansion.penalty is None and self.likelihood.exponential:
            errors = self._shortfall**0.5 * self.expansion.errors
        else:
            errors = self._shortfall**0.5 * lengths(self._covariance_root(kind), 1)
        return np.where(self._held, np.nan, errors) if self.face.reasons else errors

    @property
    def _kinds(self) -> tuple[str, ...]:
        """The kinds of standard error that a summary shows, the default first."""
        if self.misspecification:
            return ("robust",)
        return KINDS[:2] if self.likelihood.exponential else ("observed",)

    def _kind(self, kind: str, cluster: Any) -> str:
        if check.choice("kind", kind, ("auto", *KINDS)) == "auto":
            return self._kinds[0] if cluster is None else "robust"
        if cluster is not None and kind not in ROBUST:
            raise InputError(f"cluster needs a robust kind of covariance; got {kind!r}")
        return kind

    def _covariance_root(self, kind: str) -> Design:
        expansion = self.expansion
        if kind == "expected":
            need(self.likelihood.exponential, "exponential", "expected information")
        basis = expansion.observed_axes if kind == "observed" else expansion.axes
        if kind == "expected" and expansion.penalty is not None and basis.size:
            basis = basis @ triangular_factor(expansion.root @ basis).T
        return basis

    def _sandwich(self, kind: str, cluster: Any) -> Sandwich:
        axes, codes = self.expansion.axes, None if cluster is None else self.clusters(cluster)
        return Sandwich(self._cases("robust covariance"), axes, kind, codes)

    def _cases(self, feature: str) -> Cases:
        with np.errstate(all="ignore"):
            return need(self.expansion.likelihood.cases(self.point), "cases", feature)

    @property
    def _rows(self) -> Any:
        """The observations that `_cases` covers."""
        return self.likelihood.rows

    @property
    def _shortfall(self) -> float:
        return (self.likelihood.dispersion or KNOWN).shortfall

    def _at_estimate(self, information: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(information == 0, 0.0, information / self._shortfall)

    @property
    def _held(self) -> Array:
        if not self.face.reasons:
            return np.zeros(self.point.size, dtype=bool)
        free, loose = self.face.basis(), self.face.basis(one_sided=False)
        return np.asarray(loose.any(axis=1) & ~free.any(axis=1))
