"""A path through every model, penalty and constraint of the contract."""

import cigopt as cg


def halved(problem, fit, value):
    strength = (problem.penalty or cg.Ridge(1)).own_strength()
    return problem.path(strength / 2).alpha


VERBS = {"path": halved}
MAY_REFUSE = {"path"}  # Where there is no penalty.
