"""Whether a wide penalized fit exists, from its few unpenalized columns alone."""

from typing import Any, Self

from cigopt.existence.decide import decide
from cigopt.existence.face_program import decide_face
from cigopt.existence.shortcuts import is_plainly_bounded
from cigopt.existence.verdict import Existence
from cigopt.smooth.wide import WideProblem
from cigopt.solvers.records import Answer, Options
from cigopt.util.validation import Array


class Attained(Existence):
    """An estimate that is proved to exist."""

    @classmethod
    def of(cls, problem: WideProblem, answer: Answer) -> Self:
        return cls("certificate", problem, answer)

    def fitted(self, options: Options) -> Array:
        """From the working set's X alpha, if it covers every row, which spares a pass over X."""
        glm: Any = self.problem.likelihood
        if (linear := self.answer.point.get("linear")) is None or linear.size < glm.response.size:
            return super().fitted(options)
        return glm.fitted_at(linear + glm.offset)


def decide_wide(problem: WideProblem, options: Options) -> Existence:
    """`decide`. The penalty grows without bound in the other columns, so only these can run off."""
    if problem.elastic is not None and (part := problem.unpenalized_part) is not None:
        recession = part.recession
        recedes = recession.can_recede and not is_plainly_bounded(recession.cone, options)
        recedes = recedes and bool(decide_face(recession.cone, options).fixed.any())
        if not (recedes or part.aliased()):
            return Attained.of(problem, problem.answer(options))
    return decide(problem, options)
