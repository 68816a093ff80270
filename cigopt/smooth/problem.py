"""Problems that maximise a smooth likelihood less a penalty, by any of the three routes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cigopt.core.constraints import Constraint
from cigopt.core.diagnosis import diagnose
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.problem import Problem
from cigopt.core.sequential import ConeStepper, Coordinates, quadratic_loss
from cigopt.errors import SolverFailure
from cigopt.inference.target import Target
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.active_set import (
    ActiveSet,
    Restriction,
    active_constraints,
    closeness_of,
    kinks,
    pressed_edges,
    touched_edges,
)
from cigopt.smooth.hypothesis import HYPOTHESIS, HeldStepper, Hypothesis, unconstrained
from cigopt.smooth.linear import LinearConstraints, LinearStepper, shortcut_under
from cigopt.smooth.reading import Reading
from cigopt.smooth.search import Search
from cigopt.smooth.variables import parameter_variables
from cigopt.solvers.newton import loop as newton
from cigopt.solvers.newton.nonconvex import scatter
from cigopt.solvers.newton.steps import direct_step
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import CLARABEL, DIRECT, Solver
from cigopt.terms.penalty import Penalty
from cigopt.util.latest import Remembers, remembered
from cigopt.util.linalg import Polyhedron, Quadratic
from cigopt.util.validation import Array

# Past this many entries in the Jacobian, Newton steps beat one cone program.
ORDINARY_SIZE = 200
# A named solver is given the whole problem up to this many, since that is what it is compared on.
CONIC_LIMIT = 100_000


class SmoothProblem(Problem[Any], Remembers):
    """maximise  loglik(alpha) - penalty(alpha)  over the likelihood's domain.

    Nothing here asks whether the optimum is attained.

    Attributes:
        penalty: None, or a `Penalty`.
        start: Where Newton's method begins, if not at the likelihood's own start.
        starts: The only points to search from, once a search has found them.
        restarts: How many random starts to try as well, if the likelihood is not concave.
        seed: Their seed.
        precision: The gap at which the direct route stops.
        hypothesis: The value at which a profile holds its target.
        reading: What `read_once` made of the constraints, of this problem or of one like it.
    """

    starts: Sequence[Array] = ()
    precision: float = newton.FULL_PRECISION
    hypothesis: Hypothesis | None = None
    reading: Reading | None = None

    def __init__(
        self,
        likelihood: Likelihood,
        constraints: Mapping[str, Constraint],
        start: Array | None = None,
        penalty: Penalty | None = None,
        restarts: int = 0,
        seed: int = 0,
    ) -> None:
        self.likelihood, self.constraints, self.start = likelihood, constraints, start
        self.penalty, self.restarts, self.seed = penalty, restarts, seed

    def holding(self, target: Target, value: Any, start: Array) -> Self:
        """This problem with `target` held at `value`, searched from `start`."""
        return self._replace(
            hypothesis=Hypothesis(target, value), start=start, starts=(), restarts=0
        )

    def read_once(self, alpha: Array) -> Self:
        """This problem, with its constraints read or compiled once for many fits near `alpha`."""
        if self._shared is not None or (not self.constraints and self._has_closed_steps):
            return self
        return self._replace(reading=Reading(self._replace(hypothesis=None, reading=None), alpha))

    @cached_property
    def rows(self) -> LinearConstraints | None:
        """The constraints, if there are some and all are linear in alpha."""
        if not self.constraints:
            return None
        likelihood = self.likelihood
        anywhere = self.first_point if likelihood.linearised else np.zeros(len(likelihood.names))
        return (self._shared or Reading(self, anywhere)).rows

    @property
    def _shared(self) -> Reading | None:
        return self.reading if self.reading is not None and self.reading.serves(self) else None

    @property
    def _is_held_exactly(self) -> bool:
        return self.hypothesis is None or not self.hypothesis.linearised

    @property
    def _has_closed_steps(self) -> bool:
        return self.penalty is None or self.penalty.provides("gradient", "hessian", "proximal")

    @property
    def linearised(self) -> frozenset[str]:
        """The variables that constraints see only to first order."""
        own = self.likelihood.linearised
        return own if self.hypothesis is None else own | self.hypothesis.linearised

    @property
    def conditions(self) -> Mapping[str, Constraint]:
        """The constraints, with any hypothesis."""
        if self.hypothesis is None:
            return self.constraints
        return {HYPOTHESIS: self.hypothesis, **self.constraints}

    def _build(self) -> BuiltProblem:
        return BuiltProblem(self.formulate(), self.conditions)

    def formulate(self) -> Formulation:
        """The exact cone form, or else the convex model at the start."""
        likelihood, coordinates = self.likelihood, self._coordinates()
        if (conic := likelihood.conic) is None:
            model = likelihood.derivatives(coordinates.centre)
            loss = likelihood.loss(coordinates.centre) + quadratic_loss(coordinates, model)
            return self._formulate(coordinates, loss, likelihood.domain.closed)
        loss = conic(coordinates.x)

        def read(point: dict[str, Any]) -> tuple[dict[str, Any], float]:
            alpha = coordinates.tidy(point["alpha"])
            return {"alpha": alpha}, -likelihood.loss(alpha) - self.penalty_at(alpha)

        return replace(self._formulate(coordinates, loss, likelihood.domain.closed), read=read)

    @cached_property
    def shortcut(self) -> Answer | None:
        """The answer, if the likelihood's own shortcut leads all the way to that of a convex loss."""
        likelihood, alpha = self.likelihood, self._near
        is_plain = self.penalty is None and self.hypothesis is None and not self.starts
        if is_plain and likelihood.convex and self.rows is not None:
            return shortcut_under(self.rows, likelihood, self._rounded_gap)
        if alpha is None or self.penalty is not None or not likelihood.convex:
            return None
        with np.errstate(all="ignore"):
            model, loss = likelihood.derivatives(alpha), likelihood.loss(alpha)
            gap = -float(model.gradient @ model.newton_step)
        if model.indefinite is not None or not (gap <= self._rounded_gap and loss < np.inf):
            return None
        return Answer({"alpha": alpha, "model": model}, likelihood.saturated - loss, gap, 0.0)

    @cached_property
    def _near(self) -> Array | None:
        if self.conditions or self.start is not None or self.starts or self.restarts:
            return None
        with np.errstate(all="ignore"):
            return self.likelihood.shortcut(self._rounded_gap / 30, self.penalty)

    @property
    def _rounded_gap(self) -> float:
        """A gap that leaves the linear predictors about ten digits, however many rows there are."""
        rows = self.likelihood.size / len(self.likelihood.names)
        return min(max(3e-21 * rows**2, newton.NEGLIGIBLE), 3e-11)

    def direct(self, options: Options) -> Answer:
        if self.shortcut is not None and self.shortcut.gap <= options.tolerance:
            return self.shortcut
        if self._near is not None and self.objective(self._near) < np.inf:
            return self._replace(start=self._near).direct(options)

        def stepper(halfspaces: Polyhedron | None) -> newton.Stepper:
            if self.hypothesis is None:
                return partial(direct_step, self.penalty, halfspaces)
            return HeldStepper(self.hypothesis, unconstrained(self.penalty, halfspaces))

        return Search(self, stepper, options, self.precision).answer()

    def _linear(self, rows: LinearConstraints, options: Options) -> Answer:
        """The direct route under linear constraints."""
        if self.shortcut is not None and self.shortcut.gap <= options.tolerance:
            return self.shortcut
        is_exact = not self.likelihood.domain.tangents
        return Search(
            self,
            lambda halfspaces: self._held(LinearStepper(rows, halfspaces, is_exact)),
            options,
            self.precision,
        ).answer()

    def sequential(self, options: Options, solver: Solver) -> Answer:
        """Newton steps, each solved by `solver` under the constraints."""
        is_usable = solver == CLARABEL and self._is_held_exactly
        compiled = self._shared.stepper if self._shared and is_usable else None

        def stepper(halfspaces: Polyhedron | None) -> newton.Stepper:
            if compiled is None:
                return self.cone_stepper(halfspaces, solver, options)
            return self._held(compiled.fork(halfspaces, options))

        if self.hypothesis is None and compiled is None:
            self._diagnose_relaxation(options)  # Linearised steps would take long to give up.
        # The last step is still taken, which is enough for a bootstrap's refit.
        is_refit = compiled is not None and self.hypothesis is None
        target = self.precision if options.refine and not is_refit else options.tolerance / 100
        return Search(self, stepper, options, target).answer()

    def cone_stepper(
        self, halfspaces: Polyhedron | None, solver: Solver, options: Options
    ) -> ConeStepper:
        """Steps under the penalty, the constraints and any hypothesis, which it compiles."""
        build, is_penalized = self._build_step, self.penalty is not None
        return ConeStepper(build, halfspaces, self.linearised, solver, options, is_penalized)

    def _held(self, stepper: LinearStepper | ConeStepper) -> newton.Stepper:
        return stepper if self.hypothesis is None else HeldStepper(self.hypothesis, stepper.held)

    def routes(self, options: Options) -> Routes:
        likelihood, base = self.likelihood, super().routes(options)
        direct = base.direct if self._has_closed_steps else None
        is_plain = self.penalty is None and self._is_held_exactly
        is_plain &= likelihood.convex or self.hypothesis is not None
        if is_plain and options.solver in (None, DIRECT) and (rows := self.rows) is not None:
            direct = partial(self._linear, rows, options)
        exact = likelihood.conic is not None and not (self.constraints and likelihood.linearised)
        exact &= self._is_held_exactly
        return Routes(
            direct=direct,
            conic=base.conic if exact else None,
            sequential=None
            if options.refine and self.is_bare
            else partial(self.sequential, options),
            diagnose=partial(self._diagnose, options),
            large=self._shared is not None
            or likelihood.size > (ORDINARY_SIZE if options.refine else CONIC_LIMIT),
        )

    def answer(self, options: Options) -> Answer:
        try:
            return super().answer(options)
        except SolverFailure as failure:
            if not self.is_bare or self.hypothesis is not None:
                raise
            options.time_left()
            tried = "".join(f"\n  {attempt}" for attempt in failure.attempts)
            raise SolverFailure(
                f"no optimum was certified from start {self.given_start.tolist()}. Give a start "
                f"nearer the answer, or restarts=; if parameters run off, give bounds{tried}",
                failure.attempts,
            ) from None

    @property
    def is_bare(self) -> bool:
        """Whether it is a user's function alone, whose steps no cone solver would take better."""
        is_plain = not self.constraints and self.penalty is None
        return (
            is_plain and self.likelihood.pilot is not None and not self.likelihood.domain.tangents
        )

    def penalty_at(self, alpha: Array) -> float:
        """The penalty's value."""
        return 0.0 if self.penalty is None else float(self.penalty.value(alpha))

    def objective(self, alpha: Array) -> float:
        """What is minimised: the loss plus the penalty."""
        return self.likelihood.loss(alpha) + self.penalty_at(alpha)

    @remembered
    def at_optimum(self, alpha: Array) -> tuple[Quadratic, float]:
        """The loss's derivatives and the objective, kept for the profile of the next target."""
        return self.likelihood.derivatives(alpha), self.objective(alpha)

    def variables(self, coordinates: Coordinates) -> Mapping[str, Any]:
        """What constraints see as `v`."""
        alpha, centre = coordinates.x, coordinates.centre
        seen = parameter_variables(self.likelihood, alpha, centre)
        return seen if self.hypothesis is None else seen | self.hypothesis.variables(alpha, centre)

    def face(self, alpha: Array, gap: float, binding: Collection[str]) -> ActiveSet:
        """What holds `alpha`, an optimum to within `gap`, in place."""
        likelihood, closeness = self.likelihood, closeness_of(gap)
        with np.errstate(all="ignore"):
            model, halfspaces = likelihood.derivatives(alpha), likelihood.domain.near(alpha)
            scale = model.scale
            touched = list(touched_edges(halfspaces, alpha, closeness * scale))
            found = list(kinks(self.penalty, alpha, scale, closeness))
        if self.hypothesis is not None:
            found.append(
                Restriction(HYPOTHESIS, self.hypothesis.target.jacobian(alpha), one_sided=False)
            )
        if (rows := self.rows) is not None:
            found += rows.restrictions(alpha, closeness * scale)
        elif self._shared and self._shared.curved:
            found += active_constraints(*self._shared.curved, scale, closeness, binding)
        elif self.constraints:
            coordinates = Coordinates(alpha, Quadratic(np.zeros(alpha.size), np.diag(1 / scale)))
            form = Formulation(cp.Minimize(0), self.variables(coordinates))
            for name, constraint in self.constraints.items():
                built = BuiltProblem(form, {name: constraint})
                active = active_constraints(built.named, coordinates.z, scale, closeness, binding)
                if built.reads(likelihood.linearised):
                    held = (one for one in active if name in binding or not one.one_sided)
                    active = (replace(one, normals=None) for one in held)
                found += active
        others = ActiveSet(scale, tuple(found))
        smooth = self.penalty is None or self.penalty.provides("gradient")
        if touched and likelihood.domain.tangents and smooth and not others.curved:
            pull = model.gradient + (0 if self.penalty is None else self.penalty.gradient(alpha))
            touched = list(pressed_edges(touched, others, pull, closeness))
        return ActiveSet(scale, (*touched, *found))

    @cached_property
    def first_point(self) -> Array:
        """Where the search begins."""
        with np.errstate(all="ignore"):
            return (
                np.asarray(self.likelihood.start(), dtype=float)
                if self.start is None
                else self.start
            )

    @property
    def given_start(self) -> Array:
        """Where the first search of all began, before any dispersion was known."""
        pilot = self.likelihood.pilot
        return self.first_point if pilot is None or self.start is not None else pilot.start

    def starting_points(self) -> Iterable[Array]:
        """Where the searches begin, if the loss is not convex."""
        return self.starts or scatter(self.likelihood, self.first_point, self.restarts, self.seed)

    def _coordinates(self) -> Coordinates:
        with np.errstate(all="ignore"):
            return Coordinates(self.first_point, self.likelihood.derivatives(self.first_point))

    def _formulate(
        self, coordinates: Coordinates, loss: cp.Expression | None, halfspaces: Polyhedron | None
    ) -> Formulation:
        alpha = coordinates.x
        total = np.zeros(alpha.size) @ coordinates.z if loss is None else loss
        if self.penalty is not None:
            total = total + self.penalty.term(alpha)
        return Formulation(
            cp.Maximize(-total),
            self.variables(coordinates),
            domain=[] if halfspaces is None else [halfspaces.matrix @ alpha <= halfspaces.bound],
            offset=self.likelihood.saturated,
        )

    def _build_step(
        self, coordinates: Coordinates, loss: cp.Expression | None, halfspaces: Polyhedron | None
    ) -> BuiltProblem:
        return BuiltProblem(self._formulate(coordinates, loss, halfspaces), self.conditions)

    def _diagnose(self, options: Options) -> None:
        if not self.conditions:
            return
        self._diagnose_relaxation(options)
        coordinates, likelihood = self._coordinates(), self.likelihood
        form = self._formulate(coordinates, None, likelihood.domain.closed)
        if (barrier := likelihood.domain.barrier) is not None:
            room = barrier.bound - barrier.matrix @ coordinates.centre
            positive = (barrier.bound - barrier.matrix @ coordinates.x) / room
            form = replace(form, positive=positive)
        built = BuiltProblem(form, self.conditions)
        # That a linearised set is empty proves nothing about the true one.
        for name, constraint in self.conditions.items():
            if BuiltProblem(form, {name: constraint}).reads(self.linearised):
                del built.named[name]
        diagnose(built, options)

    def _diagnose_relaxation(self, options: Options) -> None:
        if self.constraints and (relaxed := self.likelihood.relaxation()) is not None:
            variables, domain, positive = relaxed
            form = Formulation(cp.Maximize(0), variables, domain=domain, positive=positive)
            diagnose(BuiltProblem(form, self.constraints), options)
