"""One generated instance and its oracle. Each other module here has a dictionary `GENERATORS`,
from the name of a kind of problem to a function that makes a `Case` from a random generator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Case:
    """A problem whose optimal `value` is known independently of cigopt.

    `unit` is the size of one standardised unit of the value (1 for a log-likelihood): an answer
    is wrong if it is more than 2e-6 units from `value`, beyond rounding. `check` may test more,
    by raising AssertionError. `raises` is the error that is the right answer, if one is.
    """

    problem: Any
    value: float | None = None
    unit: float = 1.0
    check: Callable[[Any], None] | None = None
    raises: type[Exception] | None = None
