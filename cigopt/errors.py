"""The exceptions. Every failure that cigopt foresees is an `Error`."""

from collections.abc import Sequence
from typing import Any


class Error(Exception):
    """The base of all cigopt's exceptions."""


class InputError(Error, ValueError):
    """An argument is unusable. The message names it and the cause."""


class NotConvex(Error):
    """A constraint, penalty or objective is not convex by cvxpy's rules; `name` says which."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class Infeasible(Error):
    """The constraints in `names` conflict, and no longer do if any one of them is dropped."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = tuple(names)


class SolverFailure(Error):
    """No answer could be certified. `attempts` records what was tried."""

    def __init__(self, message: str, attempts: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.attempts = tuple(attempts)


class Unsupported(SolverFailure):
    """A route or solver cannot take this problem, so the default moves on to the next."""
