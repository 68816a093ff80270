"""What r* needs of a likelihood: how it changes between the estimate and a held fit.

Equation for equation this is Skovgaard (2001, section 3), whose gamma is r / u for one target. In a
canonical family it needs only the two observed informations. A curved one adds the covariances of
the scores, and any other likelihood their sums over its cases (Severini 1999).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import log, nan

import numpy as np
from scipy.linalg import lapack

from cigopt.data import design
from cigopt.errors import InputError
from cigopt.fitting.information import hessian_on
from cigopt.inference.curve import Point
from cigopt.inference.target import Target
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.hypothesis import HYPOTHESIS
from cigopt.util.linalg import Quadratic, cholesky
from cigopt.util.validation import Array

# The largest |r* - r| that is believed of one parameter, and what each further one adds to it.
LARGEST, FOR_EACH_PARAMETER = 0.5, 0.25


@dataclass(frozen=True)
class Pair:
    """The estimate and a held fit, in coordinates in which the estimate's observed information is 1.

    Attributes:
        covariance, change: S and q.
        expected, expected_held: The expected information at each.
        observed: That of the estimate, which is not 1 once a dispersion has joined.
        observed_held: The Hessian of the held fit's Lagrangian.
        score, rows: The score and the target's Jacobian at the held fit.
    """

    covariance: Array
    change: Array
    expected: Array
    expected_held: Array
    observed: Array
    observed_held: Array
    score: Array
    rows: Array


class HigherOrder:
    """The corrections for one target. `free` spans what equalities leave, or is None for all."""

    def __init__(
        self,
        likelihood: Likelihood,
        target: Target,
        alpha: Array,
        model: Quadratic,
        free: Array | None,
    ) -> None:
        self.likelihood, self.target, self.alpha, self.model = likelihood, target, alpha, model
        self.free, self.precision = free, likelihood.likeliest_precision(alpha)
        self._profiled: tuple[Point | None, float] = None, 0.0
        self._log_scale: float | None = None  # log(sqrt(det J) / det I) at the estimate.

    def statistic(self, point: Point) -> float:
        """-2 log R, with any shape profiled out."""
        if self.precision is None or point.answer is None:
            return point.statistic
        if self._profiled[0] is not point:
            fall = self._loglik - self.likelihood.loglik(point.answer.point["alpha"])
            self._profiled = point, max(2 * fall, 0.0)
        return self._profiled[1]

    def log_gamma(self, point: Point, statistic: float) -> float:
        """NaN where it is undefined, as when the held fit is no regular optimum.

        It is capped, since near a boundary the expansion fails and could give any number.
        """
        count = (self.alpha.size if self.free is None else self.free.shape[1]) + bool(
            self.precision
        )
        cap = (LARGEST + FOR_EACH_PARAMETER * (count - 1)) * np.sqrt(statistic * len(self.target))
        try:
            return float(np.clip(self._uncapped(point, statistic), -cap, cap))
        except (np.linalg.LinAlgError, InputError):
            return nan

    def _uncapped(self, point: Point, statistic: float) -> float:
        assert point.answer is not None
        held, form = point.answer.point["alpha"], self.likelihood.exponential
        with np.errstate(all="ignore"):
            model = point.answer.point.get("model") or self.likelihood.derivatives(held)
            covariances = form.score_covariances(self.alpha, held) if form else None
            is_plain = self.free is None and self.precision is None and len(self.target) == 1
            if (
                self._is_natural
                and covariances is None
                and is_plain
                and self.target.matrix is not None
            ):
                return self._canonical(point, model, statistic)
            pair = self._pair(held, model, covariances, np.ravel(point.answer.duals[HYPOTHESIS]))
            pair = self._with_dispersion(pair, held)
            if self._log_scale is None:
                self._log_scale = _log_det(pair.observed) / 2 - _log_det(pair.expected)
            return _log_gamma(pair, statistic, self._log_scale)

    def _canonical(self, point: Point, model: Quadratic, statistic: float) -> float:
        """u = (estimate - value) sqrt(det J / det J0), from the triangular factors at hand."""
        row = self.target.jacobian(self.alpha)[0]
        if model.indefinite is not None or self.model.indefinite is not None:
            return nan
        log_roots = np.log(np.abs(model.root.diagonal() / self.model.root.diagonal())).sum()
        variance = np.square(row @ model.basis).sum() / (row @ self.alpha - point.value) ** 2
        return float(log_roots + np.log(statistic * variance) / 2)

    @cached_property
    def _is_natural(self) -> bool:
        """Whether the scores' covariances are known, and need not be summed over cases."""
        if self.likelihood.exponential is not None:
            return True
        cases = self.likelihood.cases(self.alpha)
        return cases is not None and cases.is_canonical

    @cached_property
    def _loglik(self) -> float:
        return self.likelihood.loglik(self.alpha)

    @cached_property
    def _basis(self) -> Array:
        free = self.model.basis if self.free is None else self.free
        root = cholesky(hessian_on(self.model, free), 1e-7)
        if root is None:
            raise np.linalg.LinAlgError("the observed information is not positive definite")
        return free @ Quadratic(np.zeros(len(root)), root).basis

    @cached_property
    def _expected(self) -> Array:
        return self._information(self.alpha)

    def _information(self, alpha: Array) -> Array:
        assert self.likelihood.exponential is not None
        rows = self.likelihood.exponential.information_root(alpha) @ self._basis
        return rows.T @ rows

    def _pair(
        self, held: Array, model: Quadratic, covariances: tuple[Array, Array] | None, duals: Array
    ) -> Pair:
        basis, observed = self._basis, hessian_on(model, self._basis)
        one = np.eye(len(observed))
        if not self._is_natural:
            moments = self._empirical(held)
        elif covariances is None:
            moments = one, basis.T @ self.model.hessian @ (self.alpha - held), one, observed
        else:
            expected_held = self._information(held) if len(self.target) > 1 else one
            moments = (
                basis.T @ covariances[0] @ basis,
                covariances[1] @ basis,
                self._expected,
                expected_held,
            )
        if self.target.matrix is None:
            observed = observed + basis.T @ self.target.hessian(held, duals) @ basis
        rows = self.target.jacobian(held) @ basis
        return Pair(*moments, one, observed, duals @ rows, rows)

    def _empirical(self, held: Array) -> tuple[Array, Array, Array, Array]:
        here, there = self.likelihood.cases(self.alpha), self.likelihood.cases(held)
        if here is None or there is None or here.logliks is None or there.logliks is None:
            raise np.linalg.LinAlgError("the likelihood has no cases")
        first, second = (design.dense(one.scores @ self._basis) for one in (here, there))
        weighted, change = first.T * here.frequencies, here.logliks - there.logliks
        held_information = (second.T * here.frequencies) @ second
        return weighted @ second, weighted @ change, weighted @ first, held_information

    def _with_dispersion(self, pair: Pair, held: Array) -> Pair:
        """With the factor on the loss as one more parameter, which is orthogonal to the rest."""
        if self.precision is None or (there := self.likelihood.likeliest_precision(held)) is None:
            return pair
        (factor, information), (held_factor, held_information) = self.precision, there
        covariance = _bordered(held_factor * pair.covariance, information)
        covariance[:-1, -1] = -pair.change
        observed_held = _bordered(held_factor * pair.observed_held, held_information)
        observed_held[:-1, -1] = observed_held[-1, :-1] = -pair.score
        return replace(
            pair,
            covariance=covariance,
            change=np.append(held_factor * pair.change, (factor - held_factor) * information),
            expected=_bordered(factor * pair.expected, information),
            expected_held=_bordered(held_factor * pair.expected_held, held_information),
            observed=_bordered(factor * pair.observed, information),
            observed_held=observed_held,
            score=np.append(held_factor * pair.score, 0.0),
            rows=np.column_stack([pair.rows, np.zeros(len(pair.rows))]),
        )


def _log_gamma(pair: Pair, statistic: float, log_scale: float) -> float:
    size, (move, log_covariance) = len(pair.rows), _solve(pair.covariance, pair.change)
    if size == 1:  # The held fit's expected information cancels.
        row = pair.rows[0]
        # The determinant on the hypothesis is the same whatever curvature is added across it.
        reach, log_held = _solve(pair.observed_held + row[:, None] * row / (row @ row), row)
        log_u = np.log(row @ move * np.sign(pair.score @ row)) + log_covariance + log_scale
        return float((log(statistic) + log_held + np.log(row @ reach)) / 2 - log_u)
    solve, nuisance = np.linalg.solve, np.linalg.qr(pair.rows.T, "complete")[0][:, size:]
    log_held = _log_det(nuisance.T @ pair.observed_held @ nuisance) / 2
    # What the observed information at the held fit would be, had that been the estimate.
    moved = pair.expected_held @ solve(
        pair.covariance, pair.observed @ solve(pair.expected, pair.covariance)
    )
    return float(
        (_log_det(pair.expected_held) + _log_det(pair.expected)) / 2
        - log_covariance
        + log_held
        - _log_det(nuisance.T @ moved @ nuisance) / 2
        + size / 2 * np.log(pair.score @ solve(moved, pair.score))
        - (size / 2 - 1) * log(statistic)
        - np.log(pair.score @ move)
    )


def _bordered(matrix: Array, corner: float) -> Array:
    larger = np.zeros((len(matrix) + 1,) * 2)
    larger[:-1, :-1], larger[-1, -1] = matrix, corner
    return larger


def _solve(matrix: Array, vector: Array) -> tuple[Array, float]:
    """The solution, and the logarithm of the determinant, which is NaN unless that is positive."""
    factors, pivots, solution, _ = lapack.dgesv(matrix, vector)
    diagonal = factors.diagonal()
    flips = np.count_nonzero(diagonal < 0) + np.count_nonzero(pivots != np.arange(vector.size))
    return solution, nan if flips % 2 else float(np.log(np.abs(diagonal)).sum())


def _log_det(matrix: Array) -> float:
    return _solve(matrix, matrix[0])[1] if matrix.size else 0.0
