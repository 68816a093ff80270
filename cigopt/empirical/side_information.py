"""Constraints on the weights, read once for all the solves of one call."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cigopt.core.affine import is_equation
from cigopt.core.constraints import Constraint
from cigopt.core.formulation import BuiltProblem, Formulation
from cigopt.core.presolve import is_linear_in
from cigopt.core.simplex import Simplex
from cigopt.core.solution import count_binding
from cigopt.empirical.overidentification import Overidentification
from cigopt.solvers import table
from cigopt.solvers.conic.program import Point
from cigopt.solvers.records import Answer
from cigopt.util.tolerances import EPS
from cigopt.util.validation import Array

# Past this many rows of linear constraints, a sparse cone program beats dense Newton steps.
FEW_ROWS = 60


class SideInformation:
    """It holds cvxpy objects, so it serves one thread.

    Attributes:
        are_few_rows: Whether the constraints are linear, and few enough for the direct route.
    """

    def __init__(self, simplex: Simplex, values: Array, added: Mapping[str, Constraint]) -> None:
        form = Formulation(cp.Maximize(0), simplex.variables | {"values": values})
        self._unit, self._built = simplex.unit, BuiltProblem(form, added)
        parts = self._built.constraints()
        self.are_few_rows = 0 < sum(part.size for part in parts) <= FEW_ROWS and all(
            is_linear_in(part, simplex.weights) for part in parts
        )

    @cached_property
    def _compiled(self) -> Any:
        problem = cp.Problem(cp.Minimize(0), self._built.constraints())
        return self._built.compile(problem, table.CLARABEL)

    @cached_property
    def terms(self) -> tuple[Array, int]:
        """Columns whose expectation is 0, and how many of the last need only be at most 0."""
        program = self._compiled.program
        # Since the probabilities sum to 1, a bound moves inside the expectation.
        terms = np.asfortranarray(program.columns.T.toarray() / self._unit[:, None] - program.b)
        terms[np.abs(terms) <= 8 * EPS * np.abs(program.b)] = 0
        return terms, program.cones.dims.nonneg

    def named(self, answer: Answer, multiplier: Array) -> Answer:
        """`answer` with the `multiplier` of those columns as each constraint's own."""
        self._compiled.unpack(Point(answer.point["pi"] / self._unit, multiplier))
        effort, built = answer.effort + self._compiled.effort, self._built
        return replace(answer, duals=built.multipliers(), binding=built.binding(), effort=effort)

    def test(self, answer: Answer) -> Overidentification:
        """The test of the constraints alone, from the best fit under them."""
        rows = {}
        for name, parts in self._built.named.items():
            duals = answer.duals[name] if len(parts) != 1 else [answer.duals[name]]
            rows[name] = sum(
                part.size if is_equation(part) else _binding(dual, name, answer)
                for part, dual in zip(parts, duals, strict=True)
            )
        held = [name for name, count in rows.items() if count] or rows
        return Overidentification(
            statistic=max(2 * answer.point["loss"], 0.0),
            df=sum(rows.values()),
            tested=f"the side information {', '.join(map(repr, held))}",
        )


def _binding(dual: object, name: str, answer: Answer) -> int:
    if name not in answer.binding:
        return 0
    return count_binding(dual[0] if isinstance(dual, tuple) else dual)
