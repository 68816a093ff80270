"""The kinds of problem, in a folder for each job."""

# These register the fit classes of graph families and g-models.
from cigopt.programs.existence import graph_fit  # noqa: F401
from cigopt.programs.priors import prior_fit  # noqa: F401
