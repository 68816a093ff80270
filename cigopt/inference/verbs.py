"""`test`, `interval` and `profile`, for every problem and fit that has a likelihood ratio."""

from typing import Any, Unpack

from numpy.typing import ArrayLike

from cigopt.inference.calibrations.choice import Calibrating, choose
from cigopt.inference.question import Question, Subject
from cigopt.inference.results import Interval, Profile, TestResult
from cigopt.solvers import table
from cigopt.solvers.records import Options


class _Asks:
    def subject(self, options: Options) -> Subject:
        """What the verbs put their questions to."""
        raise NotImplementedError

    def _ask(self, target: Any, *solving: Any) -> Question:
        options = table.options(*solving)
        return Question(self.subject(options), target, options)


class Verbs(_Asks):
    """The verbs, with the target first. Constraints hold in all of them."""

    def test(
        self,
        target: Any = None,
        value: Any = 0.0,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        **how: Unpack[Calibrating],
    ) -> TestResult:
        """The likelihood ratio test that `target` equals `value`.

        Args:
            target: A name or a position; weights, as a vector or by name; a function such as
                `lambda a: -a["Intercept"] / a["dose"]`; or a `Joint` of these. By default, all the
                parameters.
            solver: As for `solve`, like `tolerance` and `time_limit`.
            **how: `calibration`, which is "auto", "chi-square", "r*", "exact", "mid-p", "robust" or a
                `Calibration`; `cluster`, for a robust one by group; `bootstrap`, a number of data
                sets to draw, with the `seed` and `n_jobs` of `cg.bootstrap`; or `bartlett=True`.
        """
        calibration = choose(**how)
        return self._ask(target, solver, tolerance, time_limit).test(value, calibration)

    def interval(
        self,
        target: Any = None,
        confidence_level: float = 0.95,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        **how: Unpack[Calibrating],
    ) -> Interval:
        """The values that `test`, with the same arguments, does not reject. An end may be infinite."""
        calibration, question = choose(**how), self._ask(target, solver, tolerance, time_limit)
        return question.interval(confidence_level, calibration)

    def profile(
        self,
        target: Any = None,
        grid: ArrayLike | None = None,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        **how: Unpack[Calibrating],
    ) -> Profile:
        """`test` at each value in `grid`; by default, across the 99.9% interval."""
        calibration = choose(**how)
        return self._ask(target, solver, tolerance, time_limit).profile(grid, calibration)


class MeanVerbs(_Asks):
    """`Verbs` for a problem that is about a mean unless `parameter` names another target."""

    def test(
        self,
        mean: Any,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        *,
        parameter: Any = None,
        **how: Unpack[Calibrating],
    ) -> TestResult:
        """The test of `mean`. `parameter` and `how` are the `target` and `how` of `Fit.test`."""
        calibration = choose(**how)
        return self._ask(parameter, solver, tolerance, time_limit).test(mean, calibration, "mean")

    def interval(
        self,
        confidence_level: float = 0.95,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        *,
        parameter: Any = None,
        **how: Unpack[Calibrating],
    ) -> Interval:
        """The values that `test`, with the same arguments, does not reject."""
        calibration, question = choose(**how), self._ask(parameter, solver, tolerance, time_limit)
        return question.interval(confidence_level, calibration)

    def profile(
        self,
        grid: ArrayLike | None = None,
        solver: str | None = None,
        tolerance: float = 1e-6,
        time_limit: float | None = None,
        *,
        parameter: Any = None,
        **how: Unpack[Calibrating],
    ) -> Profile:
        """`test` at each value in `grid`; by default, across the 99.9% interval."""
        calibration = choose(**how)
        return self._ask(parameter, solver, tolerance, time_limit).profile(grid, calibration)
