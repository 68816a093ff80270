"""What r* needs of a likelihood: how it changes between the estimate and a held fit.

This is Skovgaard (2001, section 3), whose gamma is r / u for one target. In a canonical family it
needs only the two observed informations. A curved one adds the covariances S and q of the scores,
and any other likelihood their sums over its cases (Severini 1999).
"""

from collections.abc import Mapping
from functools import cached_property
from math import log, nan
from typing import Any

import numpy as np
from numpy.linalg import solve

from cigopt.data import design
from cigopt.errors import InputError
from cigopt.fitting.information import hessian_on
from cigopt.inference.curve import Point
from cigopt.inference.target import Target
from cigopt.models.dispersion import KNOWN
from cigopt.models.nearby import Nearby
from cigopt.smooth.hypothesis import HYPOTHESIS
from cigopt.smooth.together import LOG_HELD
from cigopt.util.linalg import Quadratic, cholesky, triangular_inverse
from cigopt.util.validation import Array

# The largest |r* - r| that is believed of one parameter, and what each further one adds to it.
LARGEST, FOR_EACH_PARAMETER = 0.5, 0.25
# Gauss and Legendre's rule on (0, 1), and then the far end with no weight.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
NODES, WEIGHTS = np.append((1 + _NODES) / 2, 1.0), np.append(_WEIGHTS / 2, 0.0)


class HigherOrder:
    """The corrections around one estimate, whose loss is `least`.

    `free` spans what equalities leave, or is None for all. Matrices are on a basis of that space in
    which the estimate's observed information is 1.
    """

    def __init__(self, nearby: Nearby, least: float, free: Array | None) -> None:
        self.nearby, self.least, self.free = nearby, least, free
        self.likelihood, self.alpha, self.model = nearby.likelihood, nearby.centre, nearby.model
        self.precision = self.likelihood.likeliest_precision(least)
        self._shortfall = (self.likelihood.dispersion or KNOWN).shortfall
        self._size = self.alpha.size if free is None else free.shape[1]

    def adjusted(self, points: Array, rows: Array, statistics: Array, log_held: Array) -> Array:
        """The size of r* at each of several held fits, as `together.Adjust` describes them."""
        statistics, log_shape = self._with_shape(statistics, 1)
        log_u = self._log_numerators(points, rows) - log_held / 2 - log_shape
        roots = np.sqrt(statistics)
        return np.asarray(roots - self._capped(np.log(roots) - log_u, roots) / roots)

    def at(self, target: Target, point: Point) -> tuple[float, float]:
        """`Curve.corrected`."""
        assert point.answer is not None
        size, found, held = len(target), point.answer.point, point.answer.point["alpha"]
        duals = np.ravel(point.answer.duals[HYPOTHESIS])
        with np.errstate(all="ignore"):
            (statistic,), log_shape = self._with_shape(np.array([point.statistic]), size)
            try:
                if size > 1:
                    log_gamma = self._joint(target, found, duals, statistic)
                else:
                    rows = -np.sign(duals) * target.jacobian(held)
                    log_held = found.get(LOG_HELD) or self._log_held(target, found, duals, rows[0])
                    log_u = self._log_numerators(held[None], rows) - log_held / 2
                    log_gamma = np.log(statistic) / 2 - log_u
            except (np.linalg.LinAlgError, InputError):
                return statistic, nan
            return statistic, self._capped(log_gamma + log_shape, np.sqrt(statistic * size)).item()

    def _capped(self, log_gamma: Any, roots: Any) -> Any:
        """Near a boundary the expansion fails, and could give any number."""
        cap = (LARGEST + FOR_EACH_PARAMETER * (self._size + bool(self.precision) - 1)) * roots
        return np.minimum(np.maximum(log_gamma, -cap), cap)

    def _with_shape(self, statistics: Array, size: int) -> tuple[Array, Any]:
        """The statistics with any shape profiled out, and what that adds to log(gamma).

        The shape is a factor on the loss, and is orthogonal to the other parameters. The profiled
        log-likelihood falls at the rate of the likeliest factor, which is nearly a multiple of
        1 / loss, so that its integral over log(loss) needs few nodes.
        """
        if self.precision is None:
            return statistics, 0.0
        spans = np.log1p(statistics * self._shortfall / (2 * self.least))
        losses = self.least * np.exp(spans[:, None] * NODES)
        there = self.likelihood.likeliest_precision(losses)
        assert there is not None
        (factor, information), (factors, informations) = self.precision, there
        log_ratio = (self._size - size) * np.log(factor / factors[:, -1]) + (size - 2) * log(factor)
        log_ratio += np.log(informations[:, -1] / information)
        return 2 * spans * ((factors * losses) @ WEIGHTS), log_ratio / 2

    def _log_held(self, target: Target, found: Mapping[str, Any], duals: Array, row: Array) -> Any:
        """The log determinant of the Lagrangian's Hessian on the hypothesis, times |row|^2."""
        held, model = self._held(found)
        is_definite = model.indefinite is None and self.model.indefinite is None
        if is_definite and self.free is None and target.matrix is not None:
            along = row @ model.axes
            return 2 * np.log(model.pivots / self.model.pivots).sum() + np.log(along @ along)
        row, observed = row @ self._basis, self._lagrangian(target, held, model, duals)
        # It is the same whatever curvature is added across the hypothesis.
        observed += np.outer(row, row) / (row @ row)
        return _log_det(observed) + np.log(row @ solve(observed, row))

    def _log_numerators(self, points: Array, rows: Array) -> Array:
        """log(-row S^-1 q det S / det I). In a canonical family that is the distance held."""
        if (moments := self._moments(points)) is None:
            return np.log(np.vecdot(rows, points - self.alpha))
        moves = solve(moments[0], moments[1][..., None])[..., 0]
        along = np.log(-np.vecdot(rows @ self._basis, moves))
        return np.asarray(along + _log_det(moments[0]) - self._expected[1])

    def _joint(
        self, target: Target, found: Mapping[str, Any], duals: Array, statistic: float
    ) -> Any:
        held, model = self._held(found)
        size, rows = len(target), target.jacobian(held) @ self._basis
        score, nuisance = duals @ rows, np.linalg.qr(rows.T, "complete")[0][:, size:]
        if (moments := self._moments(held[None])) is None:
            covariance = expected = np.eye(self._size)
            change = (self.model.root @ self._basis).T @ self.model.root @ (self.alpha - held)
            expected_held = hessian_on(model, self._basis)
        else:
            covariance, change = moments[0][0], moments[1][0]
            expected, expected_held = self._expected[0], self._information(held)
        observed = nuisance.T @ self._lagrangian(target, held, model, duals) @ nuisance
        # What the observed information at the held fit would be, had that been the estimate.
        moved = expected_held @ solve(covariance, solve(expected, covariance))
        return (
            (_log_det(expected_held) + _log_det(expected)) / 2
            - _log_det(covariance)
            + (_log_det(observed) - _log_det(nuisance.T @ moved @ nuisance)) / 2
            + size / 2 * np.log(score @ solve(moved, score))
            - (size / 2 - 1) * np.log(statistic)
            - np.log(score @ solve(covariance, change))
        )

    def _held(self, found: Mapping[str, Any]) -> tuple[Array, Quadratic]:
        return found["alpha"], found.get("model") or self.likelihood.derivatives(found["alpha"])

    def _lagrangian(self, target: Target, held: Array, model: Quadratic, duals: Array) -> Array:
        basis, observed = self._basis, hessian_on(model, self._basis)
        if target.matrix is not None:
            return observed
        return observed + basis.T @ target.hessian(held, duals) @ basis

    def _moments(self, points: Array) -> tuple[Array, Array] | None:
        """S and q at each point; None in a canonical family."""
        if self._is_empirical:
            scores, logliks, counts = self._at_estimate
            weighted, others = scores.T * counts, [*map(self._cases, points)]
            covariances = np.array([weighted @ other[0] for other in others])
            return covariances, np.array([weighted @ (logliks - other[1]) for other in others])
        if (found := self.nearby.score_covariances(points)) is None:
            return None
        return self._basis.T @ found[0] @ self._basis, found[1] @ self._basis

    def _information(self, alpha: Array) -> Array:
        """The covariance of the score."""
        if (form := self.likelihood.exponential) is None:
            scores, _, counts = self._cases(alpha)
            return (scores.T * counts) @ scores
        rows = form.information_root(alpha) @ self._basis
        return rows.T @ rows

    def _cases(self, alpha: Array) -> tuple[Array, Array, Array]:
        if (cases := self.likelihood.cases(alpha)) is None or cases.logliks is None:
            raise np.linalg.LinAlgError("the likelihood has no cases")
        return design.dense(cases.scores @ self._basis), cases.logliks, cases.frequencies

    @cached_property
    def _at_estimate(self) -> tuple[Array, Array, Array]:
        return self._cases(self.alpha)

    @cached_property
    def _expected(self) -> tuple[Array, Any]:
        information = self._information(self.alpha)
        return information, _log_det(information)

    @cached_property
    def _is_empirical(self) -> bool:
        """Whether the scores' covariances are unknown, and must be summed over cases."""
        if self.likelihood.exponential is not None:
            return False
        cases = self.likelihood.cases(self.alpha)
        return cases is None or not cases.is_canonical

    @cached_property
    def _basis(self) -> Array:
        if self.free is None and self.model.indefinite is None:
            return self.model.basis
        free = self.model.basis if self.free is None else self.free
        if (root := cholesky(hessian_on(self.model, free), 1e-7)) is None:
            raise np.linalg.LinAlgError("the observed information is not positive definite")
        return free @ triangular_inverse(root)


def _log_det(matrices: Array) -> Any:
    """NaN unless the determinant is positive."""
    signs, logs = np.linalg.slogdet(matrices)
    return logs + np.log(signs)
