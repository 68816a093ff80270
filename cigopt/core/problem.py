"""The base of every kind of problem."""

import inspect
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Generic, Self, TypeVar, cast

import cvxpy as cp
import numpy as np

from cigopt.core import constraints as rules
from cigopt.core.batch import Batch, Record
from cigopt.core.constraints import Constraint
from cigopt.core.diagnosis import diagnose
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.solution import PlainSolution, Solution
from cigopt.errors import InputError, Unsupported
from cigopt.solvers import policy, table
from cigopt.solvers.policy import Routes
from cigopt.solvers.records import Answer, Options
from cigopt.util.frozen import Frozen, FrozenMap, SealsAfterInit, is_private, private, snapshot
from cigopt.util.tables import labels_of

S = TypeVar("S", bound=Solution)
# What the library and a new kind of problem call, and completion in an editor does not offer.
MACHINERY = frozenset(
    {"answer", "direct", "formulate", "routes", "solution", "solve_with"}
    | {"batch", "for_refits", "resample", "resampling", "simulated", "with_data"}
    | {"curve", "locate", "read_target", "subject", "unpenalized"}
)


class _RemembersCall(SealsAfterInit):
    """Keeps a constructor's arguments for `replace`. The two share one copy of an array or a table."""

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        given, named = [*map(_shared, args)], {k: _shared(v) for k, v in kwargs.items()}
        call = [*map(_kept, given)], {k: _kept(v) for k, v in named.items()}
        problem = super().__call__(*given, **named)
        vars(problem)["_call"] = call
        return problem


def _shared(value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype == float:
        return private(value)
    return value if labels_of(value) is None else value.copy()


def _kept(value: Any) -> Any:
    return value if is_private(value) or labels_of(value) is not None else snapshot(value)


class Problem(Frozen, Generic[S], metaclass=_RemembersCall):
    """An immutable optimization problem.

    A new kind of problem needs only `formulate`. It may add `direct` for a closed form, and
    `solution` for a result class of its own.
    """

    constraints: Mapping[str, Constraint] = FrozenMap()
    _machinery: frozenset[str] = frozenset()

    @cached_property
    def _call(self) -> tuple[list[Any], dict[str, Any]] | None:
        """The constructor's arguments. A copy with other attributes loses them, as it does a cache."""
        return None

    def replace(self, /, **arguments: Any) -> Self:
        """A new problem with these arguments of the constructor changed, and the same constraints.

        Raises:
            InputError: A name is not one of the constructor's, or the constructor refuses a value.
        """
        kind = type(self)
        if self._call is None:
            raise InputError(
                f"this problem was derived from another, and has no arguments to change; "
                f"call {kind.__name__}(...) instead"
            )
        signature = inspect.signature(kind)
        call = signature.bind(*self._call[0], **self._call[1])
        if unknown := sorted(arguments.keys() - signature.parameters.keys()):
            raise InputError(
                f"{kind.__name__} has no argument {unknown[0]!r}; "
                f"it has {', '.join(signature.parameters) or 'none'}"
            )
        call.arguments.update(arguments)
        fresh = kind(*map(_kept, call.args), **{k: _kept(v) for k, v in call.kwargs.items()})
        added = {
            name: one for name, one in self.constraints.items() if name not in fresh.constraints
        }
        return fresh.subject_to(**added) if added else fresh

    def subject_to(self, /, *unnamed: Constraint, **named: Constraint) -> Self:
        """A new problem with these constraints added.

        Each is a callable that takes the variables `v` and returns a cvxpy constraint or a list
        of them. A keyword names it in `duals` and in errors.
        """
        constraints = rules.extend(self.constraints, unnamed, named)
        return self._replace(constraints=constraints, _call=self._call)

    def to_cvxpy(self) -> cp.Problem:
        """The problem's definition, constraints included, as a fresh cvxpy problem."""
        return self._build().to_cvxpy()

    def solve(
        self, solver: str | None = None, tolerance: float = 1e-6, time_limit: float | None = None
    ) -> S:
        """A certified solution.

        Args:
            solver: None tries each route in turn and refines the answer to nine digits or more.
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

    def for_refits(self, solution: S) -> Self:
        """This problem, with whatever a bootstrap's refits can share worked out once."""
        return self

    def batch(self, solution: S, method: str, record: Record, options: Options) -> Batch | None:
        """A way to `record` many bootstrap refits at a time, if there is one."""
        return None

    def _build(self) -> BuiltProblem:
        """The formulation with the added constraints built on it."""
        return BuiltProblem(self.formulate(), self.constraints)

    def routes(self, options: Options) -> Routes:
        """The ways in which this problem can be solved. The policy chooses among them."""
        has_direct = type(self).direct is not Problem.direct and not self.constraints
        return Routes(
            direct=partial(self.direct, options) if has_direct else None,
            conic=lambda solver: self._build().solve(solver, options),
            sequential=None,
            diagnose=lambda: diagnose(self._build(), options),
        )

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in MACHINERY | self._machinery]

    def __repr__(self) -> str:
        added = f" subject to {', '.join(self.constraints)}" if self.constraints else ""
        return f"<{type(self).__name__}{added}>"
