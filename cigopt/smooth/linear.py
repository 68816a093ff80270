"""Constraints that are linear in alpha, whose Newton steps need no cone program."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.linalg import lapack

from cigopt.core import constraints as rules
from cigopt.core.affine import is_equation, linear_rows
from cigopt.core.constraints import Built
from cigopt.errors import Infeasible, SolverFailure, Unsupported
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.active_set import Restriction, binds
from cigopt.solvers.newton.loop import Step
from cigopt.solvers.records import Answer
from cigopt.util.linalg import (
    Polyhedron,
    Quadratic,
    cholesky,
    dense,
    dependent_columns,
    lengths,
    nnls,
)
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

MOST_ENTRIES = 50_000_000
GUESSES = 30
# A row is a combination of others if less than this share of it is new.
DEPENDENT = 1e-7
# Rows conflict if no point meets them within this many times the distance to the farthest.
FAR = 1e7
# A row with less room than this, in standard errors, is touched.
TOUCHED = 1e-8


@dataclass(frozen=True)
class _Part:
    """A cvxpy comparison: its shape, and the sign of d value / d bound for a multiplier of 1."""

    shape: tuple[int, ...]
    sign: float
    kept: Array


@dataclass(frozen=True)
class LinearConstraints:
    """matrix alpha <= bound,  with equality in the `equal` rows. `owners` names each row."""

    matrix: Array
    bound: Array
    equal: Array
    owners: Array
    parts: Mapping[str, list[_Part]]

    @classmethod
    def read(cls, built: Built, alpha: cp.Variable) -> "LinearConstraints | None":
        """None unless all are linear in `alpha`, with no row that is plainly unusable."""
        if sum(part.size for own in built.values() for part in own) * alpha.size > MOST_ENTRIES:
            return None
        found = [(np.zeros((0, alpha.size)), np.zeros(0), np.zeros(0, bool), np.zeros(0, object))]
        parts: dict[str, list[_Part]] = {name: [] for name in built}
        for name, own in built.items():
            for part in own:
                if (read := linear_rows(part, alpha)) is None:
                    return None
                (rows, bound), equal = read, is_equation(part)
                kept = rows.any(axis=1) & np.isfinite(bound)
                holds = bound == 0 if equal else bound >= 0
                if not (np.isfinite(rows.sum()) and (kept | holds).all()):
                    return None
                size = np.count_nonzero(kept)
                labels = np.full(size, equal), np.full(size, name, object)
                found.append((rows[kept], bound[kept], *labels))
                parts[name].append(_Part(part.shape, -rules.orientation(part), kept))
        matrix, bound, equals, owners = map(np.concatenate, zip(*found, strict=True))
        return cls(matrix, bound, equals, owners, parts)

    def active(self, alpha: Array, reach: Array) -> Array:
        """The equations, and the inequalities that a move of at most `reach` would break."""
        return self.equal | (self.bound - self.matrix @ alpha <= np.abs(self.matrix) @ reach)

    def restrictions(self, alpha: Array, reach: Array) -> Iterator[Restriction]:
        """`active`, by constraint."""
        active = self.active(alpha, reach)
        for name, equal in dict.fromkeys(zip(self.owners[active], self.equal[active], strict=True)):
            rows = active & (self.owners == name) & (self.equal == equal)
            yield Restriction(binds(name), self.matrix[rows], not equal)

    def multipliers(self, weights: Array) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The duals by name and the inequalities that bind, from each row's multiplier."""
        duals, left = {}, weights
        for name, parts in self.parts.items():
            found = []
            for part in parts:
                each = np.zeros(part.kept.size)
                each[part.kept], left = np.split(left, [part.kept.sum()])
                found.append(rules.shaped(part.sign * each.reshape(part.shape), part.shape))
            duals[name] = found[0] if len(found) == 1 else tuple(found)
        return duals, tuple(dict.fromkeys(self.owners[(weights > 0) & ~self.equal]))


class LinearStepper:
    """Minimises a quadratic model under `rows` and the `domain`, by linear algebra.

    It guesses the rows that bind, at first those of the step before, and corrects the guess by the
    signs of the slacks and multipliers (Hintermueller, Ito and Kunisch 2002). If that does not
    settle, a least-distance program finds them. Either way the step is certified from the rows.

    Args:
        is_exact: Whether the domain is all of the likelihood's, so that an empty set is a proof.
    """

    def __init__(self, rows: LinearConstraints, domain: Polyhedron | None, is_exact: bool) -> None:
        self.rows, self._is_exact = rows, is_exact
        self._own = _System(rows.matrix, rows.bound, rows.equal)
        if domain is not None:
            self._own = self._own.with_rows(dense(domain.matrix), domain.bound, False)
        self._face: Array | None = None

    def __call__(self, x: Array, model: Quadratic) -> Step:
        """A fit's own step. Multipliers that are not unique are left to a cone solver."""
        if model.indefinite is not None:
            raise Unsupported("a likelihood with a flat direction needs a cvxpy solver")
        own = self._own
        if (found := self._solve(own, x, model)) is None:
            raise SolverFailure("a Newton step could not meet the constraints")
        step, weights = found

        def multipliers() -> tuple[Mapping[str, Any], tuple[str, ...]]:
            room = TOUCHED * own.sizes @ model.scale
            touched = own.equal | (own.bound - own.matrix @ step.target <= room)
            is_loose = np.count_nonzero(touched & (weights == 0))
            if is_loose and dependent_columns((own.matrix[touched] * model.scale).T):
                raise Unsupported("constraints that repeat one another need a cvxpy solver")
            return step.multipliers()

        return Step(step.target, step.gap, step.violation, multipliers)

    def held(self, rows: Array, miss: Array, x: Array, model: Quadratic) -> tuple[Step, Array]:
        """The step under  rows (target - x) + miss = 0  too, and the multipliers of those rows."""
        system = self._own.with_rows(rows, rows @ x - miss, True)
        if (found := self._solve(system, x, model)) is None:
            kind = Infeasible if self._is_exact else SolverFailure
            raise kind("no point satisfies the constraints with the value under test")
        return found[0], found[1][-miss.size :]

    def _solve(self, system: "_System", x: Array, model: Quadratic) -> tuple[Step, Array] | None:
        """The step and every row's multiplier; None if it is proved that the rows conflict."""
        free, equal, tried = x + model.newton_step, system.equal, set[bytes]()
        if not np.isfinite(free.sum()):
            raise SolverFailure("the derivatives are not finite")
        face = equal | (system.misses(free, x) > 0) if self._face is None else self._face
        while len(tried) < GUESSES and face.tobytes() not in tried:
            tried.add(face.tobytes())
            if (found := system.on_face(face, free, model)) is None:
                break
            (target, weights), self._face = found, face
            misses = system.misses(target, x)
            face = equal | np.where(face, weights > 0, misses > 0)
            if not np.count_nonzero(face != self._face):
                return self._certified(system, target, weights, misses, model), weights
        self._face = system.least_distance_face(free, model)
        if self._face is None:
            return None
        if (found := system.on_face(self._face, free, model)) is None:
            raise SolverFailure("the constraints that bind are too nearly dependent")
        target, weights = found
        wrong = np.minimum(weights, 0) * ~equal
        step = self._certified(system, target, weights - wrong, system.misses(target, x), model)
        # That much of the gradient is left when the multipliers are given their proper signs.
        left = (wrong @ system.matrix) @ model.axes
        return replace(step, gap=step.gap + float(left @ left)), weights - wrong

    def _certified(
        self, system: "_System", target: Array, weights: Array, misses: Array, model: Quadratic
    ) -> Step:
        violation = system.violation(misses, model)
        multipliers = partial(self.rows.multipliers, weights[: self.rows.bound.size])
        return Step(target, float(np.abs(weights) @ np.abs(misses)), violation, multipliers)


def shortcut_under(rows: LinearConstraints, likelihood: Likelihood, gap: float) -> Answer | None:
    """The answer, if the likelihood's own shortcut leads to within `gap` of it."""
    stepper, system = LinearStepper(rows, None, True), _System(rows.matrix, rows.bound, rows.equal)
    with suppress(SolverFailure), np.errstate(all="ignore"):
        alpha = likelihood.shortcut_within(gap / 30, lambda x, model: stepper(x, model).target)
        if alpha is None:
            return None
        model, value = likelihood.derivatives(alpha), likelihood.saturated - likelihood.loss(alpha)
        step = stepper(alpha, model)
        move, (duals, binding) = step.target - alpha, step.multipliers()
        violation = max(step.violation, system.violation(system.misses(alpha, alpha), model))
        if (left := model.curvature(move)) <= gap and violation <= TOUCHED and value > -np.inf:
            left = max(left, abs(float(model.gradient @ move))) + step.gap
            point = {"alpha": alpha, "model": model}
            return Answer(point, value, left, violation, duals, binding=binding)
    return None


class _System:
    """matrix x <= bound,  with equality in the `equal` rows."""

    def __init__(self, matrix: Array, bound: Array, equal: Array) -> None:
        self.matrix, self.bound, self.equal, self.sizes = matrix, bound, equal, np.abs(matrix)

    def with_rows(self, matrix: Array, bound: Array, equal: bool) -> "_System":
        more = matrix, bound, np.full(bound.size, equal)
        pairs = zip((self.matrix, self.bound, self.equal), more, strict=True)
        return _System(*map(np.concatenate, pairs))

    def misses(self, point: Array, start: Array) -> Array:
        """matrix point - bound,  or 0 where that is the rounding of a move from `start`."""
        over = self.matrix @ point - self.bound
        return over * (np.abs(over) > 8 * EPS * (self.sizes @ (np.abs(point) + np.abs(start))))

    def violation(self, misses: Array, model: Quadratic) -> float:
        """The worst of the `misses`, in standard errors."""
        broken = np.where(self.equal, np.abs(misses), misses)
        if not np.count_nonzero(over := broken > 0):
            return 0.0
        return float((broken[over] / (self.sizes[over] @ model.scale)).max())

    def on_face(self, face: Array, free: Array, model: Quadratic) -> tuple[Array, Array] | None:
        """The point of `face` nearest to `free`, and the multipliers; None for dependent rows."""
        weights, rows, bound = np.zeros(face.size), self.matrix[face], self.bound[face]
        if not bound.size:
            return free, weights
        if bound.size > free.size:
            return None
        whitened = rows @ model.axes
        if (root := cholesky(whitened @ whitened.T, DEPENDENT)) is None:
            return None
        target, total = free, 0.0
        for _ in range(2):  # The second pass removes the rounding of the first.
            pull = lapack.dpotrs(root, rows @ target - bound)[0]
            target, total = target - model.axes @ (pull @ whitened), total + pull
        weights[face] = total
        return target * (np.abs(target) > 1e-14 * model.scale) + 0.0, weights

    def least_distance_face(self, free: Array, model: Quadratic) -> Array | None:
        """The rows that bind (Lawson and Hanson 1974, chapter 23), or None if they conflict."""
        whitened, mirrored = self.matrix @ model.axes, np.flatnonzero(self.equal)
        columns = np.vstack([whitened.T, self.matrix @ free - self.bound])
        columns /= np.maximum(lengths(whitened, 1), 1e-300)
        columns[-1] /= max(columns[-1].max(), np.abs(columns[-1, mirrored]).max(initial=0), 1.0)
        columns = np.hstack([columns, -columns[:, mirrored]])
        weights = nnls(columns, np.eye(len(columns))[-1])[0]
        # Farkas' lemma: these multiples of the rows sum to nothing, and of their misses to more.
        total, rounding = columns @ weights, 8 * EPS * weights.sum()
        if total[-1] > FAR * (np.abs(total[:-1]).sum() + rounding):
            return None
        face = weights[: self.bound.size] > 0
        face[mirrored] |= weights[self.bound.size :] > 0
        return face
