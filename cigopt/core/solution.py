"""What a solve returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from cigopt.core.result import Result, frame
from cigopt.solvers.records import Attempt

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Solution(Result):
    """A certified answer.

    Attributes:
        value: The objective at the solution, in the user's units.
        status: "optimal", or "local" for a problem that is not convex.
        solver: The solver whose answer this is.
        gap: A bound on the distance from `value` to the optimum: in log-likelihood for a
            likelihood, and in the standardised objective otherwise.
        violation: The worst violation of a constraint, in standardised units.
        duals: For each named constraint, d value / d bound.
        binding: The named inequalities that hold the solution back.
        attempts: Every route and solver that was tried.
    """

    value: float
    status: str
    solver: str
    gap: float
    violation: float
    duals: Mapping[str, Any]
    binding: tuple[str, ...]
    attempts: tuple[Attempt, ...]

    def estimates(self) -> Mapping[Any, float]:
        """What `cg.bootstrap` records by default."""
        return {"value": self.value}

    def headline(self) -> list[str]:
        """What was found, in words."""
        return [f"{type(self).__name__}: value {self.value:.7g}"]

    def describe(self) -> list[str]:
        lines = [
            *self.headline(),
            f"Certified {self.status} ({self.solver}): gap {self.gap:.1e}, "
            f"violation {self.violation:.1e}",
        ]
        if self.duals:
            rates = ", ".join(f"{name} {_rate(dual)}" for name, dual in self.duals.items())
            lines.append(f"d value / d bound: {rates}")
        return lines


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PlainSolution(Solution):
    """The solution of a kind of problem that has no class of its own: each variable by name."""

    variables: Mapping[str, Any]

    def __getattr__(self, name: str) -> Any:
        variables = vars(self).get("variables", {})
        if name not in variables:
            raise AttributeError(f"this solution has no {name!r}; it has {', '.join(variables)}")
        return variables[name]

    def headline(self) -> list[str]:
        return [f"Value {self.value:.7g}"]

    def to_frame(self) -> "pd.DataFrame":
        entries = {
            f"{name}{list(position) or ''}": number
            for name, array in self.variables.items()
            for position, number in np.ndenumerate(array)
        }
        return frame({"value": list(entries.values())}, list(entries), "variable")


def _rate(dual: Any) -> str:
    if isinstance(dual, float):
        return f"{dual:.6g}"
    return f"({count_binding(dual)} of {flatten(dual).size} rows bind)"


def count_binding(dual: Any) -> int:
    """How many of a constraint's multipliers are more than rounding beside the largest."""
    sizes = np.abs(flatten(dual))
    return int(np.count_nonzero(sizes > 1e-6 * sizes.max(initial=0)))


def flatten(dual: Any) -> Any:
    """Every number of a constraint's multipliers, in one vector."""
    if isinstance(dual, tuple):
        return np.concatenate([np.zeros(0), *map(flatten, dual)])
    return np.ravel(dual)
