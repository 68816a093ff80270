"""Public names for boundary."""

from cigopt.analysis.boundary import boundary
from cigopt.models.graphs import GraphFamily
from cigopt.programs.existence import BoundaryWarning
from cigopt.programs.graph_fit import GraphFit
from cigopt.programs.limit_fit import LimitFit
from cigopt.programs.recession import Recession
