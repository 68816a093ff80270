"""`cg.audit`."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cigopt.audit.checks import geometry, model
from cigopt.audit.checks.convergence import convergence
from cigopt.audit.checks.data import data
from cigopt.audit.checks.existence import existence
from cigopt.audit.checks.influence import influence
from cigopt.audit.checks.remainder import remainder
from cigopt.audit.claim import Claim
from cigopt.audit.evidence import Evidence
from cigopt.audit.findings import LISTED, Finding, listed, p_is, worst_first
from cigopt.audit.readers import native, pipelines, statsmodels
from cigopt.audit.readers.rebuild import library_of
from cigopt.audit.report import Audit
from cigopt.data.labels import position_of
from cigopt.errors import InputError, SolverFailure
from cigopt.fitting.fit import Fit
from cigopt.fitting.penalized import PenalizedMLE
from cigopt.solvers import table
from cigopt.solvers.records import Options
from cigopt.util import validation as check
from cigopt.util.frozen import FrozenMap

# Each interval costs several fits.
AUDITED_PARAMETERS = 200
SLIGHT = ("convergence", "warning")
CHECKS: dict[str, Callable[[Evidence], Iterator[Finding]]] = {
    "convergence": convergence,
    "existence": existence,
    "boundary": geometry.boundary,
    "curvature": geometry.curvature,
    "variance": model.variance,
    "mean": model.mean,
    "penalty": model.penalty,
    "influence": influence,
    "data": data,
}


def audit(
    fit: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    parameters: Iterable[Hashable] | None = None,
    confidence_level: float = 0.95,
    time_limit: float | None = None,
) -> Audit:
    """How far a fit can be trusted, and the intervals to report.

    Args:
        fit: A cigopt fit or its problem; the result of a statsmodels regression; or a fitted
            scikit-learn linear estimator, or a pipeline or search that ends in one.
        X: With `y` and any `sample_weight`, what a scikit-learn estimator was fitted to.
        parameters: The names or positions of those to report on; by default all.
        time_limit: Seconds, over all the solves.

    Raises:
        InputError: The fit's problem cannot be rebuilt faithfully. The message says why.
    """
    level = check.level("confidence_level", confidence_level)
    options = table.options(None, 1e-6, time_limit)
    claim = _read(fit, X, y, sample_weight, options)
    chosen = _positions(parameters, claim.fit.names[: claim.comparable])
    evidence = Evidence(claim, chosen, level, options)
    findings: list[Finding] = []
    unchecked = {}
    for name, run in CHECKS.items():
        try:
            findings += run(evidence)
        except (InputError, SolverFailure) as error:
            options.time_left()
            unchecked[name] = str(error)
    findings += remainder(evidence, findings)
    return Audit(
        **vars(evidence.table),
        source=claim.source,
        fit=claim.fit,
        findings=worst_first(_with_conclusions(evidence, worst_first(findings))),
        unchecked=FrozenMap(unchecked),
    )


def _read(fit: Any, X: Any, y: Any, sample_weight: Any, options: Options) -> Claim:
    if isinstance(fit, tuple) and len(fit) == 3 and X is None and y is None:
        fit, X, y = fit
    if library_of(fit) == "sklearn":
        return pipelines.read(fit, X, y, sample_weight, options)
    if not isinstance(fit, Fit | PenalizedMLE) and library_of(fit) != "statsmodels":
        raise InputError(
            f"fit must be a cigopt fit, a statsmodels result or a scikit-learn linear estimator; "
            f"got {type(fit).__name__}"
        )
    if any(given is not None for given in (X, y, sample_weight)):
        raise InputError("X, y and sample_weight are for scikit-learn; this fit holds its own data")
    if isinstance(fit, Fit | PenalizedMLE):
        return native.read(fit.subject(options))
    return statsmodels.read(fit, options)


def _positions(parameters: Iterable[Hashable] | None, names: tuple[Hashable, ...]) -> list[int]:
    chosen = list(range(len(names)))
    if parameters is not None:
        found = (position_of(key, names) for key in check.one_or_many(parameters))
        chosen = [check.integer("each of parameters", j, 0, len(names) - 1) for j in found]
    if not chosen:
        raise InputError("parameters must name at least one")
    advice = "Choose those to report on with parameters="
    check.within_limit("an audit", len(chosen), AUDITED_PARAMETERS, "parameters", advice)
    return list(dict.fromkeys(chosen))


def _with_conclusions(evidence: Evidence, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Each test of 0 whose answer changes is charged to the worst finding that bears on it."""
    names = evidence.table.names
    waiting = np.flatnonzero(evidence.table.overturned & ~evidence.unidentified).tolist()
    # An estimate that is only a little short of the optimum is the least likely cause.
    for finding in sorted(findings, key=lambda one: (one.kind, one.severity) == SLIGHT):
        explains = finding.severity != "note" and finding.kind != "influence"
        rows = [row for row in waiting if explains and names[row] in finding.parameters]
        if not rows:
            yield finding
            continue
        waiting = [row for row in waiting if row not in rows]
        changes = [_change(evidence, row) if k <= LISTED else "" for k, row in enumerate(rows)]
        message = f"{finding.message} This changes the conclusion for {listed(changes)}."
        yield replace(finding, severity="serious", message=message)


def _change(evidence: Evidence, row: int) -> str:
    name, theirs = evidence.table.names[row], evidence.claim.pvalue(evidence.chosen[row])
    try:
        return f"{name} ({p_is(evidence.pvalue(row))}, not {p_is(theirs).removeprefix('p = ')})"
    except (InputError, SolverFailure):
        evidence.options.time_left()
        return str(name)
