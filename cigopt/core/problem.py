"""The base of every kind of problem."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Generic, Self, TypeVar, cast

import cvxpy as cp

from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint
from cigopt.core.diagnosis import diagnose
from cigopt.core.formulation import Formulation, Posed
from cigopt.core.solution import PlainSolution, Solution
from cigopt.errors import Unsupported
from cigopt.frozen import Frozen, FrozenMap
from cigopt.solvers import policy, table
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Options

S = TypeVar("S", bound=Solution)


class Problem(Frozen, Generic[S]):
    """An immutable optimization problem.

    A new kind of problem needs only `formulate`. It may add `direct` for a closed form, and
    `solution` for a result class of its own.
    """

    constraints: Mapping[str, Constraint] = FrozenMap()

    def subject_to(self, /, *unnamed: Constraint, **named: Constraint) -> Self:
        """A new problem with these constraints added.

        Each is a callable that takes the variables `v` and returns a cvxpy constraint or a list
        of them. A keyword names it in `duals` and in errors.
        """
        return self.replace(constraints=rules.extend(self.constraints, unnamed, named))

    def to_cvxpy(self) -> cp.Problem:
        """The problem's definition, constraints included, as a fresh cvxpy problem."""
        return self.pose().to_cvxpy()

    def solve(
        self, solver: str | None = None, tolerance: float = 1e-6, time_limit: float | None = None
    ) -> S:
        """A certified solution.

        Args:
            solver: None tries each route in turn and refines the answer to full precision.
                A name, such as "CLARABEL", "ECOS", "SCS", "HIGHS" or "DIRECT", runs alone.
            tolerance: The largest gap and violation that a certificate may show.
            time_limit: Seconds, over all attempts.

        Raises:
            Infeasible: The constraints conflict.
            NotConvex: A constraint is not convex.
            SolverFailure: No answer could be certified.
        """
        return self.solve_with(table.options(solver, tolerance, time_limit))

    def solve_with(self, options: Options) -> S:
        """`solve`, as one of several solves that share their options and deadline."""
        return self.solution(self.answer(options))

    def answer(self, options: Options) -> Answer:
        """The certified answer, before it is dressed as a solution."""
        return policy.solve(self.routes(options), options)

    @abstractmethod
    def formulate(self) -> Formulation:
        """The problem in cvxpy, built afresh on each call."""

    def direct(self, options: Options) -> Answer:
        """The answer without a cvxpy solver, when no constraint has been added."""
        raise Unsupported(f"{type(self).__name__} has no direct route")

    def solution(self, answer: Answer) -> S:
        """Dress a certified answer as this kind's result."""
        return cast(S, PlainSolution(**answer.report(), variables=FrozenMap(answer.point)))

    def pose(self) -> Posed:
        """The formulation with the added constraints built on it."""
        return Posed(self.formulate(), self.constraints)

    def routes(self, options: Options) -> Routes:
        """The ways in which this problem can be solved. The policy chooses among them."""
        has_direct = type(self).direct is not Problem.direct and not self.constraints
        return Routes(
            direct=partial(self.direct, options) if has_direct else None,
            conic=lambda solver: self.pose().solve(solver, options),
            sequential=None,
            diagnose=lambda: diagnose(self.pose(), options),
        )

    def __repr__(self) -> str:
        added = f" subject to {', '.join(self.constraints)}" if self.constraints else ""
        return f"<{type(self).__name__}{added}>"
