"""The ladder for one target of a regression: Anaya-Izquierdo et al., section 2, with covariates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cigopt.empirical.likelihood import EmpiricalLikelihood
from cigopt.empirical.scores import scores_of
from cigopt.errors import Error, InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.inference.calibrations.base import Calibration
from cigopt.inference.calibrations.choice import choose
from cigopt.inference.question import Question, Subject
from cigopt.inference.results import Interval
from cigopt.inference.target import Linear
from cigopt.sensitivity import ladder as words
from cigopt.sensitivity.any_likelihood import screen_by_cases
from cigopt.sensitivity.ladder import Ladder, Rung
from cigopt.sensitivity.residuals import gradient_of, has_moments, live_part, row_labels
from cigopt.sensitivity.rung_calibrations import Inflated, model_free
from cigopt.sensitivity.screen import DIRECTION, DISPERSION, EMPIRICAL, WORKING, Screen, screen
from cigopt.solvers.records import Options
from cigopt.util.frozen import FrozenMap
from cigopt.util.validation import Array

# With fewer observations for each parameter, the hull of the scores cuts the interval short.
CASES_PER_PARAMETER = 4


@dataclass(frozen=True)
class Asked:
    """What every rung is asked."""

    target: Any
    level: float
    value: float | None
    seed: int
    options: Options

    def of(self, subject: Subject) -> Question:
        """The target, put to a fit or a problem."""
        return Question(subject, self.target, self.options)

    def rung(self, question: Question, calibration: Calibration, se: float) -> Rung:
        """The interval and the test, not yet judged."""
        interval = question.interval(self.level, calibration)
        pvalue = np.nan if self.value is None else question.test(self.value, calibration).pvalue
        return Rung(interval=interval, se=float(se), pvalue=pvalue, evidence=np.nan, verdict="")


def climb(fit: Fit, asked: Asked) -> Ladder:
    """Each rung keeps the fit's constraints. A penalty is left out, as it is from an interval."""
    notes, options = [], asked.options
    if fit.problem.penalty is not None:
        notes.append("The penalty is left out, since it biases the estimate.")
        fit = fit.unpenalized(options)
    target, gradient = gradient_of(fit, asked.target, options)
    fit, asked = fit.identified, replace(asked, target=target)
    try:
        found = screen_of(fit, gradient)
    except InputError:
        if not fit.face.reasons or not fit.problem.constraints:
            raise
        notes.append(
            "The tests and errors are those of the fit without its constraints, which bind."
        )
        free = fit.problem._replace(constraints=FrozenMap()).solve_with(options)
        found = screen_of(free, gradient)
    errors = found.errors[0]
    first = asked.rung(asked.of(fit), choose(), errors[0])
    rungs = {WORKING: first}
    for label, make in {DISPERSION: _common, DIRECTION: _directed, EMPIRICAL: _empirical}.items():
        try:
            rungs[label] = make(fit, found, asked)
        except Error as error:
            options.time_left()
            notes.append(f"There is no interval for {label}: {error}.")
            rungs[label] = _unavailable(first.interval)
    return Ladder(
        rungs=judged(rungs, found.pvalues(1 - asked.level)[0], asked.level),
        value=asked.value,
        labels=row_labels(fit, found.shares.shape[1]),
        shares=found.shares[0],
        expected_shares=found.expected_shares[0],
        notes=tuple(notes),
    )


def judged(rungs: dict[str, Rung], pvalues: Iterable[float], level: float) -> FrozenMap[Rung]:
    """The rungs with a verdict for each that is above the working model."""
    rungs = dict(rungs)
    for name, pvalue in zip((DISPERSION, DIRECTION, EMPIRICAL), pvalues, strict=True):
        verdict = words.NEEDED if pvalue < 1 - level else words.NOT_NEEDED
        if np.isnan(rungs[name].interval.low):
            verdict = words.UNAVAILABLE
        elif np.isnan(pvalue):
            verdict = words.UNTESTED
        rungs[name] = replace(rungs[name], evidence=float(pvalue), verdict=verdict)
    return FrozenMap(rungs)


def screen_of(fit: Fit, gradient: Array) -> Screen:
    """The tests for the one target that has these slopes."""
    found = screen(fit, gradient[None]) if has_moments(fit) else screen_by_cases(fit, gradient)
    if not found.errors[0, 0] > 0:
        raise InputError(f"target has no variance, since {' and '.join(fit.face.reasons)}")
    return found


def _common(fit: Fit, found: Screen, asked: Asked) -> Rung:
    """Wedderburn's (1974) quasi-likelihood."""
    if found.dispersion_df == np.inf:
        return asked.rung(asked.of(fit), choose(), found.errors[0, 1])
    calibration = Inflated(found.dispersion, found.dispersion_df, "Pearson's dispersion")
    return asked.rung(asked.of(fit), calibration, found.errors[0, 1])


def _directed(fit: Fit, found: Screen, asked: Asked) -> Rung:
    """One step along the sensitive direction, as far as the data point, is the sandwich."""
    if not found.errors[0, 2] > 0:
        raise InputError("the estimate rests on rows that are fitted exactly")
    return asked.rung(asked.of(fit), choose("robust"), found.errors[0, 2])


def _empirical(fit: Fit, found: Screen, asked: Asked) -> Rung:
    if not fit.exists:
        fit, asked = _in_the_limit(fit, asked)
    problem = EmpiricalLikelihood(scores_of(fit, None))
    counts, size = problem.counts, len(fit.names)
    if not found.errors[0, 2] > 0:
        raise InputError("the estimate rests on rows that are fitted exactly")
    if size > 1 and counts.sum() < CASES_PER_PARAMETER * size:
        raise InputError(f"it takes {CASES_PER_PARAMETER} observations for each parameter")
    influence, total = found.influence[0], counts.sum()
    # Resampling allows for the leverage of a mean, and the rest is put back.
    factor = (found.errors[0, 2] * (1 - 1 / total)) ** 2 / (counts @ influence**2)
    # The curve of a falling function of one parameter runs the other way.
    question = asked.of(problem)
    here, shown = question.curve.centre, question.transform.value
    influence = influence * (1 if shown(here + 1e-3 * question.curve.unit) >= shown(here) else -1)
    calibration = model_free(influence, counts, asked.level, asked.seed, asked.options, factor)
    return asked.rung(question, calibration or choose(), np.nan)


def _in_the_limit(fit: Fit, asked: Asked) -> tuple[Fit, Asked]:
    """The fit of the rows that the limit leaves free, and the target in its parameters."""
    if fit.problem.constraints:
        raise InputError("the fit is both a limit and constrained")
    likelihood, limiting = live_part(fit)[0], fit.expansion.likelihood
    target = asked.target.after(0 * fit.point, lift := limiting.lift)  # type: ignore[attr-defined]
    if asked.target.matrix is not None:
        target = Linear(asked.target.matrix @ lift, target.name)
    inner = PenalizedMLE(likelihood).solve_with(asked.options)
    return inner, replace(asked, target=target)


def _unavailable(like: Interval) -> Rung:
    interval = replace(like, low=np.nan, high=np.nan, calibration="")
    return Rung(interval=interval, se=np.nan, pvalue=np.nan, evidence=np.nan, verdict="")
