"""Public names for boundary."""

from cigopt.programs.recession import Recession
