"""The estimate of an sd or shape, from the best unpenalized fit under the constraints."""

from typing import TypeVar

import numpy as np

from cigopt.fitting.information import Expansion
from cigopt.models.likelihood import Likelihood
from cigopt.smooth.problem import SmoothProblem
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array

# A fit this near its optimum, in units of the dispersion that it gives, needs no second pass.
SETTLED = 1e-9
P = TypeVar("P", bound=SmoothProblem)


def with_dispersion(problem: P, options: Options) -> P:
    """`problem` with any sd or shape estimated, and the search that this took not to be made again.

    The unpenalized optimum does not depend on the dispersion, but how finely it is found does.
    """
    if problem.likelihood.dispersion is None:
        return problem
    options, plain = Options(deadline=options.deadline), problem._replace(penalty=None)
    likelihood, alpha = _settle(plain, plain.answer(options), options)
    if problem.penalty is not None and not likelihood.convex:
        # The penalty may lead to another local optimum, whose residuals are then the ones that count.
        penalized = problem._replace(
            likelihood=likelihood, starts=[alpha, *plain.starting_points()]
        )
        starts = [alpha, alpha := penalized.answer(options).point["alpha"]]
        plain = plain._replace(starts=starts)
        likelihood = _settle(plain, plain.answer(options), options)[0]
    return problem._replace(likelihood=likelihood, starts=[alpha])


def _settle(plain: SmoothProblem, answer: Answer, options: Options) -> tuple[Likelihood, Array]:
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
    return after, alpha


def _dimension(plain: SmoothProblem, answer: Answer) -> int:
    """The number of directions in which the data move the fit."""
    likelihood, alpha = plain.likelihood, answer.point["alpha"]
    if not plain.constraints and (likelihood.pilot is None or likelihood.domain.closed is None):
        return alpha.size - len(likelihood.aliased())
    free = (face := plain.face(alpha, answer.gap, answer.binding)).basis()
    if not (free.size and likelihood.aliased()):
        return free.shape[1]
    return int(
        np.linalg.matrix_rank(Expansion(likelihood, None, alpha, face).root @ free, rtol=1e-9)
    )
