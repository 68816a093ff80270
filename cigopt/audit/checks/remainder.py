"""Intervals that differ, or are missing, for no cause that another check has found."""

from collections.abc import Iterator, Sequence

import numpy as np

from cigopt.audit.evidence import Evidence
from cigopt.audit.findings import Finding, listed


def remainder(evidence: Evidence, findings: Sequence[Finding]) -> Iterator[Finding]:
    """What is left is the distance between the likelihood and its large-sample parabola."""
    table = evidence.table
    causes = (one for one in findings if one.severity != "note" and one.kind != "influence")
    explained = {name for one in causes for name in one.parameters}
    left = np.array([name not in explained for name in table.names])
    if (missing := left & np.isnan(table.low)).any():
        why = evidence.failures.get(int(missing.argmax()), "its profile has no ends")
        names = evidence.names(missing)
        message = f"No interval could be certified for {listed(names)}: {why.rstrip('.')}."
        advice = "The Wald interval is unchecked there; try cg.bootstrap(fit)."
        yield Finding("small-sample", "warning", message, advice, float(missing.sum()), names)
    # An interval that is robust only as a precaution is no evidence against the Wald interval.
    precaution = evidence.is_robust & (not evidence.claim.robust and not evidence.variance.fault)
    if not (differs := left & table.differs & ~precaution).any():
        return
    levels = np.nan_to_num(table.wald_level)
    row = int(np.where(differs, np.abs(levels - table.confidence_level), -1).argmax())
    name, claimed = table.names[row], f"{100 * table.confidence_level:g}%"
    if np.isinf(table.widening[row]):
        detail = f"the data do not bound {name} on both sides, as its Wald interval does"
    else:
        detail = f"the {claimed} Wald interval for {name} acts like one of {100 * levels[row]:.3g}%"
    message = f"These data are too few for the large-sample formula: {detail}."
    if evidence.fit.problem.constraints:
        message = f"The constraints or the size of the sample upset the usual formula: {detail}."
    if np.isnan(table.wald_low[row]):
        message = f"The fit gives no standard error, and so no Wald interval, for {name}."
    advice = "Report the intervals here."
    yield Finding("small-sample", "warning", message, advice, levels[row], evidence.names(differs))
