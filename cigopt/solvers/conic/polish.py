"""Refine a cone program's solution to rounding error.

Near the optimum it is clear which cones bind. Holding those on their boundaries and dropping the
rest leaves smooth optimality equations, which a few solves with one factorisation satisfy. The
result is a candidate only: the caller certifies it like any other.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import splu

from cigopt.solvers.conic.cones import Cones
from cigopt.solvers.conic.program import ConeProgram, Point
from cigopt.util.validation import Array

ROUNDS = 6
CORRECTIONS = 12
# Keeps the equations solvable where constraints are redundant or the optimum is not unique.
PROXIMAL = 1e-10
SETTLED = 1e-13


def can_polish(program: ConeProgram) -> bool:
    """Semidefinite and power cones are left as the solver found them."""
    return not (program.cones.dims.psd or program.cones.exponents)


def polish(
    program: ConeProgram, point: Point, rounds: int = ROUNDS, roughness: float = 0.0
) -> Point | None:
    """A point that satisfies the optimality conditions to rounding, or None if none is found.

    With `roughness` they may be missed by that share of the fourth power of the first miss.
    Newton's method takes no more steps for such errors in them.
    """
    cones = program.cones
    if not can_polish(program):
        return None
    # Complementarity compares a slack with its multiplier, so they need the same unit.
    unit = max(np.abs(program.c).max(), np.abs(program.curvature(point.x)).max(initial=0), 1e-3)
    slack, allowed = program.b - program.A @ point.x, 0.0
    if roughness:
        first = np.abs(program.c + program.curvature(point.x) + point.y @ program.A).max()
        allowed = roughness * min(first, 1.0) ** 4 / max(unit, 1.0)
    free = 0
    while rounds:
        face = _Face(cones, slack, point.y / unit)
        # Where many cells nearly tie, each round rules out half of them, and so is not counted.
        before, free = free, point.x.size - int(face.flat)
        rounds -= not 0 < free < 0.6 * before
        if face.flat > 4 * point.x.size + 200:
            return None  # No vertex has so many rows, and factorising them could take minutes.
        point, settled = _solve_on_face(program, face, point, slack, unit, allowed)
        if not np.isfinite(point.x).all():
            return None
        slack = program.b - program.A @ point.x
        if settled and face.holds(slack, point.y / unit, 100 * SETTLED + 3 * allowed):
            return point
    return None


class _Face:
    """The cones that bind at a slack and its multipliers `y`. Each gives one equation, normal(s)'s = 0.

    Attributes:
        rows: The rows that are held. What the methods take and give runs over these alone.
        owner: The equation that each belongs to.
        flat: How many are held at zero, each by an equation of its own.
    """

    def __init__(self, cones: Cones, slack: Array, y: Array) -> None:
        held, is_tail, is_first, follows = np.zeros((4, slack.size), dtype=bool)
        held[cones.zero], held[cones.nonneg] = True, y[cones.nonneg] > slack[cones.nonneg]
        self.cones, self.flat = cones, np.count_nonzero(held)
        if cones.soc_sizes.size:
            heads, tails, dual_tails = cones.soc_heads, cones.soc_tails(slack), cones.soc_tails(y)
            apex = y[heads] - dual_tails > slack[heads] + tails
            curved = ~apex & (y[heads] + dual_tails > slack[heads] - tails)
            held[cones.soc] = (apex | curved).repeat(cones.soc_sizes)
            is_tail[cones.soc], is_tail[heads] = curved.repeat(cones.soc_sizes), False
            self.flat += cones.soc_sizes @ apex
            sizes = cones.soc_sizes[curved] - 1
            self._cone = np.arange(sizes.size).repeat(sizes)
            self._heads = heads[curved].repeat(sizes)
        if cones.dims.exp:
            pull = np.abs(y[cones.exp]).reshape(-1, 3).max(axis=1)
            held[cones.exp] = (~(_exponential_room(slack[cones.exp]) > pull)).repeat(3)
            is_first[cones.exp][::3] = True
            follows[cones.exp] = ~is_first[cones.exp]
        self.rows = rows = held.nonzero()[0]
        self.owner = (~(is_tail | follows))[rows].cumsum() - 1
        self._tails, self._firsts = is_tail[rows].nonzero()[0], is_first[rows].nonzero()[0]

    def holds(self, slack: Array, y: Array, noise: float) -> bool:
        """Whether the dropped cones are satisfied and the multipliers have the right signs."""
        cones = self.cones
        worst = [slack[cones.nonneg], y[cones.nonneg]]
        if cones.soc_sizes.size:
            worst += [vector[cones.soc_heads] - cones.soc_tails(vector) for vector in (slack, y)]
        if cones.dims.exp:
            worst += [_exponential_room(slack[cones.exp]), y[self.rows[self._firsts] + 2]]
        return bool(np.concatenate(worst).min(initial=0) >= -noise)

    def normal(self, slack: Array) -> Array:
        """Each row's entry in the inward normal of its cone."""
        normal, firsts = np.ones(slack.size), self._firsts
        if self._tails.size:
            normal[self._tails] = -slack[self._tails] / self._lengths(slack)
        if firsts.size:
            ratio = slack[firsts] / slack[firsts + 1]
            growth = np.exp(ratio)
            normal[firsts], normal[firsts + 1] = -growth, (ratio - 1) * growth
        return normal

    def curvature(self, slack: Array, y: Array) -> Iterator[tuple[Array, Array, Array, float]]:
        """The boundaries' curvature, as groups of squares  sign (r_k's)^2 : k, row, entry, sign.

        Here `y` runs over all the rows.
        """
        if (firsts := self._firsts).size:
            rows, ratio = self.rows[firsts], slack[firsts] / slack[firsts + 1]
            root = np.sqrt(np.abs(y[rows] / slack[firsts + 1]))
            terms = np.tile(np.arange(rows.size), 2)
            yield terms, np.append(rows, rows + 1), np.append(root, -root * ratio), 1.0
        if (tails := self._tails).size:
            # Across the axis the curvature is I - uu', kept as two terms so that it stays sparse.
            rows, lengths = self.rows[tails], self._lengths(slack)
            root = np.sqrt(np.abs(y[self._heads]) / lengths)
            yield np.arange(rows.size), rows, root, 1.0
            yield self._cone, rows, root * slack[tails] / lengths, -1.0

    def _lengths(self, slack: Array) -> Array:
        """For each row of a second-order cone's tail, the length of that tail."""
        return np.sqrt(np.bincount(self._cone, slack[self._tails] ** 2))[self._cone]


def _exponential_room(slack: Array) -> Array:
    x, y, z = slack.reshape(-1, 3).T
    return (z - y * np.exp(x / y)) / np.maximum(np.abs(z), 1)


def _solve_on_face(
    program: ConeProgram, face: _Face, point: Point, slack: Array, unit: float, allowed: float
) -> tuple[Point, bool]:
    """Chord iterations on the optimality equations, and whether they converged."""
    A, x, y, rows, owner = program.A, point.x, point.y / unit, face.rows, face.owner
    count, slack = owner[-1] + 1 if owner.size else 0, slack[rows]
    normal = face.normal(slack)
    lengths = np.sqrt(np.bincount(owner, normal**2, count))[owner]
    normal /= lengths
    weights = np.bincount(owner, normal * y[rows], count)
    entries, diagonal, height = [(normal, owner, rows)], [np.full(count, PROXIMAL)], count
    for term, row, value, sign in face.curvature(slack, y):
        entries.append((value, height + term, row))
        diagonal.append(np.full(term[-1] + 1, sign))
        height += diagonal[-1].size
    P = None if program.P is None else program.P / unit
    solve = _factorise(P, program, entries, np.concatenate(diagonal))
    residual, previous = np.zeros(x.size + height), np.inf
    multipliers = slice(x.size, x.size + count)
    for _ in range(CORRECTIONS):
        y = np.zeros(program.b.size)
        y[rows] = normal * weights[owner]
        residual[: x.size] = -(program.c + program.curvature(x)) / unit - y @ A
        residual[multipliers] = np.bincount(owner, normal * slack, count)
        size = np.abs(residual).max()
        if size <= 1e-15 + allowed or not size < previous / 2:
            break
        previous, change = size, solve(residual)
        x, weights = x + change[: x.size], weights + change[multipliers]
        slack = (program.b - A @ x)[rows]
        if height > count:
            normal = face.normal(slack) / lengths
    magnitude = max(np.abs(x).max(), np.abs(y).max(initial=0), 1)
    return Point(x, y * unit), bool(size <= SETTLED * magnitude * np.sqrt(x.size) + allowed)


def _factorise(
    P: Any, program: ConeProgram, entries: list[tuple[Array, Array, Array]], diagonal: Array
) -> Callable[[Array], Array]:
    """A solver for  [[P, B'], [B, -diagonal]]  with B = CA, where C has the given `entries`."""
    (value, row, column), A = map(np.concatenate, zip(*entries, strict=True)), program.A
    (height, width), count = A.shape, diagonal.size
    shifts = np.concatenate([np.full(width, PROXIMAL), -diagonal])
    if isinstance(A, np.ndarray) and width + count <= 150:
        C = np.zeros((count, height))
        C[row, column] = value
        system = np.diag(shifts)
        system[width:, :width] = B = C @ A
        system[:width, width:] = B.T
        if P is not None:
            system[:width, :width] += P
        factors, pivots, _ = lapack.dgetrf(system, overwrite_a=True)
        return lambda residual: lapack.dgetrs(factors, pivots, residual)[0]
    B = (sparse.csc_array((value, (row, column)), (count, height)) @ program.columns).tocoo()
    everything = np.arange(width + count)
    triplets = [(B.data, B.row + width, B.col), (B.data, B.col, B.row + width)]
    triplets.append((shifts, everything, everything))
    if P is not None:
        P = sparse.coo_array(P)
        triplets.append((P.data, P.row, P.col))
    value, row, column = (np.concatenate(part) for part in zip(*triplets, strict=True))
    whole = sparse.csc_array((value, (row, column)), (everything.size, everything.size))
    try:
        # Pivoting off the diagonal would fill the factors in through the dense rows.
        return splu(whole, diag_pivot_thresh=0, relax=1, panel_size=1).solve
    except RuntimeError:
        return lambda residual: np.full(residual.size, np.nan)
