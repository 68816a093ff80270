"""What a `Boundary` gives: its faces, its polar, and the distances to its faces."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.core.result import Result, frame
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PolytopeFace(Result):
    """The points of a polytope at which  normal' x = offset;  elsewhere it is less.

    Attributes:
        cells: The positions of the cells whose statistics lie on it.
        normal: A unit direction of recession whose limit has exactly these cells; zero for the
            whole polytope.
    """

    cells: Array
    dimension: int
    normal: Array
    boundary: Any

    @property
    def offset(self) -> float:
        """The value of normal' x on the face."""
        return float(self.boundary.model.statistics[self.cells[0]] @ self.normal)

    @property
    def vertices(self) -> Array:
        """Its extreme points, in rows."""
        return self.boundary.corners_among(self.cells)

    @property
    def normal_cone(self) -> Array:
        """In rows, the normals of the facets that hold it. They generate its normal cone."""
        return self.boundary.normal_cone(self.cells)

    def describe(self) -> list[str]:
        cells = f"{self.cells.size} of {self.boundary.model.values.size} cells"
        return [f"Face of dimension {self.dimension}, with {cells}"]

    def to_frame(self) -> "pd.DataFrame":
        return frame({"normal": self.normal}, self.boundary.model.names, "statistic")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Polar(Result):
    """The set  {q : q' (x - centre) <= 1 for every x in the polytope}.

    It has a vertex for each facet, in the same order, which points along that facet's direction of
    recession. If the polytope is flat, this is a section of that set across its `lineality`.
    """

    vertices: Array
    centre: Array
    names: tuple[Hashable, ...]

    def describe(self) -> list[str]:
        return [f"Polar dual about {_point(self.centre)}"]

    def to_frame(self) -> "pd.DataFrame":
        return points_frame(self.vertices, self.names, "facet")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FaceDistances(Result):
    """How far a distribution is from the distributions on each face's cells, nearest first.

    Attributes:
        squared: Theorem 3's  m / (1 - m),  where m is the mass off the face. It is the `value` of
            the `BoundaryDistance` for those cells.
        mass: The mass on the face.
    """

    faces: tuple[PolytopeFace, ...]
    squared: Array
    mass: Array

    @property
    def distance(self) -> Array:
        """The root of `squared`."""
        return np.sqrt(self.squared)

    def describe(self) -> list[str]:
        return ["Fisher distance to each face, nearest first"]

    def to_frame(self) -> "pd.DataFrame":
        columns = {
            "dimension": [face.dimension for face in self.faces],
            "vertices": [" ".join(map(_point, face.vertices)) for face in self.faces],
            "mass": self.mass,
            "squared": self.squared,
            "distance": self.distance,
        }
        return frame(columns, name="rank")


def points_frame(points: Array, names: tuple[Hashable, ...], noun: str) -> "pd.DataFrame":
    """A row for each point, and a column for each name, even a repeated one."""
    columns = {str(j): column for j, column in enumerate(points.T)}
    return frame(columns, name=noun).set_axis(list(names), axis=1)


def _point(point: Array) -> str:
    return f"({', '.join(f'{x:.6g}' for x in point)})"
