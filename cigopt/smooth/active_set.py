"""The active face of an estimate: the directions in which nothing holds it in place."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.core.affine import is_equation, linear_rows
from cigopt.core.constraints import Built
from cigopt.util.linalg import Polyhedron, dense, expanded, nnls, require_room, triangular_factor
from cigopt.util.validation import Array

ON_EDGE = "the estimate is on the edge of the model's domain"
AT_KINK = "the estimate is at a kink of the penalty"
NO_ESTIMATE = "the maximum likelihood estimate does not exist"


def closeness_of(gap: float) -> float:
    """How many standard errors from its optimum an answer with this gap may be."""
    return min(max(10 * sqrt(abs(gap)), 1e-8), 1e-3)


def binds(name: str) -> str:
    """The reason of a constraint's restriction."""
    return f"constraint {name!r} binds"


@dataclass(frozen=True)
class Restriction:
    """One thing that holds an estimate.

    Attributes:
        reason: It, in words.
        normals: The directions that it blocks, in rows. None if it is curved.
        one_sided: Whether other data could free the estimate from it.
    """

    reason: str
    normals: Array | None
    one_sided: bool = True


@dataclass(frozen=True)
class ActiveSet:
    """What holds an estimate. `scale` is roughly a standard error for each parameter."""

    scale: Array
    restrictions: tuple[Restriction, ...]

    @property
    def reasons(self) -> tuple[str, ...]:
        """The restrictions under which the usual large-sample theory fails."""
        return tuple(one.reason for one in self.restrictions if one.one_sided)

    @property
    def curved(self) -> tuple[str, ...]:
        """The restrictions that `basis` cannot follow."""
        return tuple(one.reason for one in self.restrictions if one.normals is None)

    def basis(self, one_sided: bool = True) -> Array:
        """Columns that span the face; without `one_sided`, the one that equalities alone leave."""
        require_room(self.scale.size, self.scale.size)
        blocked = [
            dense(one.normals) * self.scale
            for one in self.restrictions
            if one.normals is not None and (one_sided or not one.one_sided)
        ]
        if not blocked:
            return np.diag(self.scale)
        rows = np.vstack(blocked)
        rows = triangular_factor(rows / np.linalg.norm(rows, axis=1, keepdims=True))
        _, values, vectors = np.linalg.svd(rows)
        free = vectors[np.count_nonzero(values > 1e-9 * values[0]) :].T
        free[np.linalg.norm(free, axis=1) < 1e-12] = 0
        return self.scale[:, None] * free


def touched_edges(
    halfspaces: Polyhedron | None, alpha: Array, reach: Array
) -> Iterator[Restriction]:
    """The edges that a move of at most `reach` in each parameter would cross."""
    if halfspaces is None:
        return
    lengths = np.abs(halfspaces.matrix) @ reach
    rounding = 1e-14 * (np.abs(halfspaces.matrix) @ np.abs(alpha))
    touched = (halfspaces.bound - halfspaces.matrix @ alpha <= lengths + rounding) & (lengths > 0)
    if touched.any():
        yield Restriction(ON_EDGE, expanded(halfspaces.matrix[touched]))


def pressed_edges(
    halfspaces: Iterable[Restriction], others: ActiveSet, pull: Array, closeness: float
) -> Iterator[Restriction]:
    """Those of `edges` that have a multiplier: the objective's gradient `pull` leans on them.

    A mean that only rounds to the end of its range touches an edge too, but nothing leans on it.
    """
    free = others.basis()
    for halfspace in halfspaces:
        assert halfspace.normals is not None
        rows = halfspace.normals @ free
        lengths = np.linalg.norm(rows, axis=1, keepdims=True)
        if not lengths.any():
            continue
        rows = rows / np.where(lengths > 0, lengths, 1)
        multipliers = nnls(rows.T, -pull @ free)[0]
        if (pressed := multipliers > 100 * closeness).any():
            yield replace(halfspace, normals=halfspace.normals[pressed])


def kinks(penalty: Any, alpha: Array, scale: Array, closeness: float) -> Iterator[Restriction]:
    """Across a kink the gradient jumps along the kink's normal, whatever the penalty."""
    if penalty is None or not penalty.provides("gradient", "hessian"):
        return
    # One move in every coordinate crosses any kink that is this near. Its uneven sizes keep it from
    # running along one, such as alpha[0] = alpha[1].
    move = closeness * scale * np.sqrt(np.linspace(1, 2, alpha.size))
    change = penalty.gradient(alpha + move) - penalty.gradient(alpha - move)
    surprise = (change - 2 * penalty.hessian(alpha) @ move) * scale
    if (
        alpha.all()
        and np.abs(surprise).max() <= 1e-10 * np.abs(penalty.gradient(alpha) * scale).min()
    ):
        return
    steps = np.diag(move)
    ahead, behind = (np.array([penalty.gradient(alpha + s) for s in d]) for d in (steps, -steps))
    # Over half the step, a smooth gradient changes by half as much, and a jump by the same.
    halves = np.array(
        [penalty.gradient(alpha + s) - penalty.gradient(alpha - s) for s in steps / 2]
    )
    jumps = ahead - behind
    whole, half = (np.linalg.norm(rows * scale, axis=1) for rows in (jumps, halves))
    rounding = 1e-9 * np.linalg.norm(ahead * scale, axis=1)
    sharp = (half > 0.9 * whole) & (whole > rounding) & (alpha + steps.diagonal() / 8 != alpha)
    if sharp.any():
        normals = jumps[sharp]
        smooth_part = np.abs(normals * scale) < 1e3 * closeness**2 * whole[sharp, None]
        yield Restriction(AT_KINK, np.where(smooth_part, 0.0, normals))


def active_constraints(
    built: Built, z: cp.Variable, scale: Array, closeness: float, binding: Collection[str]
) -> Iterator[Restriction]:
    """The constraints that hold with equality at z = 0, where  alpha = estimate + scale * z."""
    for name, parts in built.items():
        for part in parts:
            equal, reason = is_equation(part), binds(name)
            if (read := linear_rows(part, z)) is None:
                if equal or name in binding:
                    yield Restriction(reason, None, not equal)
                continue
            rows, room = read
            lengths = np.abs(rows).sum(axis=1)
            active = (lengths > 0) & (equal | (np.abs(room) <= closeness * lengths))
            if active.any():
                yield Restriction(reason, rows[active] / scale, not equal)
