"""r* and Skovgaard's statistic for a GLM with a large factor, by solves in place of dense matrices."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from cigopt.data import design
from cigopt.data.levels import levels_of
from cigopt.fitting.higher_order import HigherOrder
from cigopt.inference.target import Target
from cigopt.models.glm_likelihood import GLMLikelihood
from cigopt.models.nearby import Nearby
from cigopt.models.regression import RegressionLikelihood
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array


def higher_order_for(nearby: Nearby, least: float, free: Array | None) -> HigherOrder:
    """The corrections, in the form that suits the design."""
    glm, kind = nearby.likelihood, HigherOrder
    if free is None and isinstance(glm, GLMLikelihood) and levels_of(glm.X):
        kind = _Expected
    elif free is None and isinstance(glm, RegressionLikelihood) and levels_of(glm.X):
        kind = _Empirical if len(glm.layout) == 1 and not glm.family.is_canonical else kind
    return kind(nearby, least, free)


class _OfLevels(HigherOrder):
    """S, like each information, is  X' diag(weights) X."""

    likelihood: Any

    @abstractmethod
    def _weights(self, here: Array, there: Array) -> tuple[Array, Array]:
        """Those of the rows in q and in S, for a fit `here` and one `there`."""

    def _log_numerators(self, points: Array, rows: Array) -> Array:
        if (form := self.likelihood.exponential) and form.uncurved:
            return super()._log_numerators(points, rows)
        each = zip(map(self._covariance, points), rows, strict=True)
        found = [np.log(row @ one.newton_step) + _log_det(one) for one, row in each]
        return np.array(found) - _log_det(self._fisher)

    def _joint(
        self, target: Target, found: Mapping[str, Any], duals: Array, statistic: float
    ) -> Any:
        if (rows := target.matrix) is None:
            return super()._joint(target, found, duals, statistic)
        (held, model), expected = self._held(found), self._fisher
        covariance, expected_held = self._covariance(held), self._model(held, held)

        def unmoved(row: Array) -> Array:
            """Solves with what the information at the held fit would be, were that the estimate."""
            row = self.model.solve(_times(covariance, expected_held.solve(row)))
            return covariance.solve(_times(expected, row))

        observed, moved = (np.array([*map(one, rows)]) @ rows.T for one in (model.solve, unmoved))
        return (
            _log_det(expected)
            - _log_det(covariance)
            + (_log_det(model) - _log_det(self.model)) / 2
            + np.log(np.linalg.det(np.linalg.solve(moved, observed))) / 2
            + len(rows) / 2 * np.log(duals @ moved @ duals)
            - (len(rows) / 2 - 1) * np.log(statistic)
            - np.log(-duals @ rows @ covariance.newton_step)
        )

    def _covariance(self, held: Array) -> Quadratic:
        return self._model(self.alpha, held)

    def _model(self, here: Array, there: Array) -> Quadratic:
        """The model whose gradient is q and whose Hessian is S."""
        (change, slopes), X = self._weights(here, there), self.likelihood.X
        live = np.isfinite(slopes + change)  # A response with no variance is a constant.
        return design.quadratic(np.where(live, change, 0) @ X, X, np.where(live, slopes, 0))

    @cached_property
    def _fisher(self) -> Quadratic:
        return self._model(self.alpha, self.alpha)


class _Expected(_OfLevels):
    def _weights(self, here: Array, there: Array) -> tuple[Array, Array]:
        return self.likelihood.covariance_weights(here, self.likelihood.predictor(there))


class _Empirical(_OfLevels):
    def _weights(self, here: Array, there: Array) -> tuple[Array, Array]:
        glm = self.likelihood
        family, (near, far) = glm.family, map(glm.predictors, (here, there))
        spread = glm.weights * glm.sample.precision * family.derivatives(glm.y, *near)[0][0]
        change = family.log_density(glm.y, *near) - family.log_density(glm.y, *far)
        return spread * change, spread * family.derivatives(glm.y, *far)[0][0]


def _times(model: Quadratic, vector: Array) -> Array:
    return np.asarray(model.factor @ vector @ model.factor)


def _log_det(model: Quadratic) -> float:
    return 2 * float(np.log(model.pivots).sum()) if model.indefinite is None else np.nan
