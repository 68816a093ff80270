"""Families with one argument, which may differ by row."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from cigopt.data.labels import Rows
from cigopt.models.families.base import BuiltIn
from cigopt.util import validation as check
from cigopt.util.tables import labels_of


class WithArgument(BuiltIn):
    """A family whose argument is a number, one for each row, a column's name, or None to estimate it.

    Attributes:
        argument: Its name, and that of the attribute that holds it.
        index: Its pandas index, until it has been aligned.
    """

    argument: str
    index: Any = None

    def check_argument(self, value: Any) -> Any:
        """The argument as an array."""
        return check.non_negative(self.argument, check.numbers(self.argument, value))

    @property
    def is_estimated(self) -> bool:
        """Whether the argument is left to the data."""
        return getattr(self, self.argument) is None

    @property
    def arguments(self) -> Mapping[str, Any]:
        return {self.argument: getattr(self, self.argument)}

    def for_units(self, size: int, rows: Any = slice(None)) -> Self:
        value = getattr(self, self.argument)
        if value is None or isinstance(value, str):
            return self
        # It was checked when the family was made.
        if not np.ndim(value):
            value = np.broadcast_to(value, size)
        elif value.shape != (size,):
            value = check.vector(self.argument, value, size, infinite=True)
        return self._replace(**{self.argument: value[rows]})

    def aligned(self, rows: Rows) -> tuple[Rows, Self]:
        if self.index is None:
            return rows, self
        rows, value = rows.align(self.argument, getattr(self, self.argument), self.index)
        return rows, self._replace(**{self.argument: value}, index=None)

    def _take(self, value: Any) -> None:
        setattr(
            self, self.argument, value if isinstance(value, str) else self.check_argument(value)
        )
        self.index = labels_of(value)

    def __repr__(self) -> str:
        value = getattr(self, self.argument)
        if isinstance(value, str):
            value = repr(value)
        elif value is not None:
            value = f"{value.flat[0]:g}" if (value == value.flat[0]).all() else "per unit"
        return f"{type(self).__name__}({self.argument}={value})"
