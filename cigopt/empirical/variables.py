"""A constraint that was written for one problem, put to another."""

from functools import partial
from typing import Any

from cigopt.core.constraints import Variables
from cigopt.util.frozen import Lazy


def amended(v: Variables, **others: Any) -> Variables:
    """`v` with these variables added, or in place of its own."""
    return Variables({name: Lazy(partial(getattr, v, name)) for name in dir(v)} | others, set())
