"""The estimate of an sd or shape, from the best unpenalized fit under the constraints."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cigopt.core.solution import Solution
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

# A fit this near its optimum, in units of the dispersion that it gives, needs no second pass.
SETTLED = 1e-9


@dataclass(frozen=True)
class Pilot:
    """A likelihood with its dispersion estimated, and where the fit under it should begin."""

    likelihood: Likelihood
    alpha: Array


def estimate_dispersion(problem: SmoothProblem[Any], bound: Likelihood, options: Options) -> Pilot:
    """The unpenalized optimum does not depend on the dispersion, but how finely it is found does."""
    options = Options(deadline=options.deadline)
    plain = _Refit(problem, bound)
    pilot = _settle(plain, plain.answer(options), options)
    if problem.penalty is None or bound.convex:
        return pilot
    # The penalty may lead to another local optimum, whose residuals are then the ones that count.
    starts = [pilot.alpha, *plain.starting_points()]
    penalized = plain._replace(likelihood=pilot.likelihood, penalty=problem.penalty, starts=starts)
    alpha = penalized.answer(options).point["alpha"]
    plain = plain._replace(starts=[pilot.alpha, alpha])
    return Pilot(_settle(plain, plain.answer(options), options).likelihood, alpha)


def _settle(plain: "_Refit", answer: Answer, options: Options) -> Pilot:
    for _ in range(4):
        alpha, before = answer.point["alpha"], plain.likelihood
        with np.errstate(all="ignore"):
            after = before.with_dispersion(alpha, _dimension(plain, answer))
        assert before.dispersion is not None
        assert after.dispersion is not None
        ratio = before.dispersion.working / after.dispersion.working
        if max(answer.gap, plain.precision) * ratio <= SETTLED or ratio < 2:
            break
        plain = plain._replace(likelihood=after, starts=[alpha], start=alpha)
        answer = plain.answer(options)
    return Pilot(after, alpha)


def _dimension(plain: "_Refit", answer: Answer) -> int:
    """The number of directions in which the data move the fit."""
    likelihood, alpha = plain.likelihood, answer.point["alpha"]
    if not plain.constraints:
        return alpha.size - len(likelihood.aliased())
    free = plain.face(alpha, answer.gap, answer.binding).basis()
    if not (free.size and likelihood.aliased()):
        return free.shape[1]
    return int(np.linalg.matrix_rank(likelihood.information_root(alpha) @ free, rtol=1e-9))


class _Refit(SmoothProblem[Solution]):
    """A problem's constraints and starts, with no penalty and no check that the optimum exists."""

    def __init__(self, problem: SmoothProblem[Any], likelihood: Likelihood) -> None:
        self.likelihood, self.constraints = likelihood, problem.constraints
        self.start, self.restarts, self.seed = problem.start, problem.restarts, problem.seed
