"""The iterative search of Anaya-Izquierdo et al., section 2."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

from cigopt.bounds.variance import MaxVariance, MinVariance
from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint
from cigopt.data.counts import Counts
from cigopt.empirical.likelihood import EmpiricalLikelihood
from cigopt.inference import laws
from cigopt.inference.calibrations.chi_square import ChiSquare
from cigopt.inference.question import Question
from cigopt.models.finite import FiniteFamily
from cigopt.sensitivity import result as names
from cigopt.sensitivity.cell_effects import cell_effects
from cigopt.sensitivity.cuts import Cut, measure_cut
from cigopt.sensitivity.direction import MAX_POWER, SensitiveDirection
from cigopt.sensitivity.mean_curve import MeanCurve
from cigopt.sensitivity.mean_profile import ProfileLikelihood
from cigopt.sensitivity.result import Sensitivity, Stage, arguments
from cigopt.solvers import table
from cigopt.solvers.records import Options
from cigopt.terms.band import CDFBand
from cigopt.terms.regions import SubsetBounds, is_raw
from cigopt.util import validation as check
from cigopt.util.frozen import FrozenMap

# The search stops when both ends are within this share of the model-free interval's width.
CLOSE_ENOUGH = 0.01
POWERS = {2: "quadratic", 3: "cubic", 4: "quartic", 5: "quintic"}


def sensitivity(
    model: FiniteFamily,
    data: Any,
    confidence_level: float = 0.95,
    *,
    region: Constraint | Iterable[Constraint] | Mapping[str, Constraint] | None = None,
    max_directions: int = 6,
    max_cells: int = 100,
    solver: str | None = None,
    tolerance: float = 1e-6,
    time_limit: float | None = None,
) -> Sensitivity:
    """How much of the interval for the mean of the model's first statistic comes from the model.

    It adds the most sensitive direction to the model, then the next, until the interval agrees
    with empirical likelihood's. It then frees each cell in turn, and bounds the variance over
    the distributions that are consistent with the data.

    Args:
        model: The working model. For a tail probability, use `model.with_interest(...)`.
        data: Observations, or `Counts`.
        confidence_level: That of the intervals, and of the default region.
        region: The region of interest for the variance: a constraint, a list, or a dictionary of
            them by name. Its cells are the distinct values of the statistic. By default it is
            `SubsetBounds`, or `CDFBand` where the cells come from the sample itself.
        max_directions: The most directions to add.
        max_cells: The most cells to rank. Past it, those that most change the variance are taken.
        solver: As for `solve`, like `tolerance`. `time_limit` covers the whole analysis.
    """
    working, cut = ProfileLikelihood(model, data), laws.cutoff(confidence_level)
    most = check.integer("max_directions", max_directions, 0, MAX_POWER - 1)
    cells_ranked = check.integer("max_cells", max_cells, 1)
    options = table.options(solver, tolerance, time_limit)
    levels = Counts(working.data.counts, model.statistics[:, 0])
    constraints = _region(region, levels, confidence_level)
    free = _model_free(levels, confidence_level, options) if levels.variance else {}

    stages = {names.WORKING: _stage(working, confidence_level, options)}
    stopped = names.EXACT_CUT if len(levels) == 2 else names.EXHAUSTED
    for narrower, wider in _extensions(model, working.data, len(levels), options):
        if len(stages) > most:
            stopped = names.LIMIT
            break
        if len(stages) > 1 and (not free or len(wider.names) >= (working.data.counts > 0).sum()):
            stopped = names.TOO_FEW
            break
        direction = measure_cut(narrower, wider, working.data, confidence_level, options)
        stage = _stage(ProfileLikelihood(wider, working.data), confidence_level, options, direction)
        stages[f"+ {direction.name}"] = stage
        if any(stage.distance_to(other) <= CLOSE_ENOUGH for other in free.values()):
            stopped = names.REACHED
            break

    curve, cells, least, greatest = working.mean_curve(options), None, None, None
    if free:
        cells = cell_effects(curve, curve.ends(cut), cut, cells_ranked, options)
        least, greatest = (
            kind(levels).subject_to(**constraints).solve_with(options)
            for kind in (MinVariance, MaxVariance)
        )
    return Sensitivity(
        stages=FrozenMap(stages | free),
        stopped=stopped,
        exists=working.solve_with(options).exists,
        cells=cells,
        least=least,
        greatest=greatest,
    )


def _region(region: Any, levels: Counts, level: float) -> Mapping[str, Constraint]:
    if region is None:
        region = CDFBand(level) if is_raw(levels) else SubsetBounds(level)
    if isinstance(region, Mapping):
        return rules.extend({}, (), region)
    return rules.extend({}, region if isinstance(region, Iterable) else [region], {})


def _stage(
    problem: ProfileLikelihood, level: float, options: Options, cut: Cut | None = None
) -> Stage:
    question = Question(problem, None, options)
    deviance = 2 * problem.likelihood.loss(cast(MeanCurve, question.curve).best.point["alpha"])
    interval = question.interval(level, ChiSquare())
    return Stage(problem=problem, interval=interval, deviance=deviance, cut=cut)


def _model_free(levels: Counts, level: float, options: Options) -> dict[str, Stage]:
    """Empirical likelihood on the observed values, and on all the cells if that differs."""

    def stage(support: str) -> Stage:
        problem = EmpiricalLikelihood(levels, support=support)
        interval = problem.interval(level, *arguments(options))
        return Stage(problem=problem, interval=interval, deviance=0.0)

    observed, declared = stage("observed"), stage("declared")
    if declared.distance_to(observed) <= CLOSE_ENOUGH:
        return {names.EMPIRICAL: observed}
    return {names.EMPIRICAL: observed, names.DECLARED: declared}


def _extensions(
    model: FiniteFamily, data: Counts, levels: int, options: Options
) -> Iterator[tuple[FiniteFamily, FiniteFamily]]:
    """Each model with the next: that model plus the first power that still has a gain."""
    for power in range(2, min(levels, MAX_POWER + 1)):
        # The closed form is exact in cells of no probability too, where a solver's omega is noise.
        closed = Options(deadline=options.deadline)
        direction = SensitiveDirection(model, data, power=power).solve_with(closed)
        wider = model.extend(direction.added_statistic, POWERS.get(power, f"power {power}"))
        if direction.value and not wider.aliased():
            yield model, wider
            model = wider
