"""A lambda that goes on meaning what it meant when it was handed over."""

from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np


def pinned(function: Any) -> Any:
    """A lambda with the present values of the variables that it reads; anything else as it is.

    Python looks them up at each call, so the lambdas of a loop would all see its last value.
    """
    if not isinstance(function, FunctionType) or function.__code__.co_name != "<lambda>":
        return function
    code, scope = function.__code__, function.__globals__
    read = ("__name__", "__builtins__", *_names(code))  # An import made from C needs the second.
    names = {name: _now(scope[name]) for name in read if name in scope}
    cells = tuple(map(_cell, function.__closure__ or ()))
    twin = FunctionType(code, names, function.__name__, function.__defaults__, cells)
    twin.__kwdefaults__, twin.__dict__ = function.__kwdefaults__, function.__dict__
    return twin


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


def _cell(cell: CellType) -> CellType:
    return cell if cell == CellType() else CellType(_now(cell.cell_contents))


def _now(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) and value.flags.writeable else value
