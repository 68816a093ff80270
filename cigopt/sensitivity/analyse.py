"""`sensitivity`, which puts one question to a table, a regression or a sample."""

from collections.abc import Iterable, Mapping
from typing import Any, overload

from cigopt.core import constraints as rules
from cigopt.core.constraints import Constraint
from cigopt.errors import InputError
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.models.families.base import Family
from cigopt.models.finite import FiniteFamily
from cigopt.sensitivity.climb import Asked, climb
from cigopt.sensitivity.ladder import Ladder
from cigopt.sensitivity.result import Sensitivity
from cigopt.sensitivity.sample import climb_sample
from cigopt.sensitivity.search import search
from cigopt.solvers import table
from cigopt.util import validation as check

Constraints = Constraint | Iterable[Constraint] | Mapping[str, Constraint] | None


@overload
def sensitivity(
    model: FiniteFamily, data: Any, confidence_level: float = ..., **options: Any
) -> Sensitivity: ...
@overload
def sensitivity(
    model: Fit | PenalizedMLE | Family,
    data: Any = ...,
    confidence_level: float = ...,
    **options: Any,
) -> Ladder: ...
def sensitivity(  # type: ignore[misc]
    model: Any,
    data: Any = None,
    confidence_level: float = 0.95,
    *,
    target: Any = None,
    value: float | None = None,
    constraints: Constraints = None,
    region: Constraints = None,
    max_directions: int = 6,
    max_cells: int = 100,
    seed: int = 0,
    solver: str | None = None,
    tolerance: float = 1e-6,
    time_limit: float | None = None,
) -> Sensitivity | Ladder:
    """How much of an interval comes from the model, and which assumptions the data reject.

    A regression, or a sample under a continuous family, gets a `Ladder`: the working model, a
    common dispersion, the sensitive direction, and empirical likelihood.

    A table gets a `Sensitivity`, for the mean of the model's first statistic. The most sensitive
    direction is added to the model, then the next, until the interval agrees with empirical
    likelihood's. Each cell is then freed in turn, and the variance is bounded over the
    distributions that are consistent with the data.

    Args:
        model: A fit or its problem; `Normal()`, `Gamma()` or `LogNormal()`; or a `FiniteFamily`.
            For a table's tail probability, use `model.with_interest(...)`.
        data: Observations, or `Counts`. A fit has its own.
        confidence_level: That of the intervals, the verdicts and the default region.
        target: For a fit, one number, given as for `fit.interval`.
        value: What each rung of a ladder tests the target against; for a fit, 0 by default.
        constraints: What is known, and so holds on every rung, beside a fit's own: a constraint, a
            list, or a dictionary of them by name. For a sample they see `v.mean`, and for a table
            `v.pi` as well.
        region: For a table, the region of interest for the variance, given likewise. Its cells are
            the distinct values of the statistic. By default it is `SubsetBounds`, or `CDFBand`
            where the cells come from the sample itself.
        max_directions: The most directions to add to a table's model.
        max_cells: The most cells to rank. Past it, those that most change the variance are taken.
        seed: That of the bootstrap which calibrates empirical likelihood in a small sample.
        solver: As for `solve`, like `tolerance`. `time_limit` covers the whole analysis.
    """
    level, known = check.level("confidence_level", confidence_level), _named(constraints)
    options, seed = table.options(solver, tolerance, time_limit), check.integer("seed", seed)
    value = None if value is None else check.scalar("value", value)
    if isinstance(model, Fit | PenalizedMLE):
        _refuse("a fit, which has its own data; name a coefficient by target=", data=data)
        _refuse("a fit; use constraints=", region=region)
        if known or isinstance(model, PenalizedMLE):
            problem = model.problem if isinstance(model, Fit) else model
            model = problem.subject_to(**known).solve_with(options)
        return climb(model, Asked(target, level, value or 0.0, seed, options))
    if isinstance(model, FiniteFamily):
        _refuse("a table, whose interest is set by model.with_interest", target=target, value=value)
        within = None if region is None else _named(region)
        return search(model, data, level, known, within, max_directions, max_cells, seed, options)
    _refuse("a sample, whose mean is the interest", target=target, region=region)
    return climb_sample(model, data, known, Asked("mean", level, value, seed, options))


def _named(given: Constraints) -> Mapping[str, Constraint]:
    if given is None or isinstance(given, Mapping):
        return rules.extend({}, (), given or {})
    return rules.extend({}, given if isinstance(given, Iterable) else [given], {})


def _refuse(kind: str, **arguments: Any) -> None:
    for name, given in arguments.items():
        if given is not None:
            raise InputError(f"{name} does not apply to {kind}")
