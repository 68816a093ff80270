"""Whether a fit's optimum is attained."""

from cigopt.core.smooth import SmoothProblem
from cigopt.errors import InputError
from cigopt.programs.fit import Fit
from cigopt.solvers.records import Options


def fit_in_closure(problem: SmoothProblem[Fit], options: Options) -> Fit:
    """Solve `problem`, refusing parameters that cannot be told apart."""
    if problem.penalty is None and not problem.constraints:
        aliased = problem.likelihood.aliased()
        if aliased:
            raise InputError(
                f"the columns {', '.join(map(repr, aliased))} are combinations of earlier ones; "
                f"drop them, or add a penalty"
            )
    return problem.solution(problem.answer(options))
