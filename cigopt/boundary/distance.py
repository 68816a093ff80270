"""The Fisher distance from a distribution to a face of the simplex: Anaya-Izquierdo et al., Thm 3."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.formulation import Formulation
from cigopt.core.problem import Problem
from cigopt.core.result import frame
from cigopt.core.solution import Solution
from cigopt.data.labels import Rows
from cigopt.errors import InputError
from cigopt.solvers.records import Answer, Options
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NearestFace(Solution):
    """The nearest distribution `pi` on the face, at squared Fisher distance `value` from `start`."""

    pi: Array
    start: Array
    labels: Any

    @property
    def distance(self) -> float:
        """The Fisher distance itself, the root of `value`."""
        return float(np.sqrt(self.value))

    def headline(self) -> list[str]:
        return [f"Squared Fisher distance to the face: {self.value:.7g}"]

    def to_frame(self) -> "pd.DataFrame":
        return frame({"start": self.start, "pi": self.pi}, self.labels, "cell")


class BoundaryDistance(Problem[NearestFace]):
    """minimise  sum_i (pi_i - start_i)^2 / start_i  over distributions that are 0 on `cells`.

    Without constraints the minimum is m / (1 - m), where m is the mass of those cells.

    Args:
        pi: The distribution to start from. A cell where it is 0 stays 0.
        cells: Positions counted from 0, a boolean mask, or names in the index of a pandas `pi`.
    """

    def __init__(self, pi: ArrayLike, cells: ArrayLike) -> None:
        self.start, self.labels = check.distribution("pi", pi), labels_of(pi)
        if labels_of(cells) is not None and np.asarray(cells).dtype == bool:
            cells = Rows("pi", pi).align("cells", cells)[1]
        self.cells = self._mask(cells)
        self.kept = np.where(self.cells, 0.0, self.start)
        if not self.kept.any():
            raise InputError("cells hold all the mass of pi, so that face is infinitely far away")

    def formulate(self) -> Formulation:
        root, mass = np.sqrt(self.kept), self.start[self.cells].sum()
        unit = max(1.0, mass / self.kept.sum())
        move = cp.Variable(root.size, name="move")  # Standardised: its length is the distance.
        pi = cp.multiply(root * np.sqrt(unit), move) + self.kept

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            nearest = np.where(point["pi"] < 1e-13 * self.kept, 0.0, point["pi"])
            nearest /= nearest.sum()
            return {"pi": nearest}, (self._distance(nearest) - mass) / unit

        return Formulation(
            cp.Minimize(cp.sum_squares(move)),
            {"pi": pi, "omega": Lazy(lambda: pi - self.start), "values": np.arange(root.size)},
            domain=[root @ move == mass / np.sqrt(unit), move >= -root / np.sqrt(unit)],
            scale=unit,
            offset=mass,
            read=read,
        )

    def direct(self, options: Options) -> Answer:
        pi = self.kept / self.kept.sum()
        bound = self.start[self.cells].sum() / self.kept.sum()  # By Cauchy-Schwarz.
        return Answer(
            {"pi": pi}, bound, abs(self._distance(pi) - bound) / max(1, bound), abs(pi.sum() - 1)
        )

    def solution(self, answer: Answer) -> NearestFace:
        pi = answer.point["pi"]
        return NearestFace(**answer.report(), pi=pi, start=self.start, labels=self.labels)

    def _mask(self, cells: Any) -> Array:
        listed = check.one_or_many(cells)
        if not listed:
            return np.zeros(self.start.size, dtype=bool)
        names = () if self.labels is None else self.labels
        if all(isinstance(one, str | tuple) and one in names for one in listed):
            return np.asarray(self.labels.isin(listed))
        mask = check.subset("cells", listed, self.start.size)
        are_labels = np.asarray(listed).dtype != bool and all(one in names for one in listed)
        if are_labels and (self.labels.isin(listed) != mask).any():
            raise InputError(
                "cells could be positions or labels of pi, which differ; give a boolean mask, "
                "such as pi.index.isin(cells)"
            )
        return mask

    def _distance(self, pi: Array) -> float:
        held = self.start > 0
        return float(((pi - self.start)[held] ** 2 / self.start[held]).sum())
