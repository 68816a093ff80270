"""The iterative search of Anaya-Izquierdo et al., section 2."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from cigopt.bounds.variance import MaxVariance, MinVariance
from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint, Variables
from cigopt.data.counts import Counts
from cigopt.empirical.equations import Means
from cigopt.empirical.likelihood import EmpiricalLikelihood
from cigopt.empirical.variables import amended
from cigopt.inference import laws
from cigopt.inference.calibrations.chi_square import ChiSquare
from cigopt.inference.question import Question
from cigopt.models.finite import FiniteFamily
from cigopt.sensitivity import result as names
from cigopt.sensitivity.cell_effects import cell_effects
from cigopt.sensitivity.cuts import measure_cut
from cigopt.sensitivity.direction import MAX_POWER, Direction, SensitiveDirection
from cigopt.sensitivity.mean_curve import MeanCurve
from cigopt.sensitivity.mean_profile import ProfileLikelihood
from cigopt.sensitivity.multiplicity import two_sided
from cigopt.sensitivity.result import Sensitivity, Stage
from cigopt.sensitivity.rung_calibrations import SMALL_SAMPLE, model_free
from cigopt.sensitivity.screen import EMPIRICAL, WORKING
from cigopt.solvers.records import Options
from cigopt.terms.band import CDFBand
from cigopt.terms.regions import SubsetBounds, is_raw
from cigopt.util import validation as check
from cigopt.util.frozen import FrozenMap
from cigopt.util.validation import Array

# The search stops when both ends are within this share of the model-free interval's width.
CLOSE_ENOUGH = 0.01
POWERS = {2: "quadratic", 3: "cubic", 4: "quartic", 5: "quintic"}


def search(
    model: FiniteFamily,
    data: Any,
    level: float,
    constraints: Mapping[str, Constraint],
    region: Mapping[str, Constraint] | None,
    max_directions: int,
    max_cells: int,
    seed: int,
    options: Options,
) -> Sensitivity:
    """`sensitivity` for a table."""
    working, cut = ProfileLikelihood(model, data).subject_to(**constraints), laws.cutoff(level)
    most = check.integer("max_directions", max_directions, 0, MAX_POWER - 1)
    cells_ranked = check.integer("max_cells", max_cells, 1)
    levels = Counts(working.data.counts, model.statistics[:, 0])
    if region is None:
        region = rules.extend({}, [CDFBand(level) if is_raw(levels) else SubsetBounds(level)], {})
    cells, least, greatest, calibrated = None, None, None, None
    # These come first, so that a table too large for its region is soon refused.
    if levels.variance:
        least, greatest = (
            kind(levels).subject_to(**region).solve_with(options)
            for kind in (MinVariance, MaxVariance)
        )
    stages, stopped = widen(working, level, most, options)
    if levels.variance:
        curve = working.mean_curve(options)
        cells = cell_effects(curve, curve.ends(cut), cut, cells_ranked, options)
        seen = levels.counts > 0
        values, counts = levels.values[seen], levels.counts[seen]
        if calibration := model_free(values, counts, level, seed, options):
            question = Question(stages[EMPIRICAL].problem, None, options)
            calibrated = question.interval(level, calibration)
    return Sensitivity(
        stages=FrozenMap(stages),
        stopped=stopped,
        exists=working.solve_with(options).exists,
        cells=cells,
        least=least,
        greatest=greatest,
        calibrated=calibrated,
    )


def widen(
    working: ProfileLikelihood, level: float, most: int, options: Options
) -> tuple[dict[str, Stage], str]:
    """The stages from the working model to empirical likelihood, and why the search stopped."""
    data, constraints = working.data, working.constraints
    levels = Counts(data.counts, working.model.statistics[:, 0])
    free = _model_free(working, levels, level, options) if levels.variance else {}
    stages = {WORKING: (stage := _stage(working, level, options))}
    stopped = names.EXACT_CUT if len(levels) == 2 else names.EXHAUSTED
    for narrower, wider, direction in _extensions(working.model, data, len(levels), options):
        if len(stages) > most:
            stopped = names.LIMIT
            break
        if len(stages) > 1 and (not free or len(wider.names) >= (data.counts > 0).sum()):
            stopped = names.TOO_FEW
            break
        cut, before = measure_cut(narrower, wider, data, level, options), stage
        stage = _stage(ProfileLikelihood(wider, data).subject_to(**constraints), level, options)
        if constraints:
            statistic = max(before.deviance - stage.deviance, 0.0)
            cut = replace(cut, statistic=statistic, pvalue=float(laws.pvalue(statistic)))
        is_small = data.total <= SMALL_SAMPLE and not constraints
        pvalue = max(cut.pvalue, _score_pvalue(direction)) if is_small else cut.pvalue
        # Each test gets half of the error rate that is left, so the total holds however many are made.
        cut = replace(cut, adjusted_pvalue=min(pvalue * 2 ** len(stages), 1.0))
        stages[f"+ {cut.name}"] = stage = replace(stage, cut=cut)
        if any(stage.distance_to(other) <= CLOSE_ENOUGH for other in free.values()):
            stopped = names.REACHED
            break
    return stages | free, stopped


def _score_pvalue(direction: Direction) -> float:
    """A small sample's likelihood ratio rejects too often near a boundary, and the score does not."""
    data, statistic = direction.data, direction.added_statistic
    moments = (data.total * direction.fitted @ statistic**power for power in (2, 3))
    return float(two_sided(data.counts @ statistic, *moments))


def _stage(problem: ProfileLikelihood, level: float, options: Options) -> Stage:
    question = Question(problem, None, options)
    deviance = 2 * problem.likelihood.loss(cast(MeanCurve, question.curve).best.point["alpha"])
    interval = question.interval(level, ChiSquare())
    return Stage(problem=problem, interval=interval, deviance=deviance)


def _model_free(
    working: ProfileLikelihood, levels: Counts, level: float, options: Options
) -> dict[str, Stage]:
    """Empirical likelihood on the observed values, and on all the cells if that differs."""

    def stage(support: str) -> Stage:
        problem = EmpiricalLikelihood(levels, support=support)
        if working.constraints:  # They are written for the model's cells, and not these levels.
            data, interest = working.data, working.model.statistics[:, 0]
            means = Means(interest[:, None], ("mean",), data.values)
            known = {
                n: partial(_with_mean, interest, one) for n, one in working.constraints.items()
            }
            problem = EmpiricalLikelihood(means, None, support, data.counts).subject_to(**known)
        interval = Question(problem, None, options).interval(level, ChiSquare())
        return Stage(problem=problem, interval=interval, deviance=0.0)

    observed, declared = stage("observed"), stage("declared")
    if declared.distance_to(observed) <= CLOSE_ENOUGH:
        return {EMPIRICAL: observed}
    return {EMPIRICAL: observed, names.DECLARED: declared}


def _with_mean(interest: Array, constraint: Constraint, v: Variables) -> Any:
    return constraint(amended(v, mean=interest @ v.pi))


def _extensions(
    model: FiniteFamily, data: Counts, levels: int, options: Options
) -> Iterator[tuple[FiniteFamily, FiniteFamily, Direction]]:
    """Each model with the next: that model plus the first power that still has a gain."""
    for power in range(2, min(levels, MAX_POWER + 1)):
        # The closed form is exact in cells of no probability too, where a solver's omega is noise.
        closed = Options(deadline=options.deadline)
        direction = SensitiveDirection(model, data, power=power).solve_with(closed)
        wider = model.extend(direction.added_statistic, POWERS.get(power, f"power {power}"))
        if direction.value and not wider.aliased():
            yield model, wider, direction
            model = wider
