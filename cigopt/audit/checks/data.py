"""Were all the rows used, and do they identify every parameter?"""

from collections.abc import Iterator

from cigopt.audit.evidence import Evidence
from cigopt.audit.findings import Finding, counted, listed, severity_of_gaps


def data(evidence: Evidence) -> Iterator[Finding]:
    """What was left out, what cannot be estimated, and what the reader had to decide."""
    claim, fit = evidence.claim, evidence.fit
    yield from claim.notes
    if dropped := claim.dropped:
        total = len(dropped) + (len(fit.fitted) if claim.rows is None else len(claim.rows))
        message = (
            f"{len(dropped):,} of {counted(total, 'row')} had a missing value and "
            f"{'was' if len(dropped) == 1 else 'were'} left out: {listed(dropped)}."
        )
        advice = "The intervals hold if being missing is unrelated to the response."
        severity = severity_of_gaps(len(dropped) / total)
        yield Finding("data", severity, message, advice, float(len(dropped)), rows=dropped)
    if names := evidence.plain.aliased:
        message = f"The design does not identify {listed(names)}, since its columns are dependent."
        advice = "Leave out a redundant column: the data do not decide any value shown for these."
        bears = evidence.names(evidence.unidentified)
        yield Finding("data", "warning", message, advice, float(len(names)), bears)
    if fit.dispersion == 0:
        message = "The model fits every response exactly, so each interval is a point."
        advice = "Check that the response was not computed from the predictors."
        yield Finding("data", "warning", message, advice, 0.0, evidence.table.names)
