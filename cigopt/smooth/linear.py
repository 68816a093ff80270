"""Constraints that are linear in alpha, read once, so that many held fits need no cone program."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality

from cigopt.core.constraints import Constraint
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.sequential import Coordinates
from cigopt.data import design
from cigopt.smooth.active_set import (
    ActiveSet,
    Restriction,
    affine_parts,
    binds,
    closeness_of,
    is_flat,
)
from cigopt.smooth.hypothesis import HeldStepper
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Options
from cigopt.util.frozen import FrozenMap
from cigopt.util.linalg import Polyhedron, Quadratic
from cigopt.util.validation import Array


@dataclass(frozen=True)
class LinearConstraints:
    """matrix alpha <= bound,  with equality in the `equal` rows. `owners` names each row."""

    matrix: Array
    bound: Array
    equal: Array
    owners: Array

    @classmethod
    def read(
        cls,
        problem: SmoothProblem,
        constraints: Mapping[str, Constraint],
        centre: Array,
        scale: Array,
    ) -> "LinearConstraints | None":
        """These constraints on the variables of `problem`; None unless all are linear in alpha."""
        coordinates = Coordinates(centre, Quadratic(np.zeros(centre.size), np.diag(1 / scale)))
        with np.errstate(all="ignore"):
            whole = BuiltProblem(
                Formulation(cp.Minimize(0), problem.variables(coordinates)), constraints
            )
        built, z = whole.named, coordinates.z
        if whole.reads(problem.linearised):
            return None
        found = [(np.zeros((0, centre.size)), np.zeros(0), np.zeros(0, bool), np.zeros(0, object))]
        for name, parts in built.items():
            for part in parts:
                if not is_flat(part, z):
                    return None
                value, rows = affine_parts(
                    -part.expr if isinstance(part, cp.NonNeg) else part.expr, z
                )
                kept = np.isfinite(value) & rows.any(axis=1)
                rows, size = rows[kept] / scale, np.count_nonzero(kept)
                equal = np.full(size, isinstance(part, Equality | cp.Zero))
                found.append(
                    (rows, rows @ centre - value[kept], equal, np.full(size, name, object))
                )
        return cls(*map(np.concatenate, zip(*found, strict=True)))

    def halfspaces(self, domain: Polyhedron | None) -> Polyhedron | None:
        """The inequalities, with those of `domain`."""
        if self.equal.all():
            return domain
        matrix, bound = self.matrix[~self.equal], self.bound[~self.equal]
        if domain is None:
            return Polyhedron(matrix, bound)
        return Polyhedron(design.stack([domain.matrix, matrix]), np.append(domain.bound, bound))

    def active(self, alpha: Array, reach: Array) -> Array:
        """The equations, and the inequalities that a move of at most `reach` would break."""
        return self.equal | (self.bound - self.matrix @ alpha <= np.abs(self.matrix) @ reach)

    def restrictions(self, alpha: Array, reach: Array) -> Iterator[Restriction]:
        """`active`, by constraint."""
        active = self.active(alpha, reach)
        for name, equal in dict.fromkeys(zip(self.owners[active], self.equal[active], strict=True)):
            rows = active & (self.owners == name) & (self.equal == equal)
            yield Restriction(binds(name), self.matrix[rows], not equal)

    def violation(self, alpha: Array, scale: Array) -> float:
        """The worst miss, in standard errors."""
        over = (self.matrix @ alpha - self.bound) / (np.abs(self.matrix) @ scale)
        return float(np.where(self.equal, np.abs(over), over).max(initial=0))


class LinearlyConstrained(SmoothProblem):
    """An unpenalized problem whose held fits take their steps by linear algebra."""

    def __init__(self, problem: SmoothProblem, rows: LinearConstraints) -> None:
        super().__init__(problem.likelihood, problem.constraints, problem.start)
        self.restarts, self.seed, self.rows = problem.restarts, problem.seed, rows

    def routes(self, options: Options) -> Routes:
        routes = super().routes(options)
        return replace(routes, direct=partial(self.direct, options)) if self.hypothesis else routes

    def direct(self, options: Options) -> Answer:
        hypothesis, rows = self.hypothesis, self.rows
        assert hypothesis is not None
        equations = Polyhedron(rows.matrix[rows.equal], rows.bound[rows.equal])
        answer = self._search(
            lambda domain: HeldStepper(hypothesis, None, rows.halfspaces(domain), equations),
            options,
            self.precision,
        )
        alpha, scale = answer.point["alpha"], 1 / np.linalg.norm(answer.point["model"].root, axis=0)
        binding = rows.owners[rows.active(alpha, 1e-8 * scale) & ~rows.equal]
        violation = max(answer.violation, rows.violation(alpha, scale))
        return replace(answer, violation=violation, binding=tuple(dict.fromkeys(binding)))

    def face(self, alpha: Array, gap: float, binding: Collection[str]) -> ActiveSet:
        if self.likelihood.domain.tangents:  # Which of those hold depends on the constraints.
            return super().face(alpha, gap, binding)
        rest = SmoothProblem.face(self._replace(constraints=FrozenMap()), alpha, gap, ())
        own = self.rows.restrictions(alpha, closeness_of(gap) * rest.scale)
        return replace(rest, restrictions=(*rest.restrictions, *own))
