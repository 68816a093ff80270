"""Projection on a finitely generated cone and on its polar."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data.labels import positions_of
from cigopt.errors import InputError
from cigopt.solvers.records import Answer, Options
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.linalg import nnls
from cigopt.util.tables import column_names, labels_of
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Projection(Solution):
    """point = projection + polar, and `value` is the squared length of `polar`.

    `coefficients` combine the generators into the projection. Without added constraints, `polar`
    is the projection on the polar cone, and the two parts are orthogonal (Moreau).
    """

    projection: Array
    polar: Array
    coefficients: Array
    labels: Any

    def headline(self) -> list[str]:
        return [f"Squared distance to the cone: {self.value:.7g}"]

    def to_frame(self) -> "pd.DataFrame":
        return frame(
            {"projection": self.projection, "polar": self.polar}, self.labels, "coordinate"
        )


class ConeProjection(Problem[Projection]):
    """minimise  |point - generators' c|^2  over c >= 0. The generators are in rows."""

    def __init__(self, generators: ArrayLike, point: ArrayLike) -> None:
        self.point = check.vector("point", point)
        self.generators = check.matrix("generators", generators)
        if np.ndim(generators) == 1 and self.point.size > 1:  # A single ray.
            self.generators = self.generators.T
        if self.generators.shape[1] != self.point.size:
            raise InputError(
                f"generators must be in rows as long as point, which has length {self.point.size}; "
                f"got shape {self.generators.shape}"
            )
        self.labels = labels_of(point)
        columns = labels_of(generators) if np.ndim(generators) == 1 else column_names(generators)
        if self.labels is not None and columns is not None and self.point.size > 1:
            self.generators = self.generators[:, positions_of("point", self.labels, columns)]
        self._length = float(np.linalg.norm(self.point)) or 1.0
        lengths = np.linalg.norm(self.generators, axis=1)
        self._units = self._length / np.where(lengths > 0, lengths, 1.0)
        self._rays = self.generators.T * self._units / self._length

    def formulate(self) -> Formulation:
        weights = cp.Variable(len(self.generators), name="weights")
        shadow = self._rays @ weights
        variables = {
            "coefficients": cp.multiply(self._units, weights),
            "projection": Lazy(lambda: self._length * shadow),
            "polar": Lazy(lambda: cp.Constant(self.point) - self._length * shadow),
        }

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            found = point["coefficients"] / self._units
            found = np.where(found < 1e-13, 0.0, found)
            return {"coefficients": found * self._units}, float(np.square(self._polar(found)).sum())

        objective = cp.Minimize(cp.sum_squares(shadow - self.point / self._length))
        return Formulation(objective, variables, {}, [weights >= 0], self._length**2, read=read)

    def direct(self, options: Options) -> Answer:
        """Non-negative least squares, certified by Moreau's conditions."""
        weights = nnls(self._rays, self.point / self._length)[0]
        polar = self._polar(weights)
        angles = polar @ self._rays
        gap = 2 * (abs(angles @ weights) + max(angles.max(), 0) * (1 + weights.sum()))
        value = self._length**2 * float(polar @ polar)
        return Answer({"coefficients": weights * self._units}, value, gap, max(-weights.min(), 0.0))

    def solution(self, answer: Answer) -> Projection:
        coefficients = answer.point["coefficients"]
        projection = coefficients @ self.generators
        return Projection(
            **answer.report(),
            projection=projection,
            polar=self.point - projection,
            coefficients=coefficients,
            labels=self.labels,
        )

    def _polar(self, weights: Array) -> Array:
        return self.point / self._length - self._rays @ weights
