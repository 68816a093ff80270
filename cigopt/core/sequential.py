"""Newton steps that hold the constraints: each is a small cone program."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from cigopt.core.formulation import BuiltProblem
from cigopt.core.lagrangian import Linearised, with_constraints
from cigopt.errors import SolverFailure
from cigopt.solvers.conic.compiled import Compiled
from cigopt.solvers.conic.program import Point
from cigopt.solvers.newton.cone_stack import ConeSet
from cigopt.solvers.newton.loop import Step
from cigopt.solvers.records import Effort, Options
from cigopt.solvers.table import Solver
from cigopt.util.latest import Latest
from cigopt.util.linalg import Polyhedron, Quadratic
from cigopt.util.validation import Array

# Past this change in curvature, the coordinates of the compiled steps are no longer standard.
DRIFT = 1e3
# The faces that a step tries before it asks the solver, and how roughly it solves on them.
ROUNDS, ROUGHNESS = 3, 1e-2


class Coordinates:
    """x = centre + basis z, where a unit of z is about one standard error.

    Under a penalty a parameter that the loss has let go is still held, so its unit stays moderate.
    """

    def __init__(self, centre: Array, model: Quadratic, penalized: bool = False) -> None:
        self.centre, self.z = centre, cp.Variable(centre.size)
        self.basis, self.inverse = model.basis, model.root
        least = penalized * 1e-2 / (1 + np.abs(centre).max())
        lengths = np.linalg.norm(model.root, axis=0)
        # Whitening would stretch a flat direction without end.
        if model.indefinite is not None or lengths.min() < least:
            lengths = np.maximum(lengths, least)
            self.basis, self.inverse = np.diag(1 / lengths), np.diag(lengths)
        self.x = self.basis @ self.z + centre

    def tidy(self, x: Array) -> Array:
        """`x` with exact zeros where only the rounding of this change of variables hid them."""
        return with_zeros(x, self.centre, self.basis, self.inverse @ (x - self.centre))


def with_zeros(x: Array, centre: Array, basis: Array, z: Array) -> Array:
    """x = centre + basis z,  or rows of it, with 0 wherever it is only the rounding of that sum."""
    rounding = 1e-13 * (np.abs(centre) + (1 + np.abs(z)) @ np.abs(basis.T))
    return np.where(np.abs(x) <= rounding, 0.0, x)


Builder = Callable[[Coordinates, cp.Expression | None, Polyhedron | None], BuiltProblem]


class ConeStepper:
    """Minimises a quadratic model under the problem's penalty and constraints.

    These are compiled once, and each step swaps in its own objective. Rows of the domain join
    only when a step would cross them, so the program does not grow with the data.

    Args:
        build: Gives the problem with a loss expression (None for zero) and some of the domain.
        linearised: The variables that `build` gives only to first order about the centre.
    """

    def __init__(
        self,
        build: Builder,
        domain: Polyhedron | None,
        linearised: frozenset[str],
        solver: Solver,
        options: Options,
        penalized: bool = False,
    ) -> None:
        self._penalized = penalized
        self._build_problem, self._domain, self._linearised = build, domain, linearised
        self._solver, self._options = solver, options
        self._held = np.zeros(0, dtype=int)
        self._built: tuple[Coordinates, BuiltProblem, Compiled] | None = None
        self._last: Point | None = None
        self._merit_weights: list[Array] = []
        self._solved: list[cp.Constraint] = []
        self._latest = Latest()

    def fork(self, domain: Polyhedron | None, options: Options) -> Self:
        """A stepper for another search, which starts from this one's program and last solution."""
        twin = copy(self)
        twin._domain, twin._options = domain, options
        return twin

    def cone_set(self, centre: Array, basis: Array) -> ConeSet | None:
        """The last step's constraints on  centre + basis x,  unless a `ConeSet` cannot hold them."""
        assert self._built is not None
        assert self._last is not None
        coordinates, _, compiled = self._built
        columns, program = compiled.columns(coordinates.z), compiled.program
        if not ConeSet.takes(program.A.shape, program.cones):
            return None
        A, start = program.columns.toarray(), self._last.x.copy()
        on_alpha = A[:, columns] @ coordinates.inverse
        A[:, columns], start[columns] = on_alpha @ basis, 0
        b = program.b - on_alpha @ (centre - coordinates.centre)
        return ConeSet(A, b, program.cones, columns, Point(start, self._last.y))

    def __call__(self, x: Array, model: Quadratic) -> Step:
        return self.held(np.zeros((0, x.size)), np.zeros(0), x, model)[0]

    def held(self, rows: Array, miss: Array, x: Array, model: Quadratic) -> tuple[Step, Array]:
        """The step under  rows (target - x) + miss = 0  too, and the multipliers of those rows."""
        if not np.isfinite(model.root.sum() + model.gradient.sum()):
            raise SolverFailure("the derivatives are not finite")  # And no constraint is to blame.
        effort = Effort()
        if self._solved:
            here = self._linearised_at(model, x)
            model = with_constraints(model, x, here, partial(self._linearise, model), self._solved)
        while True:
            step, multipliers = self._step(rows, miss, x, model)
            effort += step.effort
            crossed = self._domain.crossed(step.target, self._held) if self._domain else ()
            if not len(crossed):
                return replace(step, effort=effort), multipliers
            self._held, self._built = np.append(self._held, crossed), None

    def _step(
        self, rows: Array, miss: Array, x: Array, model: Quadratic, length: float = 1.0
    ) -> tuple[Step, Array]:
        fresh = self._built is None or self._is_stale(self._built[0], self._built[1], x, model)
        if fresh or self._built is None:
            self._built = self._build(x, model, length)
        coordinates, built, compiled = self._built
        columns, program = compiled.columns(coordinates.z), compiled.program
        if self._solver.takes_quadratics:
            root = model.root @ coordinates.basis
            here = model.root @ (x - coordinates.centre)
            c = program.c.copy()
            c[columns] += model.gradient @ coordinates.basis - here @ root
            program = replace(program, c=c, P=_add_block(program, columns, root.T @ root))
        whitened = rows @ coordinates.basis
        if extra := miss.size:
            units = np.linalg.norm(whitened, axis=1)
            bound = (rows @ (x - coordinates.centre) - miss) / units
            program = program.with_equations(columns, whitened / units[:, None], bound)
        outcome, tolerance = None, self._options.tolerance

        def end_of(point: Point) -> Array:
            return coordinates.centre + coordinates.basis @ point.x[columns]

        def may_be_last(point: Point) -> bool:
            return model.curvature(end_of(point) - x) <= tolerance

        if (last := self._last) is not None and not fresh and self._options.refine:
            missing = np.zeros(program.b.size - last.y.size)
            near = Point(last.x, np.append(missing, last.y))
            outcome = compiled.resume(program, near, ROUNDS, ROUGHNESS, may_be_last)
        outcome = outcome or compiled.solve(self._options, program)
        if outcome.point is None:
            # cvxpy's cone for a square is accurate only near 1, and this step may be far longer.
            free = float(np.linalg.norm(model.gradient @ model.basis))
            if free > length and not self._solver.takes_quadratics:
                return self._step(rows, miss, x, model, free)
            raise SolverFailure(f"a Newton step came back {outcome.claimed}")
        self._last = outcome.point
        point = Point(outcome.point.x, outcome.point.y[extra:])
        target, violation, merit_penalty = end_of(point), outcome.violation, None
        # A long step is not the last, so its violation is not worth the cost of unpacking it.
        if built.reads(self._linearised) or (built.curved and may_be_last(point)):
            compiled.unpack(point)
            violation = max(violation, built.curved_violation())
        if built.reads(self._linearised):
            merit_penalty, self._solved = self._merit_penalty(built, model), _parts(built)

        def multipliers() -> tuple[dict[str, Any], tuple[str, ...]]:
            compiled.unpack(point)
            return built.multipliers(), built.binding()

        step = Step(
            coordinates.tidy(target) if outcome.refined else target,
            outcome.gap(program.objective(point.x)),
            violation,
            multipliers,
            compiled.effort if fresh else Effort(),
            merit_penalty,
        )
        return step, outcome.point.y[:extra] / np.linalg.norm(whitened, axis=1)

    def _is_stale(
        self, coordinates: Coordinates, built: BuiltProblem, x: Array, model: Quadratic
    ) -> bool:
        lengths = np.linalg.norm(model.root @ coordinates.basis, axis=0)
        distance = np.abs(model.root @ (x - coordinates.centre)).max()
        drifted = max(lengths.max(), 1 / lengths.min(), distance / 0.03) > DRIFT
        return bool(drifted) or built.reads(self._linearised) or not self._solver.takes_quadratics

    def _build(
        self, x: Array, model: Quadratic, length: float
    ) -> tuple[Coordinates, BuiltProblem, Compiled]:
        coordinates, halfspaces = Coordinates(x, model, self._penalized), None
        if self._domain is not None and self._held.size:
            halfspaces = Polyhedron(self._domain.matrix[self._held], self._domain.bound[self._held])
        loss = None if self._solver.takes_quadratics else quadratic_loss(coordinates, model, length)
        built = self._build_problem(coordinates, loss, halfspaces)
        problem = cp.Problem(built.form.objective, built.constraints())
        return coordinates, built, built.compile(problem, self._solver)

    def _linearise(self, model: Quadratic, x: Array) -> Linearised:
        coordinates = Coordinates(x, model)
        return _parts(self._build_problem(coordinates, None, None)), coordinates

    def _linearised_at(self, model: Quadratic, x: Array) -> Linearised:
        """The same, kept: the point that a line search accepts is where the next step begins."""
        return self._latest.get("constraints", x, partial(self._linearise, model))

    def _merit_penalty(self, built: BuiltProblem, model: Quadratic) -> Callable[[Array], float]:
        """An exact penalty on the true constraints, with Powell's (1978) update of its weights."""
        parts = _parts(built)
        multipliers = [2 * np.abs(np.asarray(part.dual_variables[0].value)) for part in parts]
        if self._merit_weights:
            multipliers = [
                np.maximum(new, (new + old) / 2)
                for new, old in zip(multipliers, self._merit_weights, strict=True)
            ]
        self._merit_weights = multipliers

        def merit_penalty(x: Array) -> float:
            twins, coordinates = self._linearised_at(model, x)
            for twin, part in zip(twins, parts, strict=True):
                for mine, theirs in zip(twin.variables(), part.variables(), strict=True):
                    mine.save_value(theirs.value)  # A constraint may have variables of its own.
            coordinates.z.save_value(np.zeros(x.size))
            return float(
                sum(np.sum(p * abs(t.residual)) for p, t in zip(multipliers, twins, strict=True))
            )

        return merit_penalty


def _parts(built: BuiltProblem) -> list[cp.Constraint]:
    return [part for parts in built.named.values() for part in parts]


def quadratic_loss(
    coordinates: Coordinates, model: Quadratic, length: float = 1.0
) -> cp.Expression:
    """The model's change from the centre of `coordinates`, accurate for steps of about `length`."""
    z, basis = coordinates.z, coordinates.basis
    square = cp.sum_squares((model.root @ basis / length) @ z)
    return (model.gradient @ basis) @ z + length**2 / 2 * square


def _add_block(program: Any, columns: slice, block: Array) -> Any:
    size = program.c.size
    if isinstance(program.A, np.ndarray):
        P = np.zeros((size, size))
        P[columns, columns] = block
    else:
        row, column = np.indices(block.shape).reshape(2, -1) + columns.start
        P = sparse.csc_array((block.ravel(), (row, column)), (size, size))
    return P if program.P is None else P + program.P
