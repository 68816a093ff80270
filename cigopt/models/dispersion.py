"""A common factor of the responses' variances that is left to the data."""

from dataclasses import dataclass
from math import inf


@dataclass(frozen=True)
class Dispersion:
    """A normal's sd squared, or a gamma's 1 / shape.

    Attributes:
        working: The value that the loss is divided by. It is never so small that rounding would
            swamp a certificate.
        estimate: Pearson's estimate, which is 0 for an exact fit; None until there is a fit.
        df: The estimate's degrees of freedom.
        label: The estimate in the family's own terms.
    """

    working: float
    estimate: float | None = None
    df: float = inf
    label: str = ""

    @property
    def shortfall(self) -> float:
        """estimate / working. Variances are multiplied by it, and likelihood ratios divided."""
        return 1.0 if self.estimate is None else self.estimate / self.working


# For a likelihood that has none to estimate.
KNOWN = Dispersion(1.0, 1.0)
