"""The verbs of a fit and of its problem."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from cigopt.fitting.constraint_test import test_constraint
from cigopt.inference.results import TestResult
from cigopt.inference.verbs import Verbs
from cigopt.solvers import table
from cigopt.solvers.records import Options

if TYPE_CHECKING:
    from cigopt.fitting.fit import Fit


class FitVerbs(Verbs):
    """`Verbs`, for subjects that are fits."""

    def test_constraint(
        self,
        constraint: Any,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
    ) -> TestResult:
        """The test that a convex constraint holds, against this fit's own constraints.

        An ordering tests whether the data contradict it. On a fit that is already ordered,
        equalities test for no trend against the ordered alternative.

        Args:
            constraint: As for `subject_to`; or the name of one of the fit's own, which is then
                tested against the fit without it.
        """
        options = table.options(solver, tolerance, time_limit)
        return test_constraint(cast("Fit", self.subject(options)), constraint, options)

    def unpenalized(self, options: Options) -> "Fit":
        """The fit under the same constraints with no penalty. It is kept for the next verb."""
        fit = cast("Fit", self.subject(options))
        if fit.existence.problem.penalty is None:
            return fit
        if "unpenalized" not in fit._kept:
            fit._kept["unpenalized"] = fit.problem._replace(penalty=None).solve_with(options)
        return cast("Fit", fit._kept["unpenalized"])

    @cached_property
    def _kept(self) -> dict[str, Any]:
        """What one verb has worked out that the next may use."""
        return {}
