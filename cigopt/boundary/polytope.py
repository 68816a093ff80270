"""The facets and faces of the convex hull of a point set, which may be flat or full of ties."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from math import comb
from operator import and_, or_
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from cigopt.data.design import BLOCK
from cigopt.errors import InputError, SolverFailure
from cigopt.util import limits
from cigopt.util.linalg import triangular_factor
from cigopt.util.validation import Array

# Limits on the multiplications in finding the facets, and in finding the points on each.
MAX_WORK = 3e10
MAX_INCIDENCES = 2e9
# Qhull cuts facets into simplices and cannot be stopped, so it gets only what is sure to be quick.
QHULL_DIMENSION = 5
# A point this close to a facet, as a share of the set's width, is on it.
ON_FACET = 1e-12
# The same, for a plane that has been built up from many others.
DRIFT = 1e-10


@dataclass(frozen=True)
class Hull:
    """The facets of a point set of full dimension.

    Attributes:
        normals: An outward normal in each row.
        incidence: A sparse matrix with a row per facet, which marks the points on it.
        vertices: The positions of the extreme points.
    """

    normals: Array
    incidence: Any
    vertices: Array


def refuse(what: str) -> InputError:
    """The error for a polytope too large to list."""
    return InputError(
        f"model has a polytope too large to list: {what}. contains(), face_of() and limit() "
        f"still work, and so does cg.Recession"
    )


def find_hull(points: Array) -> Hull:
    """The hull of distinct points that span their space."""
    size, dimension = points.shape
    if dimension == 0:
        return Hull(np.zeros((0, 0)), sparse.csr_array((0, size), dtype=int), np.arange(size))
    centred = points - points[0]
    centred -= centred.mean(axis=0)
    whitening = np.linalg.inv(triangular_factor(centred))
    whitening /= np.abs(centred @ whitening).max()
    standard = centred @ whitening
    planes, corners = _planes(standard)
    if len(planes) * size > MAX_INCIDENCES:
        raise refuse(f"it has {len(planes):,} facets over {size:,} points")
    blocks = []
    for part in np.array_split(planes, min(len(planes), 1 + len(planes) * size // BLOCK)):
        heights = part @ standard.T
        blocks.append(sparse.csr_array(heights >= heights.max(axis=1, keepdims=True) - ON_FACET))
    incidence = sparse.vstack(blocks, format="csr").astype(int)
    # Qhull cuts a facet into simplices, and can keep a point that lies inside one.
    facets = _maximal_rows(incidence[:, corners])
    incidence = incidence[facets]
    normals = planes[facets] @ whitening.T
    reach = np.abs(normals) * np.abs(centred).max(axis=0)
    normals[reach <= 1e-14 * reach.max(axis=1, keepdims=True)] = 0
    return Hull(normals, incidence, corners[_maximal_rows(incidence[:, corners].T.tocsr())])


def list_faces(hull: Hull) -> Iterator[tuple[int, int, list[int], set[int]]]:
    """Each face from the whole polytope down, but for the empty one.

    Yields its vertices as bits, its dimension, the facets that hold it, and its own facets as bits.
    """
    dimension = hull.normals.shape[1]
    too_many = refuse(f"it has over {limits.FACES:,} faces")
    if max(2**dimension, len(hull.normals)) > limits.FACES:
        raise too_many
    incidence = hull.incidence[:, hull.vertices]
    facets, around = masks(incidence), masks(incidence.T)
    level, count = {(1 << hull.vertices.size) - 1}, 0
    for height in range(dimension, -1, -1):
        below: set[int] = set()
        for face in sorted(level):
            stars = [around[v] for v in bits(face)]
            if height == dimension:
                own = set(facets) or {0}
            elif len(stars) == height + 1:  # A simplex.
                own = {face ^ (1 << v) for v in bits(face)}
            else:
                own = _largest({face & facets[f] for f in bits(reduce(or_, stars))} - {face})
            below |= own
            if count + len(level) + len(below) > limits.FACES:
                raise too_many
            yield face, height, list(bits(reduce(and_, stars))), own
        level, count = below, count + len(level)


def masks(sets: Any) -> list[int]:
    """Each row of a sparse 0/1 matrix as the bits of an integer."""
    return [sum(1 << j for j in row) for row in sets.tolil().rows]


def _largest(sets: set[int]) -> set[int]:
    kept: set[int] = set()
    for one in sorted(sets, key=int.bit_count, reverse=True):
        if not any(one & other == one for other in kept):
            kept.add(one)
    return kept


def bits(number: int) -> Iterator[int]:
    """The positions of the bits that are set."""
    while number:
        yield (number & -number).bit_length() - 1
        number &= number - 1


def _planes(points: Array) -> tuple[Array, Array]:
    """Unit normals that include every facet's, and positions that include every vertex."""
    from scipy.spatial import ConvexHull, QhullError

    size, dimension = points.shape
    if dimension == 1:
        return np.array([[-1.0], [1.0]]), np.array([points.argmin(), points.argmax()])
    if dimension > 3 and (
        dimension > QHULL_DIMENSION or _most_facets(size, dimension) > limits.FACES
    ):
        return _double_description(points)
    try:
        hull = ConvexHull(points)
    except QhullError as error:
        cause = str(error).strip().splitlines()[0]
        raise SolverFailure(f"the facets are too close to tell apart: {cause}") from error
    return np.unique(hull.equations[:, :-1], axis=0), np.sort(hull.vertices)


class _Budget:
    """Refuses a polytope before the step that would take too long."""

    work = 0.0

    def spend(self, multiplications: float) -> None:
        self.work += multiplications
        if self.work > MAX_WORK:
            raise refuse("its facets would take too long to find")

    def admit(self, planes: int) -> None:
        if planes > limits.FACETS:
            raise refuse(f"finding its facets takes over {limits.FACETS:,} planes")


def _double_description(points: Array) -> tuple[Array, Array]:
    """Grow a simplex by the farthest point beyond each facet.

    A plane is a row p with  p' (x, 1) <= 0  inside, and `on` marks the points taken so far on it.
    """
    size, dimension = points.shape
    lifted = np.column_stack([points, np.ones(size)])
    taken = list(qr(lifted.T, mode="r", pivoting=True)[1][: dimension + 1])
    planes, on = -np.linalg.inv(lifted[taken]).T, ~np.eye(dimension + 1, dtype=bool)
    planes /= np.linalg.norm(planes[:, :-1], axis=1, keepdims=True)
    settled, budget = 0, _Budget()
    while settled < len(planes):
        beyond = lifted @ planes[settled]
        budget.spend(10 * lifted.size)
        if beyond.max() <= DRIFT:
            settled += 1
            continue
        taken.append(beyond.argmax())
        heights = planes @ lifted[taken[-1]]
        above, below = np.flatnonzero(heights > DRIFT), np.flatnonzero(heights < -DRIFT)
        outer, inner = _ridges(on.astype(np.float32), above, below, dimension, budget)
        budget.admit(below.size + outer.size)
        fresh = heights[outer, None] * planes[inner] - heights[inner, None] * planes[outer]
        fresh /= np.linalg.norm(fresh[:, :-1], axis=1, keepdims=True)
        kept = heights <= DRIFT
        planes = np.vstack([planes[kept], fresh])
        on = np.vstack([on[kept], on[outer] & on[inner]])
        on = np.column_stack([on, np.append(heights[kept] >= -DRIFT, np.ones(len(fresh), bool))])
    # Each plane has the rounding of its ancestors, so it is fitted afresh to its own points.
    corners = points[taken]
    normals = np.array([_normal_to(corners[row]) for row in on])
    return normals * np.sign(np.vecdot(normals, planes[:, :-1]))[:, None], np.sort(taken)


def _ridges(
    on: Array, above: Array, below: Array, dimension: int, budget: _Budget
) -> tuple[Array, Array]:
    """The pairs of a plane in `above` and one in `below` whose common points no third one holds."""
    budget.spend(above.size * below.size * (on.shape[1] + 100) + 100 * on.size)
    pairs = []
    for part in np.array_split(above, 1 + above.size * below.size // BLOCK):
        first, second = np.nonzero(on[part] @ on[below].T >= dimension - 1)
        pairs.append([part[first], below[second]])
    outer, inner = np.hstack(pairs)
    is_simplex = on.sum(axis=1) == dimension
    adjacent = is_simplex[outer] | is_simplex[inner]
    doubtful = np.flatnonzero(~adjacent)
    budget.admit(below.size + adjacent.sum())
    budget.spend(doubtful.size * len(on) * (on.shape[1] + 50))
    for part in np.array_split(doubtful, 1 + doubtful.size * len(on) // BLOCK):
        common = on[outer[part]] * on[inner[part]]
        adjacent[part] = (common @ on.T == common.sum(axis=1, keepdims=True)).sum(axis=1) == 2
    return outer[adjacent], inner[adjacent]


def _normal_to(points: Array) -> Array:
    return np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][-1]


def _most_facets(size: int, dimension: int) -> int:
    """McMullen's upper bound."""
    low, high = dimension // 2, (dimension + 1) // 2
    return comb(size - high, low) + comb(size - low - 1, high - 1)


def _maximal_rows(sets: Any) -> Array:
    """One of each of the rows of a sparse 0/1 matrix that no other row strictly contains."""
    holders = masks(sets.T)
    rows, kept = sets.tolil().rows, []
    for i, row in enumerate(rows):
        wider = reduce(and_, (holders[j] for j in row))
        if all(len(rows[k]) == len(row) and k >= i for k in bits(wider)):
            kept.append(i)
    return np.array(kept)
