"""Priors as constraints see them, and Newton steps that keep those constraints."""

from collections.abc import Callable, Mapping
from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.bayes.mixture.sample import Sample
from cigopt.core.constraints import Constraint
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.presolve import forced_to_zero
from cigopt.core.simplex import Simplex
from cigopt.data.counts import Counts
from cigopt.errors import SolverFailure
from cigopt.solvers.newton.loop import Step, Stepper
from cigopt.solvers.records import Options
from cigopt.solvers.table import Solver
from cigopt.util.frozen import Lazy
from cigopt.util.linalg import Quadratic
from cigopt.util.validation import Array

# A solver gives way to the next after this many steps that are smaller than their own error.
MOST_UNSURE = 2


def prior_variables(sample: Sample, g: cp.Expression) -> dict[str, Any]:
    """What constraints see of a prior `g`. `best_fit` is the NPMLE's marginal over the cells."""

    def best_fit() -> Array:
        from cigopt.bayes.npmle.problem import NPMLE

        return sample.marginal.matrix @ NPMLE.of(sample.binned()).answer(Options()).point["g"]

    return {**sample.variables(Lazy(lambda: g)), "g": g, "best_fit": Lazy(best_fit)}


def over_priors(sample: Sample) -> tuple[Simplex, Formulation]:
    """The priors on the sample's grid, with no objective yet."""
    simplex = Simplex(Counts(np.ones(sample.grid.size), sample.grid))
    variables = prior_variables(sample, simplex.pi)
    return simplex, Formulation(cp.Maximize(0), variables, domain=simplex.domain)


def closed_points(
    constraints: Mapping[str, Constraint], g: cp.Variable, variables: Mapping[str, Any]
) -> dict[str, Array]:
    """For each constraint, the entries of the prior `g` that it leaves no mass."""
    built = BuiltProblem(Formulation(cp.Maximize(0), variables), constraints)
    return {name: forced_to_zero(built, name, g) for name in built.named}


def cone_steps(
    sample: Sample,
    constraints: Mapping[str, Constraint],
    penalty: Callable[[cp.Expression], Any],
    solver: Solver,
    options: Options,
) -> Stepper:
    """Each step is posed afresh, so that its objective is small, and so is the solver's error."""
    unsure: list[float] = []

    def stepper(at: Array, model: Quadratic) -> Step:
        units = 1 / np.sqrt(np.square(model.root).sum(axis=0) + 1e-6 * sample.total)
        z, root = cp.Variable(at.size), model.root * units
        g = at + cp.multiply(units, z)
        # On a fine grid the Hessian is so singular that a solver needs it as a few squares.
        is_fine = 3 * len(root) < at.size or not solver.takes_quadratics
        square = cp.sum_squares(root @ z) if is_fine else cp.quad_form(z, root.T @ root, True)
        objective = cp.Maximize(-(model.gradient * units) @ z - square / 2 - penalty(g))
        form = Formulation(objective, prior_variables(sample, g), domain=[cp.sum(g) == 1, g >= 0])
        found = BuiltProblem(form, constraints).solve(solver, options)
        if not found.point:
            raise SolverFailure(f"a Newton step came back {found.claimed}")
        target, held = found.point["g"], (found.duals, found.binding)
        if found.gap > max(options.tolerance, model.curvature(target - at)):
            unsure.append(found.gap)
        if len(unsure) > MOST_UNSURE:
            raise SolverFailure(f"the steps are lost in the solver's error, {min(unsure):.1e}")
        return Step(target, found.gap, found.violation, lambda: held, found.effort)

    return stepper
