"""The shape of a region of stability: its nearest boundary point, and a way out if it has one."""

from math import sqrt

import numpy as np

from cigopt.errors import SolverFailure
from cigopt.solvers.records import Options
from cigopt.stability.curvature import Curvature
from cigopt.stability.spectrahedron import (
    DeepestRay,
    QuarticBound,
    climb,
    leading,
    pack,
    top_eigenvalue,
)
from cigopt.util.frozen import read_only
from cigopt.util.validation import Array

# The semidefinite program has about p^4 / 12 variables.
MAX_SEMIDEFINITE = 16
# The information is taken not to change along a direction in which it changes this much slower
# than along the fastest.
FLAT = 1e-9


def nearest_boundary(at: Curvature, options: Options) -> tuple[float, Array | None, float, str]:
    """The least d_u found, its u, a lower bound on every d_u, and how that was proved."""
    order, gram = at.basis.shape[1], at.A.T @ at.A
    unit, starts = leading(gram, min(2 * order, 24))
    gram /= unit
    random = np.random.default_rng(0).standard_normal((min(10 * order, 150), order))
    attained, u = climb(gram, np.vstack([starts, random]), options)
    ceiling, proof = 1.0, "eigenvalue"
    if attained < 1 - 1e-9 and order <= MAX_SEMIDEFINITE:
        program = QuarticBound(gram)
        try:
            weights = program.answer(options).point["weights"]
        except SolverFailure:
            options.time_left()
            if not options.refine:
                raise
        else:
            (ceiling, starts), proof = leading(program.shifted(weights), 3), "sum of squares"
            if attained < ceiling - 1e-6:
                attained, u = climb(gram, np.vstack([u, starts]), options)
    direction = at.basis @ u
    direction /= np.linalg.norm(direction) * np.sign(direction[np.abs(direction).argmax()])
    least = 1 / sqrt(unit * max(min(ceiling, 1.0), attained))
    return 1 / sqrt(unit * attained), direction, least, proof


def open_ray(at: Curvature, options: Options) -> Array | None:
    """A unit vector along which J-hat never falls, or None if the region is bounded."""
    if at.dimension == 0:
        return None
    # Among more rows than there are equations, some combination solves them all.
    equations = at.tangent.shape[1] + (0 if at.is_flat else at.A.shape[1])
    used = np.flatnonzero(at.live)[: equations + 1]
    _, _, vectors = np.linalg.svd(at.tangent[used].T)
    free, ray = vectors[at.tangent.shape[1] :], np.zeros(at.live.size)
    if at.is_flat:
        ray[used] = free[-1]
        return read_only(ray)
    chunks = []
    for rows, chunk in at.normal():
        chunks.append(chunk)
        if rows.stop > used[-1]:
            break
    left, values, right = np.linalg.svd(free @ np.vstack(chunks)[used])
    if values.size < len(free) or values[-1] <= FLAT * values[0]:
        ray[used] = left[:, -1] @ free
        return read_only(ray)
    spanned = right[: len(free)]
    if np.linalg.norm(spanned @ pack(np.eye(at.basis.shape[1]))) < 0.5:
        return None  # A semidefinite matrix of length 1 has a trace of at least 1.
    weights = DeepestRay(spanned).answer(options).point["weights"]
    if top_eigenvalue(weights @ spanned) > options.tolerance:
        return None
    ray[used] = left @ (weights / values) @ free
    return read_only(ray / np.linalg.norm(ray))
