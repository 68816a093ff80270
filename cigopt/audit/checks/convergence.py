"""Did the owner's optimizer reach the optimum?"""

from collections.abc import Iterator

import numpy as np

from cigopt.audit.evidence import Evidence
from cigopt.audit.findings import Finding
from cigopt.fitting.aliased_fit import AliasedFit
from cigopt.fitting.fit import Fit
from cigopt.models.dispersion import KNOWN
from cigopt.util.validation import Array

# Distances from the optimum, in standard errors along the worst direction.
NOTICEABLE, GRAVE = 0.2, 1.0
# This much counts if the optimizer itself says that it did not finish.
ADMITTED = 0.01


def convergence(evidence: Evidence) -> Iterator[Finding]:
    """The objective at the owner's estimate, against its certified optimum."""
    claim, fit, table = evidence.claim, evidence.fit, evidence.table
    if claim.estimate is fit.alpha or not fit.exists:
        return
    problem, shortfall = fit.existence.problem, (fit.likelihood.dispersion or KNOWN).shortfall
    if not np.isfinite(claim.estimate).all():
        message = "The optimizer broke down: its estimate holds values that are not finite."
        yield Finding("convergence", "serious", message, claim.retry, np.inf, table.names)
        return
    estimate = fit.aliases.reduce(claim.estimate) if isinstance(fit, AliasedFit) else claim.estimate
    if _leaves_domain(fit, estimate):
        message = "The optimizer ended where a fitted mean is outside the family's range."
        advice = "Use the estimates here, which keep every mean within it."
        yield Finding("convergence", "serious", message, advice, np.inf, table.names)
        return
    with np.errstate(all="ignore"):
        gap = (problem.objective(estimate) - problem.objective(fit.point)) / (shortfall or 1)
    distance = float(np.sqrt(2 * max(gap, 0)))
    if distance > (NOTICEABLE if claim.converged else ADMITTED):
        moves = np.abs(table.claimed - table.estimate)
        with np.errstate(all="ignore"):
            row = np.nan_to_num(moves / (table.high - table.low)).argmax()
        message = (
            f"The estimate is not the optimum: it is {gap:.3g} short in log-likelihood, or about "
            f"{distance:.2g} standard errors away. {table.names[row]} is {table.claimed[row]:.4g} "
            f"and should be {table.estimate[row]:.4g}."
        )
        severity = "serious" if distance > GRAVE else "warning"
        yield Finding("convergence", severity, message, claim.retry, gap, table.names)  # type: ignore[arg-type]
    elif not claim.converged:
        message = (
            f"The optimizer did not report convergence, but its estimate is within {ADMITTED} "
            f"standard errors of the optimum."
        )
        yield Finding("convergence", "note", message, "No refit is needed.", max(gap, 0.0))


def _leaves_domain(fit: Fit, estimate: Array) -> bool:
    likelihood = fit.likelihood
    with np.errstate(all="ignore"):
        if not likelihood.loss(estimate) < np.inf:
            return True
    edges = likelihood.domain.closed
    if edges is None:
        return False
    room = 1e-6 * (abs(edges.matrix) @ (np.abs(estimate) + fit.face.scale))
    return bool((edges.matrix @ estimate - edges.bound > room).any())
