"""The verbs of a fit and of its problem."""

from cigopt.inference.verbs import Verbs


class FitVerbs(Verbs):
    """`Verbs`, for subjects that are fits."""
