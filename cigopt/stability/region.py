"""A region of stability, and where data lie in it."""

from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cigopt.core.result import Result, frame
from cigopt.data.counts import Counts
from cigopt.errors import InputError
from cigopt.fitting.information import Expansion
from cigopt.solvers.records import Options
from cigopt.stability.along import Subfamily, subfamily
from cigopt.stability.bootstrap import RegionBootstrap
from cigopt.stability.curvature import CHUNK, Curvature, data_vector
from cigopt.stability.shape import open_ray
from cigopt.stability.spectrahedron import pack_squares, top_eigenvalue
from cigopt.stability.summary import summarise
from cigopt.util import limits
from cigopt.util import validation as check
from cigopt.util.frozen import Lazy
from cigopt.util.progress import progress
from cigopt.util.tables import labels_of
from cigopt.util.validation import Array

if TYPE_CHECKING:
    import pandas as pd


# A proximity is taken as 0 below that of a move this long toward the nearest boundary point.
ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Region(Result):
    """Among the data that give this estimate, those for which it is still a local maximum.

    Distances are Mahalanobis distances from the centre (4.6). Data `y` are a vector like
    `fit.likelihood.observed()`, rows of such vectors, or anything that the problem takes as data.

    Attributes:
        distance: To the nearest boundary point that was found; infinite for an uncurved family.
        direction: The unit vector u whose d_u that is, or None.
        lower_bound: No point of the boundary is nearer. It is usually equal to `distance`.
        bound: How `lower_bound` was proved: "eigenvalue" or "sum of squares".
        data_proximity: `proximity` of the fit's own data; None at a chosen parameter.
        information_ratio: The least and greatest ratio, over all directions, of the observed to
            the expected information, with s'' added to both for J-hat. None at a chosen parameter.
        intrinsic: Bates and Watts's root mean square curvature of the family itself, relative to
            that of the 95% confidence disc. None under a penalty.
        parameter_effects: The same of the lines of its parameters. Above 0.3, Wald intervals mislead.
    """

    distance: float
    direction: Array | None
    lower_bound: float
    bound: str
    data_proximity: float | None
    information_ratio: tuple[float, float] | None
    intrinsic: float | None
    parameter_effects: float | None
    _data_ratio: tuple[float, float]
    _expansion: Expansion
    _curvature: Lazy
    _options: Options

    @property
    def _at(self) -> Curvature:
        return self._curvature.expression

    @property
    def dimension(self) -> int | None:
        """That of the space in which the region lies; None for unbinned observations."""
        return None if self._at.expansion.geometry.mean is None else self._at.dimension

    @property
    def bounded(self) -> bool:
        """Whether the region has no `ray`."""
        return self.ray is None

    @cached_property
    def ray(self) -> Array | None:
        """A standardised unit vector along which the region never ends, or None."""
        return open_ray(self._at, self._options)

    def along(self, u: ArrayLike) -> Subfamily:
        """The curvature and the boundary along a direction of alpha, or along each row of `u`."""
        return subfamily(self._at, u)

    def directions(self, count: int = 5000, seed: int = 0) -> Array:
        """Unit vectors drawn uniformly, as in (5.17), for the paper's sampled version."""
        count = check.integer("count", count, 1, limits.REPLICATES)
        span = np.linalg.qr(self._at.expansion.face.basis())[0]
        check.within_limit("the result", count * len(span), limits.STABILITY_ENTRIES, "entries")
        rng = np.random.default_rng(check.integer("seed", seed))
        u = rng.standard_normal((count, span.shape[1])) @ span.T
        return u / np.linalg.norm(u, axis=1, keepdims=True)

    def standardise(self, y: Any) -> Array:
        """Data in the coordinates (3.2)."""
        rows, single = self._rows(y)
        return self._at.standardise(rows)[0 if single else slice(None)]

    def restore(self, z: ArrayLike) -> Array:
        """The data at  centre + z,  for a standardised displacement such as a multiple of `ray`."""
        geometry, moves = self._at.expansion.geometry, check.numbers("z", z)
        if moves.shape[-1:] != self._at.centre.shape:
            raise InputError(f"z must have {self._at.centre.size} entries; got shape {moves.shape}")
        _refuse_labels("z", z)
        return geometry.restore(self._at.centre + moves) + geometry.mean

    def proximity(self, y: Any, directions: ArrayLike | None = None) -> Any:
        """(5.20): the share of the way to the boundary that `y` has gone, once projected.

        It is exact, over all directions, unless some `directions` are given.
        """
        at, squares = self._at, self._squares(directions)
        if at.expansion.geometry.mean is None:
            other = at.expansion.sampler.with_data(y)
            return (
                0.0
                if at.is_flat
                else float(_greatest(at.hessian_change_of(other)[None], squares)[0])
            )
        rows, single = self._rows(y)
        found = self._proximities(at.standardise(rows), squares)
        return float(found[0]) if single else found

    def contains(self, y: Any) -> Any:
        """Whether J-hat is positive definite at the projection of `y`: Theorems 3 and 5."""
        return self.proximity(y) < 1

    def in_polar_cone(self, y: Any) -> Any:
        """Whether `y` lies in a direction in which the region never ends."""
        return self.proximity(y) <= self._rounding

    def bootstrap(
        self,
        replicates: int = 4000,
        seed: int = 0,
        *,
        directions: ArrayLike | None = None,
        sampling: str = "model",
    ) -> RegionBootstrap:
        """(5.19)-(5.20): the proximities of data drawn from the model. Nothing is refitted.

        Args:
            directions: As for `proximity`.
            sampling: "poisson" draws a table's cells as independent Poisson counts (6.28).
        """
        count = check.integer("replicates", replicates, 1, limits.REPLICATES)
        rng, squares = np.random.default_rng(check.integer("seed", seed)), self._squares(directions)
        at = self._at
        alpha, geometry = at.expansion.alpha, at.expansion.geometry
        poisson = check.choice("sampling", sampling, ("model", "poisson")) == "poisson"
        if poisson and (geometry.total is None or geometry.mean is None):
            raise InputError("sampling 'poisson' is for a table of counts with a fixed total")
        if geometry.mean is None:
            draws = (
                at.expansion.sampler.simulate(alpha, rng)
                for _ in progress(range(count), "bootstrap")
            )
            found, places = np.array([self.proximity(y, directions) for y in draws]), None
        else:
            found, places = np.zeros(count), np.zeros((count, 2))
            step = max(4 * CHUNK // max(geometry.mean.size, at.basis.shape[1] ** 2), 1)
            for first in progress(range(0, count, step), "bootstrap"):
                size = min(step, count - first)
                if poisson:
                    y = rng.poisson(geometry.mean, (size, geometry.mean.size)).astype(float)
                else:
                    y = at.expansion.form.draw(alpha, rng, size)
                z, rows = at.standardise(y), slice(first, first + size)
                found[rows], places[rows] = self._proximities(z, squares), z @ self.plane.T
        polar = float(np.mean(found <= self._rounding))
        return RegionBootstrap(
            proximity=found,
            polar_share=polar,
            places=places,
            region=self,
            sampled=directions is not None,
        )

    @cached_property
    def plane(self) -> Array:
        """Two standardised axes: toward the nearest boundary point, and across to the data."""
        at, rng = self._at, np.random.default_rng(0)
        wanted = [] if self.direction is None else [self.along(self.direction).normal]
        if self.data_proximity is not None:
            wanted.append(self.standardise(at.expansion.form.observed()))
        if not at.is_flat:
            wanted += list(at.spread(rng.standard_normal((1, at.A.shape[1]))))
        axes = np.zeros((2, at.live.size))
        for candidate in [*wanted, *(rng.standard_normal(axes.shape) * at.live)]:
            rest = at.project(candidate - (axes @ candidate) @ axes)
            new = np.linalg.norm(rest) > 1e-7 * np.linalg.norm(candidate) + 1e-12
            if new and not axes[1].any():
                axes[int(axes[0].any())] = rest / np.linalg.norm(rest)
        return axes

    def slice(self, angles: ArrayLike) -> Array:
        """The distance to the boundary within `plane`, at these angles from its first axis."""
        turn = check.vector("angles", angles)
        if self._at.is_flat:
            return np.full(turn.size, inf)
        rates = top_eigenvalue(
            np.column_stack([np.cos(turn), np.sin(turn)]) @ self._at.hessian_change(self.plane)
        )
        return np.divide(1, rates, out=np.full(turn.size, inf), where=rates > self._rounding)

    @property
    def data_place(self) -> Array | None:
        """The fit's own data in `plane`."""
        if self.data_proximity is None:
            return None
        return self.plane @ self.standardise(self._at.expansion.form.observed())

    def describe(self) -> list[str]:
        return summarise(self, self._expansion.face, self._data_ratio)

    def to_frame(self) -> "pd.DataFrame":
        figures = {"distance": self.distance, "lower bound": self.lower_bound}
        if self.data_proximity is not None and self.information_ratio is not None:
            figures["proximity"] = self.data_proximity
            figures["least ratio"], figures["greatest ratio"] = self.information_ratio
        if self.parameter_effects and self.intrinsic is not None:
            figures["intrinsic"], figures["parameter effects"] = (
                self.intrinsic,
                self.parameter_effects,
            )
        return frame({"value": list(figures.values())}, list(figures))

    @property
    def _rounding(self) -> float:
        return ROUNDING / self.distance

    def _rows(self, y: Any) -> tuple[Array, bool]:
        size = self._at.live.size
        if labels_of(y) is not None and y.ndim == 1 and len(y) == size:
            # The likelihood knows how its rows or cells are labelled.
            y = y if self._at.expansion.geometry.total is None else Counts(y)
        elif not isinstance(y, Counts):
            given = check.numbers("y", y)
            if given.ndim in (1, 2) and given.shape[-1] == size:
                _refuse_labels("y", y)
                return np.atleast_2d(given), given.ndim == 1
        return data_vector(self._at.expansion.sampler.with_data(y))[None], True

    def _squares(self, directions: ArrayLike | None) -> Array | None:
        if directions is None:
            return None
        return pack_squares(self._at.coefficients(np.atleast_2d(self.along(directions).u)))

    def _proximities(self, z: Array, squares: Array | None) -> Array:
        return (
            np.zeros(len(z)) if self._at.is_flat else _greatest(self._at.hessian_change(z), squares)
        )


def _refuse_labels(name: str, vectors: Any) -> None:
    if labels_of(vectors) is not None and list(vectors.axes[-1]) != list(range(vectors.shape[-1])):
        raise InputError(
            f"{name} has labels that cannot be matched here; pass .to_numpy(), in the order of "
            f"fit.likelihood.observed()"
        )


def _greatest(hessians: Array, squares: Array | None) -> Array:
    if squares is None:
        return top_eigenvalue(hessians)
    batches = np.array_split(hessians, len(hessians) * len(squares) // CHUNK + 1)
    return np.concatenate([(batch @ squares.T).max(axis=1) for batch in batches])
