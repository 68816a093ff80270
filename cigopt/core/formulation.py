"""A problem written in cvxpy, and its certified solution by the conic route."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Inequality

from cigopt.core import constraints as rules
from cigopt.core.affine import is_equation
from cigopt.core.constraints import Built, Constraint, Variables
from cigopt.core.convexity import exact, is_discrete
from cigopt.errors import InputError, NotConvex
from cigopt.solvers.conic.compiled import Compiled
from cigopt.solvers.records import Answer, Options
from cigopt.solvers.table import Solver
from cigopt.util.validation import Array

Reader = Callable[[dict[str, Any]], tuple[dict[str, Any], float]]


@dataclass(frozen=True)
class Formulation:
    """A problem's definition in cvxpy, before users' constraints are added.

    Attributes:
        objective: Scaled so that `tolerance` is a negligible change in it. The value that users
            see is `offset + scale * objective`.
        variables: What constraints see as `v`: expressions in the user's units, and any data.
            The cvxpy variables underneath should be of order 1.
        constraints: The problem's own constraints by name; they get multipliers and blame.
        domain: Constraints that hold by definition, such as probabilities summing to 1.
        read: Given the variables' values, returns them tidied, with the objective recomputed
            there. By default cvxpy evaluates the objective.
        positive: An expression of order 1 that must be above zero for the objective to be finite.
    """

    objective: cp.Minimize | cp.Maximize
    variables: Mapping[str, Any]
    constraints: Mapping[str, cp.Constraint | Sequence[cp.Constraint]] = field(default_factory=dict)
    domain: Sequence[cp.Constraint] = ()
    scale: float = 1.0
    offset: float = 0.0
    read: Reader | None = None
    positive: cp.Expression | None = None


def _convex(form: Formulation) -> Formulation:
    """`form` with its exponents as written, if its variables, objective and domain are convex."""
    if not isinstance(form.objective, cp.Minimize | cp.Maximize):
        raise InputError(
            f"objective must be cp.Minimize(...) or cp.Maximize(...); "
            f"got {type(form.objective).__name__}"
        )
    variables = dict(form.variables)
    for name, item in form.variables.items():
        if isinstance(item, cp.Expression):
            if is_discrete(item):
                raise NotConvex(f"variable {name!r} is not continuous: {rules.DISCRETE}", name)
            variables[name] = exact(item)
    objective = exact(form.objective)
    if is_discrete(objective):
        raise NotConvex(f"the objective is not convex: {rules.DISCRETE}", "objective")
    if not objective.is_dcp():
        raise NotConvex("the objective is not convex by cvxpy's rules", "objective")
    domain = rules.convex("domain", form.domain)
    return replace(form, objective=objective, variables=variables, domain=domain)


class BuiltProblem:
    """A formulation together with users' constraints. It is used for one solve, by one thread."""

    def __init__(self, form: Formulation, added: Mapping[str, Constraint]) -> None:
        self.form = form = _convex(form)
        self._read: set[str] = set()
        self.named: Built = {
            f"{name} (built in)" if name in added else name: rules.convex(name, own)
            for name, own in form.constraints.items()
        }
        self.named |= rules.build(added, Variables(form.variables, self._read))
        self.curved = [
            part
            for parts in self.named.values()
            for part in parts
            if isinstance(part, Inequality) and not part.expr.is_affine()
        ]
        self.sign = 1.0 if isinstance(form.objective, cp.Minimize) else -1.0
        self.expressions = {
            name: item for name, item in form.variables.items() if isinstance(item, cp.Expression)
        }
        self.unknowns = [one for item in self.expressions.values() for one in item.variables()]

    def constraints(self, names: Sequence[str] | None = None) -> list[cp.Constraint]:
        """The domain, and the named constraints or some of them."""
        chosen = self.named if names is None else names
        return [*self.form.domain, *(part for name in chosen for part in self.named[name])]

    def reads(self, names: frozenset[str]) -> bool:
        """Whether any added constraint has used one of these variables."""
        return bool(self._read & names)

    def compile(self, problem: cp.Problem, solver: Solver) -> Compiled:
        """`problem`, which is built from these constraints, as a scaled cone program."""
        try:
            return Compiled(problem, self.unknowns, solver)
        except (ValueError, cp.error.ParameterError) as error:
            rules.blame_non_finite(self.named)
            raise InputError(f"the problem could not be compiled: {error}") from error

    def to_cvxpy(self) -> cp.Problem:
        """The whole problem, with its objective in the user's units."""
        form = self.form
        objective = type(form.objective)(form.offset + form.scale * form.objective.expr)
        return cp.Problem(objective, self.constraints())

    def solve(self, solver: Solver, options: Options) -> Answer:
        """The solver's answer, with a gap and a violation that are recomputed from its point."""
        form = self.form
        compiled = self.compile(cp.Problem(form.objective, self.constraints()), solver)
        outcome = compiled.solve(options)
        effort = compiled.effort + outcome.effort
        if outcome.point is None:
            return Answer(claimed=outcome.claimed, effort=effort)
        compiled.unpack(outcome.point)
        for variable in self.unknowns:
            if variable.value is None:  # It appears nowhere, so any value is optimal.
                variable.value = np.zeros(variable.shape)
        point = {name: np.array(item.value) for name, item in self.expressions.items()}
        read = form.read or (lambda point: (point, float(np.asarray(form.objective.value).sum())))
        point, objective = read(point)
        return Answer(
            point,
            form.offset + form.scale * objective,
            outcome.gap(self.sign * objective),
            max(outcome.violation, self.curved_violation()),
            self.multipliers(),
            outcome.claimed,
            effort=effort,
            binding=self.binding(),
        )

    def binding(self) -> tuple[str, ...]:
        """The named inequalities with a multiplier, at the point last unpacked."""
        return tuple(
            name
            for name, parts in self.named.items()
            if any(not is_equation(c) and np.any(c.dual_variables[0].value) for c in parts)
        )

    def multipliers(self) -> dict[str, Any]:
        """d value / d bound for each named constraint, at the point last unpacked."""
        return rules.multipliers(self.named, self.sign * self.form.scale)

    def curved_violation(self) -> float:
        """The worst violation of a nonlinear constraint as written, at the point last unpacked.

        The cone program's rows go through auxiliary variables, whose scale can hide a violation.
        """
        worst = 0.0
        for part in self.curved:
            low, high = (np.asarray(side.value, dtype=float) for side in part.args)
            # On the edge of a logarithm's or root's domain, the cone's own rows must decide.
            over = np.nan_to_num(low - high, nan=0.0, posinf=0.0)
            size = np.abs(low) + np.abs(high)
            if (over > 1e-9 * size).any():
                size = np.fmax(size, self._rate_of_change(part.expr))
            worst = max(worst, float(np.where(over > 0, over / size, 0).max()))
        return worst

    def _rate_of_change(self, expression: cp.Expression) -> Array:
        """Roughly how much `expression` moves when the standardised variables move by 1."""
        variables = expression.variables()
        held, here = [variable.value for variable in variables], np.array(expression.value)
        rng, rate, step = np.random.default_rng(0), np.zeros(here.shape), 1e-4
        for _ in range(4):
            for variable, value in zip(variables, held, strict=True):
                variable.save_value(value + step * rng.standard_normal(variable.shape))
            rate = np.fmax(rate, np.abs(expression.value - here) / step)
        for variable, value in zip(variables, held, strict=True):
            variable.save_value(value)
        return rate
