"""Refine a cone program's solution to rounding error.

Near the optimum it is clear which cones bind. Holding those on their boundaries and dropping the
rest leaves smooth optimality equations, which a few solves with one factorisation satisfy. The
result is a candidate only: the caller certifies it like any other.
"""

from collections.abc import Callable
from dataclasses import dataclass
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

    With `roughness` they may be missed by that share of the square of the first miss. Newton's
    method converges no slower for such errors in its steps.
    """
    cones = program.cones
    if not can_polish(program):
        return None
    # Complementarity compares a slack with its multiplier, so they need the same unit.
    unit = max(np.abs(program.c).max(), np.abs(program.curvature(point.x)).max(initial=0), 1e-3)
    slack, allowed = program.b - program.A @ point.x, 0.0
    if roughness:
        first = np.abs(program.c + program.curvature(point.x) + point.y @ program.A).max()
        allowed = roughness * min(first, 1.0) ** 2 / max(unit, 1.0)
    for _ in range(rounds):
        face = _Face.near(cones, slack, point.y / unit)
        if face.flat.size > 4 * point.x.size + 200:
            return None  # No vertex has so many rows, and factorising them could take minutes.
        point, settled = _solve_on_face(program, face, point, slack, unit, allowed)
        if not np.isfinite(point.x).all():
            return None
        slack = program.b - program.A @ point.x
        if settled and face.holds(slack, point.y / unit, 100 * SETTLED + 3 * allowed):
            return point
    return None


@dataclass(frozen=True)
class _Face:
    """The binding cones. Each gives one equation, normal(s)'s = 0, over the rows that it owns."""

    cones: Cones
    flat: Array  # rows held at zero
    soc: Array  # which second-order cones are held on their curved boundary
    exp: Array  # the first rows of the exponential cones that are

    @classmethod
    def near(cls, cones: Cones, slack: Array, y: Array) -> "_Face":
        flat = np.zeros(slack.size, dtype=bool)
        flat[cones.zero] = True
        flat[cones.nonneg] = y[cones.nonneg] > slack[cones.nonneg]
        soc = np.zeros(0, dtype=bool)
        if cones.soc_sizes.size:
            heads, tails, dual_tails = cones.soc_heads, cones.soc_tails(slack), cones.soc_tails(y)
            apex = y[heads] - dual_tails > slack[heads] + tails
            flat[cones.soc] = np.repeat(apex, cones.soc_sizes)
            soc = ~apex & (y[heads] + dual_tails > slack[heads] - tails)
        first = np.arange(cones.exp.start, cones.exp.stop, 3)
        if first.size:
            pull = np.abs(y[cones.exp]).reshape(-1, 3).max(axis=1)
            first = first[~(_exponential_room(slack[cones.exp]) > pull)]
        return cls(cones, np.flatnonzero(flat), soc, first)

    def holds(self, slack: Array, y: Array, noise: float) -> bool:
        """Whether the dropped cones are satisfied and the multipliers have the right signs."""
        cones = self.cones
        worst = [slack[cones.nonneg], y[cones.nonneg]]
        if cones.soc_sizes.size:
            worst += [vector[cones.soc_heads] - cones.soc_tails(vector) for vector in (slack, y)]
        if cones.dims.exp:
            worst += [_exponential_room(slack[cones.exp]), y[self.exp + 2]]
        return bool(np.concatenate(worst).min(initial=0) >= -noise)

    def layout(self) -> tuple[Array, Array]:
        """The rows that are held, and the equation that each belongs to."""
        cones = self.cones
        soc_rows = cones.soc.start + np.flatnonzero(np.repeat(self.soc, cones.soc_sizes))
        rows = np.concatenate([self.flat, soc_rows, (self.exp[:, None] + (0, 1, 2)).ravel()])
        sizes = [np.ones(self.flat.size, int), cones.soc_sizes[self.soc], np.full(self.exp.size, 3)]
        repeats = np.concatenate(sizes)
        return rows, np.repeat(np.arange(repeats.size), repeats)

    def normal(self, slack: Array) -> Array:
        """For every row, its entry in the inward normal of its cone at `slack`."""
        cones, normal = self.cones, np.ones(slack.size)
        if self.soc.any():
            tails = np.where(self.soc, cones.soc_tails(slack), np.nan)
            curved = -slack[cones.soc] / np.repeat(tails, cones.soc_sizes)
            normal[cones.soc] = np.where(np.repeat(self.soc, cones.soc_sizes), curved, 1)
            normal[cones.soc_heads] = 1
        if self.exp.size:
            ratio = slack[self.exp] / slack[self.exp + 1]
            growth = np.exp(ratio)
            normal[self.exp], normal[self.exp + 1] = -growth, (ratio - 1) * growth
        return normal

    def hessians(self, slack: Array, y: Array) -> tuple[Array, Array, Array, Array]:
        """The boundaries' curvature as  sum_k sign_k (r_k's)^2 : entries (k, row, value), signs."""
        cones, count = self.cones, self.exp.size
        ratio = slack[self.exp] / slack[self.exp + 1]
        root = np.sqrt(np.abs(y[self.exp] / slack[self.exp + 1]))
        terms, rows = [np.arange(count)] * 2, [self.exp, self.exp + 1]
        values, signs = [root, -root * ratio], [np.ones(count)]
        if self.soc.any():
            # Across the axis the curvature is I - uu', kept as two terms so that it stays sparse.
            sizes, heads = cones.soc_sizes[self.soc] - 1, cones.soc_heads[self.soc]
            owner = np.repeat(np.arange(sizes.size), sizes)
            tail = np.arange(owner.size) + (heads + 1 - (sizes.cumsum() - sizes))[owner]
            length = cones.soc_tails(slack)[self.soc]
            root = np.sqrt(np.abs(y[heads]) / length)[owner]
            terms += [count + np.arange(tail.size), count + tail.size + owner]
            rows += [tail, tail]
            values += [root, root * slack[tail] / length[owner]]
            signs += [np.ones(tail.size), -np.ones(sizes.size)]
        term, row, value, sign = (np.concatenate(part) for part in (terms, rows, values, signs))
        return term, row, value, sign


def _exponential_room(slack: Array) -> Array:
    x, y, z = slack.reshape(-1, 3).T
    return (z - y * np.exp(x / y)) / np.maximum(np.abs(z), 1)


def _solve_on_face(
    program: ConeProgram, face: _Face, point: Point, slack: Array, unit: float, allowed: float
) -> tuple[Point, bool]:
    """Chord iterations on the optimality equations, and whether they converged."""
    A, x, y = program.A, point.x, point.y / unit
    rows, owner = face.layout()
    count = owner[-1] + 1 if owner.size else 0
    normal = face.normal(slack)[rows]
    lengths = np.sqrt(np.bincount(owner, normal**2, count))[owner]
    normal /= lengths
    weights = np.bincount(owner, normal * y[rows], count)
    term, row, value, signs = face.hessians(slack, y)
    solve = _factorise(
        None if program.P is None else program.P / unit,
        program,
        (
            np.concatenate([normal, value]),
            np.concatenate([owner, count + term]),
            np.append(rows, row),
        ),
        np.concatenate([np.full(count, PROXIMAL), signs]),
    )
    residual, previous = np.zeros(x.size + count + signs.size), np.inf
    multipliers = slice(x.size, x.size + count)
    for _ in range(CORRECTIONS):
        y = np.zeros(slack.size)
        y[rows] = normal * weights[owner]
        residual[: x.size] = -(program.c + program.curvature(x)) / unit - y @ A
        residual[multipliers] = np.bincount(owner, normal * slack[rows], count)
        size = np.abs(residual).max()
        if size <= 1e-15 + allowed or not size < previous / 2:
            break
        previous, change = size, solve(residual)
        x, weights = x + change[: x.size], weights + change[multipliers]
        slack = program.b - A @ x
        if signs.size:
            normal = face.normal(slack)[rows] / lengths
    magnitude = max(np.abs(x).max(), np.abs(y).max(initial=0), 1)
    return Point(x, y * unit), bool(size <= SETTLED * magnitude * np.sqrt(x.size) + allowed)


def _factorise(
    P: Any, program: ConeProgram, entries: tuple[Array, Array, Array], diagonal: Array
) -> Callable[[Array], Array]:
    """A solver for  [[P, B'], [B, -diagonal]]  with B = CA, where C has the given `entries`."""
    (value, row, column), A = entries, program.A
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
