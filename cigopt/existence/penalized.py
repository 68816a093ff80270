"""Whether a wide penalized fit exists, from its few unpenalized columns alone."""

from cigopt.existence.decide import decide
from cigopt.existence.face_program import decide_face
from cigopt.existence.verdict import Existence
from cigopt.smooth.wide import WideProblem
from cigopt.solvers.records import Options


def decide_wide(problem: WideProblem, options: Options) -> Existence:
    """`decide`. The penalty grows without bound in the other columns, so only these can run off."""
    if problem.elastic is not None and (part := problem.unpenalized_part) is not None:
        recession = part.recession
        recedes = recession.can_recede and decide_face(recession.cone, options).fixed.any()
        if not (recedes or part.aliased()):
            return Existence("certificate", problem, problem.answer(options))
    return decide(problem, options)
