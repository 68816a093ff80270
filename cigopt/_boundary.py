"""Public names for boundary."""

from cigopt.programs.existence import BoundaryWarning
from cigopt.programs.recession import Recession
