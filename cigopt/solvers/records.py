"""What goes into a solve and what comes out of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf, nan
from time import perf_counter
from typing import Any

from cigopt.errors import SolverFailure
from cigopt.util.frozen import FrozenMap


class OutOfTime(SolverFailure):
    """The time limit has passed."""

    def __init__(self, message: str = "the time limit passed; raise time_limit") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Options:
    """How to solve. One deadline covers every solve inside a test, interval or profile."""

    solver: str | None = None
    tolerance: float = 1e-6
    deadline: float = inf

    @property
    def refine(self) -> bool:
        """Only the default refines: a named solver's answer is its own."""
        return self.solver is None

    def time_left(self) -> float:
        """Seconds to the deadline. Raises `OutOfTime` if there are none."""
        left = self.deadline - perf_counter()
        if left <= 0:
            raise OutOfTime
        return left


@dataclass(frozen=True)
class Effort:
    """The work that a route did, with times in seconds."""

    iterations: int = 0
    compile_time: float = 0.0
    solve_time: float = 0.0

    def __add__(self, other: "Effort") -> "Effort":
        return Effort(
            self.iterations + other.iterations,
            self.compile_time + other.compile_time,
            self.solve_time + other.solve_time,
        )


@dataclass(frozen=True)
class Attempt:
    """One route with one solver: the status it claimed, and what the certificate found."""

    route: str
    solver: str
    status: str
    certified: bool = False
    objective: float = nan
    gap: float = nan
    violation: float = nan
    iterations: int = 0
    compile_time: float = 0.0
    solve_time: float = 0.0
    message: str = ""

    def __str__(self) -> str:
        found = self.message or f"gap {self.gap:.1e}, violation {self.violation:.1e}"
        return f"{self.solver} ({self.route}) said {self.status}: {found}"


@dataclass(frozen=True)
class Answer:
    """A candidate optimum with its certificate, which the policy accepts or rejects.

    `point` holds the variables by name and `value` the objective, both in the user's units.
    `gap` and `violation` are standardised, so that they compare with `tolerance`.
    """

    point: Mapping[str, Any] = field(default_factory=FrozenMap)
    value: float = nan
    gap: float = nan
    violation: float = nan
    duals: Mapping[str, Any] = field(default_factory=FrozenMap)
    claimed: str = "optimal"
    status: str = "optimal"
    effort: Effort = Effort()
    binding: tuple[str, ...] = ()
    attempts: tuple[Attempt, ...] = ()

    def report(self) -> dict[str, Any]:
        """The fields that every `Solution` has, as keyword arguments."""
        return {
            "value": float(self.value),
            "status": self.status,
            "solver": next(one.solver for one in reversed(self.attempts) if one.certified),
            "gap": float(self.gap),
            "violation": abs(float(self.violation)),
            "duals": FrozenMap(self.duals),
            "binding": self.binding,
            "attempts": self.attempts,
        }
