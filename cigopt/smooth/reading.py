"""A problem's constraints, read or compiled once for all the fits of a profile or a bootstrap."""

import threading
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import cvxpy as cp
import numpy as np

from cigopt.core import constraints as rules
from cigopt.core.affine import is_equation, linear_rows
from cigopt.core.constraints import Variables
from cigopt.core.sequential import ConeStepper
from cigopt.errors import SolverFailure
from cigopt.smooth.linear import LinearConstraints
from cigopt.smooth.variables import parameter_variables
from cigopt.solvers.newton.cone_stack import MOST_UNKNOWNS, ConeSet
from cigopt.solvers.records import Options
from cigopt.solvers.table import CLARABEL
from cigopt.util.validation import Array

if TYPE_CHECKING:
    from cigopt.smooth.problem import SmoothProblem

# What constraints may read and still mean the same for other data.
DATA_FREE = frozenset({"alpha", "names"})


class Reading(threading.local):
    """The constraints of `problem` near `alpha`. Each thread and each process reads them afresh.

    Attributes:
        rows: The constraints, if they are all linear in alpha.
        curved: Them as built and their variable, if none is, so that a face needs only their names.
        inequalities: How many of their rows are not equations.
    """

    def __init__(self, problem: "SmoothProblem", alpha: Array) -> None:
        self.problem, self.alpha, x = problem, alpha, cp.Variable(alpha.size)
        self._used: set[str] = set()
        with np.errstate(all="ignore"):
            seen = Variables(parameter_variables(problem.likelihood, x, alpha), self._used)
            built = rules.build(problem.constraints, seen)
            self._is_exact = not self._used & problem.likelihood.linearised
            self.rows = LinearConstraints.read(built, x) if self._is_exact else None
            parts = [part for own in built.values() for part in own]
            is_linear = self.rows is not None or any(linear_rows(part, x) for part in parts)
        self.curved = None if is_linear else (built, x)
        self.inequalities = sum(part.size for part in parts if not is_equation(part))

    def serves(self, other: "SmoothProblem") -> bool:
        """Whether the constraints and penalty of `other` are these."""
        own, theirs = self.problem, other.likelihood
        is_alike = self._used <= DATA_FREE and theirs.names == own.likelihood.names
        is_same = other.constraints is own.constraints and other.penalty is own.penalty
        return is_same and (is_alike or theirs is own.likelihood)

    @cached_property
    def stepper(self) -> ConeStepper | None:
        """One that has taken a step at `alpha`, for others to start from; None if none could."""
        problem = self.problem
        if self._is_exact:
            with suppress(SolverFailure), np.errstate(all="ignore"):
                stepper = problem.cone_stepper(None, CLARABEL, Options())
                stepper(self.alpha, problem.likelihood.derivatives(self.alpha))
                return stepper
        return None

    def cone_set(self, centre: Array, basis: Array) -> ConeSet | None:
        """The constraints on  centre + basis x,  if they are all that holds a convex loss."""
        problem, domain = self.problem, self.problem.likelihood.domain
        is_plain = problem.penalty is None and problem.likelihood.convex and self._used <= DATA_FREE
        is_open = all(edges is None for edges in (domain.closed, domain.barrier, domain.tangents))
        if not (is_plain and is_open and centre.size + self.inequalities <= MOST_UNKNOWNS):
            return None
        return None if self.stepper is None else self.stepper.cone_set(centre, basis)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.alpha)
