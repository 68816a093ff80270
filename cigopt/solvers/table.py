"""The solvers, and the one place where our options become theirs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from math import inf
from time import perf_counter
from typing import Any

import cvxpy as cp

from cigopt.solvers.records import Options
from cigopt.util import validation as check

DIRECT = "DIRECT"


@dataclass(frozen=True)
class Solver:
    """A cvxpy solver's names for accuracy and time, and the settings that suit our problems.

    `was_interrupted` reads the raw result of a solver that catches Ctrl-C itself.
    """

    name: str
    accuracy: tuple[str, ...] = ()
    time_limit: str | None = None
    takes_quadratics: bool = True
    finest: float = 1e-13
    extra: Mapping[str, Any] = field(default_factory=dict)
    was_interrupted: Callable[[Any], bool] = lambda raw: False

    def settings(self, accuracy: float, seconds: float) -> dict[str, Any]:
        """Keyword arguments for cvxpy."""
        settings = dict.fromkeys(self.accuracy, max(accuracy, self.finest)) | dict(self.extra)
        if self.time_limit and seconds < inf:
            settings[self.time_limit] = seconds
        return settings


_CLARABEL = ("CLARABEL", ("tol_gap_abs", "tol_gap_rel", "tol_feas"), "time_limit")
_HIGHS_ACCURACY = ("primal_feasibility_tolerance", "dual_feasibility_tolerance")

CLARABEL = Solver(*_CLARABEL)
# Shorter steps cure most of Clarabel's stalls on exponential cones.
CAUTIOUS_CLARABEL = Solver(*_CLARABEL, extra={"max_step_fraction": 0.8})
ECOS = Solver(
    "ECOS",
    ("abstol", "reltol", "feastol"),
    takes_quadratics=False,
    extra={"max_iters": 300},
    was_interrupted=lambda raw: raw["info"]["exitFlag"] == -4,
)
SCS = Solver(
    "SCS",
    ("eps_abs", "eps_rel"),
    "time_limit_secs",
    was_interrupted=lambda raw: raw["info"]["status"] == "interrupted",
)
# By default HiGHS drops matrix entries under 1e-9, which comes back as a violation.
HIGHS = Solver(
    "HIGHS", _HIGHS_ACCURACY, "time_limit", finest=1e-10, extra={"small_matrix_value": 1e-12}
)
OSQP = Solver(
    "OSQP",
    ("eps_abs", "eps_rel"),
    "time_limit",
    extra={"max_iter": 100_000},
    was_interrupted=lambda raw: raw.info.status == "interrupted",
)

_TABLE = {solver.name: solver for solver in (CLARABEL, ECOS, SCS, HIGHS, OSQP)}


@cache
def installed() -> tuple[str, ...]:
    """The names that `solver=` accepts on this machine."""
    return (*cp.installed_solvers(), DIRECT)


def named(name: str) -> Solver:
    """The table's entry, or one that leaves an unlisted solver at its own defaults."""
    return _TABLE.get(name, Solver(name))


def solver_name(name: object, argument: str = "solver") -> str:
    """`name` in capitals, if it is installed."""
    return check.choice(argument, str(name).upper(), installed())


def options(solver: str | None, tolerance: float, time_limit: float | None) -> Options:
    """Check the three arguments that every solving verb takes, and start the clock."""
    seconds = inf if time_limit is None else check.positive_scalar("time_limit", time_limit)
    return Options(
        None if solver is None else solver_name(solver),
        check.positive_scalar("tolerance", tolerance),
        perf_counter() + seconds,
    )
