"""The closure of a finite family: Anaya-Izquierdo et al., Appendix 1 and Theorem 3."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.boundary import polytope
from cigopt.boundary.parts import FaceDistances, Polar, PolytopeFace, points_frame
from cigopt.core.result import Result
from cigopt.data import design
from cigopt.data.design import Span
from cigopt.data.labels import by_name
from cigopt.errors import InputError
from cigopt.existence.face_program import face_routes
from cigopt.existence.faces import Face
from cigopt.models.cone import Cone
from cigopt.models.families.poisson import Poisson
from cigopt.models.finite import FiniteFamily
from cigopt.models.finite_likelihood import normalise
from cigopt.models.glm import GLM
from cigopt.solvers import policy, table
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import read_only
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd


def boundary(model: FiniteFamily | GLM) -> "Boundary":
    """The polytope of a family's means, whose faces are the limits of the family.

    Args:
        model: A `FiniteFamily` or `GraphFamily`; or a log-linear Poisson `GLM`, which is taken
            given its total, with a cell for each row.
    """
    if isinstance(model, GLM):
        model = _given_total(model)
    check.instance("model", model, FiniteFamily, "a finite family or a log-linear Poisson GLM")
    return Boundary(model=model)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Boundary(Result):
    """The convex hull of the cells' statistics.

    Facets are listed on first use. `contains`, `face_of` and `limit` do not need them.
    """

    model: FiniteFamily

    @property
    def dimension(self) -> int:
        """That of the polytope, which is less than the number of statistics if it is flat."""
        return int(self._span.basic.size)

    @property
    def lineality(self) -> Array:
        """In rows, the directions along which no distribution changes. Each normal cone has them."""
        return self._span.null.T

    @cached_property
    def vertices(self) -> Array:
        """The extreme points, in rows: anticlockwise for a polygon, and otherwise sorted."""
        corners = self._points[0][self._hull.vertices]
        if self.dimension == 2:
            plane = corners[:, self._span.basic] - corners[0, self._span.basic]
            plane /= np.abs(plane).max(axis=0)
            angles = np.arctan2(plane[1:, 1], plane[1:, 0])
            corners = corners[np.append(0, 1 + np.argsort(angles))]
        return read_only(corners)

    @cached_property
    def facets(self) -> tuple[PolytopeFace, ...]:
        """The faces of one dimension less than the polytope."""
        return tuple(self._face([f], self.dimension - 1) for f in range(len(self._normals)))

    @cached_property
    def faces(self) -> tuple[PolytopeFace, ...]:
        """Every face but the empty one and the whole polytope, from the facets down."""
        return tuple(face for face, _ in self._listed.values())[1:]

    @cached_property
    def lattice(self) -> "nx.DiGraph[tuple[int, ...]]":
        """The faces, with an edge from each to those of one dimension more that hold it.

        A node is the tuple of a face's cells, with attributes `dimension` and `face`. The empty
        face and the whole polytope are included.
        """
        import networkx as nx

        graph: nx.DiGraph[tuple[int, ...]] = nx.DiGraph()
        graph.add_node((), dimension=-1, face=None)
        nodes = {key: tuple(face.cells.tolist()) for key, (face, _) in self._listed.items()}
        for key, (face, below) in self._listed.items():
            graph.add_node(nodes[key], dimension=face.dimension, face=face)
            graph.add_edges_from((nodes.get(part, ()), nodes[key]) for part in below)
        return nx.freeze(graph)

    @cached_property
    def polar(self) -> Polar:
        """The polar dual about the mean of the vertices."""
        centre = self.vertices.mean(axis=0)
        reach = np.array([facet.normal @ (facet.vertices[0] - centre) for facet in self.facets])
        return Polar(vertices=self._normals / reach[:, None], centre=centre, names=self.model.names)

    def limit(self, direction: ArrayLike, alpha: ArrayLike | None = None) -> Array:
        """The distribution at  alpha + t direction  as t goes to infinity. `alpha` defaults to 0."""
        statistics, width = self.model.statistics, len(self.model.names)
        along = by_name("direction", direction, self.model.names)
        start = np.zeros(width) if alpha is None else by_name("alpha", alpha, self.model.names)
        rows = statistics - statistics[((statistics - statistics[0]) @ along).argmax()]
        terms = np.abs(rows) @ np.abs(along)
        kept = rows @ along >= -1e-11 * terms - 1e-14 * terms.max()
        return np.exp(normalise(np.where(kept, self.model.log_base + rows @ start, -np.inf)))

    def distances(self, pi: Any) -> FaceDistances:
        """The Fisher distance from a distribution, or a fit's, to each face, nearest first."""
        given = self.model.over_cells("pi", getattr(pi, "fitted", pi))
        start = check.distribution("pi", given)
        on = np.array([start[face.cells].sum() for face in self.faces])
        off = 1 - on
        for i in np.flatnonzero(on > 0.999):  # There the difference has lost its digits.
            off[i] = np.delete(start, self.faces[i].cells).sum()
        with np.errstate(divide="ignore", over="ignore"):
            squared = off / on
        order = np.argsort(squared, kind="stable")
        faces = tuple(self.faces[i] for i in order)
        return FaceDistances(faces=faces, squared=squared[order], mass=on[order])

    def contains(
        self,
        point: ArrayLike,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> bool:
        """Whether `point` is in the polytope, its boundary included."""
        return not self._split(point, solver, tolerance, time_limit).fixed[:-1].all()

    def face_of(
        self,
        point: ArrayLike,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> PolytopeFace:
        """The smallest face that holds `point`, with a direction of recession as its `normal`.

        That is the whole polytope exactly when data with this mean have a maximum likelihood
        estimate.
        """
        split = self._split(point, solver, tolerance, time_limit)
        if split.fixed[:-1].all():
            raise InputError("point is outside the polytope, so it is on no face")
        normal = split.direction[:-1]
        return PolytopeFace(
            cells=np.flatnonzero(~split.fixed[:-1]),
            dimension=split.span.basic.size - 1,
            normal=normal / (np.linalg.norm(normal) or 1.0) + 0.0,
            boundary=self,
        )

    def normal_cone(self, cells: ArrayLike) -> Array:
        """In rows, the generators of the directions whose limits keep all of these cells."""
        if labels_of(cells) is not None and np.asarray(cells).dtype == bool:
            cells = self.model.over_cells("cells", cells) > 0
        points = np.unique(self._points[1][check.subset("cells", cells, self.model.values.size)])
        return self._normals[self._hull.incidence[:, points].sum(axis=1) == points.size]

    def describe(self) -> list[str]:
        head = f"Mean polytope of {self.model!r}: dimension {self.dimension}"
        try:
            return [f"{head}, {len(self.vertices)} vertices, {len(self._normals)} facets"]
        except InputError:
            return [f"{head}, with too many facets to list"]

    def to_frame(self) -> "pd.DataFrame":
        """The vertices; no rows if they cannot be listed."""
        try:
            corners = self.vertices
        except InputError:
            corners = self.model.statistics[:0]
        return points_frame(corners, self.model.names, "vertex")

    def corners_among(self, cells: Array) -> Array:
        """The vertices that are the statistics of some of these cells."""
        return self._points[0][np.intersect1d(self._points[1][cells], self._hull.vertices)]

    @cached_property
    def _span(self) -> Span:
        statistics = self.model.statistics
        return Span(statistics - statistics[0])

    @cached_property
    def _points(self) -> tuple[Array, Array, list[Array]]:
        """The distinct statistics, which of them each cell has, and the cells that have each."""
        points, which = np.unique(self.model.statistics + 0.0, axis=0, return_inverse=True)
        cells = np.split(np.argsort(which, kind="stable"), np.bincount(which).cumsum()[:-1])
        return points, which, cells

    @cached_property
    def _hull(self) -> polytope.Hull:
        return polytope.find_hull(self._points[0][:, self._span.basic])

    @cached_property
    def _facet_points(self) -> list[frozenset[int]]:
        return [frozenset(row) for row in self._hull.incidence.tolil().rows]

    @cached_property
    def _normals(self) -> Array:
        normals = np.zeros((len(self._hull.normals), len(self.model.names)))
        normals[:, self._span.basic] = self._hull.normals
        return read_only(normals / np.linalg.norm(normals, axis=1, keepdims=True) + 0.0)

    @cached_property
    def _listed(self) -> dict[int, tuple[PolytopeFace, set[int]]]:
        found = list(polytope.list_faces(self._hull))
        return {key: (self._face(held, height), below) for key, height, held, below in found}

    def _face(self, facets: list[int], dimension: int) -> PolytopeFace:
        """The face in which these facets meet."""
        _, which, cells = self._points
        on, normal = np.arange(0 if facets else which.size), self._normals[facets].sum(axis=0)
        if facets:
            shared = frozenset.intersection(*(self._facet_points[f] for f in facets))
            on = np.sort(np.concatenate([cells[point] for point in shared]))
            normal /= np.linalg.norm(normal)
        return PolytopeFace(cells=on, dimension=dimension, normal=normal, boundary=self)

    def _split(
        self, point: ArrayLike, solver: str | None, tolerance: float, time_limit: float | None
    ) -> Face:
        """The cells that a plane through `point` can leave strictly on one side."""
        options, statistics = table.options(solver, tolerance, time_limit), self.model.statistics
        rows = np.vstack([statistics, by_name("point", point, self.model.names)]) - statistics[0]
        cone = Cone(
            np.column_stack([rows, np.ones(len(rows))]), np.arange(len(rows)) == len(rows) - 1
        )
        face: Face = policy.solve(face_routes(cone, options), options).point["face"]
        return face


def _given_total(model: GLM) -> FiniteFamily:
    family = model.family
    if not isinstance(family, Poisson) or family.truncated or model.link.name != "log":
        raise InputError(
            f"model must be a finite family or a log-linear Poisson GLM; got {model!r}. "
            f"cg.Recession(model, data) finds the face that a regression's data lie on"
        )
    check.within_limit(
        "X", np.prod(model.X.shape), limits.BOUNDARY_ENTRIES, "entries", "Use cg.Recession."
    )
    base = check.positive("exposure times weights", family.exposure * model.weights)
    cells = FiniteFamily(base, design.dense(model.X))
    log_base = read_only(cells.log_base + model.offset)
    return cells._replace(log_base=log_base, names=model.names, title="log-linear, given the total")
