"""What a constraint may tell a problem, beyond its own rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cigopt.data.counts import Counts
from cigopt.util.validation import Array


@dataclass(frozen=True)
class Hints:
    """A constraint carries these as its attribute `hints`. Each may be left out.

    Attributes:
        reach: From the data to roughly how far the region extends from them, in Fisher distance.
            A tiny region is then solved in coordinates of its own size.
        reads_cdf: Whether it reads `v.cdf`, which over many cells is then the variable itself.
        for_grid: From a mixture's default grid to one with the points that the constraint needs.
        describe: From the data to a line, for the summary, on what the region guarantees.
    """

    reach: Callable[[Counts], float] | None = None
    reads_cdf: bool = False
    for_grid: Callable[[Array], Array] | None = None
    describe: Callable[[Counts], str] | None = None


def hints_of(constraint: Any) -> Hints:
    """Those of any callable."""
    return getattr(constraint, "hints", Hints())
