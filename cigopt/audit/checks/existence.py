"""Does the estimate exist?"""

from collections.abc import Hashable, Iterator

import numpy as np

from cigopt.audit.evidence import Evidence
from cigopt.audit.findings import Finding, listed
from cigopt.fitting.limit_fit import LimitFit, name_limits


def existence(evidence: Evidence) -> Iterator[Finding]:
    """Of the fit, or else of the fit without its penalty."""
    fit = evidence.plain if evidence.fit.exists else evidence.fit
    if fit.exists:
        return
    lost = ~np.isfinite(fit.alpha[evidence.chosen]) & ~evidence.unidentified
    fit = fit.identified
    rows: tuple[Hashable, ...] = ()
    if isinstance(fit, LimitFit) and fit.fixed.any():
        fixed, noun = np.flatnonzero(fit.fixed), fit.closure.recession.noun
        rows = evidence.claim.labels(fixed)
        which = f" ({listed(rows)})" * (fixed.size < fit.fixed.size)
        # Among several levels, a row may lose one and still be unsure between the others.
        fate = "can be fitted perfectly" if fit.fitted.ndim == 1 else "can have a level ruled out"
        cause = f"{fixed.size:,} of {fit.fixed.size:,} {noun}s{which} {fate}, so "
    else:
        cause = "as far as a search can tell, " * (fit.existence.evidence == "probe")
    limits = f"{cause}the likelihood rises without end ({name_limits(fit.alpha, fit.names)})."
    names, value = evidence.names(lost), float(np.count_nonzero(~np.isfinite(fit.alpha)))
    if evidence.fit.exists:
        message = f"Only the penalty keeps the estimate finite. Without it {limits}"
        advice = "Report the bounds here, and say that the size of the estimate is the penalty's."
        yield Finding("existence", "warning", message, advice, value, names, rows)
        return
    remedy = "add a penalty such as cg.Firth()" if rows else "fit the simpler model of that limit"
    bounds = "Report the bounds here" if names else "Those in the table are finite: report them"
    advice = f"A finite value is only where an optimizer stopped. {bounds}, or {remedy}."
    message = f"The maximum likelihood estimate does not exist: {limits}"
    yield Finding(
        "existence", "serious" if names else "warning", message, advice, value, names, rows
    )
