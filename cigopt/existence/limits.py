"""What becomes of a linear function of the parameters, over all directions of recession."""

from functools import cached_property, lru_cache

import numpy as np
from scipy import sparse

from cigopt.data import design
from cigopt.data.design import Design
from cigopt.data.levels import FEWEST
from cigopt.existence.faces import Face
from cigopt.solvers.records import Options
from cigopt.util.frozen import Frozen
from cigopt.util.linalg import Polyhedron
from cigopt.util.validation import Array

DEEP = 100.0
# So many limits are quicker to decide one by one than by their signs.
FEW = 4


class Limits(Frozen):
    """c' alpha along the sequences that approach the supremum of the likelihood.

    It stays finite if no direction of recession moves it. It goes to +inf if every direction that
    fixes all the fixed rows increases it. If it need go to neither infinity, it is undetermined.

    Args:
        face: That of the directions of recession.
        counted: The leading rows of its cone that belong to the data; the rest are constraints.
    """

    def __init__(self, face: Face, counted: int) -> None:
        self.face = face
        self.halfspaces = face.images(face.cone.rows[face.fixed])
        self.counted = (np.arange(face.fixed.size) < counted)[face.fixed]
        self.direction = (face.direction / face.cone.units)[face.span.others]
        # Signs settle a parameter only where rows have zeros, and a full matrix is slow to scan.
        is_full = isinstance(self.halfspaces, np.ndarray) and self.halfspaces.all()
        self._few = FEW + is_full * self.direction.size

    def of(
        self, contrasts: Design, finite: Array, options: Options, settled: Array | None = None
    ) -> Array:
        """The limit of each row of `contrasts`, given its value in the limiting model.

        For the rows that `settled` marks, the generic direction is taken to speak for all.
        """
        padded = sparse.csr_array(contrasts, shape=(contrasts.shape[0], self.face.direction.size))
        images = sparse.csr_array(self.face.images(padded))
        images.eliminate_zeros()
        limits, known = np.array(finite, dtype=float), {}
        part = lru_cache(maxsize=1)(self._part)
        moved = np.diff(images.indptr) > 0
        limits[moved] = np.copysign(np.inf, images @ self.direction)[moved]
        if settled is not None:
            moved &= ~settled
        if np.count_nonzero(moved) > self._few:
            votes = images.sign() @ (np.sign(self.direction) * self._forced)
            moved &= np.abs(votes) < np.diff(images.indptr)
        if np.count_nonzero(moved) > self._few:
            moved[moved] = ~np.isin(self._sketch(images[moved]), self._sketch(self._of_data))
        for i in np.flatnonzero(moved):
            options.time_left()
            entries = slice(*images.indptr[i : i + 2])
            columns, weights = images.indices[entries], images.data[entries]
            sign = np.copysign(1.0, weights @ self.direction[columns])
            weights = sign * weights / np.abs(weights).max()
            key = columns.tobytes(), weights.tobytes()
            if key not in known:
                known[key] = part(frozenset(self._groups[columns])).must_grow(columns, weights)
            limits[i] = sign * np.inf if known[key] else np.nan
        return limits

    def _sketch(self, rows: Design) -> Array:
        """A number that multiples of a row share. Those of a fixed row must grow, as it does."""
        weights = np.random.default_rng(0).normal(size=self.direction.size)
        with np.errstate(all="ignore"):
            return np.asarray((rows @ weights) / (rows @ self.direction))

    def _part(self, groups: frozenset[int]) -> "_Part":
        columns = np.flatnonzero(np.isin(self._groups, list(groups)))
        halfspaces = self.halfspaces[:, columns]
        rows = np.flatnonzero(design.lengths(halfspaces, 1))
        return _Part(columns, halfspaces[rows], self.counted[rows], self.direction[columns])

    @cached_property
    def _of_data(self) -> Design:
        return sparse.csr_array(self.halfspaces)[self.counted]

    @cached_property
    def _forced(self) -> Array:
        """The coordinates that must go the generic direction's way, as an empty level's must.

        One does if it is in a counted row whose other terms are all forced to be positive.
        """
        terms = design.scale_columns(self._of_data, self.direction)
        counts, falls, rises = np.diff(terms.indptr), (terms < 0).T, terms > 0
        forced = np.zeros(self.direction.size, dtype=bool)
        while True:
            is_lone = counts - rises @ (1.0 * forced) == 1
            if ((found := falls @ (1.0 * is_lone) > 0) == forced).all():
                return forced
            forced = found

    @cached_property
    def _groups(self) -> Array:
        """Coordinates that no row links can be decided apart, as separate empty groups are."""
        from scipy.sparse.csgraph import connected_components

        pattern = (self.halfspaces != 0).astype(np.float32)
        return connected_components(sparse.csr_array(pattern.T @ pattern), directed=False)[1]


class _Part:
    """The cone  edges @ b <= 0  in some of the coordinates, with `direction` strictly inside it."""

    def __init__(
        self, columns: Array, halfspaces: Design, counted: Array, direction: Array
    ) -> None:
        self.columns, self.counted, self.direction = columns, counted, direction
        # Measured against the generic direction's own margins, the cone is not thin.
        halfspaces = halfspaces if columns.size >= FEWEST else design.dense(halfspaces)
        self.halfspaces = design.scale_rows(halfspaces, -1 / (halfspaces @ direction))
        if counted.any():
            self.model = design.quadratic(direction, self.halfspaces, np.ones(counted.size))

    def must_grow(self, columns: Array, weights: Array) -> bool:
        """Whether no direction with c'b <= 0 still fixes every fixed row."""
        if not self.counted.any():
            return False
        contrast = np.zeros(self.columns.size)
        contrast[np.searchsorted(self.columns, columns)] = weights
        down = self.model.solve(contrast)
        level = self.direction - down * (contrast @ self.direction) / (contrast @ down)
        if (self.halfspaces @ level).max() < -1e-6:
            return False
        region = Polyhedron(
            design.stack([self.halfspaces, contrast[None]]), np.append(-1.0 * self.counted, 0.0)
        )
        # From deep inside the cone, few edges are in the way.
        return region.nearest(DEEP * self.direction, self.model.axes) is None
