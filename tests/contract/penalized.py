"""Firth's penalty; and a path through every model, penalty and constraint of the contract."""

import cigopt as cg
from tests.contract.core import EMPTY_GROUP, HITS, x


class WithFirth(cg.PenalizedMLE):
    """The contract's own penalties are added to Firth's."""

    def __init__(self, model, data, penalty=0):
        super().__init__(model, data, cg.Firth() + penalty)


def halved(problem, fit, value):
    strength = (problem.penalty or cg.Ridge(1)).own_strength()
    return problem.path(strength / 2).alpha


MODELS = {"Firth": lambda: WithFirth(cg.GLM(EMPTY_GROUP, cg.Binomial(5)), HITS * (x > -0.7))}
VERBS = {"path": halved}
MAY_REFUSE = {"path"}  # Where there is no penalty.
