"""scipy's codes bring a search near an optimum. Nothing that they claim is used: Newton certifies."""

from collections.abc import Callable
from dataclasses import dataclass

from cigopt.util.validation import Array


@dataclass(frozen=True)
class Pilot:
    """What scipy's codes need to know of a loss that Newton's method may not manage from afar."""

    low: Array
    high: Array
    residuals: Callable[[Array], Array] | None = None
